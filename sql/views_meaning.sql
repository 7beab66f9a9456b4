-- What a view's result depends on besides its rows is refused, pinned, or followed by a rebuild.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_meaning;
SET search_path = views_meaning, public;
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE TYPE pair AS (a int, m mood);
CREATE DOMAIN pairs AS pair[];
CREATE TYPE span AS RANGE (subtype = pair);
CREATE TABLE shape (w int);
CREATE TABLE rates (rate int);
CREATE TABLE e (k int, id int, at timestamptz, p pair, ps pairs, sp span, sh shape, m mood, t text, cfg regconfig);
CREATE INDEX ON e (k);
CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple);
CREATE TEXT SEARCH CONFIGURATION search (COPY = simple);
CREATE FUNCTION pg_temp.add_rows() RETURNS void LANGUAGE sql AS $$
  INSERT INTO e (k, id, at, t, cfg) SELECT g % 2, g + (SELECT count(*) FROM e), '2024-01-01 00:00Z', 'the cats', 'search'
  FROM generate_series(1, 4) g $$;
SELECT pg_temp.add_rows();
UPDATE e SET p = '(1,up)', ps = '{"(2,up)"}', sp = '["(1,up)","(3,up)")', sh = ROW(NULL), m = 'up';
-- Makes a view of an expression, and a target of each kind.
CREATE FUNCTION pg_temp.keep(name text, expression text, source text DEFAULT 'e') RETURNS text LANGUAGE sql AS $$
  SELECT pg_temp.try(format(
    'CREATE VIEW %1$s AS SELECT k, %2$s AS x, row_number() OVER w FROM %3$s WINDOW w AS (PARTITION BY k ORDER BY id);
     SELECT stream_state.materialize(''%1$s'', ''%1$s_now''), stream_state.materialize(''%1$s'', ''%1$s_later'', true)',
    name, expression, source)) $$;
