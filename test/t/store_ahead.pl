# An event that is dated beyond max_ahead never moves its store's latest event time, whatever then
# happens to its state.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');

# A key is swept once the store's latest event time has passed its deadline, and it has been idle.
$node->sql(
	q{SELECT stream_state.create_store('counts', 'k text', 'int', '100 ms', clock => 'event', grace => '0');
	  CREATE TABLE start AS SELECT now() - interval '2 hours' AS at;
	  CREATE FUNCTION count_at(k text, at timestamptz) RETURNS int
	  RETURN state_transform(keyed('counts', k), 1, current(1) + 1, event_time => at);
	  SELECT count_at('behind', at) FROM start});

sub stays_behind
{
	my ($name) = @_;

	$node->sql('TABLE counts');
	$node->await_worker;
	return is($node->sql(q{SELECT stream_state.sweep('counts'); SELECT value FROM counts WHERE k = 'behind'}),
		"0\n1", $name);
}

my $ahead = q{SET client_min_messages = error; SELECT count_at('fast', now() + '9 hours')};

is($node->sql($ahead), 1, 'the event is applied');
stays_behind('the event itself');
is($node->sql(q{SELECT count_at('fast', at) FROM start}), 2, 'so is the next');
stays_behind('a late event after it');
$node->sql(q{UPDATE counts SET value = 5 WHERE k = 'fast'});
stays_behind('an UPDATE of its state');
$node->restart;
stays_behind('a restart');
$node->sql(q{SELECT stream_state.compact('counts')});
$node->sql("BEGIN; $ahead; PREPARE TRANSACTION 'ahead'");
$node->restart;
$node->sql(q{TABLE counts; COMMIT PREPARED 'ahead'});
stays_behind('a compaction and a prepared transaction');
is($node->sql(q{SELECT value FROM counts WHERE k = 'fast'}), 1, 'whose event found the state expired, and began another');

$node->sql(q{SELECT count_at('other', at + '1 s') FROM start});
$node->becomes(q{SELECT string_agg(k, ',' ORDER BY k) FROM counts}, 'fast,other', 'an ordinary event does move it');

done_testing;
