# The worker holds back what a restore has created or loaded until that restore ends, and nothing else.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['max_worker_processes = 0']);
my $dumps = PostgreSQL::Test::Utils::tempdir;
my $as_dump = q{SET check_function_bodies = off; SELECT FROM pg_catalog.set_config('search_path', '', false);};
my $restoring = q{SELECT string_agg(name::text, ',' ORDER BY name::text) FROM (
	SELECT store, restoring FROM stream_state.stats UNION ALL SELECT queue, restoring FROM stream_state.queue_stats
	UNION ALL SELECT target, restoring FROM stream_state.view_stats) s (name) WHERE restoring};
my $arrivals = 'SELECT array_agg(value ORDER BY value), max(n), bool_and(stamped) FROM z_arrivals';

# With no worker, a state and a value stay due.  A dump goes by name, so z_arrivals comes last.
$node->sql(
	q{CREATE TABLE z_arrivals (n serial PRIMARY KEY, value int, stamped boolean);
	  CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.stamped := true; RETURN NEW; END';
	  CREATE TRIGGER z_stamp BEFORE INSERT ON z_arrivals FOR EACH ROW EXECUTE FUNCTION stamp();
	  INSERT INTO z_arrivals (value) VALUES (1);
	  SELECT stream_state.create_delay('queue', 'int', '1 ms', release_to => 'z_arrivals');
	  SELECT delay('queue', 2);
	  SELECT stream_state.create_store('store', 'k int', 'int', ttl => '1 hour', expired_to => 'z_arrivals');
	  INSERT INTO store VALUES (1, 3, now() - interval '2 hours');
	  CREATE TABLE events (k int, id int);
	  CREATE INDEX ON events (k);
	  CREATE VIEW ranks AS SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id) FROM events;
	  SELECT stream_state.materialize('ranks', 'target');
	  INSERT INTO events VALUES (1, 1);
	  CREATE ROLE other});

# Writes a dump.  The one called NAME.gated waits for advisory lock 1 before its last step on z_arrivals.
sub write_dump
{
	my ($name, $step, @options) = @_;
	my ($script) = run_command([ 'pg_dump', @options, '--dbname', $node->connstr('postgres') ]);

	append_to_file("$dumps/$name", "$script\n");
	$script =~ s/^(?=$step)/SELECT pg_catalog.pg_advisory_xact_lock(1);\n/m or die "no $step in $name";
	append_to_file("$dumps/$name.gated", "$script\n");
	return;
}

write_dump('plain', 'CREATE TRIGGER z_stamp');
write_dump('schema', 'CREATE TRIGGER z_stamp', '--schema-only');
write_dump('copy', 'COPY public.z_arrivals', '--data-only');
write_dump('inserts', 'INSERT INTO public.z_arrivals', '--data-only', '--inserts', '--exclude-table-data=target*');
$node->configure('max_worker_processes = 8');
$node->restart;

# Makes a database with a queue that is in no dump, and returns a session that holds advisory lock 1.
sub new_database
{
	my ($name, @scripts) = @_;

	$node->sql("CREATE DATABASE $name");
	$node->sql(
		q{CREATE EXTENSION stream_state; CREATE TABLE passed (value int);
		  SELECT stream_state.create_delay('bystander', 'int', '1 ms', release_to => 'passed')}, $name);
	$node->sql("\\i $dumps/$_", $name) for @scripts;
	my $gate = $node->session($name);

	$gate->query_safe('SELECT pg_advisory_lock(1)');
	return $gate;
}

sub bystander_delivers
{
	my ($database) = @_;

	$node->sql(q{SELECT delay('bystander', 7)}, $database);
	return $node->becomes('TABLE passed', 7, "$database: another queue goes on delivering", $database);
}

for my $case (
	[ 'plain', [], 'queue,store,target,target_state', '{1}|1|t' ],
	[ 'copy', ['schema'], 'queue,store,target,target_state', '||' ],
	[ 'inserts', ['schema'], 'queue,store', '||' ])
{
	my ($name, $before, $marked, $rows) = @$case;
	my $gate = new_database($name, @$before);
	my $restore = $node->session($name);

	$node->block($restore, "\\i $dumps/$name.gated\n", 'advisory');
	is($node->sql($restoring, $name), $marked, "$name: the statistics show what is being restored");
	bystander_delivers($name);
	$node->await_worker($name);
	is($node->sql($arrivals, $name), $rows, "$name: nothing is delivered to the unfinished table");
	$gate->quit;
	$restore->quit;
	$node->becomes($arrivals, '{1,2,3}|3|t', "$name: all is delivered after the restore", $name);
	is($node->sql($restoring, $name), '', "$name: and no mark is left");
}

# A session that only looks like a restore, writes a store, and may do no more to a queue than add values.
{
	my $gate = new_database('lookalike');
	my $session = $node->session('lookalike');

	$node->sql(
		q{GRANT INSERT ON bystander TO other; SELECT stream_state.create_store('written', 'k int', 'int')},
		'lookalike');
	$node->block(
		$session,
		qq{SET application_name = pg_restore; $as_dump INSERT INTO public.written VALUES (1, 1);
		   SET ROLE other; INSERT INTO public.bystander DEFAULT VALUES;
		   SELECT pg_catalog.pg_advisory_xact_lock(1)}, 'advisory');
	is($node->sql($restoring, 'lookalike'), '', 'settings and a name mark nothing');
	bystander_delivers('lookalike');
	$_->quit for $gate, $session;
}

