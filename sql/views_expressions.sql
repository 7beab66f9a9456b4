-- The expressions that a view may have, and the changes to their meaning that a target follows.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_expressions;
SET search_path = views_expressions, public;
SET TimeZone = 'America/New_York';
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE TABLE e (k text, id int, at timestamptz, moods mood[], twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE INDEX ON e (k);
CREATE FUNCTION stamp(id int, at timestamptz DEFAULT clock_timestamp()) RETURNS timestamptz
IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN at; END';
-- These depend only on settings that upkeep pins.
CREATE VIEW pinned AS
SELECT k, k || ':' || id AS name, extract(hour FROM at) AS hour, date_trunc('day', at) AS day, at::date AS date,
       lag(at + interval '1 day') OVER w AS due, at - interval '1 month' AS since, at::text AS printed,
       at >= date '2024-03-10' AS after, at <> timestamp '2024-03-10' AS other, stamp(id, at),
       jsonb_build_object('id', id, 'at', at) AS object, to_jsonb(ARRAY[at]), concat(id / 7.0::float8, at), twice
FROM e WINDOW w AS (PARTITION BY k ORDER BY id);
CREATE VIEW labels AS SELECT k, lag(label) OVER (PARTITION BY k ORDER BY id) FROM (SELECT *, moods[1]::text AS label FROM e) s;
-- The view never divides by the last row of a key.
CREATE VIEW shares AS
SELECT k, lag(100 / (id - 8) || k) OVER w AS share, lag(1) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY id);
SELECT count(stream_state.materialize(v::regclass, v || '_' || deferred, deferred))
FROM unnest(ARRAY['pinned', 'labels', 'shares']) v, unnest(ARRAY[false, true]) deferred;
BEGIN;
SET LOCAL TimeZone = 'Asia/Tokyo';
SET LOCAL DateStyle = 'German';
SET LOCAL extra_float_digits = -5;
INSERT INTO e SELECT g % 2, g, timestamptz '2024-03-09 00:00Z' + g * interval '7 hours', '{up}' FROM generate_series(1, 6) g;
INSERT INTO e SELECT g % 2, g, timestamptz '2024-03-09 00:00Z' + g * interval '7 hours', '{up}' FROM generate_series(7, 8) g;
SELECT count(stream_state.refresh(target)) FROM stream_state.view_stats;
COMMIT;
SELECT pg_temp.try('SELECT'), sum(keys_recomputed) FROM stream_state.view_stats;
SELECT pg_temp.try($$ALTER TYPE mood RENAME VALUE 'up' TO 'high'$$);
SELECT CASE WHEN current_setting('server_version_num')::int < 170000 THEN 'equal'
            ELSE pg_temp.try('ALTER TABLE e ALTER twice SET EXPRESSION AS (id * 100)') END;
-- These depend on the clock, on other settings or on the catalogs.
SELECT pg_temp.try(format('CREATE VIEW v AS SELECT k, %s AS x, lag(id) OVER (PARTITION BY k) FROM e;
                           SELECT stream_state.materialize(''v'', ''bad'')', x))
FROM unnest(ARRAY['stamp(id)', 'k::timestamptz', 'k || id::regclass', 'age(at)', 'to_char(at, ''TMDay'')',
                  'date_trunc(''day'', now())', 'to_jsonb(ARRAY[id::regclass])', 'ROW(id, id::regtype)::text']) x;
CREATE TABLE short (k varchar(5) PRIMARY KEY, id int);
SELECT pg_temp.try(format('CREATE VIEW v AS %s; SELECT stream_state.materialize(''v'', ''bad'', true)', q))
FROM unnest(ARRAY[
  'SELECT k, lag(s) OVER (PARTITION BY k) IS NULL FROM (SELECT k, id FROM e) s',
  'SELECT k, lag(id) OVER (PARTITION BY k) FROM (SELECT k, id FROM e UNION ALL SELECT k, id FROM short) u',
  'SELECT k, lag(id) OVER (PARTITION BY k) FROM (SELECT k, id FROM e UNION ALL SELECT k::text, id FROM short) u']) q;
DROP SCHEMA views_expressions CASCADE;
