# More databases than workers, each with states that keep falling due, share few processes.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.max_workers = 2']);
my @databases = map { "tenant_$_" } 1 .. 6;
my @stores = map { "timers_$_" } 1 .. 3;

$node->sql('CREATE DATABASE model');
$node->sql(
	q{CREATE EXTENSION stream_state;
	  CREATE TABLE ended (k int, at timestamptz DEFAULT clock_timestamp(), pid int DEFAULT pg_backend_pid());}
	  . join('',
		map { "SELECT stream_state.create_store('$_', 'k int', 'int', ttl => '1 s', expired_to => 'ended');" }
		  @stores),
	'model');
$node->sql("CREATE DATABASE $_ TEMPLATE model") for @databases;

# In each store a state falls due every 50 ms, for six seconds.
for my $database (@databases)
{
	$node->sql(
		join('',
			map { "INSERT INTO $_ SELECT k, k, now() + k * interval '50 ms' FROM generate_series(1, 120) k;" }
			  @stores),
		$database);
}
$node->becomes('SELECT count(*), count(DISTINCT k) FROM ended', '360|120', "every state of $_ arrives once", $_)
  for @databases;

# A database gets a process at each turn, and a few more while its first batches grow.  A slow
# machine has longer to deliver the same states, so it only makes the bound looser.
my ($processes, $seconds) = (0, 0);

for my $database (@databases)
{
	my ($count, $span) = split /\|/,
	  $node->sql('SELECT count(DISTINCT pid), extract(epoch FROM max(at) - min(at)) FROM ended', $database);

	$processes += $count;
	$seconds += $span;
}
cmp_ok($processes, '<=', 2 * $seconds + 3 * @databases, 'the stores of a database share about a process a second');
note "$processes processes in $seconds database-seconds";

done_testing;