# A pooled connection keeps a dump's settings, and is never idle.
{
	my $gate = new_database('querying');
	my $session = $node->session('querying');

	$node->block($session, "\\i $dumps/plain\nSELECT pg_advisory_xact_lock(1)", 'advisory');
	$node->becomes($arrivals, '{1,2,3}|3|t', 'a query of its own ends the restore', 'querying');
	$_->quit for $gate, $session;

	new_database('inserting')->quit;
	$session = $node->session('inserting');
	$session->query_safe("SET client_min_messages = warning;\n\\i $dumps/plain\nBEGIN");
	is( StoreNode::poll(
			sub {
				$session->query_safe('INSERT INTO public.passed VALUES (1)');
				return $node->sql($arrivals, 'inserting');
			},
			'{1,2,3}|3|t'),
		'{1,2,3}|3|t',
		'so do inserts that go on after the triggers');
	$session->quit;
}

# One session of a parallel restore has loaded the queue and gone idle, while another is busy.
{
	my $gate = new_database('parallel', 'schema');
	my ($loader, $peer) = map { $node->session('parallel') } 1 .. 2;
	my ($copy) = slurp_file("$dumps/copy") =~ /^(COPY public\.queue .*?^\\\.\n)/ms;

	$node->block($peer, "$as_dump INSERT INTO public.passed VALUES (1); SELECT pg_catalog.pg_advisory_xact_lock(1)",
		'advisory');
	append_to_file("$dumps/queue", "$as_dump\n$copy");
	$loader->query_safe("\\i $dumps/queue");
	$node->await(
		q{SELECT bool_and(state_change < now() - interval '4 s') FROM pg_stat_activity WHERE datname = 'parallel'
		  AND backend_type = 'client backend'}, 't');
	is($node->sql("$restoring; $arrivals", 'parallel'), "queue\n||", 'a mark lasts while any of the sessions is busy');
	$gate->quit;
	$node->becomes($arrivals, '{2}|1|t', 'and lapses when all are idle', 'parallel');
	$_->quit for $loader, $peer;
}

# The lock table is not read again for each of a restore's objects.
{
	my $gate = new_database('many');
	my $loader = $node->session('many');
	my $loads = join '', map { "INSERT INTO public.q$_ (held_at, due_at) VALUES (now(), now());" } 1 .. 50;

	$node->sql(q{SELECT stream_state.create_delay('q' || n, 'int', '1 ms') FROM generate_series(1, 50) n}, 'many');
	$node->block($loader, "$as_dump $loads SELECT pg_catalog.pg_advisory_xact_lock(1)", 'advisory');
	my (undef, $count, $log) = $node->psql(
		'many', 'SET client_min_messages = log; SET log_planner_stats = on;
		SELECT count(*) FROM stream_state.queue_stats WHERE restoring');

	is($count, 50, 'all of many queues are held back');
	cmp_ok(scalar(() = $log =~ /PLANNER STATISTICS/g), '<', 25, 'and a few queries find that out');
	$_->quit for $gate, $loader;
}

# Ordinary work under a dump's settings.
{
	my @sessions = map { $node->session('plain') } 1 .. 2;

	$node->await_repairs('plain');
	$node->sql(q{SELECT stream_state.create_delay('timed', 'int', '60 s', 'event')}, 'plain');
	for my $k (1, 2)
	{
		is( $sessions[ $k - 1 ]->query_safe(
				qq{$as_dump SET lock_timeout = '10s'; BEGIN; INSERT INTO public.events VALUES ($k, 5);
				   SELECT row_number FROM public.target WHERE (k, id) = ($k, 5)}) =~ s/\s//gr,
			3 - $k,
			"writer $k keeps the target current, and waits for no other");
	}
	$_->quit for @sessions;
	is( $node->sql(
			qq{$as_dump SELECT public.delay('public.timed', n, to_timestamp(n)) FROM unnest('{1,2,61}'::int[]) n;
			   SELECT public.delay('public.queue', 9); SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'},
			'plain') =~ s/^\s+//r,
		"1\n0",
		'delay returns what is due, and marks nothing');
}

# A dump drops each part by name, but a later migration on its connection does not.
{
	new_database('migrated')->quit;
	my $left = q{SELECT count(*) FROM pg_catalog.pg_class WHERE relname ~ '^(store|timed)'};

	$node->sql(
		qq{SET client_min_messages = warning;\n\\i $dumps/plain
		   SELECT stream_state.create_delay('public.timed', 'int', '60 s', 'event');
		   DROP FOREIGN TABLE public.store; DROP TABLE public.timed}, 'migrated');
	is($node->sql($left, 'migrated'), 0, 'a drop after a dump takes the parts along');
}

# Only a target's own tables may be loaded with a NULL that a domain forbids.
{
	$node->sql(
		q{CREATE DOMAIN required AS int NOT NULL; CREATE TABLE strict_rows (n required);
		  CREATE TABLE forged (CONSTRAINT stream_state_view CHECK ('ranks'::regclass IS NOT NULL),
			CONSTRAINT stream_state_log CHECK ('strict_rows'::regclass IS NOT NULL));
		  ALTER TABLE forged OWNER TO other}, 'migrated');
	my (undef, undef, $error) = $node->psql('migrated', "$as_dump\nCOPY public.strict_rows FROM stdin;\n\\N\n\\.\n");

	like($error, qr/does not allow null values/, "another role's link does not lift a table's constraints");
}
unlike(slurp_file($node->logfile), qr/rejected/, 'the worker met no half-restored table');

done_testing;
