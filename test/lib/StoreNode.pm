# A test server with stream_state preloaded, and the things that tests of stores do to one.
#
# Methods that run SQL take the database last, and default to "postgres".

package StoreNode;

use strict;
use warnings;

use parent 'PostgreSQL::Test::Cluster';

use Cwd qw(realpath);
use PostgreSQL::Test::Utils ();
use Test::More;
use Time::HiRes qw(time sleep);

# Initializes and starts a server, and creates the extension.  Takes "conf", a list of lines for
# postgresql.conf, "install_path", and the options of init.
sub launch
{
	my ($class, $name, %options) = @_;
	my $self = $class->new($name, install_path => $options{install_path});

	$self->init(%options, extra => [ '--encoding=UTF8', '--no-locale', @{ $options{extra} // [] } ]);
	$self->configure(
		"shared_preload_libraries = 'stream_state'",
		'max_prepared_transactions = 10',
		'max_connections = 30',
		'shared_buffers = 16MB',
		$ENV{SETTING} // (),
		@{ $options{conf} // [] });
	$self->start;
	$self->sql('CREATE EXTENSION stream_state');
	return $self;
}

sub configure
{
	my ($self, @lines) = @_;

	$self->append_conf('postgresql.conf', join "\n", @lines);
	return;
}

# Returns what the statements print.  An error ends the test.
sub sql
{
	my ($self, $sql, $database) = @_;

	return $self->safe_psql($database // 'postgres', $sql);
}

# Returns the statements' errors and warnings.
sub error_of
{
	my ($self, $sql, $database) = @_;

	return ($self->psql($database // 'postgres', $sql))[2];
}

# A connection that stays open, and goes on after an error.
sub session
{
	my ($self, $database) = @_;

	return $self->background_psql($database // 'postgres', on_error_stop => 0);
}

# Sends statements that are going to block, and waits until the session shows "wait_event".
sub block
{
	my ($self, $session, $sql, $wait_event) = @_;
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_until(qr/sent/, "\\echo sent\n$sql;\n");
	$self->await("SELECT wait_event FROM pg_stat_activity WHERE pid = $pid", $wait_event);
	return $pid;
}

# Calls "probe" until it returns "expected" or the time is up, and returns its last result.
sub poll
{
	my ($probe, $expected) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (1)
	{
		my $result = $probe->();

		return $result if $result eq $expected || time > $deadline;
		sleep 0.05;
	}
	return;
}

# Waits for a query's result, as a step on the way to a test.
sub await
{
	my ($self, $sql, $expected, $database) = @_;

	$self->poll_query_until($database // 'postgres', $sql, $expected)
	  or die "gave up waiting for $sql";
	return;
}

# Tests that a query comes to have a result.
sub becomes
{
	my ($self, $sql, $expected, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(poll(sub { $self->sql($sql, $database) }, $expected), $expected, $name);
}

# Waits until the worker has delivered a state that was seeded just now, which shows that it has had
# its chance to do what a test expects it not to.
sub await_worker
{
	my ($self, $database) = @_;

	$self->sql(
		q{CREATE TABLE public.probed (value int);
		  SELECT stream_state.create_store('public.probe', value => 'int', ttl => '300 ms',
		                                   expired_to => 'public.probed');
		  INSERT INTO public.probe VALUES (1)}, $database);
	$self->await('TABLE public.probed', 1, $database);
	$self->sql('DROP FOREIGN TABLE public.probe; DROP TABLE public.probed', $database);
	return;
}

# Waits until the worker has computed every restored target again.
sub await_repairs
{
	my ($self, $database) = @_;

	$self->await(q{SELECT count(*) FROM pg_description WHERE classoid = 'pg_trigger'::regclass AND objsubid > 0}, 0, $database);
	return;
}

# Sends SIGKILL to the whole server, whose processes all work in its data directory.  They are listed
# last, because one that was missed could wait for ever for a lock that another died with.
sub crash
{
	my ($self) = @_;
	my $directory = realpath($self->data_dir);

	$self->kill9;
	sleep 0.01 while kill 'KILL', map { m{(\d+)} } grep { (readlink($_) // '') eq $directory } glob '/proc/[0-9]*/cwd';
	return;
}

# Starts a server that has crashed, once the last of its processes has gone.
sub recover
{
	my ($self) = @_;

	# Nothing may have reaped the old postmaster yet, and a zombie counts as running.
	unlink $self->data_dir . '/postmaster.pid', $self->host . '/.s.PGSQL.' . $self->port . '.lock';
	poll(sub { $self->start(fail_ok => 1) }, 1) or die 'the server did not recover';
	return;
}

# Creates the stores of twins.sql, as "owner" if that is given.
sub create_twins
{
	my ($self, $database, $owner) = @_;

	$self->sql(($owner ? "SET ROLE $owner;" : '') . "\n\\i test/lib/twins.sql", $database);
	return;
}

# Tests that those stores equal their tables, and still do after another round of changes.
sub twins_work
{
	my ($self, $name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is($self->sql('SELECT twins.differences()', $database), '', "$name: stores equal their twins");
	return is($self->sql('CALL twins.change(); SELECT twins.differences()', $database),
		'', "$name: and do after more changes");
}

# Keeps two incremental views of the twins' readings, which twins.change() appends to.
sub create_targets
{
	my ($self) = @_;

	$self->sql(
		q{CREATE INDEX ON twins.readings (k);
		  CREATE VIEW trails AS
		  SELECT k, at, state_transform(ARRAY[level], current(ARRAY[level]) || level)
		                    OVER (PARTITION BY k ORDER BY at) AS trail
		  FROM (SELECT k, at, level::twins.mood FROM twins.readings) s;
		  SELECT stream_state.materialize('trails', 'trails_now'),
		         stream_state.materialize('trails', 'trails_later', deferred => true);
		  CALL twins.change()});
	return;
}

# Tests that those views can be kept up to date.
sub targets_work
{
	my ($self, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$self->sql(q{CALL twins.change(); SELECT stream_state.refresh('trails_later')});
	return is(
		$self->sql('TABLE trails_now ORDER BY at; TABLE trails_later ORDER BY at'),
		$self->sql('TABLE trails ORDER BY at;' x 2),
		"$name: targets equal their view");
}

1;
