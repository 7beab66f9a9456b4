# No event is lost while a store is replaced again and again under load, however the calls name it.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('live_swap');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'stream_state'");
$node->start;

# Each row of "events" is counted once, by the trigger or by the statement that inserts it.
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION stream_state;
	CREATE SCHEMA archive;
	SELECT stream_state.create_store('cnt', key => 'k integer', value => 'integer');
	CREATE TABLE events (k integer, n integer);
	CREATE SEQUENCE swaps;

	CREATE FUNCTION count_event() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		IF NEW.k % 2 = 0 THEN
			NEW.n := state_transform(keyed('cnt', NEW.k), 1, current(1) + 1);
		ELSE
			NEW.n := state_transform(keyed(TG_ARGV[0], NEW.k), 1, current(1) + 1);
		END IF;
		RETURN NEW;
	END $$;
	CREATE TRIGGER count_event BEFORE INSERT ON events FOR EACH ROW WHEN (NEW.n IS NULL)
		EXECUTE FUNCTION count_event('cnt');

	CREATE FUNCTION swap() RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
		number bigint;
		old_name text;
	BEGIN
		PERFORM pg_advisory_xact_lock(1);
		number := nextval('swaps');
		old_name := 'cnt_' || number;
		EXECUTE format('ALTER TABLE cnt RENAME TO %I', old_name);
		PERFORM stream_state.create_store('cnt', key => 'k integer', value => 'integer');
		EXECUTE format('INSERT INTO cnt TABLE %I', old_name);
		IF number % 3 = 0 THEN
			PERFORM stream_state.drop_store(old_name);
		ELSIF number % 3 = 1 THEN
			EXECUTE format('ALTER TABLE %I SET SCHEMA archive', old_name);
		END IF;
	END $$;});

for my $mode (qw(simple prepared))
{
	$node->pgbench(
		"--no-vacuum --client=4 --transactions=500 --protocol=$mode --random-seed=1",
		0,
		[qr{processed: 2000/2000}],
		[qr{\A.*random seed.*\n\z}],
		"$mode: no call fails",
		{
			"swap_trigger_$mode\@40" => q{
				\set k random(1, 20)
				INSERT INTO events VALUES (:k);},
			"swap_direct_$mode\@40" => q{
				\set k random(1, 20)
				INSERT INTO events
				VALUES (:k, state_transform(keyed('cnt', :k::integer), 1, current(1) + 1));},
			"swap_swap_$mode\@1" => 'SELECT swap()'
		});
	is( $node->safe_psql('postgres', 'SELECT k, value, value FROM cnt ORDER BY k'),
		$node->safe_psql(
			'postgres', 'SELECT k, count(*), count(DISTINCT n) FROM events GROUP BY k ORDER BY k'),
		"$mode: the latest store has every event once");
}
cmp_ok($node->safe_psql('postgres', 'SELECT last_value FROM swaps'), '>', 10, 'there were swaps');

$node->stop;
done_testing();
