# Eviction and merges in the middle of a lookup, a sweep, a survey and a conversion.
#
# Keys are points that are equal if their x is.  Their equality and their hash function can be made
# to wait, which stops a process between two steps that are otherwise a moment apart.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

local $ENV{PGAPPNAME} = 'client';

# At first there is no worker, which would bring evicted keys back into memory.
my $node = StoreNode->launch('main', conf => [ 'stream_state.max_memory = 2MB', 'max_worker_processes = 0' ]);

$node->sql(
	q{\i test/lib/cold.sql
	  -- The gate is closed while this is 0.  It stops the worker, and clients named after a function.
	  CREATE SEQUENCE gate MINVALUE 0 START 1;
	  CREATE FUNCTION pass(name text) RETURNS boolean LANGUAGE plpgsql AS $$
	  BEGIN
	      WHILE current_setting('application_name') = name AND (SELECT last_value = 0 FROM public.gate) LOOP
	          PERFORM pg_sleep(0.01);
	      END LOOP;
	      RETURN true;
	  END $$;
	  CREATE FUNCTION same_x(a point, b point) RETURNS boolean IMMUTABLE RETURN pass('equality') AND a[0] = b[0];
	  CREATE FUNCTION hash_x(a point) RETURNS int IMMUTABLE
	  RETURN CASE WHEN pass('hash') AND pass('') THEN a[0]::int END;
	  CREATE OPERATOR = (FUNCTION = same_x, LEFTARG = point, RIGHTARG = point);
	  CREATE OPERATOR CLASS by_x DEFAULT FOR TYPE point USING hash AS OPERATOR 1 =, FUNCTION 1 hash_x;

	  SELECT stream_state.create_store('counts', 'k point', 'int', ttl => '1 hour');
	  CREATE FUNCTION add(x int, y int) RETURNS int
	  RETURN state_transform(keyed('counts', point(x, y)), 1, current(1) + 1)});

my $evict = 'CALL evict();';
my $compact = q{SELECT FROM stream_state.compact('counts');};
my $reset = 'TRUNCATE counts; INSERT INTO counts SELECT point(x, 0), 10 FROM generate_series(1, 200) x;';
my ($closes, $opens) = map { "SELECT FROM setval('gate', $_);" } 0, 1;
my $stopped = q{FROM pg_stat_activity WHERE backend_type = 'stream_state worker' AND wait_event = 'PgSleep'};

# Starts "query", runs "meanwhile" while that waits in a function, and returns the query's result.
sub interrupted
{
	my ($function, $query, $meanwhile) = @_;
	my $session = $node->session;

	$session->query_safe("SET application_name = '$function'; $closes");
	$node->block($session, "CREATE TEMP TABLE result AS $query", 'PgSleep');
	$node->sql("$meanwhile $opens");

	my $result = $session->query_safe('TABLE result');

	$session->quit;
	return $result;
}

$node->sql($reset);
is(interrupted('equality', 'SELECT add(1, 1)', "SELECT add(1, 0); $evict"),
	12, 'a key is written and evicted while a call compares its entry');
is(interrupted('equality', 'SELECT add(2, 1)', "DELETE FROM counts WHERE k = point(3, 0); $compact $evict VACUUM counts_changelog;"),
	11, 'the run that a call is reading is merged away');
$node->sql('SELECT add(4, 0)');
is(interrupted('equality', 'SELECT add(4, 1)', "DELETE FROM counts WHERE k = point(4, 0); $compact $evict"),
	1, 'a key is removed while a call compares its entry');
$node->sql('SELECT add(5, 0)');
is(interrupted('equality', 'SELECT value FROM counts WHERE k = point(5, 1)', "SELECT add(5, 0); $compact $evict"),
	11, 'a read keeps to its snapshot');
$node->sql('SELECT add(6, 0)');
is(interrupted('equality', "SELECT true FROM stream_state.compact('counts')", "SELECT add(6, 0); $evict"),
	't', 'a key is written and evicted while a merge compares it');
is($node->sql("$evict SELECT add(x, 0) FROM generate_series(1, 6) x") =~ tr/\n/ /r, '13 12 1 2 13 13', 'nothing is lost');

$node->sql("$reset UPDATE counts SET updated_at = now() - interval '50 minutes'; $compact $evict");
is( interrupted(
		'hash',
		q{SELECT stream_state.sweep('counts', now() + '30 minutes')},
		"SELECT add(x, 0) FROM generate_series(1, 190) x; $evict"),
	10, 'a sweep spares the cold keys that are renewed and evicted after it has read them');
