# Targets that the first release made, which have no checkpoints, get them with the update or after a
# restore.  test/lib/windows.sql describes the database, and test/run builds the release.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

plan skip_all => 'the release is built from the git history, which this copy lacks'
  unless $ENV{RELEASE_INSTALL};

my $dumps = PostgreSQL::Test::Utils::tempdir;
my $create = "CREATE EXTENSION stream_state;\n\\i test/lib/windows.sql\n";
my $release = StoreNode->launch('release', install_path => $ENV{RELEASE_INSTALL});

$release->sql('CREATE DATABASE shop');
$release->sql("$create CALL fill(); SELECT differing(); CALL change()", 'shop');
$release->command_ok([ 'pg_dump', '--no-sync', "--file=$dumps/whole", 'shop' ], 'a dump');
$release->command_ok([ 'pg_dump', '--no-sync', '--data-only', "--file=$dumps/data", 'shop' ], 'a dump of the data');
$release->sql('CREATE VIEW nosy AS SELECT key_1 FROM running_now_state', 'shop');
$release->stop;
$release->backup_fs_cold('data');

my $node = StoreNode->new('updated');

$node->init_from_backup($release, 'data');
$node->start;
is($node->sql('CALL change(); SELECT differing(); CALL change()', 'shop'), '', 'before the update, targets are kept up');
like(
	$node->error_of('ALTER EXTENSION stream_state UPDATE', 'shop'),
	qr/\A[^\n]*WARNING:  could not update target "public.running_now": cannot drop(?!.*(WARNING|ERROR))/s,
	'the update names the one target whose store a user depends on');
is($node->sql('SELECT wrong_or_slow()', 'shop'), 'running_now', 'all are right, and only that one replays whole keys');
$node->sql(q{DO $$ BEGIN DROP VIEW nosy; PERFORM stream_state.refresh('running_now'); END $$}, 'shop');
is($node->sql('SELECT wrong_or_slow()', 'shop'), '', 'until it is refreshed');

$node->sql('CREATE DATABASE data');
$node->sql($create, 'data');
$node->command_ok([ 'psql', '-X', '--set=ON_ERROR_STOP=1', "--file=$dumps/data", 'data' ], 'its data goes into new targets');
is($node->sql('SELECT count(*) > 5000 FROM running_now; SELECT wrong_or_slow()', 'data'), 't', 'which are right and cheap');

$node->configure('max_worker_processes = 0');
$node->restart;
$node->sql('CREATE DATABASE whole');
$node->command_ok([ 'psql', '-X', '--set=ON_ERROR_STOP=1', "--file=$dumps/whole", 'whole' ], 'its dump is restored');
is($node->sql('CALL change(); TABLE sliding EXCEPT TABLE sliding_now', 'whole'), '', 'and kept up before the worker comes');
$node->configure('max_worker_processes = 8');
$node->restart;
$node->becomes(q{SELECT count(*) FROM pg_constraint WHERE conname = 'stream_state_checkpoints'}, 12,
	'the worker gives checkpoints to ten targets and two hidden ones', 'whole');
is($node->sql('SELECT wrong_or_slow()', 'whole'), '', 'after which they are right and cheap');

done_testing;
