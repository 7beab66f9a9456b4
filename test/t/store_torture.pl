# Clients write overlapping keys while they are cancelled and killed, and the server crashes.
# Memory is far smaller than the stores.  Readers check old snapshots, on a standby too.
#
# TORTURE_CRASHES, TORTURE_CLIENTS and TORTURE_SEED set the run; "make torture" is a long one.  The
# seed fixes what the clients send, but not how it interleaves.  test/lib/torture.sql has the checks.
# Any error in the server's log that the clients have not asked for is a fault too.

use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;
use Time::HiRes qw(time sleep);

my $crashes = $ENV{TORTURE_CRASHES} // 8;
my $clients = $ENV{TORTURE_CLIENTS} // 4;
my $seed = $ENV{TORTURE_SEED} // 1;

for ($crashes, $clients, $seed)
{
	BAIL_OUT(qq{CRASHES, CLIENTS and SEED must be positive integers, not "$_"}) unless /\A[1-9]\d{0,8}\z/a;
}

my $node = StoreNode->launch(
	'main',
	allows_streaming => 1,
	conf => [
		'stream_state.max_memory = 2MB',
		'wal_log_hints = off',
		'max_connections = ' . (2 * $clients + 10),
		'max_prepared_transactions = ' . (4 * $clients + 10),
		'restart_after_crash = on',
		'deadlock_timeout = 10ms',
		'log_statement = none',
		'log_error_verbosity = terse',
		'log_min_error_statement = panic',
		q{log_line_prefix = '%m [%p] %b %e '}
	]);
my $standby = StoreNode->new('standby');
my $scripts = PostgreSQL::Test::Utils::tempdir;
my (%counts, %offsets);

# A run that was asked for shows its progress and its counts.
my $report = defined $ENV{TORTURE_CRASHES} ? \&diag : \&note;

# What each SQLSTATE that the run provokes is counted as, if at all.
my %expected_errors = (
	'40001' => 'serialization failures',
	'40P01' => 'deadlocks',
	'57014' => 'cancels',
	'57P01' => 'killed backends',
	'53400' => 'writes refused while a squeeze held all memory',
	'22012' => undef,    # division by zero, on purpose
	'25P02' => undef,    # the rest of a failed transaction
	'3B001' => undef,    # its savepoint
	'25P01' => undef,    # a savepoint whose BEGIN was cancelled
	'42704' => undef,    # a prepared transaction that another has finished,
	'55000' => undef,    # or is finishing
	'55P03' => undef,    # the worker's lock timeout
	'57P03' => undef,    # the server is starting
	'08006' => undef);   # a client has gone

sub pick
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

# Low keys are hot.
sub key
{
	return int(300 * rand()**3);
}

sub operation
{
	my ($depth) = @_;
	my ($key, $amount, $dice) = (key(), int rand 1000, rand 100);

	return "CALL pay($key, $amount);" if $dice < 30;
	return "CALL visit($key);" if $dice < 45;
	return "CALL travel($key);" if $dice < 54;
	return sprintf 'CALL squeeze(%d);', 100 + rand 150 if $dice < 56;
	return sprintf 'CALL %s(%d, %d);', pick('edit', 'erase'), $amount, $amount + 3 if $dice < 58;
	return "CALL measure($key, $amount);" if $dice < 65;
	return "CALL revise($key, $amount);" if $dice < 67;
	return "CALL adjust($key, $amount);" if $dice < 74;
	return "CALL forget($key);" if $dice < 80;
	return "CALL pay_many($key, $key + 20, $amount);" if $dice < 82;
	return sprintf q{SELECT stream_state.sweep('%s');}, pick('sessions', 'trips') if $dice < 83;
	return 'CALL check_snapshot();' if $dice < 83.5;
	return q{SELECT stream_state.refresh('mixed_later');} if $dice < 84;
	return 'SELECT 1 / 0;' if $dice < 85 || $depth > 2;
	return "SAVEPOINT s$depth;" . operations($depth + 1)
	  . pick("RELEASE s$depth;", "ROLLBACK TO s$depth;");
}

sub operations
{
	my ($depth) = @_;

	return join '', map { operation($depth) } 0 .. rand 4;
}

sub compaction
{
	return sprintf q{SELECT stream_state.compact('%s');}, pick(('balances', 'wide_balances') x 3, 'sessions', 'trips');
}

# The comments are for under_way() to find.
sub bulk_transaction
{
	my ($name) = @_;
	my $first = int rand 2200;
	my $body =
	  rand() < 0.1 ? 'CALL reload() /* a reload that spills */;' : "CALL edit($first, $first + 300);";

	return "BEGIN; $body"
	  . pick(('COMMIT /* a large commit */;') x 4, 'ROLLBACK;', "PREPARE TRANSACTION '$name';");
}

