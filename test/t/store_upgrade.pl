# pg_upgrade carries stores: from the installation in OLD_PG_INSTALL, or else from this one.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my @initdb = (extra => ['--data-checksums']);
my $old = StoreNode->launch('old', install_path => $ENV{OLD_PG_INSTALL}, @initdb);
my $new = StoreNode->launch('new', @initdb);

note 'upgrading from ', $old->pg_version, ' to ', $new->pg_version;
$new->sql('DROP EXTENSION stream_state');
$new->stop;

$old->sql('CREATE ROLE keeper; GRANT CREATE ON DATABASE postgres TO keeper');
$old->create_twins('postgres', 'keeper');
$old->create_targets;

# Key 1 is delivered, key 2 is rejected, key 3 is due but not swept, and key 4 is live.
$old->sql(
	q{CREATE TABLE ended (k int CONSTRAINT picky CHECK (k <> 2));
	  SELECT stream_state.create_store('timers', 'k int', 'int', ttl => '1 hour',
	                                   expired_to => 'ended');
	  INSERT INTO timers SELECT k, 0, now() - interval '2 hours' FROM generate_series(1, 2) k;
	  SELECT stream_state.create_store('scratch', value => 'int', durable => false);
	  INSERT INTO scratch VALUES (5)});
$old->await('TABLE ended', 1);
$old->configure('max_worker_processes = 0');
$old->restart;
$old->sql(q{INSERT INTO timers VALUES (3, 0, now() - interval '2 hours'), (4, 0, now())});
$old->stop;
$old->configure('max_worker_processes = 8');

chdir $PostgreSQL::Test::Utils::tmp_check or die "cannot enter the test's directory: $!";
command_ok(
	[   'pg_upgrade', '--no-sync',
		'--old-datadir' => $old->data_dir,
		'--new-datadir' => $new->data_dir,
		'--old-bindir' => $old->config_data('--bindir'),
		'--new-bindir' => $new->config_data('--bindir'),
		'--old-port' => $old->port,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade');

$new->start;
$new->twins_work('upgraded');
$new->targets_work('upgraded');
is($new->sql('SELECT k FROM timers; SELECT value FROM scratch'), "4\n5", 'live states are kept');
$new->becomes('TABLE ended ORDER BY k', "1\n3", 'a due state is delivered');
$new->sql('ALTER TABLE ended DROP CONSTRAINT picky');
$new->becomes('TABLE ended ORDER BY k', "1\n2\n3", 'so is a rejected one');
is( $new->sql(
		q{SELECT stream_state.drop_store('twins.by_array');
		  SELECT count(*) FROM pg_type WHERE typname LIKE 'by\_array\_changelog%'}),
	"\n0",
	'a store and its changelog are still dropped together');

done_testing;
