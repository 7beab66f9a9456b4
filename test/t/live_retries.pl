# A BEFORE trigger that stores a balance in each row counts every event once, while clients retry
# beside each other and beside a reader, through crashes, a full memory and a dropped partition.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_memory = 4MB']);

# "seq" is drawn while the key is held, so it gives the order of each account's events.
$node->sql(
	q{SELECT stream_state.create_store('balances', 'account int', 'numeric');
	  CREATE SEQUENCE arrival;
	  CREATE TABLE entries (id int PRIMARY KEY, account int, amount numeric, balance numeric, seq bigint)
	      PARTITION BY RANGE (id);
	  CREATE TABLE old_entries PARTITION OF entries FOR VALUES FROM (0) TO (300);
	  CREATE TABLE new_entries PARTITION OF entries DEFAULT;
	  CREATE FUNCTION set_balance() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
	      NEW.balance := state_transform(keyed('balances', NEW.account), NEW.amount, current(0.0) + NEW.amount);
	      NEW.seq := nextval('arrival');
	      RETURN NEW;
	  END $$;
	  CREATE TRIGGER set_balance BEFORE INSERT ON entries FOR EACH ROW EXECUTE FUNCTION set_balance();
	  CREATE VIEW faults AS
	  SELECT id FROM (SELECT id, balance <> sum(amount) OVER (PARTITION BY account ORDER BY seq) AS wrong
	                  FROM entries) s WHERE wrong
	  UNION ALL
	  SELECT account FROM balances FULL JOIN (SELECT account, sum(amount) FROM entries GROUP BY 1) s USING (account)
	  WHERE value IS DISTINCT FROM sum});

# Each statement sends 30 events in the order of their accounts, and overlaps with others.
# DO UPDATE refuses a row that comes twice in one statement.
sub send_sql
{
	my ($first, $action) = @_;
	my $copies = $action eq 'NOTHING' ? 2 : 1;

	return qq{INSERT INTO entries SELECT id, id % 7, id FROM generate_series($first, $first + 29) id,
	          generate_series(1, $copies) ORDER BY id % 7 ON CONFLICT (id) DO $action};
}

my $draw = "\\set first random(0, 1000)\n";

$node->pgbench(
	'--no-vacuum --client 4 --transactions 60 --random-seed 1',
	0,
	[qr/processed: 240\/240/],
	[qr/^(pgbench: setting random seed.*)?$/],
	'clients retry',
	{
		nothing => $draw . send_sql(':first', 'NOTHING'),
		refused => $draw . send_sql(':first', 'UPDATE SET amount = 0 WHERE false'),
		undone => $draw . 'BEGIN; SAVEPOINT s; ' . send_sql(':first', 'NOTHING') . '; ROLLBACK TO s; COMMIT',
		reader => 'SELECT 1 / (1 - sign(count(*))) FROM faults',
	});
is($node->sql('SELECT count(*) > 500 FROM entries; TABLE faults'), 't', 'each event counts once');

$node->sql('BEGIN; ' . send_sql(1020, 'NOTHING') . q{; PREPARE TRANSACTION 'sent'});
$node->crash;
$node->recover;
$node->sql(q{TABLE balances; COMMIT PREPARED 'sent'; } . send_sql(1040, 'NOTHING'));
is($node->sql('TABLE faults'), '', 'also through a crash');

like(
	$node->error_of(
		'INSERT INTO entries SELECT n / 2, n, 1 FROM generate_series(4000, 400000) n ON CONFLICT DO NOTHING'),
	qr/hold more keys than fit/, 'the keys of one transaction fill memory');
is($node->sql('TABLE faults'), '', 'which loses nothing');

my $total = $node->sql('SELECT sum(value) FROM balances');
$node->sql('DROP TABLE old_entries; ' . send_sql(1040, 'NOTHING'));
is($node->sql('SELECT sum(value) FROM balances'), $total, 'a retry after a partition is dropped');

SKIP:
{
	skip 'postgres_fdw is not installed', 4
	  if !$node->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'postgres_fdw'});

	$node->sql(
		qq{CREATE EXTENSION postgres_fdw;
		   CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
		       OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'postgres');
		   CREATE USER MAPPING FOR CURRENT_USER SERVER self;
		   CREATE TABLE far (id int PRIMARY KEY, balance numeric);
		   CREATE FOREIGN TABLE near (id int, balance numeric) SERVER self OPTIONS (table_name 'far')});
	my $insert = q{INSERT INTO near SELECT id, state_transform(keyed('balances', -1), 10.0, current(0.0) + 10)
	               FROM unnest('{1,1,2}'::int[]) id ON CONFLICT DO NOTHING};

	is($node->sql("$insert; TABLE far ORDER BY id"), "1|10.0\n2|20.0", 'a foreign table discards a row');
	like($node->error_of("ALTER FOREIGN TABLE near OPTIONS (batch_size '10'); $insert"),
		qr/does not say whether it discarded/, 'but in a batch nobody can tell');
	is($node->sql('SELECT value FROM balances WHERE account = -1'), '20.0', 'and nothing is counted');

	# An asynchronous scan computes a row of each foreign table before it hands any on.
	like(
		$node->error_of(
			q{ALTER SERVER self OPTIONS (async_capable 'true');
			  CREATE TABLE shards (id int, balance numeric) PARTITION BY LIST (id);
			  CREATE FOREIGN TABLE shard_1 PARTITION OF shards FOR VALUES IN (1) SERVER self OPTIONS (table_name 'far');
			  CREATE FOREIGN TABLE shard_2 PARTITION OF shards DEFAULT SERVER self OPTIONS (table_name 'far');
			  INSERT INTO far SELECT id, previous_value(keyed('balances', -1), balance) FROM shards
			  ON CONFLICT DO NOTHING}),
		qr/cannot be tied to one row/,
		'calls in an asynchronous scan are not taken for those of another row');
}

done_testing;