# Checks one snapshot twice, or for the first time, after others have written and merged.
sub reading
{
	my $check = pick(('CALL check_snapshot();') x 3, 'CALL check_pages();');

	return sprintf 'BEGIN ISOLATION LEVEL REPEATABLE READ; %s SELECT pg_sleep(%.3f); %s END;',
	  pick($check, '', ''), 0.05 + rand 0.3, $check;
}

sub transaction
{
	my ($name) = @_;
	my $dice = rand 100;
	my $level = pick(('READ COMMITTED') x 4, 'REPEATABLE READ', 'SERIALIZABLE');
	my $body = "BEGIN ISOLATION LEVEL $level;" . operations(0);

	return compaction() if $dice < 2;
	return 'CALL check_snapshot();' if $dice < 3;
	return 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_sleep(0.01); CALL check_snapshot(); END;'
	  if $dice < 4;

	$body .= compaction() if $level eq 'READ COMMITTED' && rand() < 0.02;
	return "$body ROLLBACK;" if $dice < 15;
	return "$body PREPARE TRANSACTION '$name'; SELECT pg_sleep(0.001);"
	  . pick('COMMIT', 'COMMIT', 'ROLLBACK') . " PREPARED '$name';"
	  if $dice < 30;
	return "$body SET LOCAL synchronous_commit = off; COMMIT;" if $dice < 45;
	return "$body COMMIT;";
}

# Starts psql on a script of transactions, each of which "generate" makes from a unique name.
sub start_client
{
	my ($server, $generate) = @_;
	my $name = ++$counts{connections};
	my $script = join "\n", map { $generate->("$name.$_") } 1 .. 200;
	my $file = "$scripts/$name.sql";

	append_to_file($file, $script);
	return {
		server => $server,
		generate => $generate,
		file => $file,
		process => IPC::Run::start(
			[ 'psql', '-Xq', '--dbname' => $server->connstr('postgres') . ' application_name=victim', "--file=$file" ],
			'>&', '/dev/null')
	};
}

sub await_client
{
	my ($client) = @_;

	$client->{process}->finish;
	unlink $client->{file};
	return;
}

sub replace_if_ended
{
	my ($client) = @_;

	$client->{process}->reap_nb;
	return if $client->{process}->pumpable;
	await_client($client);
	%$client = %{ start_client($client->{server}, $client->{generate}) };
	return;
}

# Ends the prepared transactions that are older than "age", and so have lost their clients.
sub finish_prepared
{
	my ($driver, $age) = @_;

	$driver->query(pick('COMMIT', 'ROLLBACK') . " PREPARED '$_'")
	  for split /\n/,
	  $driver->query("SELECT gid FROM pg_prepared_xacts WHERE prepared < now() - interval '$age'");
	return;
}

sub disturb
{
	my ($driver) = @_;
	my $signal = pick(('pg_cancel_backend') x 3, 'pg_terminate_backend');
	my $whom = rand() < 0.9 ? q{application_name = 'victim'} : q{backend_type = 'stream_state worker'};

	$driver->query("SELECT $signal(pid) FROM pg_stat_activity WHERE $whom ORDER BY random() LIMIT 1");
	$driver->query('CHECKPOINT') if rand() < 0.02;
	finish_prepared($driver, '30 ms');
	return;
}

sub count_stats
{
	my ($driver) = @_;

	for my $column (qw(compactions evictions misses hits))
	{
		$counts{$column} += $driver->query("SELECT sum($column) FROM stream_state.stats") || 0;
	}
	return;
}

# Gives one kind of work a moment to begin, and counts what the crash is about to interrupt.
sub aim_crash
{
	my ($driver) = @_;
	my $wanted = pick('', 'merge', 'commit');
	my $deadline = time + 0.25;
	my $found = $driver->query('SELECT under_way()');

	while (index($found, $wanted) < 0 && time < $deadline)
	{
		sleep 0.005;
		$found = $driver->query('SELECT under_way()');
	}
	$counts{"crashes during $_"}++ for split /\n/, $found;
	return;
}

