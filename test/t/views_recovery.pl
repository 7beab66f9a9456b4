# Targets stay right, and go on appending, through concurrent batches, a crash, prepared
# transactions, dumps and logical replication.

use strict;
use warnings;

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $dumps = PostgreSQL::Test::Utils::tempdir;

local $ENV{PGHOST} = $node->host;
local $ENV{PGPORT} = $node->port;

sub is_current
{
	my ($database, $name) = @_;

	$node->sql(q{SELECT stream_state.refresh('later')}, $database);
	foreach my $target (qw(now later))
	{
		is( $node->sql(
				qq{SELECT count(*) FROM ((TABLE totals EXCEPT ALL TABLE $target) UNION ALL
				                         (TABLE $target EXCEPT ALL TABLE totals)) d}, $database),
			0,
			"$name: $target equals its view");
	}
	return;
}

sub goes_on
{
	my ($database, $name) = @_;
	my $counts = q{SELECT rows_appended, keys_recomputed FROM stream_state.view_stats WHERE NOT deferred};
	my ($appended, $recomputed) = split /\|/, $node->sql($counts, $database);

	$node->sql(q{INSERT INTO events (k, mood) SELECT g, 'up' FROM generate_series(0, 19) g}, $database);
	is($node->sql($counts, $database), ($appended + 20) . "|$recomputed", "$name: appends resume from the saved state");
	$node->sql('UPDATE events SET k = 3 WHERE id % 50 = 0', $database);
	is_current($database, $name);
	return;
}

$node->sql('CREATE DATABASE source');
$node->sql(
	q{CREATE EXTENSION stream_state;
	  CREATE TYPE mood AS ENUM ('up', 'down');
	  CREATE TABLE events (id serial, k int, mood mood) PARTITION BY HASH (id);
	  CREATE TABLE events_0 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	  CREATE TABLE events_1 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	  CREATE INDEX ON events (k);
	  CREATE VIEW totals AS
	  SELECT k, id, state_transform(id, current(id) + id) OVER w, lag(mood) OVER w,
	         union_memo('mood', mood) OVER w
	  FROM events WINDOW w AS (PARTITION BY k ORDER BY id);
	  SELECT stream_state.materialize('totals', 'now'), stream_state.materialize('totals', 'later', true)},
	'source');

$node->pgbench(
	'--no-vacuum --client 4 --transactions 60 --random-seed 1 source',
	0,
	[qr/processed: 240\/240/],
	[qr/^(pgbench: setting random seed.*)?$/],
	'concurrent batches do not deadlock',
	{
		'batch@4' => q{INSERT INTO events (k, mood) SELECT random() * 19, 'down' FROM generate_series(1, 8)},
		'refresh@1' => q{SELECT stream_state.refresh('later')},
	});
is_current('source', 'concurrent batches');

$node->sql(q{ALTER TYPE mood RENAME VALUE 'down' TO 'low'}, 'source');
is_current('source', 'renamed label');

$node->sql(q{INSERT INTO events (k, mood) VALUES (1, 'up')}, 'source');
$node->stop('immediate');
$node->start;
goes_on('source', 'crash');

foreach my $end (qw(COMMIT ROLLBACK))
{
	$node->sql(
		q{BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO events (k, mood) VALUES (1, 'up'), (30, 'up');
		  DELETE FROM events WHERE k = 4 AND id % 2 = 0; PREPARE TRANSACTION 'pending'}, 'source');
	$node->stop('immediate');
	$node->start;
	is_current('source', "before $end PREPARED");
	like($node->error_of(q{SET lock_timeout = 100; INSERT INTO events (k) VALUES (1)}, 'source'),
		qr/lock timeout/, 'a prepared transaction keeps its keys');
	$node->sql("$end PREPARED 'pending'", 'source');
	goes_on('source', "$end PREPARED");
}

$node->sql(q{INSERT INTO events (k, mood) VALUES (2, 'up')}, 'source');
command_ok([ 'pg_dump', '-Fc', '-f', "$dumps/dump", 'source' ], 'dump');
foreach my $jobs (1, 4)
{
	$node->sql("CREATE DATABASE copy$jobs");
	command_ok([ 'pg_restore', '--exit-on-error', '-j', $jobs, '-d', "copy$jobs", "$dumps/dump" ], 'restore');
	$node->await_repairs("copy$jobs");
	goes_on("copy$jobs", "restore with $jobs jobs");
}

# A script empties every table, and the rows are restored into live targets.
foreach my $options ([], ['--disable-triggers'], [ '--disable-triggers', '--single-transaction' ])
{
	my $tables = $node->sql(q{SELECT string_agg(tablename, ', ') FROM pg_tables WHERE schemaname = 'public'}, 'copy1');

	$node->sql("TRUNCATE $tables", 'copy1');
	is_current('copy1', 'all tables truncated');
	command_ok([ 'pg_restore', '--exit-on-error', '--data-only', @$options, '-d', 'copy1', "$dumps/dump" ],
		"restore of data @$options");
	is_current('copy1', "restore of data @$options");
	goes_on('copy1', "after restore of data @$options");
}
$node->sql('DROP TABLE now, later', 'copy1');
is($node->sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^(now|later)'}, 'copy1'),
	0, 'a restored target leaves nothing behind');
