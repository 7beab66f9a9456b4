-- GROUP BY and DISTINCT: what they read, time buckets, and rows that upkeep sees early.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
SET TimeZone = 'America/Havana';
CREATE SCHEMA views_groups;
SET search_path = views_groups, public;
-- Each of two keys has a row every ten minutes for 30 days.  On 3 November the hour after midnight comes twice.
CREATE TABLE e (id serial PRIMARY KEY, k int, at timestamptz, v int) WITH (autovacuum_enabled = off);
INSERT INTO e (k, at, v)
SELECT k, timestamptz '2024-11-03 00:00-04' + n * interval '10 min', n % 7 FROM generate_series(1, 2) k, generate_series(-4200, 120) n;
INSERT INTO e (k, at, v) VALUES (1, NULL, 1), (1, NULL, 2), (1, 'infinity', 1), (1, 'infinity', 2);
CREATE INDEX ON e (k, at);
ANALYZE e;
CREATE FUNCTION rows_read() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
        WHERE relnamespace = 'views_groups'::regnamespace AND relkind IN ('r', 'i'));
-- Describes how many rows a change reads from the source, the target and all that is hidden.
CREATE FUNCTION cost(change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  count bigint := rows_read();
BEGIN
  EXECUTE change;
  count := rows_read() - count;
  RETURN CASE WHEN count > 1000 THEN 'the key' WHEN count > 100 THEN 'hundreds' WHEN count > 3 THEN 'some' ELSE 'next to none' END;
END $$;
CREATE FUNCTION costs(query text) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  result text;
BEGIN
  EXECUTE 'CREATE VIEW computed AS ' || query;
  PERFORM stream_state.materialize('computed', 'kept');
  result := format('append %s, late %s, delete %s, NULL %s, infinity %s',
    cost($q$INSERT INTO e (k, at, v) VALUES (1, '2024-11-03 20:05-04', 9)$q$),
    cost($q$INSERT INTO e (k, at, v) VALUES (1, '2024-11-03 00:25-04', 9)$q$),
    cost($q$DELETE FROM e WHERE k = 1 AND at = '2024-11-03 00:10-04'$q$),
    cost($q$DELETE FROM e WHERE k = 1 AND at IS NULL AND v = 1$q$),
    cost($q$DELETE FROM e WHERE k = 1 AND at = 'infinity' AND v = 1$q$));
  ASSERT pg_temp.differences('computed', 'kept') = 0, query;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN result;
END $$;
SELECT costs($$SELECT k, date_trunc('hour', at), count(*), avg(v), min(v) FROM e GROUP BY 1, 2$$);
SELECT costs($$SELECT k, date_bin('1 hour', at, '2000-01-01'), array_agg(v ORDER BY id) FROM e GROUP BY 1, 2$$);
SELECT costs($$SELECT k, date_trunc('day', at), sum(v) FROM e GROUP BY 1, 2$$);
SELECT costs($$SELECT k, at::date, sum(v) FROM e GROUP BY 1, 2 HAVING count(*) > 1$$);
SELECT costs($$SELECT k, sum(v) FROM e GROUP BY 1$$);
SELECT costs($$SELECT DISTINCT ON (k) k, at, v FROM e WHERE isfinite(at) ORDER BY k, at DESC, id DESC$$);
SELECT costs($$SELECT k, date_trunc('hour', at), sum(step) FROM
               (SELECT *, v - lag(v) OVER (PARTITION BY k ORDER BY at, id) AS step FROM e) s GROUP BY 1, 2$$);

CREATE VIEW hourly AS SELECT date_trunc('hour', at), k, sum(v), jsonb_agg(v ORDER BY id) FROM e GROUP BY 1, 2;
CREATE VIEW totals AS SELECT k, count(*), stddev(v::numeric) FROM e WHERE id > 8640 GROUP BY k;
CREATE VIEW by_value AS SELECT date_trunc('hour', at), v, count(*) FROM e GROUP BY 1, 2;
SELECT e.* FROM unnest('{hourly,totals,by_value}'::regclass[]) v, stream_state.explain(v) e;

-- A column that depends on the key, an aggregate form, and a key with nothing else.
DELETE FROM e WHERE id <= 8630;
CREATE VIEW dependent AS SELECT id, at, sum(n) FROM e, generate_series(1, v) n GROUP BY id;
CREATE VIEW folded AS SELECT k, state_transform_agg(v, state_step(current(v) * 2 % 11 + v) ORDER BY id) FROM e GROUP BY k;
CREATE VIEW pairs AS SELECT DISTINCT k, v % 2 FROM e;
CREATE VIEW any_row AS SELECT DISTINCT ON (k) k FROM e;
SELECT count(stream_state.materialize(v::regclass, v || '_' || deferred, deferred))
FROM unnest('{hourly,totals,dependent,folded,pairs,any_row}'::text[]) v, unnest(ARRAY[false, true]) deferred;
-- A nested statement has a group read again, with a row whose own trigger has yet to fire.
CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; RETURN 1; END';
SELECT pg_temp.try(q) FROM unnest(ARRAY[
  'INSERT INTO e (k, v) VALUES (1, 3), (3, 4), (NULL, 5)',
  'INSERT INTO e (k, v) VALUES (1, 6), (1, run(''DELETE FROM e WHERE k = 1 AND v = 3''))',
  'INSERT INTO e (k, v) VALUES (1, 6), (1, run(''SELECT stream_state.refresh(target, true) FROM stream_state.view_stats''))',
  'UPDATE e SET k = 4 WHERE k = 3',
  'DELETE FROM e',
  'INSERT INTO e (k, v) VALUES (1, 3)']) q;

-- A key that repeats a column is not one that has another in its place.
CREATE TABLE twice (id int, k int, j int);
CREATE INDEX ON twice (k, id);
INSERT INTO twice SELECT n, n % 2, n % 3 FROM generate_series(1, 12) n;
CREATE VIEW two_keys AS SELECT id, a, j, count(*) OVER (PARTITION BY a, b ORDER BY id) AS by_k,
       count(*) OVER (PARTITION BY a, j ORDER BY id) AS by_both FROM (SELECT *, k AS a, k AS b FROM twice) s;
CREATE VIEW repeated AS SELECT k, k AS again, count(*) FROM twice GROUP BY 1, 2;
CREATE VIEW sorted AS SELECT * FROM twice ORDER BY k, id DESC;
CREATE VIEW counted AS SELECT k, count(*), max(id) FROM sorted GROUP BY k;
CREATE VIEW latest AS SELECT DISTINCT ON (k) k, id FROM sorted;
CREATE VIEW listed AS SELECT k, array_agg(id) FROM sorted GROUP BY k;
CREATE VIEW flagged AS SELECT k, grouping(k) FROM twice GROUP BY k;
SELECT pg_temp.try(format('SELECT stream_state.materialize(%L, %L)', v, v || '_now'))
FROM unnest('{two_keys,repeated,counted,latest,listed,flagged}'::text[]) v;
SELECT pg_temp.try('INSERT INTO twice VALUES (0, 1, 1), (13, 1, 2)');
DROP SCHEMA views_groups CASCADE;
