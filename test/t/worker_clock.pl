# The worker stays on time when the server's clock is set.  The steps are of a day, so a wait by the
# wrong clock outlasts the test.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my ($library) = glob '/usr/lib/*/faketime/libfaketime.so.1';

plan skip_all => 'libfaketime is not installed' unless $library;
plan skip_all => 'another library must be preloaded first' if $ENV{LD_PRELOAD} || $ENV{SANITIZE};

# That postmaster forks workers in a signal handler, where libfaketime has switched itself off.
plan skip_all => 'the workers of PostgreSQL 15 would see the real time' if StoreNode->new('version')->pg_version < 16;

my $offset = PostgreSQL::Test::Utils::tempdir() . '/offset';
my $node = StoreNode->launch('main');

sub set_clock
{
	my ($days) = @_;

	append_to_file("$offset.new", "${days}d\n");
	rename "$offset.new", $offset or die "could not rename $offset.new: $!";
	return;
}

set_clock('+0');
$node->stop;
{
	local @ENV{qw(LD_PRELOAD FAKETIME_TIMESTAMP_FILE FAKETIME_NO_CACHE FAKETIME_DONT_FAKE_MONOTONIC)} =
	  ($library, $offset, 1, 1);
	$node->start;
}

my $arrived = 'SELECT array_agg(value ORDER BY value) FROM arrivals';

$node->sql(
	q{CREATE TABLE allowed AS SELECT generate_series(1, 9) AS value;
	  ALTER TABLE allowed ADD PRIMARY KEY (value);
	  CREATE TABLE arrivals (value int REFERENCES allowed, at timestamptz DEFAULT now());
	  SELECT stream_state.create_delay('sent', 'int', '100 ms', release_to => 'arrivals');
	  SELECT stream_state.create_delay('returned', 'int', '100 ms');
	  SELECT stream_state.create_store('timers', 'k int', 'int', ttl => '100 ms', expired_to => 'arrivals');
	  SELECT stream_state.create_store('visits', 'k int', 'int', ttl => '100 ms', clock => 'event', grace => '0',
	                                   expired_to => 'arrivals');
	  CREATE TABLE silent (k text, value int);
	  SELECT stream_state.create_store('heard', 'k text', 'int', ttl => '1 hour', expired_to => 'silent');
	  INSERT INTO heard VALUES ('called', 0), ('updated', 0), ('untouched', 0);
	  SELECT delay('sent', 1);
	  SELECT delay('returned', 1, delay => '0');
	  INSERT INTO sent (value, held_at, due_at) VALUES (11, now(), now() - interval '2 days');
	  INSERT INTO timers VALUES (2, 2), (12, 12)});
$node->becomes($arrived, '{1,2}', 'values arrive before the clock is set');
$node->await('SELECT count(error) FROM sent', 1);

my $before = $node->sql('SELECT now()');

set_clock('-1');
$node->sql(
	q{SELECT delay('sent', 3);
	  INSERT INTO timers VALUES (4, 4);
	  INSERT INTO visits VALUES (5, 5, '2020-01-01'), (0, 0, '2020-01-02')});
$node->becomes($arrived, '{1,2,3,4,5}', 'values written since then arrive on time');
is($node->sql("SELECT bool_and(at < '$before') FROM arrivals WHERE value > 2"), 't', 'by a clock that was set back');
is($node->sql(q{SELECT delay('returned', 6); SELECT FROM pg_sleep(0.2); SELECT delay('returned', 7)}),
	6, 'and are returned on time');
$node->sql(
	q{SELECT state_transform(keyed('heard', 'called'), 0, current(0) + 1);
	  UPDATE heard SET value = 2 WHERE k = 'updated';
	  SELECT stream_state.alter_store('heard', ttl => '100 ms')});
$node->becomes('TABLE silent ORDER BY k', "called|1\nupdated|2", 'older keys that are written again expire on time');
$node->sql('INSERT INTO allowed VALUES (11), (12)');
$node->becomes($arrived, '{1,2,3,4,5,11,12}', 'rejected ones are retried on time');

$node->sql(q{TRUNCATE arrivals; SELECT delay('sent', 8, delay => '1 hour');
	INSERT INTO timers VALUES (9, 9, now() + '10 minutes')});
$node->await_worker;
set_clock('+1');
$node->becomes($arrived, '{8,9}', 'what falls due by a step forward arrives at once');

done_testing;
