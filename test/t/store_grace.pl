# On event time, the worker ends a state only after the store's grace.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_memory = 2MB']);
my @stores = qw(kept delivered hourly hasty);

$node->sql(
	q{\i test/lib/cold.sql
	  CREATE TABLE silent (device text, value int);
	  CREATE TABLE silent_too_soon (LIKE silent);
	  SELECT stream_state.create_store(name, 'device text', 'int', '2 ms', clock => 'event', grace => grace, expired_to => ended)
	  FROM (VALUES ('kept', NULL::interval, NULL::regclass), ('delivered', NULL, 'silent'), ('hourly', '1 hour', NULL),
	               ('hasty', '0', 'silent_too_soon')) s (name, grace, ended);

	  CREATE FUNCTION at(ms int) RETURNS timestamptz RETURN timestamptz '2020-01-01' + ms * interval '1 ms';

	  -- Counts a device's events, one each millisecond, and returns the last count.
	  CREATE FUNCTION report(store regclass, device text, first int, last int) RETURNS int LANGUAGE plpgsql AS $$
	  DECLARE
	      result int;
	  BEGIN
	      FOR ms IN first .. last LOOP
	          EXECUTE format('SELECT state_transform(keyed(%L, $1), 1, current(1) + 1, event_time => $2)', store)
	          INTO result USING device, at(ms);
	      END LOOP;
	      RETURN result;
	  END $$});

sub report
{
	my ($device, $first, $last) = @_;

	return $node->sql(join '', map { "SELECT report('$_', '$device', $first, $last);" } @stores) =~ tr/\n/ /r;
}

# Makes it seem that a store's latest event time has stood for "age", by copying its last time mark.
sub age
{
	my ($store, $age) = @_;

	$node->sql(
		qq{INSERT INTO ${store}_changelog
		   SELECT format, extract(epoch FROM now() - interval '$age' - timestamptz '2000-01-01 00:00+00') * 1000000,
		          kind, key_1, value, updated_at, run, first_hash, last_hash, numbers
		   FROM ${store}_changelog WHERE kind = 't' ORDER BY sequence DESC LIMIT 1});
	return;
}

# The devices that each store has left, once the worker and a sweep have had their chance.
sub devices
{
	$node->sql(join '', map { "SELECT stream_state.sweep('$_');" } @stores);
	$node->await_worker;
	return $node->sql(
		join '', map { "SELECT FROM stream_state.sweep('$_'); SELECT string_agg(device, '' ORDER BY device) FROM $_;" } @stores)
	  =~ tr/\n/ /sr =~ s/^ //r;
}

note 'a consumer catches up one device, and later the other';
report($_, 1, 3) for 'a', 'b';
is(report('a', 4, 6), '6 6 6 6', 'the first');
$node->becomes('TABLE silent_too_soon', 'b|3', 'with no grace, the second is taken for silent');
$node->sql('CALL evict()');
is(report('b', 4, 6), '6 6 6 3', 'with grace it goes on, as in the window form');
is($node->sql(join '', map { "SELECT late FROM stats('$_');" } @stores), "0\n0\n0\n1", 'an event that may have missed a state counts as late');
is($node->sql('TABLE silent'), '', 'nothing else is delivered');

note 'how long it lasts';
$node->sql('DROP FOREIGN TABLE ' . pop @stores);
$node->sql('CREATE TABLE marked AS SELECT clock_timestamp() AS since');
report('a', 100, 100);
is($node->sql('TABLE silent'), 'a|6', "a key's own event ends its expired state at once");

# A mark is written only so often, unless the grace is short.
for my $store (@stores)
{
	$node->sql(qq{SELECT stream_state.alter_store('$store', ttl => '1 day', grace => '30 s')});
	$node->await(
		qq{SELECT count(*) > 0 FROM ${store}_changelog, marked
		   WHERE kind = 't' AND sequence > extract(epoch FROM since - timestamptz '2000-01-01 00:00+00') * 1000000}, 't');
}
$node->sql(
	q{SELECT stream_state.alter_store(store, ttl => '2 ms', grace => grace)
	  FROM (VALUES ('kept'::regclass, NULL::interval), ('delivered', NULL), ('hourly', '1 hour')) s (store, grace)});

age('kept', '6 days 23 hours');
age('delivered', '3 minutes');
age('hourly', '55 minutes');
$node->restart;
is(devices(), 'ab ab ab', 'a state outlives a restart, until just before 7 days, 5 minutes with expired_to, or what is given');

$node->configure('max_worker_processes = 0');
$node->restart;
age('kept', '7 days 1 minute');
age('delivered', '301 seconds');
age('hourly', '61 minutes');
$node->configure('max_worker_processes = 8');
$node->restart;
$node->becomes(join('', map { "SELECT device FROM $_;" } @stores), "a\na\na", 'and just after them the worker ends it, though it is cold');
is($node->sql('TABLE silent ORDER BY 1'), "a|6\nb|6", 'and delivers it once');

$node->restart;
is($node->sql(q{SELECT report('kept', 'b', 8, 8), report('kept', 'c', 9, 9); SELECT late FROM stats('kept')}),
	"1|1\n1", 'after a restart too, an event is late up to the last deadline that has been ended');

note 'alter_store and sweep';
$node->sql(q{SELECT report('hourly', 'd', 200, 200), report('hourly', 'e', 300, 300), report('hourly', 'f', 400, 400); CALL evict()});
is($node->sql(q{SELECT stream_state.sweep('hourly'); SELECT stream_state.sweep('hourly', at(250))}), "0\n2", 'sweep(as_of) grants no grace');
is($node->sql(q{SELECT report('hourly', 'd', 201, 201); SELECT late FROM stats('hourly')}), "1\n0", 'and makes no event late');
$node->sql(q{SELECT stream_state.alter_store('hourly', grace => '200 ms'); SELECT stream_state.alter_store('hourly', late => 'apply')});
$node->becomes('SELECT device FROM hourly', 'f', 'a shorter grace applies to the states that are waiting');
like($node->error_of(q{SELECT stream_state.alter_store('hourly', grace => '-1 s')}), qr/grace must not be negative/, 'a negative one is refused');

done_testing;
