-- Keys, values and queries of many shapes, and maintenance of the tables involved.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_shapes;
SET search_path = views_shapes, public;
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN name5 AS varchar(5) NOT NULL;
CREATE TABLE e (gone int, id int, k name5, p pair, big text, day date, x float4, y float4, tags int[],
                packed text GENERATED ALWAYS AS (repeat(k, 3000)) STORED);
ALTER TABLE e DROP gone;
CREATE INDEX ON e (k);
CREATE INDEX ON e (lower(k));
CREATE INDEX ON e USING hash (p);
CREATE INDEX ON e USING hash (packed);
CREATE FUNCTION add(low int, high int) RETURNS void LANGUAGE sql AS $$
INSERT INTO e
SELECT g, (ARRAY['a', 'A', 'b'])[1 + abs(g) % 3], CASE WHEN g % 4 > 0 THEN (nullif(g % 2, 0), NULL)::pair END,
       (SELECT string_agg(md5((n + g % 2)::text), '') FROM generate_series(1, 200) n),
       date '2024-01-01' + g, -g, g % 3, ARRAY[g, g % 2]
FROM generate_series(low, high) g $$;
SELECT add(1, 6);
CREATE VIEW no_key AS SELECT id, accumulate(id, 10) OVER (ORDER BY id) FROM e ORDER BY x;
CREATE VIEW expression_key AS SELECT lower(k), lag(k::text) OVER (PARTITION BY lower(k) ORDER BY id) FROM e;
CREATE VIEW composite_key AS
SELECT p, state_transform(tags, current(tags) || tags) OVER (PARTITION BY p ORDER BY x DESC) FROM e;
CREATE VIEW toasted AS
SELECT packed, big, lag(big) OVER w, previous_value(big) OVER w
FROM e WINDOW w AS (PARTITION BY packed ORDER BY id);
CREATE VIEW alerts WITH (security_barrier) AS
SELECT k, (t).changed_at, (t).value
FROM (SELECT k, transition(id % 4 > 1, day) OVER (PARTITION BY k ORDER BY day) AS t FROM e) s WHERE (t).changed;
CREATE VIEW unpivoted AS
SELECT k, metric, id, previous_value(value) OVER (PARTITION BY k, metric ORDER BY id)
FROM e, LATERAL (VALUES ('x', x), ('y', y)) m (metric, value);
CREATE VIEW memo AS
SELECT k, union_memo(branch, value) OVER (PARTITION BY k ORDER BY id, branch)
FROM (SELECT k, id, 'x' AS branch, x AS value FROM e UNION ALL SELECT k, id, 'y', y FROM e WHERE y > 0) u;
CREATE VIEW anonymous AS
SELECT k, id, previous_value(ROW(id, x)) OVER (PARTITION BY k ORDER BY id) IS NULL AS first FROM e;
SELECT count(stream_state.materialize(c.oid, relname || '_' || deferred, deferred))
FROM pg_class c, unnest(ARRAY[false, true]) deferred
WHERE relnamespace = 'views_shapes'::regnamespace AND relkind = 'v';
SELECT pg_temp.after('SELECT add(7, 12)');
SELECT pg_temp.after('SELECT add(13, 13)');
-- Only a state that no table could hold makes appends recompute.
SELECT DISTINCT view FROM stream_state.view_stats WHERE keys_recomputed > 0;
SELECT pg_temp.after('SELECT add(-3, 0)');
SELECT pg_temp.after('DELETE FROM e WHERE id % 5 = 0');
VACUUM FULL e, toasted_false, toasted_true_changes;
REINDEX TABLE CONCURRENTLY alerts_false;
CREATE INDEX CONCURRENTLY ON e (id);
DROP INDEX CONCURRENTLY e_id_idx;
DROP INDEX CONCURRENTLY e_lower_idx;
DROP INDEX CONCURRENTLY alerts_false_row_hash_idx;
DROP INDEX CONCURRENTLY anonymous_false_k_idx;
SELECT count(*) FROM pg_index WHERE NOT indisvalid;
SELECT pg_temp.after('UPDATE e SET k = ''b'', p = NULL WHERE id % 4 = 1');
BEGIN;
SELECT add(20, 22);
PREPARE TRANSACTION 'views_shapes';
COMMIT PREPARED 'views_shapes';
SELECT pg_temp.after('SELECT add(23, 25)');
-- Recomputing everything rewrites nothing that is right.
CREATE TEMP TABLE places AS SELECT ctid AS place FROM unpivoted_false;
SELECT stream_state.refresh('unpivoted_false', rebuild => true);
SELECT count(*) FROM unpivoted_false WHERE ctid NOT IN (TABLE places);
DROP SCHEMA views_shapes CASCADE;
