# Each example gives the results worked out by hand for its own sample, and then those of plain SQL
# for seeded random events.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('examples');
$node->init;
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'stream_state'\ntimezone = UTC");
$node->start;

my $database;

sub sql { return $node->safe_psql($database, $_[0]); }

# Runs an example in a database of its own, and compares the last lines that it prints.
sub example_ends_with
{
	my ($name, @lines) = @_;
	my $tail = join "\n", @lines;

	$database = $name;
	$node->safe_psql('postgres', "CREATE DATABASE $name");
	sql('CREATE EXTENSION stream_state');
	my ($status, $output, $messages) = $node->psql($name, "\\i examples/$name.sql");

	is("$status$messages", '0', "$name runs without a message");
	return is(substr($output, -length $tail), $tail, "$name gives its results");
}

sub same_rows
{
	my ($got, $expected, $name) = @_;
	my ($got_rows, $expected_rows) =
	  map { sql("SELECT r::text FROM ($_) AS r ORDER BY 1") } $got, $expected;

	isnt($expected_rows, '', "$name: there are some");
	return is($got_rows, $expected_rows, "$name: the same as plain SQL");
}

# The pump is hot at minutes 2 to 4 and 6 to 7, and not from 8.  The fan is hot once.
example_ends_with(
	'sensor_alerts',
	'pump|t|2026-03-01 10:02:00+00|2026-03-01 10:03:00+00',
	'pump|f|2026-03-01 10:08:00+00|2026-03-01 10:09:00+00',
	'1', 'fan|71');

sql(q{
	TRUNCATE readings, alerts, too_hot, alarms;
	SELECT setseed(0.1);
	INSERT INTO readings
	SELECT 'device ' || n % 5, timestamptz '2026-01-01' + n * interval '1 s',
		CASE WHEN random() < 0.8 THEN 70 + (random() * 30)::int END
	FROM generate_series(1, 1000) AS n});
same_rows(
	'TABLE alerts', q{
	WITH levels AS (
		SELECT *, coalesce((SELECT celsius > 90 FROM readings
			WHERE device = r.device AND taken_at <= r.taken_at AND celsius NOT BETWEEN 80 AND 90
			ORDER BY taken_at DESC LIMIT 1), false) AS hot
		FROM readings AS r WHERE celsius IS NOT NULL),
	pairs AS (
		SELECT *, hot = lag(hot) OVER w AS agrees, lag(taken_at) OVER w AS began_at
		FROM levels WINDOW w AS (PARTITION BY device ORDER BY taken_at)),
	agreed AS (
		SELECT *, lag(hot, 1, false) OVER (PARTITION BY device ORDER BY taken_at) AS was
		FROM pairs WHERE agrees)
	SELECT device, hot, began_at, taken_at FROM agreed WHERE hot <> was}, 'alerts');

# acme's total is 70, 120 and 410; bolt's is 40.
example_ends_with(
	'usage_billing', 'acme|10', 'bolt|40',
	'acme|300|event a3', 'acme|100|event a2', 'acme|10|end of period', 'bolt|40|end of period');

# Clients send overlapping events, some of them rolled back, while periods are closed.
sql('TRUNCATE usage, charges');
$node->pgbench(
	'--no-vacuum --client=4 --transactions=300 --random-seed=1 usage_billing',
	0, [qr{processed: 1200/1200}], [qr{\A.*random seed.*\n\z}],
	'concurrent senders run',
	{
		'examples_send@30' => q{
			\set n random(1, 600)
			BEGIN;
			INSERT INTO usage VALUES (:n, :n % 7, 1 + :n % 130) ON CONFLICT DO NOTHING;
			\if random(1, 5) = 1
				ROLLBACK;
			\else
				COMMIT;
			\endif},
		'examples_close@1' => 'SELECT pg_advisory_xact_lock(1) \; CALL close_period()'
	});
same_rows(
	q{SELECT customer, sum(units) FROM (SELECT customer, units FROM charges
		UNION ALL SELECT customer, value FROM unbilled) AS both_kinds GROUP BY 1},
	'SELECT customer, sum(units) FROM usage GROUP BY 1',
	'units charged or carried over');
is( sql(q{SELECT count(*) FROM charges WHERE (units % 100 = 0) <> (reason LIKE 'event%')
		UNION ALL SELECT count(*) FROM unbilled WHERE value >= 100}),
	"0\n0",
	'events charge whole hundreds, and less than a hundred is left');

example_ends_with('fraud_rules', 'whereabouts', '2|changed country', '2|phone elsewhere',
	'8|too fast');

# A terminal whose clock is nine hours fast does not freeze its card's token bucket.
sql(q{
	SET client_min_messages = error;
	INSERT INTO payments SELECT 10 + n, 2, at, 'DE' FROM (
		SELECT 0 AS n, now() + '9 hours' AS at
		UNION ALL SELECT n, timestamptz '2026-03-01 12:00Z' + n * interval '1 hour' FROM generate_series(1, 5) n) s
	ORDER BY n});
same_rows(q{SELECT payment FROM flags WHERE payment > 10 UNION ALL SELECT value FROM (SELECT count(*) AS value FROM allowance WHERE updated_at = '2026-03-01 17:00Z') s},
	'SELECT 1', 'payments after one from the future');

# Gaps range from a second to half an hour, so that every ttl sometimes runs out.
sql(q{
	TRUNCATE payments, phone_locations, flags, last_country, allowance, whereabouts;
	SELECT setseed(0.2);
	DO $$
	DECLARE
		at timestamptz := '2026-01-01';
	BEGIN
		FOR n IN 1..1000 LOOP
			at := at + (1 + (random() ^ 20 * 1800)::int) * interval '1 s';
			IF random() < 0.1 THEN
				INSERT INTO phone_locations VALUES (n % 3, at, (random() * 0.7)::int);
			ELSE
				INSERT INTO payments VALUES (n, n % 3, at, (random() * 0.7)::int);
			END IF;
		END LOOP;
	END $$});
same_rows(
	q{SELECT payment FROM flags WHERE rule = 'changed country'}, q{
	SELECT id FROM (
		SELECT id, country <> lag(country) OVER w AND paid_at - lag(paid_at) OVER w <= '1 hour' AS moved
		FROM payments WINDOW w AS (PARTITION BY card ORDER BY paid_at)) AS p
	WHERE moved}, 'changes of country');
same_rows(
	q{SELECT payment FROM flags WHERE rule = 'phone elsewhere'}, q{
	SELECT id FROM payments AS p
	WHERE country <> (SELECT country FROM phone_locations
		WHERE card = p.card AND seen_at BETWEEN p.paid_at - interval '30 minutes' AND p.paid_at
		ORDER BY seen_at DESC LIMIT 1)}, 'payments away from the phone');

# A payment is too fast if, with it, some span of m minutes would hold over 3 + m allowed ones.
same_rows(
	q{SELECT payment FROM flags WHERE rule = 'too fast'}, q{
	WITH allowed AS MATERIALIZED (
		SELECT * FROM payments WHERE id NOT IN (SELECT payment FROM flags WHERE rule = 'too fast'))
	SELECT DISTINCT id FROM (
		SELECT p.id, p.paid_at - a.paid_at AS span,
			1 + row_number() OVER (PARTITION BY p.id ORDER BY a.id DESC) AS payments
		FROM payments AS p JOIN allowed AS a ON a.card = p.card AND a.id < p.id) AS spans
	WHERE (payments - 3) * interval '1 minute' > span}, 'payments that came too fast');

$node->stop;
done_testing();