-- Runs a statement, and says whether it changed a view's rows and whether the targets followed.
CREATE FUNCTION pg_temp.change(view regclass, statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  rows text := format('SELECT string_agg(v::text, '','' ORDER BY v::text) FROM %s v', view);
  before text;
  after text;
  outcome text;
BEGIN
  EXECUTE rows INTO before;
  outcome := pg_temp.try(statement);
  EXECUTE rows INTO after;
  RETURN CASE WHEN before = after THEN 'same, ' ELSE 'changed, ' END || outcome;
END $$;

-- Each support function of an aggregate must be immutable.
CREATE FUNCTION rated(s int, x int) RETURNS int STABLE LANGUAGE sql AS 'SELECT s + x * (SELECT max(rate) FROM rates)';
CREATE FUNCTION rated(s int) RETURNS int STABLE LANGUAGE sql AS 'SELECT s * (SELECT max(rate) FROM rates)';
CREATE FUNCTION plus(s int, x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT s + x';
CREATE FUNCTION minus(s int, x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT s - x';
CREATE AGGREGATE total(int) (sfunc = plus, stype = int, initcond = 0);
SELECT pg_temp.keep('totals', 'total(id) OVER w');
SELECT pg_temp.try(format('CREATE OR REPLACE AGGREGATE total(int) (stype = int, initcond = 0, %s)', options))
FROM unnest(ARRAY['sfunc = rated', 'sfunc = plus, finalfunc = rated',
                  'sfunc = plus, mstype = int, msfunc = rated, minvfunc = minus',
                  'sfunc = plus, mstype = int, msfunc = plus, minvfunc = rated',
                  'sfunc = plus, mstype = int, msfunc = plus, minvfunc = minus, mfinalfunc = rated']) options;
SELECT pg_temp.try('ALTER FUNCTION plus STABLE');
SELECT pg_temp.change('totals', $$CREATE OR REPLACE FUNCTION plus(s int, x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT s + 2 * x'$$);
SELECT pg_temp.change('totals', 'CREATE OR REPLACE AGGREGATE total(int) (sfunc = minus, stype = int, initcond = 5)');
CREATE AGGREGATE rated_total(int) (sfunc = rated, stype = int, initcond = 0);
CREATE AGGREGATE latest(timestamptz) (sfunc = timestamptz_larger, stype = timestamptz, initcond = 'Now');
CREATE DOMAIN past AS timestamptz CHECK (VALUE < now());
SELECT pg_temp.keep('bad', x)
FROM unnest(ARRAY['rated_total(id) OVER w', 'latest(at) OVER w', 'jsonb_object_agg(id, id::regclass) OVER w',
                  'json_agg(ROW(id, id::regclass)) OVER w', 'at::past']) x;

-- So must the functions of an operator family, which a sort and a RANGE frame call.
CREATE FUNCTION compare(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT a - b';
CREATE FUNCTION within(a int, b int, d int, sub bool, less bool) RETURNS bool IMMUTABLE LANGUAGE sql
AS 'SELECT in_range(a, b, d, sub, less)';
CREATE OPERATOR <<< (leftarg = int, rightarg = int, function = int4lt);
CREATE OPERATOR === (leftarg = int, rightarg = int, function = int4eq);
CREATE OPERATOR CLASS own_order FOR TYPE int USING btree
AS OPERATOR 1 <<<, OPERATOR 3 ===, FUNCTION 1 compare(int, int), FUNCTION 3 within(int, int, int, bool, bool);
SELECT pg_temp.keep('framed', 'sum(id) OVER (PARTITION BY k ORDER BY id USING <<< RANGE 1 PRECEDING)');
SELECT pg_temp.try('ALTER FUNCTION compare STABLE'), pg_temp.try('ALTER FUNCTION within STABLE');
SELECT pg_temp.change('framed', $$CREATE OR REPLACE FUNCTION within(a int, b int, d int, sub bool, less bool) RETURNS bool
                                  IMMUTABLE LANGUAGE sql AS 'SELECT in_range(a, b, 2 * d, sub, less)'$$);
SELECT pg_temp.change('framed', $$CREATE OR REPLACE FUNCTION compare(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT b - a'$$);
DROP VIEW totals, framed CASCADE;
CREATE TYPE stretch AS RANGE (subtype = int, subtype_opclass = own_order);
SELECT pg_temp.keep('inside', $$stretch(NULL, id) @> 2$$);
SELECT pg_temp.try('ALTER FUNCTION compare STABLE');
SELECT count(*) FROM inside_now WHERE x;
CREATE OR REPLACE FUNCTION compare(a int, b int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT a - b';
SELECT count(*), pg_temp.try('SELECT') FROM inside_now WHERE x;
DROP VIEW inside CASCADE;

-- An event trigger's own statements hide no change, and a move must leave a function's names visible.
CREATE FUNCTION doubled(x int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT plus(0, x)';
CREATE FUNCTION interrupt() RETURNS event_trigger LANGUAGE plpgsql
AS 'BEGIN DROP TABLE missing; EXCEPTION WHEN undefined_table THEN END';
SELECT pg_temp.keep('doubles', 'doubled(id)');
CREATE EVENT TRIGGER views_meaning_start ON ddl_command_start WHEN TAG IN ('ALTER FUNCTION') EXECUTE FUNCTION interrupt();
CREATE EVENT TRIGGER views_meaning_end ON ddl_command_end WHEN TAG IN ('ALTER FUNCTION') EXECUTE FUNCTION interrupt();
SELECT pg_temp.try('ALTER FUNCTION doubled STABLE');
DROP FUNCTION interrupt CASCADE;
SELECT pg_temp.try('ALTER TABLE doubles_now SET SCHEMA public');
DROP VIEW doubles CASCADE;

-- Fields, labels and casts to json, however deep in a type.
SELECT pg_temp.keep(name, x)
FROM (VALUES ('objects', 'jsonb_object_agg(id, p) OVER w'), ('lists', 'to_jsonb(ps)'), ('spans', 'sp::text'),
             ('known', 'p IS NOT NULL'), ('shapes', 'json_agg(sh) OVER w'), ('moods', 'json_build_array(m, at)')) v(name, x);
SELECT pg_temp.change('objects', 'ALTER TYPE pair RENAME ATTRIBUTE a TO b');
SELECT pg_temp.change('known', 'ALTER TYPE pair ADD ATTRIBUTE c int');
SELECT pg_temp.change('spans', 'ALTER TYPE pair DROP ATTRIBUTE c');
SELECT pg_temp.change('lists', $$ALTER TYPE mood RENAME VALUE 'up' TO 'high'$$);
SELECT pg_temp.change('moods', $$ALTER TYPE mood ADD VALUE 'low' BEFORE 'high'$$);
SELECT pg_temp.change('shapes', 'ALTER TABLE shape RENAME w TO width');
SELECT pg_temp.change('shapes', 'ALTER TABLE shape ADD height int');
CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE LANGUAGE sql AS $$SELECT '1'::json$$;
SELECT pg_temp.change('lists', 'CREATE CAST (mood AS json) WITH FUNCTION mood_json');
SELECT pg_temp.change('moods', $f$CREATE OR REPLACE FUNCTION mood_json(mood) RETURNS json IMMUTABLE LANGUAGE sql AS $$SELECT '2'::json$$$f$);
SELECT pg_temp.try('ALTER FUNCTION mood_json STABLE') ~ 'mood_json.mood., which is not immutable';
SELECT pg_temp.change('moods', 'DROP FUNCTION mood_json CASCADE');
DROP VIEW objects, lists, spans, known, shapes, moods CASCADE;

-- A type that no table stores can be retyped, and the row of a view or a subquery has names too.
CREATE TYPE parsed AS (n numeric);
CREATE FUNCTION parse(int) RETURNS parsed IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN format(''(%s.25)'', $1)::parsed; END';
CREATE VIEW inner_view AS SELECT k, id, t FROM e;
SELECT pg_temp.keep('parses', 'to_jsonb(parse(id))'),
       pg_temp.keep('of_view', 'j', '(SELECT k, id, to_jsonb(i) AS j FROM inner_view i) s'),
       pg_temp.keep('of_subquery', 'j', '(SELECT k, id, row_to_json(i) AS j FROM (SELECT k, id, t FROM e) i) s');
SELECT pg_temp.change('parses', 'ALTER TYPE parsed ALTER ATTRIBUTE n TYPE text');
SELECT pg_temp.change('of_view', 'ALTER VIEW inner_view RENAME t TO title');
SELECT pg_temp.change('of_subquery', 'ALTER TABLE e RENAME t TO renamed; UPDATE e SET id = -id WHERE id = 1; UPDATE e SET id = 1 WHERE id = -1');
ALTER TABLE e RENAME renamed TO t;
DROP VIEW parses, inner_view, of_subquery CASCADE;

-- A constraint that would make the view fail is refused.
CREATE DOMAIN small AS int;
CREATE FUNCTION fits(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT $1 < 100';
SELECT pg_temp.keep('casts', 'id::small + 1');
SELECT pg_temp.try('ALTER DOMAIN small ADD CHECK (VALUE < 3)');
SELECT pg_temp.try('ALTER DOMAIN small ADD CHECK (VALUE < 100 * random() + 100)');
SELECT pg_temp.try('ALTER DOMAIN small ADD CHECK (fits(VALUE))');
SELECT pg_temp.try('INSERT INTO e (k, id) VALUES (1, 100)');
SELECT pg_temp.try('ALTER FUNCTION fits VOLATILE');

-- Text search, also with a configuration that comes from a column.
SELECT pg_temp.keep('named', $$to_tsvector('search', t)$$), pg_temp.keep('chosen', 'to_tsvector(cfg, t)');
SELECT pg_temp.change('chosen', 'ALTER TEXT SEARCH CONFIGURATION search ALTER MAPPING FOR asciiword WITH english_stem');
SELECT pg_temp.change('named', 'ALTER TEXT SEARCH CONFIGURATION search ALTER MAPPING FOR asciiword WITH words');
SELECT pg_temp.change('named', 'ALTER TEXT SEARCH DICTIONARY words (stopwords = english)');
DROP VIEW casts, named, chosen CASCADE;

-- A collation's new version may sort in another way.  Two keys and the last step are recomputed each time.
CREATE COLLATION own FROM "C";
SELECT pg_temp.keep('sorted', 'max(t COLLATE own) OVER w');
ALTER COLLATION own REFRESH VERSION;
SELECT keys_recomputed FROM stream_state.view_stats WHERE NOT deferred;
SELECT pg_temp.try(format('ALTER DATABASE %I REFRESH COLLATION VERSION', current_database()));
SELECT keys_recomputed FROM stream_state.view_stats WHERE NOT deferred;
DROP VIEW sorted CASCADE;

-- Settings that functions labelled immutable read.
CREATE FUNCTION literals(int) RETURNS text IMMUTABLE LANGUAGE sql SET escape_string_warning = off
AS $$SELECT concat('\n', ('{NULL}'::text[])[1], $1 = NULL)$$;
SELECT pg_temp.keep(name, x)
FROM (VALUES ('zones', $$at AT TIME ZONE 'EST' || ' ' || (at AT TIME ZONE 'IST')$$), ('quoted', 'quote_ident(left(t, 2))'),
             ('formatted', $$format('%I', left(t, 2))$$), ('bodies', 'literals(id)')) v(name, x);
BEGIN;
SET LOCAL timezone_abbreviations = 'India';
SET LOCAL quote_all_identifiers = on;
SET LOCAL array_nulls = off;
SET LOCAL standard_conforming_strings = off;
SET LOCAL transform_null_equals = on;
SELECT pg_temp.add_rows();
COMMIT;
SELECT pg_temp.try('SELECT');

-- A target whose view would be refused, as a restore can bring one, is named in a warning.
DROP VIEW zones, quoted, formatted CASCADE;
DROP TABLE bodies_later;
SELECT stream_state.refresh('bodies_now');
UPDATE pg_proc SET provolatile = 's' WHERE oid = 'literals'::regproc;
SELECT stream_state.refresh('bodies_now', rebuild => true);
ALTER EXTENSION stream_state UPDATE;
ALTER FUNCTION literals IMMUTABLE;
ALTER EXTENSION stream_state UPDATE;

-- The table behind deferred upkeep is not one that a subscriber has to have.
SET client_min_messages = error;
BEGIN;
CREATE PUBLICATION everything FOR ALL TABLES;
SELECT count(*) FROM pg_publication_tables WHERE schemaname = 'stream_state';
ROLLBACK;
DROP SCHEMA views_meaning CASCADE;
