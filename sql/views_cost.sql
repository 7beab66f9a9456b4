-- What a change costs, counted in the rows that it reads from the source and from the target.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_cost;
SET search_path = views_cost, public;
-- Key 1 has 1,000 rows, and key 2 and the NULL key have 9,000.  Each ends at t = 0.
CREATE TABLE e (id serial PRIMARY KEY, k int, t int, v int, f float8) WITH (autovacuum_enabled = off);
CREATE PROCEDURE fill() LANGUAGE sql AS $$
TRUNCATE e RESTART IDENTITY;
INSERT INTO e (k, t, v, f)
SELECT k, n * 10, -n % 7, n / 3.0 FROM (VALUES (1, 1000), (2, 9000), (NULL, 9000)) s (k, size), generate_series(1 - size, 0) n $$;
CREATE INDEX ON e (k, t, id);
CREATE TABLE none (LIKE e INCLUDING INDEXES);
CALL fill();
ANALYZE e;
-- The server's own count of what this transaction has read from a table, by any kind of scan.
CREATE FUNCTION rows_read(rel regclass) RETURNS bigint LANGUAGE sql
RETURN pg_stat_get_xact_tuples_returned(rel) +
       (SELECT coalesce(sum(pg_stat_get_xact_tuples_returned(indexrelid)), 0) FROM pg_index WHERE indrelid = rel);
-- The same for the target, its hidden targets and all their checkpoints.
CREATE FUNCTION kept_rows_read() RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(rows_read(oid)) FROM pg_class
        WHERE relnamespace = 'views_cost'::regnamespace AND relkind = 'r' AND relname ~ '^kept');
