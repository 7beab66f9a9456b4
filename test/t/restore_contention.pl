# A restored target is computed again, which is called its repair, whatever else is going on: other
# repairs, busy writers, a deadlock, or a restore that ends in a prepared transaction.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

# A session that begins to wait before the worker would be the first to look for a deadlock.
my $node = StoreNode->launch('main', conf => [ q{deadlock_timeout = '20s'}, 'max_connections = 50' ]);
my $dumps = PostgreSQL::Test::Utils::tempdir;

# Whatever inserts into the target passes advisory lock 1, the gate, and then writes "audit".
$node->sql(
	q{CREATE TABLE events (id int, k int);
	  CREATE INDEX ON events (k);
	  INSERT INTO events SELECT g, g % 2 FROM generate_series(1, 10) g;
	  CREATE SCHEMA report;
	  CREATE VIEW report.ranks AS SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id) FROM events;
	  SELECT stream_state.materialize('report.ranks', 'report.target');
	  CREATE TABLE audit (n int);
	  CREATE FUNCTION pass_gate() RETURNS void SET lock_timeout = 0 LANGUAGE sql
	      AS 'SELECT pg_advisory_xact_lock_shared(1)';
	  CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
	      AS 'BEGIN PERFORM public.pass_gate(); INSERT INTO public.audit VALUES (1); RETURN NULL; END';
	  CREATE TRIGGER note AFTER INSERT ON report.target EXECUTE FUNCTION note();
	  CREATE TABLE ended (k int);
	  SELECT stream_state.create_store('timers', 'k int', 'int', ttl => '1 hour', expired_to => 'ended');
	  CREATE TABLE released (value int);
	  SELECT stream_state.create_delay('later', 'int', '1 ms', release_to => 'released')});

# The dumps lack the target's rows, and hold a state and a value that are due.
$node->configure('max_worker_processes = 0');
$node->restart;
$node->sql(q{INSERT INTO timers VALUES (1, 0, now() - interval '2 hours'), (2, 0, now()); SELECT delay('later', 7)});
for my $dump ([ 'whole' ], [ 'report', '--schema=report', '--clean' ])
{
	my ($name, @options) = @$dump;

	$node->command_ok([ 'pg_dump', '--no-sync', '--exclude-table-data=report.target', @options, "--file=$dumps/$name", 'postgres' ],
		"dump of the $name");
}
$node->configure('max_worker_processes = 8');
$node->restart;

my $wrong_rows = q{SELECT count(*) FROM ((TABLE report.ranks EXCEPT ALL TABLE report.target) UNION ALL
                                         (TABLE report.target EXCEPT ALL TABLE report.ranks)) s};
my $waits = q{FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE NOT granted AND datname = current_database()};
my $worker_waits = "$waits AND backend_type <> 'client backend'";

sub new_database
{
	my ($name) = @_;

	$node->sql("CREATE DATABASE $name");
	return $name;
}

# Runs a dump, and returns its session.  The restore has not ended until that does.
sub begin_restore
{
	my ($database, $dump) = @_;
	my $session = $node->session($database);

	$session->query_safe("SET client_min_messages = warning;\n\\i $dumps/$dump");
	return $session;
}

# Restores into a new database, and returns a session that keeps its gate shut.
sub restore_behind_gate
{
	my ($database) = @_;
	my $gate = $node->session(new_database($database));

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	$node->sql("\\i $dumps/whole", $database);
	return $gate;
}

# A repair's first try is cancelled within a second, so this waits for the one that lasts.
sub await_gate
{
	my ($database) = @_;

	return $node->await("SELECT count(*) $worker_waits AND locktype = 'advisory' AND waitstart < now() - interval '1 s'", 1, $database);
}

