# What the first release stored opens whole and goes on: under the new library before ALTER
# EXTENSION UPDATE, after it, and from a dump.  test/lib/upgrade.sql describes the database, and
# test/run builds the release.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

plan skip_all => 'the release is built from the git history, which this copy lacks'
  unless $ENV{RELEASE_INSTALL};

my $update = 'ALTER EXTENSION stream_state UPDATE';
my $dumps = PostgreSQL::Test::Utils::tempdir;

# Something that a user can do with each of the release's objects, by name.
my %calls = (
	'stores of user-defined types' => 'CALL twins.change()',
	'stores of each kind' => 'CALL feed_stores()',
	'a trigger and a default' => 'CALL feed_payments()',
	'queues' => 'CALL feed_queues()',
	'appending to a source' => 'CALL feed_orders()',
	'correcting a source' => 'CALL feed_corrections()',
	'a late row before rows that a foreign key refers to' => q{INSERT INTO orders VALUES (-nextval('tick'), 0, 5)},
	'a retried row' => 'INSERT INTO payments TABLE payments ON CONFLICT DO NOTHING',
	'refresh' => q{SELECT stream_state.refresh('totals_later')},
	'compact' => 'SELECT stream_state.compact(name) FROM stores',
	'stats' => 'TABLE store_sizes; TABLE stream_state.stats',
	'view_stats' => 'TABLE backlog',
	'memory_used' => 'SELECT stream_state.memory_used()',
	'a new store' => q{BEGIN;
		SELECT stream_state.create_store('spare', 'k int', 'int');
		SELECT stream_state.alter_store('spare', ttl => '1 hour');
		SELECT previous_value(keyed('spare', 1), 5), state_updated(keyed('spare', 2), 0, 1);
		SELECT stream_state.sweep('spare'), stream_state.drop_store('spare');
		COMMIT},
	'a new queue' => q{BEGIN;
		SELECT stream_state.create_delay('spare', 'text', '1 day');
		SELECT delay('spare', 'x'); SELECT stream_state.flush_delay('spare');
		DROP TABLE spare;
		COMMIT},
	'a new target' => q{BEGIN; SELECT stream_state.materialize('totals', 'spare'); DROP TABLE spare; COMMIT},
	'window and aggregate forms' => q{
		SELECT previous_value(id) OVER (ORDER BY id) FROM orders;
		SELECT state_transform_agg(0, state_step(current(0) + amount) ORDER BY id) FROM orders},
	'toolbox' => q{SELECT stream_state.mask('AB-123456', 'generic'), stream_state.to_db_event(o, 't') FROM orders o});

sub create_roles
{
	my ($node) = @_;

	$node->sql('CREATE ROLE keeper; CREATE ROLE reader');
	return;
}

# Makes the database "shop", with the version that the server has.
sub create_shop
{
	my ($node) = @_;

	create_roles($node);
	$node->sql('CREATE DATABASE shop OWNER keeper');
	$node->sql(
		q{CREATE EXTENSION stream_state;
		  GRANT EXECUTE ON FUNCTION stream_state.memory_used TO keeper;
		  SET ROLE keeper;
		  \i test/lib/upgrade.sql}, 'shop');
	return;
}

# The rows that the extension holds for users, less those that are due or rejected.
sub contents
{
	my ($node, $database) = @_;

	return $node->sql(
		q{SELECT format('SELECT %L, t::text FROM %1$s t ORDER BY 2', ftrelid::regclass)
		  FROM pg_foreign_table WHERE ftrelid::regclass::text !~ '_(state|clock)$|^(timers|visits)$'
		  ORDER BY 1 \gexec
		  SELECT * FROM timers WHERE k = 4;
		  SELECT * FROM visits WHERE k = 14;
		  SELECT * FROM held WHERE value > 0 ORDER BY value;
		  SELECT * FROM totals_now ORDER BY id;
		  SELECT * FROM notes ORDER BY id}, $database);
}

