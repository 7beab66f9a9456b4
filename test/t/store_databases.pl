# Stores in several databases: templates, equal OIDs, and freeing memory when things are dropped.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $used = 'SELECT stream_state.memory_used()';
my $workers = q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'stream_state worker'};

$node->sql('CREATE ROLE keeper; GRANT CREATE ON DATABASE postgres TO keeper');

my $start = $node->sql($used);

my %drops = (
	'DROP SCHEMA' => 'DROP SCHEMA twins CASCADE',
	'DROP OWNED' => 'DROP OWNED BY keeper CASCADE; GRANT CREATE ON DATABASE postgres TO keeper',
	'DROP EXTENSION' =>
	  'DROP EXTENSION stream_state CASCADE; CREATE EXTENSION stream_state',
	'a prepared DROP' =>
	  q{BEGIN; DROP SCHEMA twins CASCADE; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'});

for my $name (sort keys %drops)
{
	$node->create_twins('postgres', 'keeper');
	cmp_ok($node->sql($used), '>', $start, 'stores take memory');
	$node->sql($drops{$name});
	$node->becomes($used, $start, "$name frees it all");
	$node->sql('DROP SCHEMA IF EXISTS twins CASCADE');
}
$node->sql("BEGIN;\n\\i test/lib/twins.sql\nROLLBACK");
$node->becomes($used, $start, 'so does rolling back their creation');

# Copies of a template have the same OIDs.
$node->sql('CREATE DATABASE model');
$node->sql('CREATE EXTENSION stream_state', 'model');
$node->create_twins('model');
$node->sql(
	q{SELECT stream_state.create_store('name', value => 'text');
	  INSERT INTO name VALUES ('model');
	  CREATE TABLE ended (k int, place name DEFAULT current_database());
	  SELECT stream_state.create_store('timers', 'k int', 'int', expired_to => 'ended');
	  INSERT INTO timers VALUES (1, 0, now() - interval '2 hours')}, 'model');

my @copies = ('file_copy', 'wal_log');

for my $copy (@copies)
{
	$node->sql("CREATE DATABASE $copy TEMPLATE model STRATEGY $copy");
	$node->sql("UPDATE public.name SET value = value || ' $copy'", $copy);
	$node->twins_work("strategy $copy", $copy);
}
$node->sql(q{SELECT stream_state.alter_store('timers', ttl => '1 hour')}, 'wal_log');
$node->becomes('TABLE ended', '1|wal_log', 'a copy has its own settings', 'wal_log');

my $holder = $node->session('file_copy');

$holder->query_safe(q{BEGIN; UPDATE public.name SET value = 'held'});
is($node->error_of(q{SET lock_timeout = '20s'; UPDATE public.name SET value = value}, 'model'),
	'', 'and its own key locks');
$holder->quit;
$node->crash;
$node->recover;
is( join(',', map { $node->sql('SELECT value FROM public.name', $_) } 'model', @copies),
	'model,model file_copy,model wal_log',
	'and its own states');

# A new database with a dropped one's OID starts from its own changelogs.
my $oid = $node->sql(q{SELECT oid FROM pg_database WHERE datname = 'wal_log'});

$node->sql("DROP DATABASE wal_log; CREATE DATABASE wal_log TEMPLATE model OID $oid");
is($node->sql('SELECT value FROM public.name', 'wal_log'), 'model', 'a reused OID inherits nothing');

# The worker is stuck in a trigger of "busy", as it would be in a long sweep or compaction.
$node->sql('CREATE DATABASE busy TEMPLATE model OWNER keeper');
$node->sql(
	q{CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$
	  BEGIN
	      PERFORM pg_sleep(3600) WHERE current_database() <> 'offspring';
	      RETURN NEW;
	  END $$;
	  CREATE TRIGGER dawdle BEFORE INSERT ON ended FOR EACH ROW EXECUTE FUNCTION dawdle();
	  SELECT stream_state.alter_store('timers', ttl => '1 hour')}, 'busy');

for my $command (
	'CREATE DATABASE offspring TEMPLATE busy',
	'ALTER DATABASE busy RENAME TO still_busy',
	'SET ROLE keeper; DROP DATABASE still_busy WITH (FORCE)')
{
	$node->await("$workers AND wait_event = 'PgSleep'", 1);
	is($node->error_of($command), '', "a busy worker gives way to $command");
}
$node->becomes('TABLE ended', '1|offspring', 'the worker finds the stores of a new database', 'offspring');

$node->sql("DROP DATABASE $_") for 'offspring', 'model', @copies;
$node->becomes($used, $start, 'DROP DATABASE frees all the memory');

done_testing;
