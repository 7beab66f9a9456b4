# The hooks leave alone the queries that do not use the extension, whether or not their database has it.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('other_queries');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'stream_state'");
$node->start;
$node->safe_psql('postgres', 'CREATE DATABASE without; CREATE EXTENSION stream_state;');

sub can_install
{
	my ($database, $extension) = @_;

	return $node->psql($database, "CREATE EXTENSION $extension") == 0;
}

for my $database (qw(postgres without))
{
	$node->safe_psql(
		$database, q{
		CREATE TABLE t AS SELECT i % 100 AS k, i, 'x' AS s FROM generate_series(1, 1000) i;
		ANALYZE t;
		CREATE FUNCTION next_day(current_k integer) RETURNS integer LANGUAGE sql IMMUTABLE
			AS 'SELECT current_k + 1';});
	like(
		$node->safe_psql($database, 'EXPLAIN SELECT FROM t WHERE next_day(k) = 3'),
		qr/Filter: \(\(k \+ 1\) = 3\)/,
		"$database: a SQL function is inlined");

  SKIP:
	{
		skip 'pg_trgm is not installed', 1 if !can_install($database, 'pg_trgm');
		is( $node->safe_psql(
				$database, q{
				SELECT FROM (SELECT CASE WHEN false THEN similarity(s, s) END FROM t) s WHERE false;
				SELECT count(*) FROM pg_settings WHERE name LIKE 'pg_trgm.%'}),
			'0',
			"$database: the library of a function that is never run is not loaded");
	}

  SKIP:
	{
		skip 'HypoPG is not installed', 1 if !can_install($database, 'hypopg');
		like(
			$node->safe_psql(
				$database, q{
				SELECT FROM hypopg_create_index('CREATE INDEX ON t (k, i)');
				SET enable_hashagg = off;
				SET enable_sort = off;
				EXPLAIN SELECT k, array_agg(i ORDER BY i) FROM t GROUP BY k}),
			qr/GroupAggregate.*btree_t_k_i/s,
			"$database: an aggregate over a hypothetical index has a plan");
	}
}

SKIP:
{
	skip 'HypoPG is not installed', 1 if $node->psql('postgres', 'SELECT hypopg_reset()') != 0;
	like(
		$node->safe_psql(
			'postgres', q{
			SELECT FROM hypopg_create_index('CREATE INDEX ON t (k, i)');
			SET enable_hashagg = off;
			SET enable_sort = off;
			EXPLAIN SELECT k, state_transform_agg(i, state_step(current(0) + i) ORDER BY i)
			FROM t GROUP BY k}),
		qr/GroupAggregate.*btree_t_k_i/s,
		'so has one of our aggregates');
}

$node->stop;
done_testing();
