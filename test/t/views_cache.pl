# A target's definition is read again only after a change that concerns it, and old ones are freed.

use strict;
use warnings;

use StoreNode;
use Test::More;

my $node = StoreNode->launch('main');

# The planner evaluates planned(), so each notice stands for a new plan.
$node->sql(
	q{CREATE TABLE events (k int, id int);
	  CREATE INDEX ON events (k);
	  CREATE FUNCTION planned() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''planned''; RETURN 0; END';
	  CREATE FUNCTION factor() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1';
	  CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1 * factor();
	  CREATE VIEW ranks AS SELECT k, id, scaled(id), row_number() OVER (PARTITION BY k ORDER BY id) FROM events WHERE id > planned();
	  SELECT stream_state.materialize('ranks', 'ranks_now');
	  CREATE SEQUENCE ids});

my $insert = q{INSERT INTO events VALUES (1, nextval('ids'));};

# How many plans are made for an insert that follows some SQL in another session.
sub plans_after
{
	my ($sql) = @_;
	my $other = $node->connstr('postgres');
	my (undef, undef, $notices) = $node->psql('postgres',
		qq{$insert $insert DO 'BEGIN RAISE NOTICE ''start''; END';\n\\! psql -Xq -o /dev/null -d "$other" -c "SET client_min_messages = warning" -c "$sql"\n$insert});

	$notices =~ s/.*NOTICE:  start//s or die $notices;
	die $notices if $notices =~ /ERROR/;
	return scalar(() = $notices =~ /NOTICE:  planned/g);
}

$node->sql('ALTER TABLE events SET (autovacuum_enabled = off); ALTER TABLE ranks_now SET (autovacuum_enabled = off)');
is(plans_after($_), 0, $_)
  for (
	'CREATE TEMP TABLE t (a int PRIMARY KEY); DROP TABLE t',
	'CREATE SCHEMA s; CREATE TYPE s.t AS (a int); CREATE DOMAIN s.d AS int',
	'CREATE FUNCTION f(int, int) RETURNS int RETURN 1; CREATE OPERATOR === (leftarg = int, rightarg = int, function = f)',
	'CREATE ROLE a; CREATE ROLE b IN ROLE a');
is(plans_after($_), 1, $_)
  for (
	'ALTER TABLE events ADD note text',
	'CREATE OR REPLACE FUNCTION factor() RETURNS int IMMUTABLE RETURN 2',
	q{SELECT stream_state.refresh('ranks_now', rebuild => true)});

is( $node->sql(
		qq{BEGIN;
		   DO \$\$BEGIN FOR i IN 1..30 LOOP
		     ANALYZE events; ALTER TABLE ranks_now SET (fillfactor = 90); $insert PERFORM stream_state.refresh('ranks_now');
		   END LOOP;
		   PERFORM set_config('test.copies', count(*)::text, true) FROM pg_backend_memory_contexts WHERE name = 'stream_state target';
		   END\$\$;
		   SELECT current_setting('test.copies')::int BETWEEN 1 AND 2;
		   COMMIT}),
	't',
	'outdated definitions do not pile up in a transaction');
is($node->sql('TABLE ranks_now ORDER BY 2'), $node->sql('TABLE ranks ORDER BY 2'), 'the target equals its view');

done_testing();
