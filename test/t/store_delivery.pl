# What the worker delivers to expired_to, and when that table rejects it or is in the way.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $ended = q{SELECT string_agg(k::text, ' ' ORDER BY k) FROM ended};

# Starts over with an empty store, and with "ended" having the given columns.
sub recreate
{
	my ($columns) = @_;

	$node->sql(
		qq{DROP FOREIGN TABLE IF EXISTS timers, visits; DROP TABLE IF EXISTS ended;
		   CREATE TABLE ended ($columns);
		   SELECT stream_state.create_store('timers', 'k int', 'int', ttl => '1 hour',
		                                    expired_to => 'ended')});
	return;
}

sub seed_due
{
	my ($first, $last) = @_;

	return "INSERT INTO timers SELECT k, k, now() - interval '2 hours'
	        FROM generate_series($first, $last) k;";
}

recreate('k int, value int CONSTRAINT picky CHECK (k <> 2)');
$node->sql(seed_due(1, 3));
$node->becomes($ended, '1 3', 'a rejected state holds up no other');
ok($node->wait_for_log(qr/"ended" rejected a row from "timers".*picky/), 'it is logged');
is($node->sql('INSERT INTO timers VALUES (2, 20); SELECT value FROM timers'), 20, 'its key starts afresh');
$node->sql(q{SELECT stream_state.compact('timers')});
$node->crash;
$node->recover;
$node->sql(q{SELECT stream_state.alter_store('timers', expired_to => NULL)});
$node->await_worker;
$node->sql(
	q{ALTER TABLE ended DROP CONSTRAINT picky;
	  SELECT stream_state.alter_store('timers', expired_to => 'ended')});
$node->becomes('TABLE ended ORDER BY k',
	"1|1\n2|2\n3|3", 'it outlives a compaction, a crash and a time without expired_to');

# The gate keeps the worker away until the holder has its key.
my ($gate, $holder) = ($node->session, $node->session);

recreate('k int');
$gate->query_safe('BEGIN; LOCK ended');
$node->sql(seed_due(1, 3));
$node->block($holder, 'BEGIN; INSERT INTO timers VALUES (1, 1)', 'relation');
$gate->query_safe('COMMIT');
$gate->quit;
$node->becomes($ended, '2 3', 'a held key holds up no other');
$holder->query_safe('ROLLBACK');
$node->becomes($ended, '1 2 3', 'and expires once it is released');

recreate('k int');
$holder->query_safe('BEGIN; LOCK ended');
$node->sql(seed_due(1, 2));
$node->await_worker;
$holder->query_safe('COMMIT');
$node->becomes($ended, '1 2', 'a locked table holds up no other store');

# Here every insert would wait for the lock, and all of the batch's keys are held meanwhile.
$node->sql('CREATE TABLE devices AS SELECT generate_series(1, 3000) id; ALTER TABLE devices ADD UNIQUE (id)');
recreate('k int REFERENCES devices (id)');
$holder->query_safe('BEGIN; LOCK devices');
$node->sql(seed_due(1, 3000));
$node->becomes(q{SELECT keys FROM stream_state.stats}, 0, 'inserts that wait do not keep keys held');
$node->await_worker;
$holder->query_safe('COMMIT');
$node->becomes('SELECT count(*), count(DISTINCT k) FROM ended', '3000|3000', 'and are made later');

recreate('k int REFERENCES devices (id) DEFERRABLE INITIALLY DEFERRED');
$node->sql(seed_due(0, 2) . seed_due(3, 3) . 'INSERT INTO timers VALUES (3, 0)');
$node->becomes($ended, '1 2 3', 'a deferred constraint rejects only the states that violate it');

# A trigger on expired_to may write the store, here to start each timer again twice.
recreate('k int, value int');
$node->sql(
	q{CREATE FUNCTION again() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
	      INSERT INTO timers SELECT NEW.k, NEW.value + 10, now() - interval '2 hours'
	      WHERE NEW.value < 20;
	      RETURN NULL;
	  END $$;
	  CREATE TRIGGER again AFTER INSERT ON ended FOR EACH ROW EXECUTE FUNCTION again();}
	  . seed_due(1, 2));