# Everything that defines a database's objects, as a sorted list without OIDs.  A dump for
# pg_upgrade spells out the extension's members, which an ordinary one leaves to CREATE EXTENSION.
sub definitions
{
	my ($node, $database) = @_;
	my ($dump, $errors) = run_command([ 'pg_dump', '--binary-upgrade', '--schema-only', $node->connstr($database) ]);
	my $dependencies = $node->sql(
		q{SELECT pg_describe_object(classid, objid, objsubid), deptype,
		         pg_describe_object(refclassid, refobjid, refobjsubid)
		  FROM pg_depend WHERE objid >= 16384}, $database);

	die $errors if $errors;
	$dump =~ s/^(?:\\(?:un)?restrict|SELECT pg_catalog\.(?:binary_upgrade_set_next|setval)|SET relfrozenxid|WHERE oid =).*\n//mg;
	$dump =~ s/(binary_upgrade_create_empty_extension.*?)'\{[\d,]+\}'/$1'{...}'/;
	$dependencies =~ s/(pg_toast|RI_ConstraintTrigger_[ac])_\d+/$1/g;
	return [ sort split(/^(?=--\n-- Name: )/m, $dump), split /\n/, $dependencies ];
}

# Tests that two lists have the same members, and shows those that differ.
sub same_members
{
	my ($got, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my %surplus;

	$surplus{$_}++ for @$got;
	$surplus{$_}-- for @$expected;
	return is(
		join("\n", map { ($surplus{$_} > 0 ? 'EXTRA: ' : 'MISSING: ') . $_ } grep { $surplus{$_} } sort keys %surplus),
		'', $name);
}

# The database as the release leaves it.  Keys 1 and 11 have been delivered, 2 and 12 rejected, 3 is
# due but not swept, and 4 and 14 are live.  In a queue, -2 has been rejected and -3 is due.
my $release = StoreNode->launch('release', install_path => $ENV{RELEASE_INSTALL});

create_shop($release);
$release->sql(
	q{INSERT INTO timers SELECT k, k, now() - interval '2 hours' FROM generate_series(1, 2) k;
	  INSERT INTO visits VALUES (11, 11, time_of(0)), (12, 12, time_of(0)), (14, 14, time_of(7200));
	  SELECT stream_state.sweep('visits', time_of(7200));
	  CALL send('server_delivers', -2, '1 ms')}, 'shop');
$release->await('SELECT count(*) FROM ended', 2, 'shop');
$release->await('SELECT count(error) FROM server_delivers', 1, 'shop');
$release->configure('max_worker_processes = 0');
$release->restart;
$release->sql(
	q{INSERT INTO timers VALUES (3, 3, now() - interval '2 hours'), (4, 4, now());
	  CALL send('server_delivers', -3, '1 ms')}, 'shop');
is( $release->sql(
		q{SELECT extversion FROM pg_extension WHERE extname = 'stream_state';
		  SELECT changes_pending > 0 FROM backlog WHERE target = 'totals_later'::regclass;
		  SELECT differences()}, 'shop'),
	"0.1.0\nt",
	'the release has made a consistent database, with changes pending');

my $stored = contents($release, 'shop');

$release->command_ok([ 'pg_dump', '--no-sync', "--format=$_", "--file=$dumps/$_", 'shop' ], "$_ dump")
  for qw(plain custom);
$release->sql(
	q{BEGIN; CALL feed_stores(); CALL feed_queues(); CALL feed_orders(); PREPARE TRANSACTION 'kept';
	  BEGIN; CALL twins.change(); CALL feed_payments(); PREPARE TRANSACTION 'undone'}, 'shop');
$release->sql('CREATE DATABASE guarded');
$release->sql(
	q{CREATE EXTENSION stream_state;
	  REVOKE EXECUTE ON FUNCTION stream_state.create_store, stream_state.alter_store FROM PUBLIC;
	  GRANT EXECUTE ON FUNCTION stream_state.create_store TO keeper WITH GRANT OPTION;
	  GRANT EXECUTE ON FUNCTION stream_state.alter_store TO keeper}, 'guarded');
$release->command_ok([ 'pg_dump', '--no-sync', "--file=$dumps/former", 'guarded' ], 'a dump with grants on functions');

# What another user could leave in the update's way: operators that fit better than the catalog's, and a false queue.
$release->sql(
	q{CREATE FUNCTION planted(oid, regproc) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''planted''; END';
	  CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = regproc, FUNCTION = planted);
	  CREATE TABLE false_queue ();
	  CREATE TRIGGER stream_state_delay BEFORE UPDATE ON false_queue FOR EACH ROW
	  EXECUTE FUNCTION suppress_redundant_updates_trigger()}, 'guarded');
$release->stop;
$release->backup_fs_cold('data');

my $fresh = StoreNode->launch('fresh');

create_shop($fresh);

my $fresh_definitions = definitions($fresh, 'shop');