# Waits for what a session was sent, ends it, and tests that it met no error.
sub succeeds
{
	my ($session, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$session->query('SELECT');
	is($session->{stderr}, '', $name);
	$session->quit;
	return;
}

sub is_repaired
{
	my ($database, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->becomes($wrong_rows, 0, "$name: the target is repaired", $database);
	return is($node->sql("INSERT INTO events VALUES (1000, 1); $wrong_rows", $database), 0, "$name: and keeps up");
}

# The worker pauses after a deadlock, and is told nothing of a COMMIT PREPARED, so those two come
# first and are checked last.
{
	my $gate = restore_behind_gate('deadlock');
	my $writer = $node->session('deadlock');

	await_gate('deadlock');
	$writer->query_safe('BEGIN; LOCK audit');
	$node->block($writer, 'INSERT INTO events VALUES (11, 1); COMMIT', 'relation');
	$gate->quit;
	succeeds($writer, 'in a deadlock with a writer, the repair gives way');
}

my %prepared = (with_extension => 'COMMIT', after_extension => 'COMMIT', undone => 'ROLLBACK');

for my $database (sort keys %prepared)
{
	new_database($database);
	$node->sql('CREATE EXTENSION stream_state', $database) if $database ne 'with_extension';
	$node->sql("BEGIN;\n\\i $dumps/whole\nPREPARE TRANSACTION '$database'", $database);
	$node->await_worker($database eq 'with_extension' ? 'postgres' : $database);
}
$node->sql("$prepared{$_} PREPARED '$_'", $_) for sort keys %prepared;

# A repair of one target by the worker and by two calls of refresh.
{
	my $gate = restore_behind_gate('rivals');
	my @rivals = map { $node->session('rivals') } 1 .. 2;

	await_gate('rivals');
	$node->block($_, q{SELECT stream_state.refresh('report.target')}, 'relation') for @rivals;
	$gate->quit;
	succeeds($_, 'refresh waits for a repair that is under way') for @rivals;
	is_repaired('rivals', 'three repairs at once');
}

# Repairs that do not end, in more databases than there are workers.
{
	my @databases = map { "slow_$_" } 1 .. 5;
	my @gates = map { restore_behind_gate($_) } @databases;
	my $stuck = q{FROM pg_locks WHERE locktype = 'advisory' AND waitstart < now() - interval '1 s'};

	$node->await("SELECT count(*) $stuck", 3);

	my $oldest = $node->sql("SELECT virtualtransaction $stuck ORDER BY waitstart LIMIT 1");

	$node->await_worker;
	$node->sql(
		q{SELECT stream_state.create_store('counts', 'k int', 'int');
		  INSERT INTO counts SELECT k, 0 FROM generate_series(1, 1000) k;}
		  . 'UPDATE counts SET value = value + 1;' x 40);
	$node->becomes(q{SELECT compactions > 0 FROM stream_state.stats WHERE store = 'counts'::regclass},
		't', 'expiry and compaction get their turn while repairs are stuck');
	$node->sql("\\i $dumps/whole", new_database('healthy'));
	is_repaired('healthy', 'beside stuck repairs');
	$node->sql(
		q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.7); RETURN NEW; END';
		  CREATE TRIGGER dawdle BEFORE INSERT ON released FOR EACH ROW EXECUTE FUNCTION dawdle();
		  SELECT delay('later', 8)});
	$node->becomes('SELECT max(value) FROM released', 8, 'so does a value that needs a doubled limit');
	is($node->sql("SELECT count(*) $stuck AND virtualtransaction = '$oldest'"),
		1, 'none of them had to wait for a repair to time out');
	$_->quit for @gates;
	is_repaired($_, $_) for @databases;
}

# Writers overlap, so the source is never free, and each outlasts the worker's usual patience.  The
# second dump leaves the source without its triggers, which the repair has to make.
new_database('busy');
for my $dump (qw(whole report))
{
	my $restore = begin_restore('busy', $dump);
	my @writers = map { $node->session('busy') } 1 .. 2;

	$writers[0]->query_safe('BEGIN; INSERT INTO events VALUES (11, 0)');
	$restore->quit;
	$node->await("SELECT count(*) $worker_waits AND waitstart < now() - interval '1.5 s'", 1, 'busy');
	$node->block($writers[1], 'BEGIN; INSERT INTO events VALUES (12, 1)', 'relation');
	$writers[0]->query_safe('COMMIT');
	$writers[1]->query_safe('SELECT');
	is($node->sql($wrong_rows, 'busy'), 0, "$dump dump: the repair gets its turn between busy writers");
	$writers[1]->query_safe('COMMIT');
	$_->quit for @writers;
	is_repaired('busy', "$dump dump, busy writers");
}

is_repaired('deadlock', 'after giving way');
is($node->sql('SELECT count(*) FROM report.target WHERE id = 11', 'deadlock'), 1, "with the writer's row");

for my $database (grep { $prepared{$_} eq 'COMMIT' } sort keys %prepared)
{
	my $name = "prepared restore, $database";

	$node->becomes('TABLE ended; TABLE released', "1\n7", "$name: what was due is delivered once", $database);
	is($node->sql('SELECT k FROM timers', $database), 2, "$name: a live state is kept");
	is_repaired($database, $name);
}
$node->sql("\\i $dumps/whole", 'undone');
$node->becomes('TABLE ended; TABLE released', "1\n7", 'a prepared restore that was rolled back leaves no trace', 'undone');

# With two workers a stuck repair has one, and compaction shares the other.  With one, it gives way.
$node->sql('DROP TRIGGER dawdle ON released');
$node->configure('stream_state.max_workers = 2');
$node->restart;
{
	my $gate = restore_behind_gate('two_workers');
	my $compactions = q{FROM stream_state.stats WHERE store = 'counts'::regclass};

	await_gate('two_workers');

	my $repair = $node->sql("SELECT virtualtransaction $worker_waits", 'two_workers');
	my $before = $node->sql("SELECT coalesce(max(compactions), 0) $compactions");

	$node->sql('UPDATE counts SET value = value + 1;' x 40);
	$node->becomes("SELECT compactions > $before $compactions", 't', 'two workers: a changelog is compacted');
	is($node->sql("SELECT count(*) FROM pg_locks WHERE NOT granted AND virtualtransaction = '$repair'"),
		1, 'before the stuck repair times out');
	$gate->quit;
	is_repaired('two_workers', 'two workers');
}
$node->configure('max_worker_processes = 2', 'max_logical_replication_workers = 0');
$node->restart;
{
	my $gate = restore_behind_gate('one_worker');

	await_gate('one_worker');

	my $pid = $node->sql("SELECT pid $worker_waits", 'one_worker');

	$node->sql(q{SELECT delay('later', 9)});
	$node->becomes('SELECT max(value) FROM released', 9, 'one worker: a value arrives');
	unlike(slurp_file($node->logfile), qr/\[$pid\].*statement timeout/, 'before the stuck repair times out');
	$gate->quit;
	is_repaired('one_worker', 'one worker');
}

done_testing;