$node->sql('DROP EXTENSION stream_state CASCADE', 'copy4');
is($node->sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^(now|later)'}, 'copy4'),
	0, 'nor does the extension');

# Logical replication applies rows without any statement.
my $publisher = PostgreSQL::Test::Cluster->new('publisher');
$publisher->init(allows_streaming => 'logical');
$publisher->start;
my $feed = 'CREATE TABLE feed (id int PRIMARY KEY, k int); CREATE INDEX ON feed (k);';
$publisher->safe_psql('postgres',
	"$feed INSERT INTO feed VALUES (1, 1), (2, 1); CREATE PUBLICATION feed FOR TABLE feed");
$node->sql(
	qq{$feed CREATE VIEW steps AS SELECT k, id, lag(id, 1, 0) OVER (PARTITION BY k ORDER BY id) FROM feed;
	   SELECT stream_state.materialize('steps', 'steps_now');
	   CREATE SUBSCRIPTION feed CONNECTION '@{[ $publisher->connstr('postgres') =~ s/'//gr ]}' PUBLICATION feed},
	'source');
my $lags = 'SELECT array_agg(lag ORDER BY id) FROM steps_now';
$node->await($lags, '{0,1}', 'source');

# A subscription cannot recover from a crash that loses the end of its first copy.
$node->await('SELECT srsubstate FROM pg_subscription_rel', 'r', 'source');
$node->sql('CHECKPOINT');
$publisher->safe_psql('postgres', 'INSERT INTO feed VALUES (3, 1), (4, 1); DELETE FROM feed WHERE id = 2');
$node->await($lags, '{0,1,3}', 'source');
$node->stop('immediate');
$node->start;
$publisher->safe_psql('postgres', 'INSERT INTO feed VALUES (5, 1)');
$node->await($lags, '{0,1,3,4}', 'source');
$publisher->safe_psql('postgres', 'BEGIN; TRUNCATE feed; INSERT INTO feed VALUES (9, 1); COMMIT');
$node->await($lags, '{0}', 'source');
is($node->sql('SELECT id FROM steps_now', 'source'), 9, 'a subscriber keeps its target');

# It may not write a target.
$publisher->safe_psql('postgres',
	'CREATE TABLE steps_now (k int, id int, lag int); ALTER PUBLICATION feed ADD TABLE steps_now');
$node->sql('ALTER SUBSCRIPTION feed SET (disable_on_error = true); ALTER SUBSCRIPTION feed REFRESH PUBLICATION WITH (copy_data = false)',
	'source');
$publisher->safe_psql('postgres', 'INSERT INTO steps_now VALUES (1, 9, 0)');
$node->await('SELECT subenabled FROM pg_subscription', 'f', 'source');
like(slurp_file($node->logfile), qr/cannot change "steps_now"/, 'replication into a target is refused');
is($node->sql('SELECT id FROM steps_now', 'source'), 9, 'and leaves it alone');
$node->sql('DROP SUBSCRIPTION feed', 'source');

# Nor a changelog, as a publication of all tables would have it.
$publisher->safe_psql('postgres',
	q{CREATE TABLE steps_now_state_changelog (format int2, sequence int8, kind "char");
	  CREATE PUBLICATION state FOR TABLE steps_now_state_changelog});
$node->sql(
	qq{CREATE SUBSCRIPTION state CONNECTION '@{[ $publisher->connstr('postgres') =~ s/'//gr ]}' PUBLICATION state
	   WITH (copy_data = false, disable_on_error = true)}, 'source');
$publisher->safe_psql('postgres', "INSERT INTO steps_now_state_changelog VALUES (1, 1, 'p')");
$node->await('SELECT subenabled FROM pg_subscription', 'f', 'source');
like(slurp_file($node->logfile), qr/cannot replicate into the changelog/,
	'replication into a changelog is refused');
$node->sql('DROP SUBSCRIPTION state', 'source');

# A fill that would take a minute reports, and can be cancelled.
my (undef, undef, $messages) = $node->psql(
	'source',
	q{CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
	      'BEGIN PERFORM pg_sleep(0.004); RETURN $1; END';
	  CREATE VIEW sluggish AS
	  SELECT k, id, lag(slow(id)) OVER (PARTITION BY k ORDER BY id) FROM events, generate_series(1, 10);
	  SET statement_timeout = '6s';
	  SELECT stream_state.materialize('sluggish', 'never')});
like($messages, qr/filling "never": \d+ rows computed.*statement timeout/s, 'progress, then cancel');
is($node->sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^never'}, 'source'),
	0, 'a cancelled fill leaves nothing behind');

done_testing();
