# Targets restore whatever their domains forbid, and whichever locales and time zones the server lacks.

use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';

local $ENV{PGHOST} = $node->host;
local $ENV{PGPORT} = $node->port;

# The NULLs of lag reach the target, and those of the outer join reach the store and the log too.
$node->sql(
	q{CREATE DOMAIN amount AS numeric(5, 2) NOT NULL;
	  CREATE DOMAIN label AS text CHECK (VALUE IS NOT NULL AND VALUE <> 'bad');
	  CREATE TYPE entry AS (gone int, a amount, l label[]);
	  ALTER TYPE entry DROP ATTRIBUTE gone;
	  CREATE DOMAIN entries AS entry[] NOT NULL;
	  CREATE TABLE events (k int, id int, a amount, l label);
	  CREATE INDEX ON events (k);
	  INSERT INTO events SELECT g % 2, g, g, E'a "b", \\\\ (c)\t' || g FROM generate_series(1, 6) g;
	  CREATE VIEW history AS
	  SELECT k, id, lag(a) OVER w AS a, lag(l) OVER w AS l, lag(nested) OVER w AS nested
	  FROM (SELECT e.*, ARRAY[ROW(o.a, ARRAY[[o.l], [e.l]])::entry, NULL]::entries AS nested
	        FROM events e LEFT JOIN LATERAL unnest(CASE WHEN id % 3 = 0 THEN ARRAY[ROW(e.a, ARRAY[e.l])::entry] END)
	             u ON true, LATERAL (SELECT u.a, u.l[1] AS l) o) s
	  WINDOW w AS (PARTITION BY k ORDER BY id);
	  SELECT stream_state.materialize('history', 'now'), stream_state.materialize('history', 'later', true);
	  ALTER TABLE now ADD PRIMARY KEY (id);
	  INSERT INTO events VALUES (1, 7, 7, 'pending')});
$node->command_ok([ 'pg_dump', '--no-sync', '--format=custom', "--file=$dump", 'postgres' ], 'dump');

my %restores = (
	'one transaction' => [ ['--single-transaction'] ],
	'parallel' => [ ['--jobs=3'] ],
	'data alone' => [ ['--schema-only'], ['--data-only'] ]);

sub check_targets
{
	my ($name, $view, @targets) = @_;

	for my $target (@targets)
	{
		$node->sql("SELECT stream_state.refresh('$target')", 'copy');
		is($node->sql("TABLE $target ORDER BY id", 'copy'), $node->sql("TABLE $view ORDER BY id", 'copy'), "$name: $target");
	}
	return;
}

sub new_database
{
	$node->sql('DROP DATABASE IF EXISTS copy WITH (FORCE); CREATE DATABASE copy');
	return;
}

for my $name (sort keys %restores)
{
	new_database();
	$node->command_ok([ 'pg_restore', '--exit-on-error', @$_, '--dbname=copy', $dump ], $name) for @{ $restores{$name} };
	$node->sql(q{INSERT INTO events VALUES (0, 8, 8, 'new')}, 'copy');
	check_targets($name, 'history', qw(now later));
}

# Before the triggers are restored, the tables hold just what the dump did.
new_database();
$node->command_ok([ 'pg_restore', '--section=pre-data', '--section=data', "--file=$dump.sql", $dump ], 'script');
$node->sql("\\i $dump.sql", 'copy');
is($node->sql("SELECT t FROM $_ t ORDER BY t::text", 'copy'), $node->sql("SELECT t FROM $_ t ORDER BY t::text"), "rows of $_")
  for qw(now later later_changes now_state);

my $as_dump = q{SET check_function_bodies = off; DO 'BEGIN PERFORM set_config(''search_path'', '''', false); END';};

sub error_of
{
	my ($sql) = @_;

	return ($node->psql('copy', $sql))[2];
}

like(error_of("$as_dump COPY public.now (l) FROM stdin;\nbad\n\\."), qr/violates check/, 'other values are checked');
like(error_of("$as_dump COPY public.events FROM stdin;\n1\t1\t\\N\tx\n\\."), qr/does not allow null/, 'and other tables');
like(error_of("CREATE ROLE other; SET ROLE other; $as_dump COPY public.now FROM stdin;\n\\."),
	qr/permission denied/, 'and privileges');

# A dump from a server with another locale and time zone, whose guards have only the first six settings.
$node->sql(
	q{DROP TABLE events CASCADE;
	  CREATE TABLE a (k int, id int, at timestamptz, m money, b bytea);
	  CREATE TABLE b (LIKE a);
	  CREATE TABLE c (LIKE a);
	  CREATE INDEX ON a (k);
	  CREATE INDEX ON b (k);
	  CREATE INDEX ON c (k);
	  CREATE VIEW passes AS SELECT k, id, at, k || 'x' AS x, quote_ident('x' || id), sum(m) OVER (PARTITION BY k ORDER BY at) FROM a;
	  CREATE VIEW days AS SELECT k, id, lag(at::date) OVER (PARTITION BY k ORDER BY id) FROM b;
	  CREATE VIEW prices AS SELECT k, id, lag(m::text) OVER (PARTITION BY k ORDER BY id) FROM c;
	  SELECT stream_state.materialize(v::regclass, v || '_now') FROM unnest('{passes,days,prices}'::text[]) v});
my ($script) = run_command([ 'pg_dump', 'postgres' ]);
is($script =~ s/guard_target\('.*\);/guard_target('Mars\/Olympus', 'ISO, MDY', 'postgres', '1', 'hex', 'xx_XX.UTF-8');/g,
	3, 'guards rewritten');
new_database();
$node->sql($script, 'copy');
$node->sql(q{SET quote_all_identifiers = on; INSERT INTO a VALUES (1, 1, '2024-01-01', '5'), (1, 2, '2024-01-02', '7')}, 'copy');
check_targets('needs neither', 'passes', 'passes_now');
like(error_of('INSERT INTO b VALUES (1, 1)'), qr/depends on TimeZone.*Mars/, 'needs the time zone');
like(error_of('INSERT INTO c VALUES (1, 1)'), qr/depends on lc_monetary.*xx_XX/, 'needs the locale');
is(error_of('DROP TABLE days_now, prices_now; INSERT INTO b VALUES (1, 1)'), '', 'those can be dropped');

SKIP:
{
	skip 'the server has no XML', 3 if error_of('SELECT xmlelement(name a)') ne '';
	my $keep = sub {
		return "CREATE VIEW markup AS SELECT k, id, lag($_[0]) OVER (PARTITION BY k ORDER BY id) FROM a $_[1];
		        SELECT stream_state.materialize('markup', 'markup_now');";
	};

	like(error_of('BEGIN;' . $keep->('xmlforest(id::regclass AS r)', '')), qr/regclassout/, 'XML prints a name');
	like(error_of('BEGIN;' . $keep->('d', q{, xmltable('/a' PASSING xmlelement(name a, id) COLUMNS d date PATH '.')})),
		qr/date_in/, 'XML reads a date');
	$node->sql($keep->('xmlelement(name a, b)::text', '')
		  . q{SET xmlbinary = hex; SET xmloption = document; INSERT INTO a (k, id, b) VALUES (2, 3, 'abc'), (2, 4, 'd')},
		'copy');
	check_targets('xmlbinary', 'markup', 'markup_now');
}

done_testing();
