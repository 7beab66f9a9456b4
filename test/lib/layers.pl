# Usage: perl test/lib/layers.pl FILE...
#
# Checks the includes among the files of src/, and prints each that breaks one of these rules:
#   - A folder includes nothing from a layer above its own.
#   - From another subsystem, which is a folder directly in src/, it includes only public headers.
#   - No module, which is a .c file with its .h, includes itself by way of others.
#   - A header declares the functions of one file: its own .c file, if it has one.

use strict;
use warnings;

use File::Basename qw(dirname);
use List::Util qw(any);

# The layers, lowest first.  Each name is a folder or a module, and "." is src/ itself.  Those on one
# line may include each other.
my @layers = map { [split] } grep { /\S/ } split /\n/, '
	common
	objects
	worker
	operators
	store/store
	store/memory
	store/options store/definition
	store/disk
	store/xact
	store/sql store/jobs
	store/init
	forms
	forms/window forms/aggregate forms/live
	views/window
	views/plan
	views/upkeep
	views/ddl views/views
	delay
	toolbox
	.';

# The one header that may declare the functions of several files.
my $facade = 'store/store.h';

# The headers that other subsystems may include.  The files in src/ itself may include any.
my @public = qw(
  common/* objects/* worker/*
  operators/operator.h operators/builtin.h operators/transition.h
  store/store.h store/options.h
  forms/runner.h forms/site.h forms/skip.h forms/window/window.h forms/live/check.h forms/live/replay.h
);

my %height;
my %includes;    # for each module, where it first includes each other one
my %declared;    # for each header, the functions that it declares
my %defined;     # for each function that is not static, its file
my @findings;

for my $height (0 .. $#layers)
{
	$height{$_} = $height for @{ $layers[$height] };
}

sub subsystem { return $_[0] =~ m{^([^/]+)/} ? $1 : '.'; }
sub module { return $_[0] =~ s/\.[ch]$//r; }
sub height { return $height{ module($_[0]) } // $height{ dirname $_[0] }; }

sub is_public
{
	my ($header) = @_;

	return any { $_ eq $header || $_ eq dirname($header) . '/*' } @public;
}

# What is wrong with an include, if anything.
sub fault_of
{
	my ($file, $header) = @_;
	my $inside = subsystem($file) eq subsystem($header);

	return 'which is in a higher layer' if (height($header) // 0) > height($file);
	return 'which is private' unless $inside || subsystem($file) eq '.' || is_public($header);
	return '';
}

sub check_file
{
	my ($file) = @_;

	return push @findings, "src/$file: its folder is in no layer" unless defined height($file);
	open my $source, '<', "src/$file" or die "cannot read src/$file: $!\n";
	my $previous = '';
	while (my $line = <$source>)
	{
		push @{ $declared{$file} }, $1 if $line =~ /^extern [^(]*?(\w+)\(/;
		$defined{$1} = $file if $previous !~ /^static / && $line =~ /^(\w+)\(/;
		$previous = $line;

		my ($header) = $line =~ /^#\s*include "(.*)"/ or next;

		$header = dirname($file) . "/$header" if !-f "src/$header";
		next unless -f "src/$header";
		if (my $fault = fault_of($file, $header))
		{
			push @findings, "src/$file:$.: includes $header, $fault";
		}
		$includes{ module($file) }{ module($header) } //= "src/$file:$." if module($file) ne module($header);
	}
	return close $source;
}

# The modules on a shortest way from a module back to itself, or none.
sub shortest_circle
{
	my ($start) = @_;
	my @paths = ([$start]);
	my %reached;

	while (my $path = shift @paths)
	{
		for my $next (sort keys %{ $includes{ $path->[-1] } // {} })
		{
			return @$path if $next eq $start;
			push @paths, [ @$path, $next ] unless $reached{$next}++;
		}
	}
	return;
}

sub check_circles
{
	my %reported;

	for my $module (sort keys %includes)
	{
		my @circle = shortest_circle($module) or next;

		push @findings, "$includes{$module}{$circle[1]}: a circle of includes: " . join ' > ', @circle, $module
		  unless $reported{ join ' ', sort @circle }++;
	}
	return;
}

sub check_declarations
{
	for my $header (grep { $_ ne $facade } sort keys %declared)
	{
		my $own = module($header) . '.c';

		$own = $defined{ $declared{$header}[0] } // $own unless -f "src/$own";
		push @findings, map { "src/$header: declares $_, which is not in $own" }
		  grep { ($defined{$_} // '') ne $own } @{ $declared{$header} };
	}
	return;
}

check_file(s{^src/}{}r) for sort @ARGV;
check_circles();
check_declarations();
print "$_\n" for @findings;
exit(@findings ? 1 : 0);
