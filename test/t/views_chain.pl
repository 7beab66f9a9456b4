# Chains of steps under concurrent writers, and in a dump.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

$node->sql(
	q{SET client_min_messages = warning;
	  CREATE TABLE e (id serial PRIMARY KEY, writer int, k int, s int, at timestamp, v int);
	  CREATE INDEX ON e (k, at, id);
	  CREATE VIEW rollup AS
	  SELECT date_trunc('hour', at) AS hour, s, sum(step), count(*)
	  FROM (SELECT *, v - lag(v) OVER (PARTITION BY k ORDER BY at, id) AS step FROM e) w GROUP BY 1, 2;
	  CREATE VIEW ranked AS SELECT rank() OVER (PARTITION BY k % 2 ORDER BY sum(v)) FROM e GROUP BY k;
	  CREATE VIEW plain AS SELECT v FROM e;
	  SELECT stream_state.materialize(v::regclass, v || '_' || deferred, deferred)
	  FROM unnest('{rollup,ranked,plain}'::text[]) v, unnest(ARRAY[false, true]) deferred;
	  CREATE FUNCTION differing() RETURNS SETOF regclass LANGUAGE plpgsql AS $$
	  DECLARE
	      pair record;
	  BEGIN
	      FOR pair IN TABLE stream_state.view_stats LOOP
	          PERFORM stream_state.refresh(pair.target);
	          RETURN QUERY EXECUTE format(
	              'SELECT $1 FROM ((TABLE %1$s EXCEPT ALL TABLE %2$s) UNION ALL (TABLE %2$s EXCEPT ALL TABLE %1$s)) d LIMIT 1',
	              pair.view, pair.target) USING pair.target;
	      END LOOP;
	  END $$});

# Each client changes only its own rows, so any deadlock would be upkeep's.
sub write_concurrently
{
	my ($database) = @_;

	$node->pgbench(
		"--no-vacuum --client=4 --transactions=12 $database",
		0, [qr/processed: 48\/48/], [qr/^$/], "$database: single statements do not deadlock",
		{   "writer_$database" => q{
			INSERT INTO e (writer, k, s, at, v) SELECT :client_id, random() * 8, random() * 3,
			    timestamp '2024-01-01' + random() * interval '3 hours', random() * 3 FROM generate_series(1, 4);
			UPDATE e SET k = random() * 8, v = random() * 3 WHERE writer = :client_id AND random() < 0.1;
			DELETE FROM e WHERE writer = :client_id AND random() < 0.05;
			SELECT stream_state.refresh('rollup_true');}
		});
	is($node->sql('SELECT count(*) FROM stream_state.view_stats; SELECT differing()', $database),
		6, "$database: all targets equal their views");
	return;
}

write_concurrently('postgres');

$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'postgres' ], 'a dump');
$node->sql('CREATE DATABASE restored');
for my $options ([], ['--clean'])
{
	$node->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', @$options, '--dbname=restored', $dump ],
		"pg_restore @$options");
	is($node->sql('SELECT differing()', 'restored'), '', 'gives targets that equal their views');
}
write_concurrently('restored');

done_testing();
