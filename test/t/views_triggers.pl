# A target's triggers work wherever its rows come from: a restore, or logical replication of any
# kind.  Other extensions see upkeep as they see a trigger.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['wal_retrieve_retry_interval = 100ms']);
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

plan skip_all => 'needs postgres_fdw and pg_stat_statements'
  if $node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name IN ('postgres_fdw', 'pg_stat_statements')}) < 2;

local $ENV{PGHOST} = $node->host;
local $ENV{PGPORT} = $node->port;

my $feed = 'CREATE TABLE feed (id int PRIMARY KEY, k int); CREATE INDEX ON feed (k);';

$node->sql('CREATE DATABASE remote');
$node->sql('CREATE TABLE forwarded (id int)', 'remote');
$node->sql(
	qq{CREATE EXTENSION postgres_fdw;
	   CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw
	       OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'remote');
	   CREATE USER MAPPING FOR CURRENT_USER SERVER remote;
	   CREATE FOREIGN TABLE forwarded (id int) SERVER remote;
	   $feed CREATE VIEW ranks AS SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id) FROM feed;
	   SELECT stream_state.materialize('ranks', 'now');
	   ALTER TABLE now ADD PRIMARY KEY (id);
	   CREATE FUNCTION forward() RETURNS trigger LANGUAGE plpgsql AS
	       'DECLARE c refcursor; BEGIN OPEN c FOR SELECT 1; INSERT INTO forwarded VALUES (new.id); RETURN NULL; END';
	   CREATE TRIGGER forward AFTER INSERT ON now FOR EACH ROW WHEN (new.id < 100) EXECUTE FUNCTION forward();
	   INSERT INTO feed VALUES (1, 1), (2, 1)});

my $forwarded = 'SELECT array_agg(id ORDER BY id) FROM forwarded';
my $differences = 'SELECT count(*) FROM ((TABLE ranks EXCEPT ALL TABLE now) UNION ALL (TABLE now EXCEPT ALL TABLE ranks)) d';

command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'postgres' ], 'dump');
for my $options ([], ['--single-transaction'], ['--jobs=3'], [ '--disable-triggers', '--single-transaction' ])
{
	$node->sql('TRUNCATE feed; DELETE FROM forwarded');
	command_ok([ 'pg_restore', '--exit-on-error', '--data-only', @$options, '--dbname=postgres', $dump ],
		"restore @$options");
	is($node->sql("$differences; $forwarded"), "0\n{1,2}", "restore @$options: each row is forwarded once");
}

my $publisher = PostgreSQL::Test::Cluster->new('publisher');

$publisher->init(allows_streaming => 'logical');
$publisher->append_conf('postgresql.conf', "max_prepared_transactions = 2\nlogical_decoding_work_mem = 64kB");
$publisher->start;
$publisher->safe_psql('postgres', "$feed INSERT INTO feed VALUES (3, 1); CREATE PUBLICATION feed FOR TABLE feed");

# From version 16, a table's owner applies its changes in a security-restricted operation.
my $streaming = $node->sql('SHOW server_version_num') >= 160000 ? 'parallel' : 'on';

$node->sql(
	qq{TRUNCATE feed; DELETE FROM forwarded; CREATE ROLE feeder; ALTER TABLE feed OWNER TO feeder;
	   CREATE TABLE notes (id int REFERENCES now ON DELETE CASCADE);
	   CREATE SUBSCRIPTION feed CONNECTION '@{[ $publisher->connstr('postgres') =~ s/'//gr ]}' PUBLICATION feed
	   WITH (streaming = $streaming, two_phase = true)});
$node->becomes($forwarded, '{3}', 'the first copy is forwarded');
$node->await('SELECT subtwophasestate FROM pg_subscription', 'e');

sub replicate
{
	my ($sql) = @_;

	$publisher->safe_psql('postgres', $sql);
	$publisher->wait_for_catchup('feed');
	return;
}