sub crash_and_recover
{
	my ($driver, @running) = @_;
	my $how = pick('kill -9 of the server', 'kill -9 of the server', 'kill -9 of a backend', 'immediate stop');
	my $offset = -s $node->logfile;

	$counts{"crashes by $how"}++;
	count_stats($driver);
	aim_crash($driver);
	if ($how eq 'kill -9 of a backend')
	{
		kill 'KILL', scalar $driver->query('SELECT pg_backend_pid()');
	}
	else
	{
		$how eq 'immediate stop' ? $node->stop('immediate') : $node->crash;
	}
	await_client($_) for @running;
	$driver->quit;

	return $node->wait_for_log(qr/ready to accept connections/, $offset) if $how eq 'kill -9 of a backend';
	return $node->recover;
}

# The clients start at once, so they and the first check race to load the stores.
sub run_until_crash
{
	my ($standby_reader) = @_;
	my @running = map { start_client($node, $_) } (\&transaction) x $clients, \&reading,
	  sub { bulk_transaction(@_) . sprintf 'SELECT pg_sleep(%.3f);', rand 0.15 };
	my $driver = $node->session;
	my $deadline = time + rand 1.2;

	$driver->query('CALL check_snapshot()');
	while (time < $deadline)
	{
		disturb($driver);
		sleep rand 0.04;
		replace_if_ended($_) for @running, $standby_reader;
	}
	crash_and_recover($driver, @running);
	$counts{'prepared transactions recovered'} += $node->sql('SELECT count(*) FROM pg_prepared_xacts');
	return;
}

sub settle
{
	my $driver = $node->session;

	$driver->query('CALL check_snapshot()');
	finish_prepared($driver, '0');

	my ($events, $expiries) = split /\|/, $driver->query('CALL settle(NULL, NULL)');

	$counts{'committed events'} += $events // 0;
	$counts{expiries} += $expiries // 0;
	$driver->query('VACUUM (TRUNCATE false) events, visits, ended, legs, arrived, edits, readings, mixed_now, mixed_later')
	  if rand() < 0.2;
	$driver->quit;
	return;
}

# Counts what is new in a server's log, and returns the lines that should not be there.
sub read_log
{
	my ($server) = @_;
	my $where = $server == $standby ? ' on the standby' : '';
	my ($text) = slurp_file($server->logfile, $offsets{$where} // 0) =~ /\A(.*\n|)/s;
	my @faults;

	$offsets{$where} += length $text;
	for (split /^/, $text)
	{
		my ($state) = /(\w{5}) (?:ERROR|FATAL|PANIC):/;

		$counts{"snapshots checked$where"}++ if /(?:snapshot|pages) checked/;
		$counts{'rejections by expired_to'}++ if /rejected a row/;
		$counts{"$expected_errors{$state}$where"}++ if $state && $expected_errors{$state};
		push @faults, $_
		  if ($state && !exists $expected_errors{$state}
			&& !/shared memory block|postmaster exited|\] walreceiver /)
		  || /terminated by signal (?!9\b)|TRAP:|leak|not closed/;
	}
	return @faults;
}

$node->sql('\i test/lib/torture.sql');
$node->sql(q{SELECT pg_create_physical_replication_slot('standby', true)});
$node->backup('base');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->configure(
	'primary_slot_name = standby',
	'hot_standby_feedback = on',
	'wal_receiver_status_interval = 1s',
	'max_standby_streaming_delay = 500ms',
	'wal_retrieve_retry_interval = 50ms');
$standby->start;

# It outlives the primary's crashes, and so do its snapshots.
my $standby_reader = start_client($standby, \&reading);

$report->("CRASHES=$crashes CLIENTS=$clients SEED=$seed");
for my $crash (1 .. $crashes)
{
	srand $seed * 100_003 + $crash;
	my $settles = rand() < 0.5 || $crash == $crashes;

	run_until_crash($standby_reader);

	# Whatever is lost in a round that does not settle is still missing in the next that does.
	settle() if $settles;

	my @faults = map { read_log($_) } $node, $standby;

	is($faults[0], undef, "crash $crash of seed $seed") or last;
	$report->("$crash crashes survived") if $crash % 25 == 0;
}

$standby_reader->{process}->kill_kill;
$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
is($standby->error_of('CALL check_snapshot(); CALL check_pages()'), '', 'the standby ends up right');
is((read_log($standby))[0], undef, 'and its log is clean');

cmp_ok($counts{$_}, '>', 0, "the run had $_")
  for 'committed events', 'expiries', 'compactions', 'evictions', 'misses', 'snapshots checked',
  'snapshots checked on the standby';

# Where a crash falls is a matter of luck, which only a long run can count on.
cmp_ok($counts{"crashes during $_"}, '>', 0, "the run had crashes during $_")
  for $crashes < 100 ? () : ('a merge of several steps', 'a large commit', 'a reload that spills');
$report->(sprintf '%9d %s', $counts{$_}, $_) for sort keys %counts;

done_testing;