is($node->sql('SELECT count(*), min(value) FROM counts'), '190|11', 'and they keep their states');

$node->configure('max_worker_processes = 8');
for my $meanwhile ('evicted', 'merged and evicted')
{
	$node->sql("$reset $closes CHECKPOINT");
	$node->restart;
	$node->await("SELECT count(*) $stopped", 1);
	$node->sql('SELECT add(x, 0) FROM generate_series(1, 600) x; DELETE FROM counts WHERE k[0] <= 50;'
		  . ($meanwhile eq 'evicted' ? '' : $compact) . "$evict $opens");
	$node->becomes(q{SELECT keys, keys_in_memory FROM stats('counts')}, '550|550', "keys are written and $meanwhile during a survey");
	is($node->sql('SELECT n, count(*) FROM (SELECT add(x, 0) AS n FROM generate_series(1, 600) x) s GROUP BY n ORDER BY n'),
		"1|50\n2|400\n12|150", 'it brings no stale state into memory');
}

note 'a conversion';
{
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

	$node->sql("$reset COPY counts_changelog TO '$dump'");
	$node->sql("$closes TRUNCATE counts; COPY counts_changelog FROM '$dump'");
	$node->restart;
	$node->await("SELECT count(*) $stopped", 1);

	my $converter = $node->sql("SELECT pid $stopped");

	like($node->error_of(q{SET statement_timeout = '100ms'; SELECT add(1, 0)}), qr/statement timeout/, "call $_ waits, and is cancelled")
	  for 1, 2;
	is($node->sql('SELECT value FROM counts WHERE k = point(1, 0)'), 10, 'a read does not wait');
	is($node->sql("SELECT pid $stopped"), $converter, 'the conversion goes on');
	$node->sql($opens);
	$node->becomes(q{SELECT keys FROM stats('counts')}, 200, 'and is finished with no further call');
	is($node->sql('SELECT add(1, 0)'), 11, 'which then succeeds');
}

note 'a dump in the middle of a merge';
{
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';
	my $holder = $node->session;

	# A manifest ends with the number of its oldest run's inputs, and eight bytes of padding.
	my $merging = q{SELECT get_byte(numbers, length(numbers) - 9) > 0 FROM moods_changelog WHERE kind = 'm'};
	my $contents = q{SELECT count(*), count(*) FILTER (WHERE left(value, 3) = CASE WHEN name::int % 3 = 0 THEN 'new' ELSE 'old' END
	                                                     AND name::int % 7 <> 0) FROM moods;
	                 SELECT count(*) FROM generate_series(1, 100) n
	                 WHERE EXISTS (SELECT FROM moods WHERE name = n::text AND mood = (enum_range(NULL::mood))[n % 2 + 1] OFFSET 0)};
	my $runs = q{SELECT count(DISTINCT (run, sequence)) FROM moods_changelog WHERE kind = 'k'};
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	# The load spills many runs.  It is done again if no snapshot falls between the steps of their merge.
	$node->sql('DROP FUNCTION add; DROP FOREIGN TABLE counts');
	$node->sql(q{CREATE TYPE mood AS ENUM ('up', 'down'); SELECT stream_state.create_store('moods', 'mood mood, name text', 'text')});
	StoreNode::poll(
		sub {
			$holder->query_safe(
				q{BEGIN; TRUNCATE moods;
				  INSERT INTO moods SELECT (enum_range(NULL::mood))[n % 2 + 1], n, 'old' || repeat('.', 3000) FROM generate_series(1, 3500) n;
				  UPDATE moods SET value = 'new' || value WHERE name::int % 3 = 0;
				  DELETE FROM moods WHERE name::int % 7 = 0;
				  COMMIT});
			while ($holder->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ; $merging") ne 't')
			{
				return 0 if $holder->query_safe("COMMIT; $runs") <= 3 || time > $deadline;
			}
			return 1;
		},
		1);

	my ($snapshot, $under_way) = split /\|/, $holder->query_safe("SELECT pg_export_snapshot(), ($merging)");

	is($under_way, 't', 'a snapshot sees the merge under way');
	$node->command_ok([ 'pg_dump', '--no-sync', "--snapshot=$snapshot", "--file=$dump", 'postgres' ], 'and is dumped');
	$holder->quit;
	$node->sql('CREATE DATABASE restored');
	$node->sql("\\i $dump", 'restored');
	is($node->sql($contents, 'restored'), "3000|3000\n86", 'it can be read at once, though the enum has other OIDs');
	is($node->sql("SELECT FROM stream_state.compact('moods'); $contents", 'restored'), "3000|3000\n86", 'and after its conversion');
}

done_testing;
