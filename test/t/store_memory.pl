# stream_state.max_memory: what the default holds, and what happens at the bound.

use strict;
use warnings;

use StoreNode;
use Test::More;

# Under "mmap", dynamic shared memory shows as files in pg_dynshmem, and not in /dev/shm.
my $node = StoreNode->launch('main', conf => ['dynamic_shared_memory_type = mmap']);

sub segments
{
	return $node->sql(q{SELECT count(*) FROM pg_ls_dir('pg_dynshmem')});
}

$node->sql(q{SELECT stream_state.create_store('big', 'k bigint', 'bigint')});

my $segments = segments();

$node->sql('INSERT INTO big SELECT k, k FROM generate_series(1, 1000000) k');
is(segments(), $segments, 'a million keys take no dynamic shared memory');
$node->crash;
$node->recover;
$node->becomes(q{SELECT keys_in_memory, bytes / keys <= 64 FROM stream_state.stats},
	'1000000|t', 'the defaults hold them, at 64 bytes each or less');

$node->sql(
	q{DROP FOREIGN TABLE big;
	  SELECT stream_state.create_store(name, 'k int', 'text', ttl => '1 hour')
	  FROM unnest('{emptied, dropped, small}'::text[]) name;
	  INSERT INTO emptied SELECT k, 'x' FROM generate_series(1, 100000) k;
	  INSERT INTO dropped TABLE emptied;
	  INSERT INTO small VALUES (0, 'kept')});
$node->configure('stream_state.max_memory = 4MB');
$node->restart;

is($node->sql('SELECT count(*) FROM emptied; SELECT value FROM emptied WHERE k = 7'),
	"100000\nx", 'a store that no longer fits can be read');
is($node->error_of(q{INSERT INTO emptied VALUES (0, 'x')}), '', 'and written');

done_testing;
