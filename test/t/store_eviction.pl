# Eviction against commits, merges and prepared transactions, and the isolation of cold keys.
#
# There is no worker, so nothing is flushed, merged or brought into memory unless a test does it.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', allows_streaming => 1, conf => [ 'stream_state.max_memory = 2MB', 'max_worker_processes = 0' ]);
my $evict = 'CALL evict();';
my $compact = q{DO $$ BEGIN PERFORM stream_state.compact('subject'); END $$;};
my $reset = qq{CALL both_do('TRUNCATE @; INSERT INTO @ SELECT k, k FROM generate_series(1, 12) k'); $compact};

# Updates key n, deletes n + 1, and adds n + 12.
sub change
{
	my ($n) = @_;

	return qq{CALL both_do('UPDATE @ SET value = value || ''+'' WHERE k = $n; DELETE FROM @ WHERE k = $n + 1;
	                        INSERT INTO @ VALUES ($n + 12, ''new'')');};
}

# Tests that the store equals its model: as it is, from the tail, and from the runs.
sub agrees
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($node->sql(join 'SELECT differences();', '', $evict, "$compact $evict", ''), '', $name);
}

$node->sql('\i test/lib/cold.sql');
is($node->sql("$reset $evict SELECT keys, keys_in_memory FROM stats('subject')"), '12|0', 'all keys can be evicted');

my $other = $node->session;

note 'eviction and merges while a transaction holds keys';
for my $end ('COMMIT', 'ROLLBACK')
{
	$node->sql("$reset $evict");
	$other->query_safe('BEGIN;' . change(1));
	is($node->sql(change(3) . "$evict $compact $evict SELECT misread()"), '', "before $end: others do not see it");
	is($other->query_safe('SELECT differences()'), '', "before $end: it sees its own writes and theirs");
	$other->query_safe($end);
	agrees($end);
}

note 'the same while its rows are in the tail, and its commit waits for a standby';
$node->sql(q{ALTER SYSTEM SET synchronous_standby_names = 'absent'; ALTER SYSTEM SET synchronous_commit = local});
$other->quit;
$node->restart;
$other = $node->session;
$node->sql("$reset $evict");
$other->query_safe('BEGIN; SET LOCAL synchronous_commit = on; SET LOCAL client_min_messages = error;' . change(1));

my $pid = $node->block($other, 'COMMIT', 'SyncRep');

is($node->sql(change(3) . "$evict $compact $evict SELECT misread()"), '', 'a flush passes over the commit');
$node->sql("SELECT pg_cancel_backend($pid)");
$other->query('SELECT');
$other->quit;
is($node->sql("$evict SELECT value FROM subject WHERE k = 1"), '1+', 'which is then found in the tail');
agrees('a commit that a flush has passed over');

note 'writes and eviction while a merge is uncommitted';
$other = $node->session;
for my $end ('COMMIT', 'ROLLBACK', 'ROLLBACK TO merging; COMMIT',
	q{PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'}, q{PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'})
{
	$node->sql($reset . change(1) . $evict);
	$other->query_safe('BEGIN;' . change(3) . "SAVEPOINT merging; $compact");
	is($node->sql(change(5) . "$evict SELECT misread()"), '', "a merge before $end");
	$other->query_safe($end);
	agrees("a merge, $end");

	# Here the last eviction is one that the merge would have covered.
	$node->sql($reset . change(1) . $evict);
	$other->query_safe(qq{BEGIN; SELECT FROM subject WHERE k = 9 FOR UPDATE; SAVEPOINT merging; $compact $end});
	agrees("a merge of evicted keys, $end");
}
$other->quit;

note 'prepared transactions, which several flushes pass over';
for my $restart ('no restart', 'a restart')
{
	for my $end ('COMMIT', 'ROLLBACK')
	{
		my $name = "$restart, $end PREPARED";
		my $large = q{CALL both_do('UPDATE @ SET value = repeat(''x'', 400000) WHERE k = 11');};

		$node->sql("$reset $evict BEGIN;" . change(1) . "$large PREPARE TRANSACTION 'p'");
		$node->sql(join '', map { change($_) . "$compact $evict" } 3, 5);
		$node->sql('BEGIN;' . change(7) . "$compact PREPARE TRANSACTION 'merging'");
		$node->restart if $restart eq 'a restart';
		is($node->sql("SELECT FROM subject WHERE k = 10 FOR UPDATE; $evict SELECT misread()"), '', "$name: not seen before");
		is($node->sql("SELECT outcome('SELECT k FROM subject WHERE k = ' || k || ' FOR UPDATE NOWAIT') FROM unnest('{1,2,7,11}'::int[]) k"),
			join("\n", ('55P03') x 4), "$name: its keys stay held");
		is($node->sql("$end PREPARED 'merging'; $evict $compact $end PREPARED 'p'; $evict SELECT misread()"),
			'', "$name: its outcome is read");
		agrees($name);
	}
}

note 'old snapshots, beside a table';

# Each change is made to one key for each action.  Keys below 100 exist at first.
my @changes = (
	[ 'untouched', 10, '' ],
	[ 'updated', 20, q{UPDATE @ SET value = 'b' WHERE k / 10 = 2} ],
	[ 'deleted', 30, 'DELETE FROM @ WHERE k / 10 = 3' ],
	[ 'replaced', 40, q{DELETE FROM @ WHERE k / 10 = 4; INSERT INTO @ SELECT generate_series(40, 49), 'b'} ],
	[ 'restored', 50, q{UPDATE @ SET value = 'b' WHERE k / 10 = 5; UPDATE @ SET value = 'a' WHERE k / 10 = 5} ],
	[ 'locked', 60, 'SELECT FROM @ WHERE k / 10 = 6 FOR UPDATE' ],
	[ 'absent', 100, '' ],
	[ 'inserted', 110, q{INSERT INTO @ SELECT generate_series(110, 119), 'b'} ],
	[ 'passing', 120, q{INSERT INTO @ SELECT generate_series(120, 129), 'b'; DELETE FROM @ WHERE k / 10 = 12} ]);
my @actions = (
	'SELECT value FROM @ WHERE k = #',
	'SELECT value FROM @ WHERE k + 0 = #',
	'SELECT value FROM @ WHERE k = # FOR UPDATE',
	q{UPDATE @ SET value = value || 'c' WHERE k = # RETURNING value},
	'DELETE FROM @ WHERE k = # RETURNING value');
my %aftermaths = (
	'in memory' => '',
	'evicted' => $evict,
	'merged' => $compact,
	'merged and evicted' => "$compact $evict",
	'fetched again' => "$compact $evict SELECT FROM subject FOR UPDATE;");

sub outcomes
{
	my ($session, $relation) = @_;
	my $script = '';

	for my $change (@changes)
	{
		my ($name, $key) = @$change;
		my @commands = map { s/@/$relation/r =~ s/#/$key++/er } @actions;

		$script .= "SELECT '$name', " . join(', ', map { "outcome(\$\$$_\$\$)" } @commands) . ';';
	}
	return $session->query_safe($script);
}

$other = $node->session;
for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	for my $aftermath (sort keys %aftermaths)
	{
		$node->sql(q{CALL both_do('TRUNCATE @; INSERT INTO @ SELECT generate_series(10, 69), ''a''')});
		$other->query_safe("BEGIN ISOLATION LEVEL $level; SELECT");
		$node->sql(join('', map { "CALL both_do(\$\$$_\$\$);" } map { split /;/, $_->[2] } @changes) . $aftermaths{$aftermath});
		is(outcomes($other, 'subject'), outcomes($other, 'model'), "$level, $aftermath: as a table");

		# A live call is an upsert.  Like a table's, it fails if it would overwrite what it cannot see.
		is( $other->query_safe(
				q{SELECT string_agg(outcome(format('SELECT previous_value(keyed(''subject'', %s), text ''c'')', k)), ' ')
				  FROM unnest('{19, 29, 39, 49, 59, 69, 109, 119, 129}'::int[]) k; ROLLBACK}),
			'a 40001 40001 40001 40001 a c 40001 c',
			"$level, $aftermath: live calls");
	}
}

# Each of two transactions reads a key and writes one.  One fails if each writes what the other read.
my $third = $node->session;

for my $aftermath (sort grep { $_ ne 'fetched again' } keys %aftermaths)
{
	for my $read (1, 2)
	{
		my $sql = 'BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT';
		my $call = q{SELECT previous_value(keyed('subject', %d), text 'c')};

		$node->sql("$reset $evict");
		$_->query_safe($sql) for $other, $third;
		$third->query_safe($read == 1 ? 'SELECT value FROM subject WHERE k = 2;' : '');
		$third->query_safe(sprintf "$call; COMMIT", 1);
		$node->sql($aftermaths{$aftermath});
		$other->query(($read == 1 ? 'SELECT value FROM subject WHERE k = 1;' : '') . sprintf "$call; COMMIT", 2);
		like($other->{stderr}, $read == 1 ? qr/could not serialize/ : qr/\A\z/,
			"SERIALIZABLE, $aftermath: " . ($read == 1 ? 'write skew is refused' : 'calls on different keys are not'));
		$other->{stderr} = '';
	}
}
$_->quit for $other, $third;

note 'a key keeps the spelling of its first write, until it is removed';
$node->sql('CREATE EXTENSION citext');
for ([ 'numeric', '1.0', '1.00' ], [ 'citext', 'Ann', 'ANN' ], [ 'float8', '-0', '0' ])
{
	my ($type, $first, $second) = @$_;
	my $count = qq{SELECT state_transform(keyed('spelt', '$second'::$type), 1, current(1) + 1); SELECT k FROM spelt;};
	my $merge = q{DO $$ BEGIN PERFORM stream_state.compact('spelt'); END $$;};

	is( $node->sql(
			qq{DO \$\$ BEGIN PERFORM stream_state.create_store('spelt', 'k $type', 'int'); END \$\$;
			   INSERT INTO spelt VALUES ('$first', 1);
			   $evict $count $merge $evict $count $evict SELECT k FROM spelt WHERE k = '$second';
			   DELETE FROM spelt WHERE k = '$second'; $evict $count $merge $evict $count
			   DROP FOREIGN TABLE spelt}),
		join("\n", 2, $first, 3, $first, $first, 1, $second, 2, $second), $type);
}

note 'rewriting a changelog or its index';
$node->sql("$reset $evict");
like($node->error_of('DROP INDEX subject_changelog_index'), qr/cannot drop the index/, 'DROP INDEX is refused');
like($node->error_of('DROP INDEX CONCURRENTLY subject_changelog_index'), qr/cannot drop the index/, 'also CONCURRENTLY');
agrees('after a refused DROP INDEX');

$other = $node->session;
$other->query_safe('BEGIN;' . change(1));
like($node->error_of(q{SET lock_timeout = '10ms'; REINDEX INDEX CONCURRENTLY subject_changelog_index}),
	qr/lock timeout/, 'REINDEX CONCURRENTLY gives up');
$other->query_safe('COMMIT');
$other->quit;
agrees('beside the index that it has left');
is($node->error_of('DROP INDEX CONCURRENTLY subject_changelog_index_ccnew'), '', 'which can be dropped');

my $cluster = 'CLUSTER subject_changelog USING subject_changelog_index';

for my $command ('REINDEX TABLE subject_changelog', 'REINDEX TABLE CONCURRENTLY subject_changelog',
	'VACUUM FULL subject_changelog', 'VACUUM FREEZE subject_changelog', $cluster)
{
	# The session has learnt where the blocks lie.
	is($node->sql($reset . change(1) . $compact . change(3) . "$evict SELECT differences(); $command; SELECT differences();" . change(5)),
		'', "$command: in the same session");
	agrees($command);
}

for my $command ('REINDEX TABLE subject_changelog', $cluster)
{
	is( $node->sql(
			$reset . change(1) . $compact . change(3) . change(5) . "$evict
			BEGIN;
			CALL both_do('UPDATE @ SET value = value || ''+'' WHERE k = 3');
			DECLARE lookups CURSOR FOR SELECT (SELECT value FROM subject WHERE k = n) FROM unnest('{1,5,17}'::int[]) n;
			FETCH lookups; $command; FETCH ALL lookups; SELECT differences(); COMMIT"),
		"1+\n5+\nnew", "$command: in a transaction that reads and writes the store");
	agrees("$command in a transaction");
}

done_testing;
