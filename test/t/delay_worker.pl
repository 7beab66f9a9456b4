# The worker moves each due value to release_to exactly once, whatever happens around it.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('delay', conf => ['log_statement = none']);

my $arrived = q{SELECT string_agg(value::text, ',' ORDER BY n) FROM arrivals};

$node->sql(q{
	CREATE ROLE sender;
	GRANT CREATE ON SCHEMA public TO sender;
	SET ROLE sender;
	CREATE TABLE allowed (value int PRIMARY KEY);
	INSERT INTO allowed SELECT generate_series(0, 99);
	CREATE TABLE arrivals (n serial, value int REFERENCES allowed INITIALLY DEFERRED,
		due_at timestamptz, released_at timestamptz, who name DEFAULT current_user);
	SELECT stream_state.create_delay('q', 'int', '200 ms', release_to => 'arrivals');
	SELECT stream_state.create_delay('by_event', 'int', '60 s', 'event', 'arrivals');
});

$node->sql(q{
	BEGIN;
	SELECT delay('q', 1, delay => '1 s');
	SELECT delay('q', generate_series(2, 4));
	SELECT delay('q', 5, delay => '1 hour');
	DELETE FROM q WHERE value = 3;
	COMMIT;
	BEGIN; SELECT delay('q', 6); ROLLBACK;
});
$node->becomes($arrived, '2,4,1', 'due values arrive in order; cancelled ones do not');
is($node->sql('SELECT DISTINCT who, released_at >= due_at FROM arrivals'),
	'sender|t', 'as the owner, and never early');

$node->sql('TRUNCATE arrivals; UPDATE q SET due_at = now()');
$node->becomes($arrived, '5', 'a due time can be brought forward');

$node->sql(q{TRUNCATE arrivals;
	SELECT delay('by_event', n, to_timestamp(t)) FROM (VALUES (1, 0), (2, 30), (3, 61)) e (n, t)});
$node->becomes($arrived, '1', 'a queue on event time delivers too');

$node->sql(q{TRUNCATE arrivals; BEGIN; SELECT delay('q', 1); UPDATE q SET retry_at = now(); COMMIT});
$node->becomes($arrived, '1', 'a value whose retry_at is set by hand arrives');

$node->sql(q{TRUNCATE arrivals; SELECT delay('q', v) FROM unnest('{1, 100, 2, 101, 3}'::int[]) v});
$node->becomes($arrived, '1,2,3', 'rejected values hold up no other');
is($node->sql(q{SELECT count(*) FROM q WHERE error LIKE '%foreign key%'}), 2, 'they are kept');
like(slurp_file($node->logfile), qr/"arrivals" rejected a row from "q"/, 'and logged');
$node->sql('INSERT INTO allowed VALUES (100), (101)');
$node->becomes($arrived, '1,2,3,100,101', 'and retried');

# The second value makes the worker look at the queue before the first is due.
$node->sql(q{TRUNCATE arrivals; SELECT delay('q', 102)});
$node->becomes('SELECT count(error) FROM q', 1, 'another is rejected');
$node->sql(q{INSERT INTO allowed VALUES (102); UPDATE q SET due_at = now() + '7 s'; SELECT delay('q', 1)});
$node->becomes($arrived, '1,102', 'a rejected value can be postponed past its retry');

$node->sql(q{TRUNCATE arrivals; SELECT delay('q', 103)});
$node->await('SELECT count(error) FROM q', 1);
$node->sql('BEGIN; UPDATE q SET retry_at = NULL, error = NULL; INSERT INTO allowed VALUES (103); COMMIT');
$node->becomes($arrived, '103', 'a value whose retry_at is cleared by hand arrives');

# A prepared transaction also serves to hold a lock.
$node->sql(q{
	TRUNCATE arrivals;
	CREATE TABLE others (value int);
	SELECT stream_state.create_delay('other', 'int', '300 ms', release_to => 'others');
	BEGIN; LOCK arrivals; PREPARE TRANSACTION 'lock';
	BEGIN; SELECT delay('q', 2); PREPARE TRANSACTION 'event';
	SELECT delay('q', 1);
	SELECT delay('other', 1);
});
$node->becomes('SELECT count(*) FROM others', 1, 'a locked table holds up no other queue');
$node->restart;
$node->sql(q{ROLLBACK PREPARED 'lock'});
$node->becomes($arrived, '1', 'its own values follow once it is free');
$node->sql(q{COMMIT PREPARED 'event'});
$node->becomes($arrived, '1,2', 'a prepared value arrives after its commit');

