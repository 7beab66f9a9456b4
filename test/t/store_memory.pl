# Memory is a cache: stores many times its size work, and what they cost does not grow with them.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

# Under "mmap", dynamic shared memory shows as files in pg_dynshmem, and not in /dev/shm.
my $node = StoreNode->launch(
	'main',
	allows_streaming => 1,
	conf => [ 'stream_state.max_memory = 2MB', 'dynamic_shared_memory_type = mmap', 'wal_log_hints = off' ]);
my $segments = q{SELECT count(*) FROM pg_ls_dir('pg_dynshmem')};

$node->sql(
	q{\i test/lib/cold.sql
	  CREATE FUNCTION padded(k bigint, length int) RETURNS text IMMUTABLE
	  RETURN lpad(k::text, 20) || repeat(repeat(' ', 20), length / 20 - 1);

	  -- Runs a command for each range of keys from $1 to $2, in a transaction of its own.
	  CREATE PROCEDURE in_batches(command text, first int, last int, batch int DEFAULT 1000) LANGUAGE plpgsql AS $$
	  BEGIN
	      FOR low IN first .. last BY batch LOOP
	          EXECUTE command USING low, least(low + batch - 1, last);
	          COMMIT;
	      END LOOP;
	  END $$;

	  -- How many pages of a store's changelog, with its index and TOAST, this transaction has read.
	  CREATE FUNCTION pages_read(store regclass) RETURNS bigint
	  RETURN (SELECT sum(pg_stat_get_xact_blocks_fetched(r))
	          FROM pg_class c, pg_index i, unnest(ARRAY[c.oid, c.reltoastrelid, i.indexrelid]) r
	          WHERE c.oid = (store || '_changelog')::regclass AND i.indrelid = c.oid);

	  CREATE FUNCTION cost(store regclass, command text, OUT result text, OUT pages bigint) LANGUAGE plpgsql AS $$
	  BEGIN
	      pages := pages_read(store);
	      EXECUTE command INTO result;
	      pages := pages_read(store) - pages;
	  END $$});