$node->sql('INSERT INTO notes VALUES (3)');
replicate('INSERT INTO feed VALUES (1, 1)');
is($node->sql("$differences; $forwarded; TABLE notes"), "0\n{1,3}\n3", 'a late row is forwarded, and the note stays');
replicate('DELETE FROM feed WHERE id = 3');
is($node->sql('TABLE notes'), '', 'a foreign key acts on a subscriber');

my $recomputed = 'SELECT keys_recomputed FROM stream_state.view_stats';
my $before = $node->sql($recomputed);

replicate(
	q{BEGIN; INSERT INTO feed SELECT g, 1 FROM generate_series(3000, 1001, -1) g;
	  SAVEPOINT s; INSERT INTO feed SELECT g, 1 FROM generate_series(4000, 6000) g; INSERT INTO feed VALUES (4, 1);
	  ROLLBACK TO s; UPDATE feed SET id = -id + 9000 WHERE id > 2000; INSERT INTO feed VALUES (5, 1); COMMIT});
is($node->sql("$differences; $forwarded"), "0\n{1,3,5}", 'a streamed transaction');
is($node->sql($recomputed) - $before, 1, 'recomputes its key once');

# postgres_fdw cannot take part in a prepared transaction, so this row is not one to forward.
replicate(q{BEGIN; INSERT INTO feed VALUES (100, 1); PREPARE TRANSACTION 'p'});
is($node->sql('SELECT count(*) FROM pg_prepared_xacts'), 1, 'a two-phase transaction is prepared');
replicate(q{COMMIT PREPARED 'p'});
is($node->sql("$differences; SELECT count(*) FROM now WHERE id = 100"), "0\n1", 'and reaches the target');

replicate('BEGIN; INSERT INTO feed VALUES (6, 1); TRUNCATE feed; INSERT INTO feed VALUES (7, 1); COMMIT');
is($node->sql("TABLE now; $forwarded"), "1|7|1\n{1,3,5,7}", 'TRUNCATE');
$node->sql('DROP SUBSCRIPTION feed; DROP TRIGGER forward ON now; CREATE EXTENSION pg_stat_statements');
$publisher->stop;

# PostgreSQL may start a subscription's next worker before the last has gone.
unlike(slurp_file($node->logfile), qr/PANIC|WARNING|ERROR(?!.*replication origin .* already active)/,
	'nothing went wrong on the way');

for my $libraries ('pg_stat_statements, auto_explain, stream_state', 'stream_state, auto_explain, pg_stat_statements')
{
	$node->configure("shared_preload_libraries = '$libraries'", 'pg_stat_statements.track = all');
	$node->restart;
	$node->sql('TRUNCATE feed; INSERT INTO feed SELECT g, 1 FROM generate_series(1000, 1200) g');
	for my $write ('INSERT INTO feed VALUES (9, 1)', "COPY feed FROM stdin;\n8\t1\n\\.\n", 'TRUNCATE feed')
	{
		my ($verb) = $write =~ /^(\w+)/;
		my (undef, undef, $plans) = $node->psql(
			'postgres',
			qq{SELECT pg_stat_statements_reset();
			   SET auto_explain.log_min_duration = 0; SET auto_explain.log_level = notice;
			   SET auto_explain.log_nested_statements = on; SET auto_explain.log_analyze = on;
			   SET auto_explain.log_verbose = on; SET auto_explain.log_triggers = on; $write},
			on_error_die => 1);

		like($plans, qr/Query Text: upkeep of public\.now: /, "$libraries: auto_explain shows the upkeep of $verb");
		is( $node->sql(
				q{SELECT string_agg(DISTINCT toplevel::text, ',') FROM pg_stat_statements WHERE query LIKE 'upkeep of %'}),
			'false',
			'which is nested');

		# Usage is counted over the same span as time is.  The write itself makes only a few WAL records.
		is( $node->sql(
				qq{SELECT sum(wal_records) > 100 AND sum(wal_records) <
				          (SELECT sum(wal_records) FROM pg_stat_statements WHERE query LIKE '$verb %' AND toplevel)
				   FROM pg_stat_statements WHERE query LIKE 'upkeep of %'}),
			't',
			'and part of the write');
	}
}

done_testing;