# A trigger that never returns is cut off.  One that is merely slow gets batches that it can finish.
$node->sql(q{
	ALTER DATABASE postgres SET statement_timeout = '2 s';
	CREATE TABLE sticky (value int);
	CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN PERFORM pg_sleep(CASE NEW.value WHEN 0 THEN 3600 ELSE 0.05 END); RETURN NEW; END';
	CREATE TRIGGER stick BEFORE INSERT ON sticky FOR EACH ROW EXECUTE FUNCTION stick();
	SELECT stream_state.create_delay('slow', 'int', '1 ms', release_to => 'sticky');
});
$node->sql(q{SELECT delay('slow', generate_series(0, 50))});
$node->becomes('SELECT count(*) FROM sticky', 50, 'a stuck value holds up no other');
is($node->sql('SELECT value, error FROM slow'), '0|the insert took too long', 'it is kept');
$node->sql(q{
	ALTER DATABASE postgres RESET statement_timeout;
	CREATE TABLE expired (value int);
	SELECT stream_state.create_store('brief', value => 'int', ttl => '1 s', expired_to => 'expired');
});
$node->becomes(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'stream_state worker'},
	0, 'the worker rests');
$node->sql(q{SELECT delay('slow', 0); INSERT INTO brief (value) VALUES (1)});
$node->becomes('SELECT count(*) FROM expired', 1, 'nor does it stop expiry');
$node->becomes('SELECT count(error) FROM slow', 2, 'where no statement_timeout is set');
$node->sql('DROP TABLE slow');

# Crashes fall while values are on their way.
$node->sql('TRUNCATE others');
for my $round (0 .. 2)
{
	$node->sql(qq{SELECT delay('other', $round * 20000 + n, delay => n * interval '10 us')
		FROM generate_series(1, 20000) n});
	$node->await("SELECT count(*) > $round * 20000 FROM others", 't');
	$node->stop('immediate');
	$node->start;
}
$node->becomes('SELECT count(*) FROM other', 0, 'the queue drains after a crash');
is($node->sql('SELECT count(*), count(DISTINCT value) FROM others'), '60000|60000', 'each value once');

# Concurrent callers on event time.
$node->sql(q{
	CREATE SEQUENCE numbers;
	CREATE TABLE sent (value bigint);
	CREATE TABLE returned (value bigint);
	SELECT stream_state.create_delay('shared', 'bigint', '20 s', 'event');
});
for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	$node->pgbench(
		'-n -c 4 -t 100 --max-tries 1000 --random-seed 7',
		0, [qr/processed: \d+/], [qr/seed/], "callers at $level",
		{
			"delay_$level" =~ tr/ /_/r => qq{
				\\set late random(0, 30)
				BEGIN ISOLATION LEVEL $level;
				INSERT INTO sent VALUES (nextval('numbers')) RETURNING value \\gset
				INSERT INTO returned
					SELECT delay('shared', :value, to_timestamp(:value - :late));
				COMMIT;}
		});
}
is( $node->sql(q{SELECT (SELECT array_agg(value ORDER BY value) FROM sent) = array_agg(value ORDER BY value)
		FROM (TABLE returned UNION ALL SELECT value FROM shared) v}),
	't', 'each value was returned once or is still held');
is($node->sql('SELECT count(*) FROM shared WHERE due_at <= (SELECT value FROM shared_clock)'),
	0, 'and none that is held is due');

# Values that fall due while a dump lies on disk arrive once it is restored.
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->sql(q{
	TRUNCATE arrivals;
	SELECT delay('q', 7, delay => '2 s');
	SELECT delay('shared', 0, '2020-01-01');
	DELETE FROM shared;
});
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->becomes($arrived, '7', 'the original delivers');
$node->sql('CREATE DATABASE copy');
$node->command_ok([ 'pg_restore', '-e', '-j2', '-d', 'copy', $dump ], 'restore');
$node->becomes($arrived, '7', 'so does the copy', 'copy');
is($node->sql(q{SELECT delay('shared', 8, '2019-01-01')}, 'copy'), 8, 'the latest time is restored');
$node->sql('DROP TABLE shared', 'copy');
is($node->sql(q{SELECT count(*) FROM pg_class WHERE relname LIKE 'shared\_clock%'}, 'copy'),
	0, 'a restored queue takes its clock when dropped');
$node->sql('DROP EXTENSION stream_state CASCADE', 'copy');
is( $node->sql(q{SELECT string_agg(relname, ',') FROM pg_class WHERE relname LIKE 'by\_event%' AND relkind IN ('r', 'f')}, 'copy'),
	'by_event', 'without the extension, a queue is a plain table');

$node->stop;
done_testing();
