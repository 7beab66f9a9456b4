# Corners of restoring, converting and loading a store, in a memory that is far too small for it.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_memory = 1MB']);
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

sub contents
{
	my ($store) = @_;

	return $node->sql(qq{SELECT string_agg(k || '=' || value, ' ' ORDER BY k) FROM $store});
}

# VACUUM makes room ahead of the live rows, so a restore's twins of them come first in the index.
$node->sql(
	q{SELECT stream_state.create_store('twinned', 'k int', 'int');
	  INSERT INTO twinned VALUES (1, 1); INSERT INTO twinned VALUES (2, 1); INSERT INTO twinned VALUES (3, 1);
	  SELECT stream_state.compact('twinned');
	  INSERT INTO twinned VALUES (4, 1);
	  VACUUM twinned_changelog});
$node->command_ok([ 'pg_dump', '--data-only', '--table=twinned_changelog', "--file=$dump", 'postgres' ], 'dump');
$node->sql("BEGIN;\n\\i $dump\nROLLBACK");
is(contents('twinned'), '1=1 2=1 3=1 4=1', 'a restore that is rolled back hides no commit');
$node->sql(q{SELECT stream_state.compact('twinned')});
is(contents('twinned'), '1=1 2=1 3=1 4=1', 'not from a flush either');

$node->sql(q{UPDATE twinned SET value = 2; SELECT stream_state.compact('twinned')});
$node->sql("\\i $dump");
is(contents('twinned'), '1=2 2=2 3=2 4=2', 'writes outrank an older dump that is restored after them');

my $session = $node->session;

$node->sql(q{SELECT stream_state.create_store('old', 'k int', 'int'); INSERT INTO old VALUES (-1, 0), (-2, 0)});
$session->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
$node->sql(q{UPDATE old SET value = 1; SELECT stream_state.compact('old')});
is( $session->query_safe(
		q{SELECT FROM stream_state.alter_store('old', ttl => '1 day');
		  INSERT INTO old SELECT k, 1 FROM generate_series(1, 20000) k;
		  SELECT count(*), sum(value) FROM old}) =~ s/^\s+//r,
	'20002|20000',
	'a transaction that spills keeps its snapshot');
$session->query_safe('COMMIT');
$session->quit;

# Without a worker the tail stays long, and each of its commits spans many hashes.
$node->configure('max_worker_processes = 0');
$node->restart;
$node->sql(
	q{SELECT stream_state.create_store('pairs', 'k int', 'int');
	  DO $$ BEGIN FOR n IN 1 .. 600 LOOP INSERT INTO pairs VALUES (n, 1), (-n, 1); COMMIT; END LOOP; END $$;
	  DELETE FROM pairs WHERE k % 3 = 0});
$node->restart;
is( $node->sql(
		q{BEGIN;
		  SELECT count(*) FROM pairs WHERE k = ANY (ARRAY(SELECT generate_series(-600, 600)));
		  SELECT pg_stat_get_xact_blocks_fetched('pairs_changelog'::regclass) < 5000}),
	"800\nt",
	'many lookups read a long tail about once');
$node->configure('max_worker_processes = 8');
$node->restart;

is( $node->sql(
		q{BEGIN;
		  SELECT FROM generate_series(1, 8) n, stream_state.create_store('part_' || n, 'k int', 'int');
		  SELECT format('INSERT INTO part_%s SELECT k, 1 FROM generate_series(1, 4000) k', n)
		  FROM generate_series(1, 8) n \gexec
		  SELECT count(*) FROM (TABLE part_1 UNION ALL TABLE part_8) s;
		  ROLLBACK}) =~ s/^\s+//r,
	8000,
	'one transaction can load many stores');

# Every seventh row is rolled back, and every hundredth also changes a key from long before.
is( $node->sql(
		q{BEGIN;
		  SELECT FROM stream_state.create_store('careful', 'k int', 'int');
		  DO $$ BEGIN FOR n IN 1 .. 28000 LOOP
		      BEGIN
		          INSERT INTO careful VALUES (n, 1);
		          IF n % 100 = 0 THEN UPDATE careful SET value = value + 1 WHERE k = 1; END IF;
		          PERFORM 1 / (n % 7);
		      EXCEPTION WHEN division_by_zero THEN
		      END;
		  END LOOP; END $$;
		  COMMIT;
		  SELECT count(*), sum(value), count(*) FILTER (WHERE k % 7 = 0),
		         (SELECT keys FROM stream_state.stats WHERE store = 'careful'::regclass)
		  FROM careful}) =~ s/^\s+//r,
	'24000|24240|0|24000',
	'or each row under a savepoint of its own');

