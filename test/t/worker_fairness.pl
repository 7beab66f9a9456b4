# One object's rejected rows, slow trigger or backlog holds up no other, and workers are not wasted.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => [ 'log_statement = none', 'stream_state.max_memory = 4MB' ]);
my $workers = q{FROM pg_stat_activity WHERE backend_type = 'stream_state worker'};
my $long_ago = q{now() - interval '2 hours'};

sub log_lines
{
	my ($pattern) = @_;

	return scalar grep { /$pattern/ } split /^/, slurp_file($node->logfile);
}

$node->sql(
	q{CREATE TABLE arrivals (n serial, value int, pid int DEFAULT pg_backend_pid());
	  SELECT stream_state.create_delay('steady', 'int', '50 ms', release_to => 'arrivals')});
$node->await("SELECT count(*) $workers", 0);
$node->sql(join '', map { "SELECT delay('steady', $_); SELECT pg_sleep(0.1);" } 1 .. 20);
$node->becomes('SELECT count(*), count(DISTINCT pid), bool_and(n = value) FROM arrivals',
	'20|1|t', 'a steady queue uses one process');

# No partition takes the negative values.
$node->sql(
	q{CREATE TABLE picky (n serial, value int) PARTITION BY RANGE (value);
	  CREATE TABLE picky_good PARTITION OF picky FOR VALUES FROM (0) TO (MAXVALUE);
	  SELECT stream_state.create_delay('mixed', 'int', '1 ms', release_to => 'picky');
	  SELECT delay('mixed', CASE WHEN n % 1000 = 0 THEN n ELSE -n END) FROM generate_series(1, 8008) n});
$node->becomes('SELECT array_agg(value / 1000 ORDER BY n) FROM picky',
	'{1,2,3,4,5,6,7,8}', 'good values arrive in order among 8,000 rejected ones');
$node->await('SELECT count(error) FROM mixed', 8000);

my $retry_at = $node->sql('SELECT max(retry_at) FROM mixed');

$node->await("SELECT min(retry_at) > '$retry_at' FROM mixed");
is(log_lines('"picky" rejected'), 1, 'the rejected ones are retried, with one line in the log');
$node->sql('CREATE TABLE picky_rest PARTITION OF picky DEFAULT');
$node->becomes('SELECT count(*), count(DISTINCT value), (SELECT count(*) FROM mixed) FROM picky',
	'8008|8008|0', 'and arrive once when the table takes them');

# These states are not due, so the worker has no part in the sweep.
is( $node->sql(
		qq{CREATE TABLE ended (k int CHECK (k % 250 <> 0));
		   SELECT FROM stream_state.create_store('timers', 'k int', 'int', ttl => '1 hour', expired_to => 'ended');
		   INSERT INTO timers SELECT k, k FROM generate_series(1, 1000) k;
		   SELECT stream_state.sweep('timers', 'infinity');
		   SELECT count(DISTINCT xmin::text) <= 5 FROM ended}),
	"996\nt", 'four rejected states split the others into at most five subtransactions');

# These triggers take longer than the first limit, and the second.
$node->sql(
	qq{CREATE TABLE patient (n serial, value int);
	   CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
	   AS 'BEGIN PERFORM pg_sleep(1.4) WHERE NEW.value % 10 = 2; RETURN NEW; END';
	   CREATE TRIGGER dawdle BEFORE INSERT ON patient FOR EACH ROW EXECUTE FUNCTION dawdle();
	   SELECT stream_state.create_delay('slow', 'int', '1 ms', release_to => 'patient');
	   SELECT stream_state.create_store('slow_store', 'k int', 'int', ttl => '1 hour', expired_to => 'patient');
	   SELECT delay('slow', generate_series(1, 3));
	   INSERT INTO slow_store SELECT k, k, $long_ago FROM generate_series(11, 13) k});
$node->becomes('SELECT array_agg(value ORDER BY n) FROM patient WHERE value < 10',
	'{1,2,3}', 'a slow value gets a longer limit, and keeps its place');
$node->becomes('SELECT array_agg(value ORDER BY value) FROM patient WHERE value > 10',
	'{11,12,13}', 'so does a slow state get through');

# More objects than workers whose triggers never return, of which half catch the cancel.
$node->sql('CREATE DATABASE stuck');
$node->sql(
	qq{CREATE EXTENSION stream_state;
	   CREATE TABLE gate AS SELECT false AS open;
	   CREATE TABLE sink (value int);
	   CREATE FUNCTION stick() RETURNS trigger LANGUAGE plpgsql AS \$\$
	   BEGIN
	       WHILE NOT (TABLE gate) LOOP
	           BEGIN
	               PERFORM pg_sleep(0.2);
	           EXCEPTION WHEN query_canceled THEN
	               IF NEW.value % 2 = 0 THEN RAISE; END IF;
	           END;
	       END LOOP;
	       RETURN NEW;
	   END \$\$;
	   CREATE TRIGGER stick BEFORE INSERT ON sink FOR EACH ROW EXECUTE FUNCTION stick();}
	  . join('',
		map {
			"SELECT stream_state.create_store('store_$_', value => 'int', ttl => '1 hour', expired_to => 'sink');
			 INSERT INTO store_$_ VALUES ($_, $long_ago);
			 SELECT stream_state.create_delay('queue_$_', 'int', '1 ms', release_to => 'sink');
			 SELECT delay('queue_$_', 10 + $_);"
		} 1 .. 4),
	'stuck');
$node->wait_for_log(qr/canceling statement due to statement timeout\n(?:.*\n)*?.*stick\(\)/);
$node->wait_for_log(qr/terminating background worker/);
$node->await_worker($_) for 'postgres', 'stuck';
$node->sql(
	q{SELECT delay('steady', 21);
	  SELECT stream_state.create_store('counts', 'k int', 'int');
	  INSERT INTO counts SELECT k, 0 FROM generate_series(1, 1000) k;}
	  . 'UPDATE counts SET value = value + 1;' x 40);
$node->becomes('SELECT max(value) FROM arrivals', 21, 'stuck triggers hold up no expiry and no queue');
$node->becomes(q{SELECT compactions > 0 FROM stream_state.stats WHERE store = 'counts'::regclass},
	't', 'and no compaction');
is($node->sql('SELECT count(*) FROM sink; UPDATE gate SET open = true', 'stuck'), 0, 'while they are stuck');
$node->becomes('SELECT array_agg(value ORDER BY value) FROM sink',
	'{1,2,3,4,11,12,13,14}', 'their own rows arrive once in the end', 'stuck');

is( $node->sql(
		q{DO $$ BEGIN FOR n IN 1 .. 10000 LOOP
		      INSERT INTO counts SELECT n * 1000 + k, 0 FROM generate_series(1, 1000) k;
		      COMMIT;
		      EXIT WHEN (SELECT evictions > 0 FROM stream_state.stats WHERE store = 'counts'::regclass);
		  END LOOP; END $$;
		  SELECT evictions > 0 FROM stream_state.stats WHERE store = 'counts'::regclass}),
	't',
	'the memory of stores is full');
$node->sql(
	q{SELECT stream_state.create_delay('latest', 'int', '1 ms', release_to => 'arrivals');
	  SELECT delay('latest', 22)});
$node->becomes('SELECT max(value) FROM arrivals', 22, 'a new queue works all the same');

done_testing;