-- Makes a change to each key, and describes the most that upkeep read.  The change itself reads one row, or none.
CREATE FUNCTION cost(change text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  key text;
  source bigint;
  others bigint;
  most_source bigint := 0;
  most bigint := 0;
BEGIN
  FOREACH key IN ARRAY '{1,2,NULL}'::text[] LOOP
    source := rows_read('e');
    others := kept_rows_read();
    EXECUTE format(change, coalesce(key, 'NULL'), coalesce('k = ' || key, 'k IS NULL'));
    source := rows_read('e') - source - (change !~ '^INSERT')::int;
    most_source := greatest(most_source, source);
    most := greatest(most, source, kept_rows_read() - others);
  END LOOP;
  RETURN CASE WHEN most > 150 THEN 'many' WHEN most_source > 0 THEN 'few' ELSE 'none' END;
END $$;
CREATE FUNCTION costs(name text, query text) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  result text;
BEGIN
  EXECUTE 'CREATE VIEW computed AS ' || replace(query, 'OVER w', 'OVER (PARTITION BY k ORDER BY t, id)');
  PERFORM stream_state.materialize('computed', 'kept');
  result := format('%s: append %s, tie %s, late %s, update %s, delete %s, far back %s', name,
    cost('INSERT INTO e (k, t, v, f) VALUES (%s, 10, 1, 0.1)'),
    cost('INSERT INTO e (k, t, v, f) VALUES (%s, 10, 2, 0.2)'),
    cost('INSERT INTO e (k, t, v, f) VALUES (%s, -95, 3, 0.3)'),
    cost('UPDATE e SET v = 5, f = 5, t = -51 WHERE %2$s AND t = -50'),
    cost('DELETE FROM e WHERE %2$s AND t = -30'),
    cost('INSERT INTO e (k, t, v, f) VALUES (%s, -7005, 3, 0.3)'));
  ASSERT pg_temp.differences('computed', 'kept') = 0, name;
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
  RETURN result;
END $$;
CREATE TABLE views (name text, query text);
INSERT INTO views VALUES
  ('lag', 'SELECT k, t, id, lag(v, 3) OVER w FROM e'),
  ('lead', 'SELECT k, t, id, lead(v, 2) OVER w FROM e'),
  ('part of the order', 'SELECT k, t, lead(v) OVER w FROM e'),
  ('first and last', 'SELECT k, t, id, first_value(v) OVER w, last_value(v) OVER w, max(v) OVER w FROM e'),
  ('ROWS', 'SELECT k, t, id, sum(f) OVER (PARTITION BY k ORDER BY t, id ROWS BETWEEN 5 PRECEDING AND 2 FOLLOWING) FROM e'),
  ('RANGE', 'SELECT k, t, id, avg(f) OVER (PARTITION BY k ORDER BY t RANGE 100 PRECEDING) FROM e'),
  ('GROUPS', 'SELECT k, t, count(*) FILTER (WHERE v > 2) OVER (PARTITION BY k ORDER BY t GROUPS 4 PRECEDING) FROM e'),
  ('running sum', 'SELECT k, t, id, sum(v::numeric) OVER w FROM e'),
  ('earlier rows', 'SELECT k, t, max(v) OVER (PARTITION BY k ORDER BY t RANGE UNBOUNDED PRECEDING EXCLUDE GROUP) FROM e'),
  ('ranks', 'SELECT k, t, rank() OVER r, dense_rank() OVER r FROM e WINDOW r AS (PARTITION BY k ORDER BY t)'),
  ('operator that forgets', 'SELECT k, t, id, state_transform(v, CASE WHEN v = 0 THEN 0 ELSE current(v) + v END) OVER w FROM e'),
  ('two levels', 'SELECT k, t, lead(t) OVER w FROM (SELECT *, lag(v) OVER w AS was FROM e) s WHERE v > was'),
  ('filtered branches', 'SELECT k, t, lag(v) OVER w FROM (SELECT * FROM e WHERE v > 2 UNION ALL SELECT * FROM none WHERE v > 2) u'),
  ('latest', 'SELECT k, v FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY t DESC, id DESC) FROM e) s WHERE row_number = 1'),
  ('earliest three', 'SELECT k, v FROM (SELECT *, row_number() OVER w FROM e) s WHERE 4 > row_number'),
  ('top three, unindexed', 'SELECT k, id FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY f DESC, id) FROM e) s WHERE row_number <= 3'),
  ('order not selected', 'SELECT k, id, lag(v) OVER w FROM e'),
  ('order not selected, lead', 'SELECT k, lead(v) OVER w FROM e'),
  ('two orders', 'SELECT k, t, id, lag(v) OVER w, lead(v) OVER (PARTITION BY k ORDER BY f, id) FROM e'),
  ('outer top three', 'SELECT k, id FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY rise DESC, id)
                                          FROM (SELECT *, f - lag(f) OVER w AS rise FROM e) r) s WHERE row_number <= 3'),
  ('whole key after a filter', 'SELECT k, t, ntile(2) OVER w FROM (SELECT *, lag(t) OVER w FROM e) s WHERE t - lag <> 10'),
  ('two keys', 'SELECT id, lag(t) OVER w, lag(t) OVER (PARTITION BY v ORDER BY t, id) AS other FROM e'),
  ('no window', 'SELECT k, v FROM e WHERE v > 1'),
  ('whole key', 'SELECT k, t, id, ntile(2) OVER w FROM e');
-- The second row at t = 10 replays only where it ties on all of the order.  Far back, only sums and
-- ranks go on differing.  The update lifts a row into the top three, which no index can find.
SELECT costs(name, query) FROM views;

-- Where the rows have to be sorted, many changes to a key still read it only once.
CREATE VIEW barred WITH (security_barrier) AS TABLE e;
CREATE VIEW sorted AS SELECT k, t, lag(v) OVER (PARTITION BY k ORDER BY t, id) FROM barred;
SELECT stream_state.materialize('sorted', 'sorted_now');
BEGIN;
SELECT rows_read('e') AS before \gset
UPDATE e SET v = v + 1 WHERE k = 2 AND t = ANY (ARRAY(SELECT generate_series(-80000, 0, 2000)));
SELECT rows_read('e') - :before < 2 * 19000, pg_temp.differences('sorted', 'sorted_now');
COMMIT;
DROP VIEW barred CASCADE;

-- A running aggregate whose state cannot be saved keeps its rows, and the others still resume.
CREATE TABLE few (k int, t int, v int, PRIMARY KEY (k, t));
INSERT INTO few SELECT 1, n, n FROM generate_series(1, 100) n;
CREATE VIEW lists AS SELECT k, t, jsonb_agg(v) OVER w, sum(v) OVER w FROM few WINDOW w AS (PARTITION BY k ORDER BY t);
SELECT stream_state.materialize('lists', 'lists_now');
SELECT pg_temp.after('INSERT INTO few VALUES (1, 101, 1)');
SELECT rows_appended, rows_replayed FROM stream_state.view_stats;
DROP VIEW lists CASCADE;

-- Checkpoints come after 32 rows of a key, then 64, and so on.  A late row replays from the one
-- before it to the one after it, and one row more tells that it has got there: 33 to 65, and itself.
TRUNCATE few;
CREATE VIEW pairs AS SELECT k, t, lag(v) OVER (PARTITION BY k ORDER BY t) FROM few;
SELECT stream_state.materialize('pairs', 'pairs_now'), stream_state.materialize('pairs', 'pairs_later', true);
SELECT pg_temp.after('INSERT INTO few SELECT k, n * 10, n FROM generate_series(1, 2) k, generate_series(1, 168 * k - 136) n');
SELECT key_1, array_agg(position_2 ORDER BY position_2) FROM pairs_now_checkpoints GROUP BY 1;
SELECT pg_temp.after('INSERT INTO few VALUES (2, 405, 0)');
SELECT rows_appended, keys_recomputed, rows_replayed FROM stream_state.view_stats;
-- Two changes that are far apart are two such stretches, of 34 and 33 rows.
SELECT pg_temp.after('UPDATE few SET v = -1 WHERE t IN (500, 1500)');
SELECT rows_appended, keys_recomputed, rows_replayed FROM stream_state.view_stats;
-- Rows that always come first do not leave a checkpoint each, and checkpoints go with their rows.
DO $$ BEGIN FOR n IN 1..320 LOOP INSERT INTO few VALUES (3, -n, n); END LOOP; END $$;
SELECT count(*) BETWEEN 4 AND 10 FROM pairs_now_checkpoints WHERE key_1 = 3;
SELECT pg_temp.after('DELETE FROM few WHERE t NOT IN (10, 2000)');
SELECT (SELECT count(*) FROM pairs_now_checkpoints), (SELECT count(*) FROM pairs_later_checkpoints);
DROP VIEW pairs CASCADE;

-- A wide frame is not written again for each append, and its checkpoints are further apart.
CREATE VIEW wide AS SELECT k, t, id, sum(v) OVER (PARTITION BY k ORDER BY t, id ROWS 900 PRECEDING) FROM e;
SELECT stream_state.materialize('wide', 'wide_now');
SELECT pg_temp.after('INSERT INTO e (k, t, v) VALUES (2, 10, 1)');
SELECT pg_temp.after('INSERT INTO e (k, t, v) VALUES (2, -95, 1)');
SELECT max(length(value)) < 10 FROM wide_now_state;
SELECT sum(length(state)) / (SELECT count(*) FROM e) < 64 FROM wide_now_checkpoints;
SELECT rows_replayed < 2 * 900 FROM stream_state.view_stats;
DROP SCHEMA views_cost CASCADE;