is( $node->error_of(
		q{BEGIN;
		  SELECT stream_state.create_store('nested', 'k int', 'int');
		  SELECT 'SAVEPOINT s', format('INSERT INTO nested SELECT %s * 500 + k, 1 FROM generate_series(1, 500) k', n)
		  FROM generate_series(1, 60) n \gexec
		  ROLLBACK TO s;
		  COMMIT;
		  SELECT 1 / (count(*) = 29500)::int FROM nested}),
	'',
	'or under savepoints that are never released');

# The loop stops just as a spill has released the keys.
is( $node->error_of(
		q{BEGIN ISOLATION LEVEL REPEATABLE READ;
		  INSERT INTO old VALUES (-3, 0);
		  SAVEPOINT s;
		  SELECT stream_state.alter_store('old', ttl => '2 days');
		  DO $$ DECLARE size bigint := pg_stat_get_xact_tuples_inserted('old_changelog'::regclass); BEGIN
		      FOR n IN 30001 .. 60000 LOOP
		          BEGIN INSERT INTO old VALUES (n, 1); EXCEPTION WHEN division_by_zero THEN END;
		          EXIT WHEN pg_stat_get_xact_tuples_inserted('old_changelog'::regclass) > size;
		      END LOOP;
		  END $$;
		  ROLLBACK TO s;
		  INSERT INTO old VALUES (-4, 0);
		  COMMIT;
		  SELECT 1 / (count(*) = 20004)::int FROM old}),
	'',
	'a spill can be rolled back, with its lock, as soon as it is made');

is( $node->error_of(
		q{SELECT stream_state.create_store('varied', 'k text', 'int');
		  SELECT format('INSERT INTO varied VALUES (repeat(''x'', %s), 1)', n) FROM generate_series(8, 8000, 40) n \gexec}),
	'',
	'keys of every size find room');

$node->sql(
	q{SELECT stream_state.create_store('large', 'k int', 'text');
	  INSERT INTO large SELECT k, string_agg(md5(k || '-' || n), '')
	  FROM generate_series(1, 40) k, generate_series(1, 1000) n GROUP BY k;
	  SELECT stream_state.compact('large');
	  DELETE FROM large});
$node->becomes(q{SELECT changelog_bytes FROM stream_state.stats WHERE store = 'large'::regclass},
	0, 'the few tombstones of large states are merged');

$node->sql(
	q{INSERT INTO large SELECT k, string_agg(md5(k || '-' || n), '')
	  FROM generate_series(1, 100) k, generate_series(1, 1000) n GROUP BY k;
	  DELETE FROM large WHERE k % 10 > 0});
$node->becomes(q{SELECT pg_table_size('large_changelog') < 3 * 320000 + 1100000},
	't', 'and the file of their toasted values shrinks');

# A changelog of format 1 in a schema where its owner can create nothing, and two writers that have read it.
$node->configure('max_worker_processes = 0');
$node->restart;
$node->sql(
	q{CREATE ROLE app; CREATE SCHEMA fixed; GRANT USAGE ON SCHEMA fixed TO app;
	  CREATE TABLE fixed.rows (format int2, sequence int8, kind "char", key_1 int[], value int[], updated_at timestamptz[]);
	  INSERT INTO fixed.rows VALUES (1, 1, 'p', '{1,2}', '{1,1}', ARRAY[now(), now()]);
	  CREATE FOREIGN TABLE fixed.former (k int, value int, updated_at timestamptz,
	      CONSTRAINT changelog CHECK ('fixed.rows'::regclass IS NOT NULL)) SERVER stream_state;
	  ALTER FOREIGN TABLE fixed.former OWNER TO app});
$session = $node->session;
$session->query_safe('BEGIN; TABLE fixed.former');
is($node->error_of(q{SET lock_timeout = '60s'; UPDATE fixed.former SET value = 2 WHERE k = 1}),
	'', 'a conversion needs no right on the schema, and does not wait for an earlier reader');
$session->query_safe('UPDATE fixed.former SET value = 3 WHERE k = 2; COMMIT');
$session->quit;
is(contents('fixed.former'), '1=2 2=3', 'who can then write too');

done_testing;