$node->becomes('SELECT array_agg(value ORDER BY value) FROM ended',
	'{1,2,11,12,21,22}', 'a trigger may renew a key');

# A worker is ended, and then the server killed, with half of a batch inserted.
recreate('k int');
$node->sql(
	q{CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
	      WHILE NOT pg_try_advisory_xact_lock_shared(1) LOOP PERFORM pg_sleep(0.05); END LOOP;
	      RETURN NULL;
	  END $$;
	  CREATE TRIGGER gate AFTER INSERT ON ended FOR EACH ROW WHEN (NEW.k % 1000 = 0)
	  EXECUTE FUNCTION gate()});
$holder->query_safe('SELECT pg_advisory_lock(1)');
$node->sql(seed_due(1, 10000));

my $stuck = q{FROM pg_stat_activity WHERE backend_type = 'stream_state worker' AND wait_event = 'PgSleep'};

for my $signal ('pg_cancel_backend', 'pg_terminate_backend')
{
	my $offset = -s $node->logfile;

	$node->await("SELECT $signal(pid) $stuck");
	$node->wait_for_log(qr/canceling|terminating/, $offset);
}
$node->await("SELECT count(*) $stuck", 1);
$node->await_worker;
$node->becomes("SELECT count(*) $stuck", 1, 'a trigger that never returns holds up no other store');
$node->crash;
$holder->quit;
$node->recover;
$node->becomes('SELECT count(*), count(DISTINCT k) FROM ended',
	'10000|10000', 'interrupted sweeps lose and repeat nothing');

# On event time, a state goes once it has been idle and the store's events have passed its deadline.
my $event = q{SELECT state_transform(keyed('visits', %d), 1, current(0) + 1, event_time => '%s');};

recreate('k int, expired_at timestamptz');
$node->sql(
	q{SELECT stream_state.create_store('visits', 'k int', 'int', ttl => '100 ms', clock => 'event', grace => '0',
	                                   expired_to => 'ended');}
	  . sprintf($event, 1, '2020-01-01 00:00:00')
	  . sprintf($event, 2, '2020-01-01 00:00:00.1')
	  . 'BEGIN;' . sprintf($event, 3, '2021-01-01') . 'ROLLBACK');
$node->await_worker for 1 .. 2;
is($node->sql($ended), '', 'being idle does not end a state on event time');
$node->sql(sprintf $event, 3, '2020-01-01 00:00:00.15');
$node->becomes(q{SELECT k, expired_at = '2020-01-01 00:00:00.1' FROM ended},
	'1|t', 'a later event of another key does');
$node->crash;
$node->recover;
$node->sql(sprintf $event, 3, '2020-01-01 00:00:00.21');
$node->becomes($ended, '1 2', 'also after a crash');

$node->sql(q{SELECT stream_state.alter_store('visits', ttl => '1 hour');} . sprintf $event, 4, '2021-01-01');
$node->restart;
$node->await_worker;
is($node->sql($ended), '1 2', 'a backfill that overtakes a state that is not idle does not end it');

# A long sweep lets other stores have their turn.  This one would take a minute and more.
recreate('k int');
$node->sql(
	q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
	      IF NEW.k % 100 = 0 THEN PERFORM pg_sleep(0.02); END IF;
	      RETURN NULL;
	  END $$;
	  CREATE TRIGGER dawdle AFTER INSERT ON ended FOR EACH ROW EXECUTE FUNCTION dawdle();}
	  . seed_due(1, 300_000));
$node->await('SELECT count(*) > 0 FROM ended');
$node->await_worker;
cmp_ok($node->sql('SELECT count(*) FROM ended'), '<', 300_000, 'a backlog holds up no other store');
$node->sql(q{SET lock_timeout = '1 min'; TRUNCATE timers});

# One store's failure costs the others nothing.
recreate('k int');
$node->sql(
	q{SELECT stream_state.create_store('damaged', 'k int', 'int', ttl => '1 hour');
	  INSERT INTO damaged_changelog (format, sequence, kind) VALUES (99, 1, 'p')});
$node->wait_for_log(qr/changelog of store "damaged" is damaged/);
$node->sql(seed_due(1, 1));
$node->becomes($ended, '1', 'a damaged store holds up no other');

done_testing;