# Tests a command's result, and that it reads few pages of the store "big".
sub is_cheap
{
	my ($run, $command, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($result, $pages) = split /\|/, $run->("SELECT * FROM cost('big', \$\$$command\$\$)");

	is($result, $expected, $name);
	return cmp_ok($pages, '<=', 40, "$name: reads $pages pages");
}

note 'ten times max_memory, with expiry';
{
	my $before = $node->sql($segments);
	my $right = 'count(*), count(DISTINCT k), count(*) FILTER (WHERE value = padded(k, 2000))';
	my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

	$node->sql(
		q{CREATE TABLE ended (k int, value text);
		  SELECT stream_state.create_store('wide', 'k int', 'text', ttl => '1 day', expired_to => 'ended');
		  CALL in_batches($$INSERT INTO wide SELECT k, padded(k, 2000), now() - k % 4 * interval '1 hour'
		                    FROM generate_series($1, $2) k$$, 1, 10500)});
	is($node->sql("SELECT $right FROM wide"), '10500|10500|10500', 'a scan has every key');
	is($node->sql(q{SELECT count(*) FROM generate_series(1, 12000, 10) n WHERE (SELECT value FROM wide WHERE k = n) = padded(n, 2000)}),
		1050, 'so have lookups');
	is( $node->sql(
			q{SELECT keys, keys_in_memory + keys_on_disk, keys_in_memory BETWEEN 1 AND 1050, evictions > 0,
			         stream_state.memory_used() <= 2 * 1024 * 1024 FROM stats('wide')}),
		'10500|10500|t|t|t', 'most are only on disk');
	is($node->sql($segments), $before, 'they take no dynamic shared memory');
	cmp_ok(
		$node->sql(
			q{BEGIN;
			  SELECT sum(total_bytes) AS before FROM pg_backend_memory_contexts \gset
			  DECLARE scan CURSOR FOR TABLE wide; MOVE 10000 scan;
			  SELECT sum(total_bytes) - :before FROM pg_backend_memory_contexts}),
		'<', 3_000_000, 'a scan takes little local memory');

	$node->command_ok([ 'pg_dump', '--no-sync', "--file=$dump", 'postgres' ], 'a dump');
	$node->sql('CREATE DATABASE restored');
	$node->sql("\\i $dump", 'restored');
	is($node->sql("UPDATE wide SET value = value WHERE k = 1; SELECT $right FROM wide", 'restored'),
		'10500|10500|10500', 'restores whole');
	$node->sql('DROP DATABASE restored WITH (FORCE)');

	$node->sql(q{CALL evict(); SELECT stream_state.alter_store('wide', ttl => '150 minutes')});
	$node->becomes("SELECT $right, min(k % 4) FROM ended", '2625|2625|2625|3', 'the worker delivers the cold keys that are due');
	is($node->sql(q{CALL evict(); SELECT stream_state.sweep('wide', now() + '1 hour')}), 2625, 'so does sweep');
	is($node->sql("SELECT $right, min(k % 4) FROM ended; SELECT $right, max(k % 4) FROM wide"),
		"5250|5250|5250|2\n5250|5250|5250|1", 'each once, and no others');
	$node->sql('DROP FOREIGN TABLE wide');
}

note 'a view whose keys never recur';
$node->sql(
	q{CREATE TABLE readings (id int, device text);
	  CREATE INDEX ON readings (device, id);
	  CREATE VIEW numbered AS SELECT id, device, row_number() OVER (PARTITION BY device ORDER BY id) FROM readings;
	  INSERT INTO readings SELECT n, padded(n, 1000) FROM generate_series(1, 5000) n;
	  SELECT stream_state.materialize('numbered', 'target');
	  CALL in_batches('INSERT INTO readings SELECT n, padded(n % 7000, 1000) FROM generate_series($1, $2) n', 5001, 8000, 200)});
is($node->sql('SELECT row_number, count(*), min(id) FROM target GROUP BY 1 ORDER BY 1'),
	"1|7000|1\n2|1000|7001", 'is filled and kept, with more keys than fit');
$node->sql('DROP TABLE target');

note 'fragmentation';
$node->sql(
	q{SELECT stream_state.create_store(name, 'k int', 'text') FROM unnest('{first, second}'::text[]) name;
	  CALL in_batches('INSERT INTO first SELECT k, padded(k, 100) FROM generate_series($1, $2) k', 1, 12000);
	  CALL in_batches('DELETE FROM first WHERE k BETWEEN $1 AND $2 AND k % 20 <> 0', 1, 12000, 3000)});
is( $node->error_of(
		join '',
		map { "CALL in_batches('INSERT INTO second SELECT k, padded(k, $_) FROM generate_series(\$1, \$2) k', $_ * 1000, $_ * 1000 + 999, 250);" }
		  40, 200, 400, 480, 800, 1200, 2000, 3000),
	'', 'states of other sizes take the place of those that have gone');
is( $node->error_of(
		q{CALL in_batches('INSERT INTO first SELECT -$1, padded(0, 20 + $1 * 20)', 1, 400, 1);
		  CALL in_batches('DELETE FROM first WHERE k = -$1', 1, 400, 1);
		  CALL in_batches('INSERT INTO ballast SELECT padded(0, 20 + $1 * 20), 0', 1, 400, 1)}),
	'', 'so do states and keys of every size');
$node->restart;
is($node->sql(q{INSERT INTO first VALUES (0, ''); INSERT INTO second VALUES (0, ''); SELECT count(*) FROM first; SELECT count(*) FROM second}),
	"601\n8001", 'and both stores can be written after a restart');
$node->sql('DROP FOREIGN TABLE first, second; TRUNCATE ballast');

note 'a flood of new keys';
$node->sql(
	q{SELECT stream_state.create_store('hot', 'k int', 'int'), stream_state.create_store('flood', 'k text', 'int');
	  INSERT INTO hot SELECT generate_series(1, 1000), 0;
	  CALL in_batches('INSERT INTO flood SELECT padded(k, 400), 0 FROM generate_series($1, $2) k', 1, 15000, 250);
	  UPDATE hot SET value = 1});
is($node->sql(q{SELECT keys_in_memory, evictions, misses FROM stats('hot'); SELECT evictions > 10000 FROM stats('flood')}),
	"1000|0|0\nt", 'pushes out only its own');
is( $node->sql(
		q{CALL in_batches('INSERT INTO flood SELECT padded(k, 400), 1 FROM generate_series($1, $2) k WHERE k % 5 = 0
		                   ON CONFLICT DO NOTHING', 1, 15100);
		  SELECT count(*), sum(value) FROM flood}),
	'15020|20', 'and those are still known when they come again');
$node->sql('DROP FOREIGN TABLE hot, flood');

note 'the size of the files';
$node->sql(
	q{SELECT stream_state.create_store('noise', 'k int', 'bytea');
	  INSERT INTO noise SELECT n / 16, string_agg(sha512(n::text::bytea), '') FROM generate_series(0, 15999) n GROUP BY 1;
	  CALL in_batches('UPDATE noise SET value = value WHERE k % 4 = $1 % 4', 1, 32, 1)});
$node->becomes(q{SELECT pg_total_relation_size('noise_changelog') <= 3 * 1024 * 1000 + 1024 * 1024},
	't', 'comes back to three times the live data and a megabyte, after that was written nine times');
$node->sql('DROP FOREIGN TABLE noise');

# From here on nothing brings a key into memory, or merges, but the tests themselves.
$node->configure('max_worker_processes = 0');
$node->restart;

note 'the cost of a key';
{
	my $standby = StoreNode->new('standby');
	my $sql = sub { $node->sql(@_) };
	my $count = q{state_transform(keyed('big', %d), 1::bigint, current(1::bigint) + 1)};

	$node->sql(
		q{BEGIN;
		  SELECT stream_state.create_store('big', 'k int', 'bigint');
		  INSERT INTO big SELECT k, k * 10000000000 FROM generate_series(1, 200000) k;
		  COMMIT;
		  SELECT stream_state.compact('big')});
	cmp_ok($node->sql(q{SELECT pages FROM cost('big', 'SELECT count(*) FROM big')}), '>', 200, 'a scan reads many pages');
	$node->restart;
	is_cheap($sql, sprintf("SELECT $count", 7), 70000000001, 'the first call after a restart');

	my $old = $node->session;
	my $in_old = sub { $old->query_safe(@_) };

	$old->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
	$node->sql(
		q{CALL in_batches('DELETE FROM big WHERE k = $1', 1001, 1400, 1);
		  SELECT stream_state.compact('big');
		  UPDATE big SET value = 0 WHERE k = 8});
	is_cheap($in_old, 'SELECT sum(value) FROM big WHERE k IN (8, 1001)', 10090000000000, 'an old snapshot');
	is_cheap($in_old, sprintf("SELECT $count + $count", -1, -2), 2, 'its calls on new keys, after others have gone');
	is_cheap($sql, 'SELECT count(*) FROM big WHERE k IN (-3, 1001)', 0, 'missing keys, while it holds back VACUUM');
	$old->quit;

	$node->backup('base');
	$standby->init_from_backup($node, 'base', has_streaming => 1);
	$standby->start;
	is_cheap(sub { $standby->sql(@_) }, 'SELECT sum(value) FROM big WHERE k IN (8, 9)', 90000000000, 'a standby');
	$standby->stop('immediate');
}

note 'stats and EXPLAIN';
{
	my $stats = q{SELECT keys, keys_in_memory, keys_on_disk, hits, misses, evictions FROM stats('subject');};
	my $calls = q{DO $$ BEGIN PERFORM previous_value(keyed('subject', k), text 'b') FROM generate_series(1, 4) k; END $$;};
	my $explain = 'EXPLAIN (ANALYZE, COSTS off, TIMING off) SELECT * FROM subject';

	is($node->sql("INSERT INTO subject SELECT generate_series(1, 10), 'a'; $stats"), '10|10|0|10|0|0', 'new keys');
	is($node->sql("CALL evict(); $stats"), '10|0|10|10|0|10', 'evicted');
	is($node->sql("$calls $stats"), '10|4|6|10|4|10', 'calls that miss');
	is($node->sql("$calls $stats"), '10|4|6|14|4|10', 'calls that hit');
	like($node->sql("$explain WHERE k IN (3, 4, 5, 6, 7)"), qr/Keys from Memory: 2\n\s*Keys from Disk: 3\n/, 'a lookup');
	is($node->sql($stats), '10|4|6|16|7|10', 'counts too');
	like($node->sql($explain), qr/Runs from Disk: 3\n/, 'a scan has a run for each commit');
}

note 'no worker';
is( $node->sql(
		q{CALL in_batches('INSERT INTO subject SELECT k, padded(k, 20000) FROM generate_series($1, $2) k', 11, 3610, 40);
		  SELECT keys, compactions > 0 FROM stats('subject');
		  SELECT count(*) FROM subject WHERE value = padded(k, 20000)}),
	"3610|t\n3600", 'writers flush for themselves');

note 'a state larger than memory';
is( $node->sql(
		q{TRUNCATE subject; INSERT INTO subject VALUES (1, padded(1, 3000000)), (2, 'small');
		  UPDATE subject SET value = value || '+' WHERE k = 1;
		  BEGIN; UPDATE subject SET value = value || '+' WHERE k = 1; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';
		  SELECT previous_value(keyed('subject', 1), text 'small') = padded(1, 3000000) || '++';
		  SELECT value FROM subject}),
	"t\nsmall\nsmall", 'is kept on disk');

note 'a state in pieces';
{
	my $wal = q{SELECT pg_current_wal_insert_lsn() AS start \gset
	            UPDATE pieces SET value = md5(value) WHERE k = %d AND piece = 1;
	            SELECT pg_current_wal_insert_lsn() - :'start';};

	$node->sql(
		q{SELECT stream_state.create_store('pieces', 'k int, piece int', 'text');
		  INSERT INTO pieces SELECT 1, n, md5(n::text) FROM generate_series(1, 5000) n;
		  CALL evict()});

	# The first writes may log whole pages.
	my ($least) = sort { $a <=> $b } split /\n/, $node->sql(sprintf($wal, 1) x 3);

	cmp_ok($least, '<', 600, "a write to one of 5,000 pieces logs $least bytes");
	is($node->sql(q{SELECT keys_in_memory FROM stats('pieces')}), 1, 'and brings only that into memory');
}

$node->configure('max_worker_processes = 8', 'stream_state.max_memory = 256MB');
$node->restart;
$node->becomes(q{SELECT keys_in_memory = keys, bytes / keys <= 64 FROM stats('big')},
	't|t', 'the worker brings a store that fits into memory, at 64 bytes a key or less');

done_testing;
