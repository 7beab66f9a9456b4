# The limit on held keys, and the transactions that escape it by writing their keys early.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_memory = 1MB']);

# A transaction spills whenever it holds a quarter of max_memory, which is about 250 such states.
$node->sql(
	q{\i test/lib/cold.sql
	  CREATE FUNCTION padded(k int) RETURNS text IMMUTABLE RETURN k || repeat(repeat(' ', 100), 10);
	  CREATE PROCEDURE load(first int, last int) LANGUAGE sql AS $$
	      CALL both_do(format('INSERT INTO @ SELECT k, padded(k) FROM generate_series(%s, %s) k', first, last))
	  $$});

my $truncate = q{CALL both_do('TRUNCATE @');};
my $change = q{CALL both_do('UPDATE @ SET value = value || ''+'' WHERE k % 3 = 0; DELETE FROM @ WHERE k % 7 = 0');};
my $check = 'SELECT differences(100);';

# Tests that the store equals its model wherever the script checks, and after it.
sub agrees
{
	my ($script, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($node->sql("$script; $check CALL evict(); $check"), '', $name);
}

note 'the limit';
{
	my $many = q{INSERT INTO subject SELECT generate_series(1, 50000), 'x'};

	like(
		$node->error_of("\\set VERBOSITY verbose\n$many"),
		qr/53400: open transactions hold more keys than fit in stream_state\.max_memory.*HINT:  Write fewer keys/s,
		'a transaction cannot hold more keys than fit');
	agrees('CALL load(1, 1000)', 'which loses nothing, and leaves the memory free');
	is($node->sql("BEGIN; TRUNCATE subject; $many; SELECT count(*) FROM subject; ROLLBACK"), 50000, 'unless it has truncated the store');
	is( $node->sql(
			q{BEGIN; SELECT FROM stream_state.create_store('born', 'k int', 'int');
			  INSERT INTO born SELECT generate_series(1, 50000), 1; COMMIT;
			  SELECT count(*), sum(value) FROM born; DROP FOREIGN TABLE born}),
		'50000|50000', 'or created it');
	agrees('', 'a rollback brings back what was truncated');
}

agrees("BEGIN; $truncate CALL load(1, 1000); $check $change $check COMMIT", 'changes to spilled keys');
is($node->sql(q{BEGIN; TRUNCATE subject; INSERT INTO subject SELECT k, padded(k) FROM generate_series(1, 1000) k;
                SELECT count(*) > 0 FROM subject_changelog; SELECT outcome('INSERT INTO subject VALUES (1) RETURNING k')}),
	"t\n23505", 'they are in the changelog before the commit, and still unique');

for my $end ('RELEASE a', 'ROLLBACK TO a')
{
	agrees("BEGIN; $truncate CALL load(1, 600); SAVEPOINT a; $change CALL load(601, 1200); $check $end; $check $change COMMIT",
		"spills on both sides of a savepoint, $end");
	agrees("BEGIN; $truncate CALL load(1, 50); SAVEPOINT a; $change SAVEPOINT b; CALL load(51, 900); $change RELEASE b; $end; $check
	        CALL load(901, 1500); COMMIT",
		"keys held outside the savepoint that spills, $end");
	agrees("$truncate CALL load(1, 50); BEGIN; $change SAVEPOINT a; $truncate CALL load(1, 900); $end; $check COMMIT",
		"TRUNCATE under a savepoint, $end");
}

for my $end ('COMMIT', 'ROLLBACK')
{
	$node->sql("BEGIN; $truncate CALL load(1, 900); $change PREPARE TRANSACTION 'p'");
	agrees("$end PREPARED 'p'", "$end PREPARED");
	$node->sql("BEGIN; $truncate CALL load(5, 800); $change PREPARE TRANSACTION 'p'");
	$node->restart;
	agrees("$end PREPARED 'p'", "$end PREPARED after a restart");
}

note 'cursors keep their view';
for my $query ('SELECT k, md5(value) FROM @', 'SELECT n, (SELECT md5(value) FROM @ WHERE k = n) FROM generate_series(1, 700) n')
{
	my @rows = map {
		my $cursor = 'CURSOR FOR ' . $query =~ s/@/$_/r;

		[
			sort split /\n/,
			$node->sql(
				"BEGIN; $truncate CALL load(1, 100); DECLARE early $cursor; DECLARE begun $cursor; FETCH 5 begun;
				 $change CALL load(101, 600); DECLARE later $cursor; $change CALL load(601, 1200);
				 SAVEPOINT a; $change CALL load(1201, 1600); ROLLBACK TO a;
				 FETCH ALL early; FETCH ALL begun; FETCH ALL later; COMMIT")
		]
	} 'subject', 'model';

	is_deeply($rows[0], $rows[1], $query);
}
agrees(qq{BEGIN; $truncate CALL load(1, 700); CALL both_do('INSERT INTO @ SELECT k + 700, value FROM \@'); COMMIT},
	'a statement does not read what it has spilled');

note 'a spill inside a live call';
$node->sql(
	q{CREATE FUNCTION spill_and_return(result text, first int) RETURNS text LANGUAGE plpgsql AS $$
	  BEGIN
	      PERFORM state_transform(keyed('subject', k), padded(k), padded(k)) FROM generate_series(first, first + 900) k;
	      RETURN result;
	  END $$});

my $outer = q{SELECT state_transform(keyed('subject', 1), text 'first', spill_and_return(current(text '') || '+', %d))};

is( $node->sql(
		sprintf "BEGIN; TRUNCATE subject; INSERT INTO subject VALUES (1, 'a'); $outer; $outer; COMMIT;
		         SELECT value FROM subject WHERE k = 1; SELECT keys FROM stats('subject')", 2, 1000),
	"a+\na++\na++\n1803", 'does not disturb the outer call');
like($node->error_of(sprintf "BEGIN; TRUNCATE subject; INSERT INTO subject VALUES (1, 'a'); $outer", 1),
	qr/changed while its new state was being computed/, 'nor hide that the inner one wrote its key');

done_testing;
