# Targets of standard windows stay right, and cheap to change, through concurrent late writers, a
# crash, a dump and a dropped partition.  test/lib/windows.sql describes the database.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main', conf => ['stream_state.checkpoint_rows = 4']);
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

sub is_right_and_cheap
{
	my ($name, $database) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is($node->sql('SELECT wrong_or_slow()', $database), '', $name);
}

$node->sql('CREATE DATABASE shop');
$node->sql("CREATE EXTENSION stream_state;\n\\i test/lib/windows.sql\nCALL fill()", 'shop');
is_right_and_cheap('after appends', 'shop');

# Each transaction takes its time before it waits for the key, so many rows are late.
my %writers;
for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	my $name = lc $level =~ s/ /_/r;
	my $recent = q{k = 1 AND t = (SELECT last_value - :back FROM tick)};

	$writers{"${name}_insert\@3"} = "BEGIN ISOLATION LEVEL $level; INSERT INTO events (k) VALUES (1), (2); COMMIT";
	$writers{"${name}_$_->[0]\@1"} = "\\set back random(0, 40)\nBEGIN ISOLATION LEVEL $level; $_->[1] WHERE $recent; COMMIT"
	  for [ update => q{UPDATE events SET v = v + 1, mood = 'down', t = t - 7} ], [ delete => 'DELETE FROM events' ];
}
$node->pgbench(
	'--no-vacuum --client 4 --transactions 100 --max-tries 1000 shop',
	0,
	[qr/processed: 400\/400/],
	[qr/^$/],
	'writers of one key, at every isolation level',
	{ %writers, 'refresh@1' => q{SELECT stream_state.refresh(target::regclass) FROM targets WHERE target ~ 'later'} });
is_right_and_cheap('after those writers', 'shop');

my $unfinished = $node->session('shop');

$unfinished->query_safe('BEGIN; CALL change()');
$node->sql('CHECKPOINT');
$node->crash;
$node->recover;
is_right_and_cheap('after a crash in the middle of a replay', 'shop');

$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'shop' ], 'a dump');
$node->sql('CREATE DATABASE copy');
$node->command_ok([ 'pg_restore', '--jobs=2', '--exit-on-error', '--dbname=copy', $dump ], 'is restored');
is($node->sql('CALL change(); SELECT differing()', 'copy'), '', 'its states serve at once, though its enum has other OIDs');
$node->await_repairs('copy');
is_right_and_cheap('after the restore', 'copy');

$node->sql('DROP TABLE events_old', 'shop');
is_right_and_cheap('after a partition is dropped', 'shop');
is($node->sql('SELECT count(*) FROM running_now_checkpoints WHERE position_2 < 1000', 'shop'), 0, 'its checkpoints have gone');

done_testing;