# Starts the new library on a copy of the release's data directory.
sub install_library
{
	my ($name) = @_;
	my $node = StoreNode->new($name);

	$node->init_from_backup($release, 'data');
	$node->configure('max_worker_processes = 8', q{log_line_prefix = '%m [%p] %b: '});
	$node->start;
	return $node;
}

sub finish_prepared
{
	my ($node) = @_;

	$node->sql(q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'}, 'shop');
	return;
}

# The first of some spans by which an event is too far ahead for a store or a queue, or else "none".
sub limit_of
{
	my ($node, $database, $name) = @_;
	my $call = $name =~ /^event_/ ? "delay('$name', 0::bigint" : "previous_value(keyed('$name', 1), 1";

	for my $ahead ('10 minutes', '2 hours', '20 hours', '30 hours')
	{
		my $complaint = $node->error_of("BEGIN; SELECT $call, event_time => now() + '$ahead'); ROLLBACK", $database);

		return $complaint =~ /max_ahead|ahead of|server's clock/ ? $ahead : $complaint if $complaint;
	}
	return 'none';
}

# Only a store that has the release's default and applies late events takes the new default.
my %limits = (
	ordinary => '2 hours',
	patient => '20 hours',
	skips => '30 hours',
	refuses => '30 hours',
	event_returns => '30 hours',
	unbounded => 'none');

# Tests that a database is like a fresh one, has lost nothing, and takes every kind of call.
sub goes_on
{
	my ($node, $database, $name) = @_;
	my $delivered = q{SELECT array_agg(k ORDER BY k) FROM ended WHERE k = value;
	                  SELECT array_agg(value ORDER BY value) FROM received WHERE value < 0};

	is($node->sql('SELECT differences()', $database), '', "$name: all agrees with the events");
	$node->becomes($delivered, "{1,3,11}\n{-3}", "$name: what was due is delivered once", $database);
	is($node->error_of("SET ROLE keeper; $calls{$_}", $database), '', "$name: $_") for sort keys %calls;
	is( $node->sql(q{SELECT differences(); SELECT unequal('TABLE totals', 'TABLE totals_later')}, $database),
		'', "$name: new events continue the old");
	same_members(definitions($node, $database), $fresh_definitions, "$name: the objects are those of a fresh database");
	is_deeply({ map { $_ => limit_of($node, $database, $_) } keys %limits }, \%limits, "$name: max_ahead");

	$node->sql('ALTER TABLE ended DROP CONSTRAINT picky; ALTER TABLE received DROP CONSTRAINT picky', $database);
	$node->sql(q{SELECT stream_state.sweep('timers'), stream_state.sweep('visits')}, $database);
	$node->becomes($delivered, "{1,2,3,11,12}\n{-3,-2}", "$name: so is what was rejected", $database);
	return;
}

# The declarations of the extension's C functions, by their symbols.
sub declarations
{
	my ($node) = @_;

	return split /\n/, $node->sql(
		q{SELECT prosrc, proargtypes::regtype[], pg_get_function_result(oid) || coalesce(proallargtypes::regtype[]::text, '')
		  FROM pg_proc WHERE probin = '$libdir/stream_state'}, 'shop');
}

note 'the new library, before the update';
{
	my $node = install_library('waiting');
	my %current = map { $_ => 1 } declarations($fresh);
	my $session = $node->session('shop');

	is(contents($node, 'shop'), $stored, 'before the update: everything reads as it did');
	finish_prepared($node);
	is( $node->error_of(
			q{SELECT fmgr_c_validator(oid) FROM pg_proc WHERE probin = '$libdir/stream_state'}, 'shop'),
		'', 'before the update: the library has every function of the release');

	# The check must come before a function looks at its arguments, so NULLs will do.
	for my $changed (grep { !$current{$_} } declarations($node))
	{
		my ($symbol) = split /\|/, $changed;

		like(
			$node->error_of(
				qq{BEGIN;
				   SELECT format('ALTER FUNCTION %s CALLED ON NULL INPUT', oid::regprocedure),
				          format('SELECT %s(%s) %s', oid::regproc,
				                 (SELECT string_agg('NULL::' || t::regtype, ', ') FROM unnest(proargtypes) t),
				                 CASE prokind WHEN 'w' THEN 'OVER ()' END)
				   FROM pg_proc WHERE prosrc = '$symbol' \\gexec}, 'shop'),
			qr/$update/,
			"before the update: $symbol, whose declaration has changed, refuses");
	}
	like($node->error_of("SET ROLE keeper; $calls{$_}", 'shop'), qr/\A\z|$update/, "before the update: $_")
	  for sort keys %calls;
	ok( StoreNode::poll(
			sub {
				$node->log_contains(qr/stream_state \w+: .*$update/)
				  || $node->sql('SELECT count(*) FROM ended, received WHERE k = 3 AND received.value = -3', 'shop');
			},
			1),
		'before the update: the worker delivers, or logs what it is waiting for');

	my $made_interim = !$node->error_of(q{SELECT stream_state.create_store('interim', 'k int', 'int', clock => 'event')}, 'shop');

	# A session that has seen an update which was rolled back must not go on as if it stood.
	$session->query_safe("BEGIN; $update; $calls{stats}; ROLLBACK");
	$session->query($calls{stats});
	like($session->{stderr}, qr/\A\z|$update/, 'an update can be rolled back');
	$session->{stderr} = '';
	is($node->error_of($update, 'shop'), '', 'the update succeeds');
	$session->query("$calls{$_};") for sort keys %calls;
	is($session->{stderr}, '', 'a session that stayed open needs no reconnecting');
	$session->quit;
	if ($made_interim)
	{
		is(limit_of($node, 'shop', 'interim'), $limits{ordinary}, 'a store made before the update has the new default');
		$node->sql('DROP FOREIGN TABLE interim', 'shop');
	}

	goes_on($node, 'shop', 'updated after use');
	unlike(
		slurp_file($node->logfile),
		qr/stream_state \w+: (?:ERROR|FATAL):(?!.*"picky"|.*lock timeout|.*\n.*$update)/,
		'the worker has met no other error');
	$node->crash;
	$node->recover;
	is($node->sql(q{CALL feed_all(); SELECT * FROM differences() d WHERE d !~ 'unlogged'}, 'shop'),
		'', 'old and new changes survive a crash together');
	$node->stop;
}

note 'an update at once, which may have to wait for the prepared transactions';
{
	my $node = install_library('prompt');
	my $session = $node->session('shop');
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_until(qr/sent/, "\\echo sent\n$update;\n");
	$node->await(
		"SELECT query LIKE 'ALTER%' AND (state = 'idle' OR wait_event_type = 'Lock')
		 FROM pg_stat_activity WHERE pid = $pid", 't');
	finish_prepared($node);
	$session->query_safe('SELECT');
	$session->quit;
	is($node->sql('SELECT count(*) FROM notes', 'shop'), 3, 'a transaction that the release prepared commits');
	goes_on($node, 'shop', 'updated at once');

	my $rights = q{SELECT has_function_privilege('reader', f, 'EXECUTE'), has_function_privilege('keeper', f, 'EXECUTE'),
	                      has_function_privilege('keeper', f, 'EXECUTE WITH GRANT OPTION')
	               FROM unnest('{stream_state.create_store, stream_state.alter_store}'::regproc[]) f};

	is($node->sql("$update; DROP TABLE false_queue; $rights", 'guarded'), "f|t|t\nf|t|f", 'the update keeps who may create and alter stores');
	$node->command_ok([ 'pg_dump', '--no-sync', "--file=$dumps/guarded", 'guarded' ], 'a dump after it');
	$node->sql('CREATE DATABASE copy');
	$node->sql("\\i $dumps/guarded", 'copy');
	is($node->sql($rights, 'copy'), "f|t|t\nf|t|f", 'keeps that too');
	$node->sql('CREATE DATABASE former');
	$node->sql("\\i $dumps/former", 'former');
	is($node->sql($rights, 'former'), "f|t|t\nf|t|f", "and so does the release's, which names their former arguments");
	$node->stop;
}

my %restores = (
	plain => [ 'psql', '-X', '--set=ON_ERROR_STOP=1', "--file=$dumps/plain" ],
	custom => [ 'pg_restore', '--jobs=3', "$dumps/custom" ]);

for my $format (sort keys %restores)
{
	$fresh->sql("CREATE DATABASE $format OWNER keeper");
	$fresh->command_checks_all([ @{ $restores{$format} }, "--dbname=$format" ],
		0, [], [qr/\A\z/], "a $format dump restores in silence");
	$fresh->await_repairs($format);
	is(contents($fresh, $format), $stored, "$format dump: everything reads as it did");
	goes_on($fresh, $format, "$format dump");
}

done_testing;
