# Under Citus, each thing either gives one server's result or is refused.  Skipped unless the
# installation under test has Citus.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my ($coordinator, @workers) = map { PostgreSQL::Test::Cluster->new($_) } qw(coordinator worker1 worker2);

plan skip_all => 'Citus is not installed'
  if !-f ((run_command([ 'pg_config', '--sharedir' ]))[0] . '/extension/citus.control');

my $host = $coordinator->host;

for my $node ($coordinator, @workers)
{
	$node->init(allows_streaming => 'logical');
	$node->append_conf(
		'postgresql.conf', qq{
shared_preload_libraries = 'citus, stream_state'
max_connections = 50
max_worker_processes = 16
citus.enable_statistics_collection = off
citus.local_hostname = '$host'
citus.node_conninfo = 'sslmode=disable'
citus.shard_count = 4
citus.enable_unsafe_triggers = on
});
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION citus');
}

sub sql { return $coordinator->safe_psql('postgres', $_[0]); }
sub refused { return like(($coordinator->psql('postgres', $_[0]))[2], $_[1], $_[2]); }
sub add_node { return sql("SELECT citus_add_node('$host', @{[ $_[0]->port ]})"); }

# Runs a query on the distributed table and on its local copy.
sub same_as_local
{
	my ($query, $name) = @_;

	return is(sql($query), sql($query =~ s/\bpayments\b/local_payments/r), $name);
}

# The second worker is added after stores have come and gone.
sql("SELECT citus_set_coordinator_host('$host', @{[ $coordinator->port ]})");
add_node($workers[0]);
sql(q{
	CREATE EXTENSION stream_state;
	SELECT stream_state.create_store('counts', key => 'k int', value => 'int');
	SELECT stream_state.create_store('arrays', key => 'k int[]', value => 'text[]');
	SELECT stream_state.drop_store('arrays')});
add_node($workers[1]);
is($_->safe_psql('postgres', q{SELECT to_regclass('counts')}), '', 'a store is not copied to a worker')
  for @workers;

sql(q{
	CREATE TABLE local_payments AS
	SELECT n AS id, n % 10 AS user_id, n * 37 % 101 AS amount,
		timestamptz '2026-03-01Z' + n * n * interval '1 s' AS paid_at
	FROM generate_series(1, 300) AS n;
	CREATE TABLE payments (LIKE local_payments, PRIMARY KEY (user_id, id));
	SELECT create_distributed_table('payments', 'user_id');
	INSERT INTO payments TABLE local_payments});

# Windows and aggregates.
my $windows = q{
	SELECT id, state_transform(amount, greatest(current(amount), amount), ttl => '1 hour',
			event_time => paid_at) OVER w,
		state_updated(amount, amount, state_age() > '40 minutes', event_time => paid_at) OVER w,
		previous_value(amount) OVER w, transition(amount > 50, paid_at) OVER w,
		accumulate(amount, 100) OVER w, union_memo((id % 3)::text, amount) OVER w
	FROM payments WINDOW w AS (PARTITION BY user_id ORDER BY id) ORDER BY id};
same_as_local($windows, 'windows by the distribution column');
like(sql("EXPLAIN $windows"), qr/Task Count: 4.*StreamState/s, 'they run on the shards');
same_as_local($windows =~ s/PARTITION BY user_id/PARTITION BY id % 7/r, 'windows by another key');
same_as_local(
	q{SELECT user_id, union_memo_agg((id % 3)::text, amount ORDER BY id),
		transition_agg(amount > 50, paid_at ORDER BY id)
	FROM payments GROUP BY 1 ORDER BY 1}, 'aggregates without expressions');

# What Citus cannot send to a shard is an error, and works on rows fetched by a CTE.
my $fetched = 'WITH fetched AS MATERIALIZED (TABLE payments)';
my $fold = 'SELECT state_transform_agg(amount, state_step(current(0) / 2 + amount) ORDER BY id)';
my $count = q{SELECT id, state_transform(keyed('counts', 1), 1, current(0) + 1)};
my $sums = q{SELECT id, user_id,
	state_transform(amount, current(0) + amount) OVER (PARTITION BY user_id ORDER BY id) FROM payments};
refused("$fold FROM payments", qr/call_plan/, 'state_transform_agg over several shards');
same_as_local("$fetched $fold FROM fetched", 'state_transform_agg over a CTE');
refused("$count FROM payments", qr/call_plan/, 'a live call over several shards');
refused("$count FROM payments WHERE user_id = 1", qr/"counts" does not exist/, 'or over one');
is(sql("$fetched $count FROM fetched ORDER BY id"),
	join("\n", map { "$_|$_" } 1 .. 300), 'a live call over a CTE');
sql(q{CREATE TABLE sums (id int, user_id int, sum int); SELECT create_distributed_table('sums', 'user_id')});
refused("INSERT INTO sums $sums", qr/current\(\) can be used only/, 'current() in INSERT ... SELECT');
sql("WITH computed AS MATERIALIZED ($sums) INSERT INTO sums TABLE computed");
is( sql('TABLE sums ORDER BY id'),
	sql('SELECT id, user_id, sum(amount) OVER (PARTITION BY user_id ORDER BY id) FROM payments ORDER BY id'),
	'current() in a CTE that is inserted');

