# The demo's claims, and how it reads a user's file.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'stream_state'");
$node->start;

my $runs = 0;

# Runs the demo on a file with these contents, in a new database.  Returns success and the output.
sub demo
{
	my ($contents) = @_;
	my $database = 'demo' . ++$runs;
	my $file = PostgreSQL::Test::Utils::tempdir() . "/it's a file.csv";

	append_to_file($file, $contents);
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->safe_psql($database, 'CREATE EXTENSION stream_state');
	local @ENV{qw(PGHOST PGPORT PGDATABASE THROWAWAY_PGDATA)} =
	  ($node->host, $node->port, $database, $node->data_dir);
	my $succeeded = IPC::Run::run([ 'examples/demo/run', $file ], '>&', \my $output);
	return ($succeeded, $output);
}

# The value drops below 50 four times, but is above 60 only once.  Missing values come first, inside
# an alarm and just before one.  Time runs backwards, so that any order but the file's gives other
# counts.
my @values = ('', 49, 55, '', 48, 60, 49.9, 50, 60.1, '', 10);
my @rows = map { sprintf '2024-01-31 09:%02d,%s', 59 - $_, $values[$_] } 0 .. $#values;

my %files = (
	'with a header' => join("\n", 'timestamp,value', @rows, ''),
	'with no header, from Windows' => "\xEF\xBB\xBF" . join("\r\n", @rows, '', ''));
for my $name (sort keys %files)
{
	my ($succeeded, $output) = demo($files{$name});
	ok($succeeded, "a file $name loads");
	like($output, qr/^11 readings/m, 'every row is read');
	like($output, qr/"below 50" alarm fires 4 times/, 'the plain alarm');
	is(() = $output =~ /The alarm fires 2 times/g, 2, 'the query and the trigger');
	like($output, qr/alarm off; after ROLLBACK it is on/, 'the rollback');
	like($output, qr/alarm off, and the\s+server .*recovery it is off/, 'the crash');
	like($output, qr/holds 1 key after an event,\s+and 0 once/, 'the expiry');
}

for my $case (
	[ "timestamp,value\n$rows[0]\n\n2024-01-31,warm\n", qr/line 4: .*"warm"/ ],
	[ "2024-01-31,warm\n$rows[0]\n", qr/line 1: .*"warm"/ ],
	[ "$rows[0]\n01/02/2024,1\n", qr{line 2: .*"01/02/2024"} ],
	[ "01/02/24 09:30,1\n", qr/line 1: .* four-digit year/ ],
	[ "2024-01-31 09:30:00;-3,5\n", qr/line 1: .* not a comma/ ],
	[ "2024-01-31\t-3,5\n", qr/line 1: .* not a comma/ ],
	[ "$rows[0]\n2024-01-31,NaN\n", qr/line 2: "NaN" is not finite/ ],
	[ "$rows[0]\n,5\n", qr/line 2: .* is missing/ ],
	[ "$rows[0]\n$rows[1],3\n", qr/extra data.*at line 2/s ],
	[ "$rows[0]\n\\.\n$rows[1]\n", qr/missing data.*at line 2/s ],
	[ "timestamp,value\n", qr/no readings/ ])
{
	my ($contents, $message) = @$case;
	my ($succeeded, $output) = demo($contents);
	ok(!$succeeded, 'a bad file is refused');
	like($output, $message, 'the message names the fault');
}

done_testing();
