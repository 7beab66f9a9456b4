# A server that does not preload the library can read and dump stores, and cannot damage them.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

$node->create_twins;
$node->configure(q{shared_preload_libraries = ''});
$node->restart;

is($node->sql('SELECT twins.differences()'), '', 'stores can be read');
is($node->sql('SELECT count(*), count(keys) FROM stream_state.stats'), '8|8', 'and listed');
like(
	$node->error_of($_),
	qr/HINT:  Add stream_state to shared_preload_libraries/,
	"$_ says what to add")
  for 'INSERT INTO twins.plain VALUES (0, 0)', 'UPDATE twins.plain SET value = 0',
  'DELETE FROM twins.plain', 'TRUNCATE twins.plain', 'SELECT * FROM twins.plain FOR UPDATE',
  'SELECT stream_state.memory_used()', q{SELECT stream_state.create_store('s', value => 'int')},
  map { "SELECT stream_state.$_('twins.plain')" } qw(alter_store sweep compact drop_store);

$node->sql('CREATE DATABASE copy');
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'postgres' ], 'pg_dump');
$node->command_ok([ 'pg_restore', '--dbname=copy', $dump ], 'pg_restore');

$node->configure(q{shared_preload_libraries = 'stream_state'});
$node->restart;
$node->twins_work("$_, preloaded again", $_) for 'postgres', 'copy';

done_testing;