# A store on the coordinator.
is( sql(q{PREPARE add AS INSERT INTO sums
		VALUES (0, $1, state_transform(keyed('counts', 2), 1, current(0) + 1)) RETURNING sum;}
		  . join('', map { "EXECUTE add($_);" } 1 .. 8)),
	join("\n", 1 .. 8),
	'a live call in VALUES is one event');
sql(q{
	CREATE TABLE ended (k int, value int);
	SELECT create_distributed_table('ended', 'k');
	SELECT stream_state.create_store('brief', 'k int', 'int', '100 ms', expired_to => 'ended');
	INSERT INTO brief SELECT n, n FROM generate_series(1, 10) AS n});
ok($coordinator->poll_query_until('postgres', 'SELECT count(*), sum(value) FROM ended', '10|55'),
	'expired_to may be distributed');

my $both = qr/cannot be managed by both Citus and stream_state/;
sql(q{SELECT stream_state.create_delay('queue', 'int', '1 s')});
refused(q{SELECT create_distributed_table('counts', 'k')}, qr/foreign tables cannot/, 'distributing a store');
refused(q{SELECT citus_add_local_table_to_metadata('counts')}, qr/invalid definition/, 'or managing it');
refused("SELECT $_", $both, $_)
  for q{create_distributed_table('counts_changelog', 'sequence')},
  q{create_reference_table('counts_changelog')},
  q{create_reference_table('queue')};
refused(q{SELECT citus_add_local_table_to_metadata('counts_changelog')}, qr/Store "counts" needs it/,
	'managing a changelog');

# A view is refused whether it or the distribution comes first.
my $view = 'SELECT id, user_id, lag(amount) OVER (PARTITION BY user_id ORDER BY id) FROM';
sql(qq{
	CREATE TABLE source (LIKE payments INCLUDING ALL);
	CREATE VIEW over_local AS $view source;
	CREATE VIEW over_shards AS $view payments});
for my $deferred ('false', 'true')
{
	refused("SELECT stream_state.materialize('over_shards', 'target', $deferred)",
		$both, "a view of a distributed table, deferred => $deferred");
	sql("SELECT stream_state.materialize('over_local', 'target', $deferred)");
	refused("SELECT create_distributed_table('$_', 'user_id')", $both, "distributing a view's $_")
	  for 'source', 'target';
	sql('DROP TABLE target');
}
is(sql('SELECT k, value FROM counts ORDER BY k'), "1|300\n2|8", 'the store is unharmed');

# Stores on the workers, written by a trigger on the shards.
my $create = q{SELECT stream_state.create_store('spent', key => 'user_id int', value => 'int')};
like(($workers[0]->psql('postgres', $create))[2], qr/cannot keep state on a Citus worker/,
	'a store on a worker is refused by default');
$_->safe_psql('postgres', "SET stream_state.allow_on_citus_worker = on; $create") for @workers;
sql(q{
	CREATE FUNCTION add_payment() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM state_transform(keyed('public.spent', NEW.user_id), NEW.amount, current(0) + NEW.amount);
		RETURN NULL;
	END $$;
	TRUNCATE payments;
	CREATE TRIGGER add_payment AFTER INSERT ON payments FOR EACH ROW EXECUTE FUNCTION add_payment();
	BEGIN; INSERT INTO payments TABLE local_payments; ROLLBACK;
	INSERT INTO payments TABLE local_payments});

sub states
{
	return join "\n",
	  sort map { split /\n/, $_->safe_psql('postgres', 'SELECT user_id, value FROM spent') } @workers;
}

my $totals = sql('SELECT user_id, sum(amount) FROM local_payments GROUP BY 1 ORDER BY 1');
like(slurp_file($_->logfile), qr/COMMIT PREPARED/, 'a worker commits in two phases') for @workers;
is(states(), $totals, 'the state is that of the committed rows');

# One worker fails at PREPARE, and then the other.
for my $user (0, 1)
{
	sql(qq{
		CREATE OR REPLACE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS
			\$\$ BEGIN RAISE 'at commit'; END \$\$;
		CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON payments INITIALLY DEFERRED
			FOR EACH ROW WHEN (NEW.user_id = $user) EXECUTE FUNCTION fail()});
	refused('INSERT INTO payments SELECT -id, user_id, amount FROM local_payments', qr/at commit/,
		"a batch fails on the worker of user $user");
	sql('DROP TRIGGER fail ON payments');
}
$_->stop('immediate'), $_->start for @workers;
is(states(), $totals, 'failed batches and a crash change nothing');

# Why stores on workers need the setting.
my ($from, $to) = map { $_->port } @workers;
sql(qq{
	SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('payments', 1),
		'$host', $from, '$host', $to, 'block_writes');
	INSERT INTO payments VALUES (301, 1, 5)});
is($workers[1]->safe_psql('postgres', 'SELECT value FROM spent WHERE user_id = 1'),
	'5', 'state does not follow a shard that moves');

$_->stop for $coordinator, @workers;
done_testing();
