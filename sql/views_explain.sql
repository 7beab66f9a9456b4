-- What explain, materialize and EXPLAIN ANALYZE say about costs.
CREATE SCHEMA views_explain;
SET search_path = views_explain, public;
\pset format unaligned
\pset tuples_only on
CREATE TABLE e (id int, k int, t int, v int, "Odd Name" text);
CREATE FUNCTION pg_temp.explain(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE 'CREATE VIEW v AS ' || replace(query, 'OVER w', 'OVER (PARTITION BY k ORDER BY t, id)');
  RETURN QUERY SELECT concat_ws(' / ', step, append, late_row, CASE WHEN grows_with_history THEN 'GROWS' END, advice)
               FROM stream_state.explain('v');
  DROP VIEW v;
END $$;
-- No index, one on the key, one whose NULLs are at the wrong end, and the right one backwards.
SELECT pg_temp.explain('SELECT k, t, sum(v) OVER w FROM e');
CREATE INDEX ON e (k);
SELECT pg_temp.explain('SELECT k, t, sum(v) OVER w FROM e') LIMIT 1;
CREATE INDEX ON e (k, t NULLS FIRST);
SELECT pg_temp.explain('SELECT k, t, sum(v) OVER w FROM e') LIMIT 1;
CREATE INDEX ON e (k, t DESC);
SELECT pg_temp.explain('SELECT k, t, sum(v) OVER w, lag(v) OVER w, lead(v) OVER w, rank() OVER w, jsonb_agg(v) OVER w FROM e');
SELECT pg_temp.explain('SELECT * FROM (SELECT k, row_number() OVER (PARTITION BY k ORDER BY v DESC, "Odd Name", id + 1 DESC) FROM e) s WHERE row_number < 4');
SELECT pg_temp.explain('SELECT * FROM (SELECT k, v, row_number() OVER (PARTITION BY k ORDER BY t DESC) FROM e) s WHERE row_number = 1');
-- Chains of steps, and what is in the way in the view itself.
SELECT pg_temp.explain('SELECT k, id, lag(v) OVER w FROM e') OFFSET 2;
SELECT pg_temp.explain('SELECT k, id, lead(v) OVER w FROM e');
SELECT pg_temp.explain('SELECT k, id, lag(v) OVER (PARTITION BY k ORDER BY k, t) FROM e') OFFSET 2;
SELECT pg_temp.explain('SELECT k, t, lag(v) OVER w, rank() OVER (PARTITION BY k ORDER BY v) FROM e') OFFSET 3;
SELECT pg_temp.explain('SELECT k, t, row_number() OVER (PARTITION BY k) FROM e') OFFSET 2;
SELECT pg_temp.explain('SELECT k, t, lag(v) OVER w, ntile(4) OVER w, lag(v, id) OVER w AS far, avg(v) OVER (PARTITION BY k) FROM e');
SELECT pg_temp.explain('SELECT k, t, previous_value(ROW(v, id)) OVER w IS NULL FROM e');
-- States that hold every value, an order that puts the newest row first, and a barrier.
SELECT pg_temp.explain('SELECT k, t, array_agg(v) OVER w, string_agg("Odd Name", NULL) OVER w FROM e') OFFSET 1 LIMIT 2;
CREATE TABLE f (k int, at date, n numeric);
CREATE INDEX ON f (k, at);
CREATE INDEX ON f (k, n);
SELECT pg_temp.explain('SELECT k, at, rank() OVER d, lag(n) OVER d FROM f WINDOW d AS (PARTITION BY k ORDER BY at DESC)') OFFSET 1 LIMIT 2;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM f WHERE k > 0;
SELECT pg_temp.explain('SELECT k, at, lag(n) OVER (PARTITION BY k ORDER BY at) FROM barrier') LIMIT 1;
SELECT pg_temp.explain('SELECT k, n, lag(n) OVER (PARTITION BY k ORDER BY n) FROM barrier') LIMIT 1;
CREATE VIEW refused AS SELECT k, now(), lag(v) OVER (PARTITION BY k) FROM e;
\set VERBOSITY terse
SELECT stream_state.explain('refused');
\set VERBOSITY default
SELECT stream_state.explain('e');

-- materialize speaks only of costs that grow, and following its advice silences it.
CREATE VIEW by_value AS SELECT k, v, id, sum(t) OVER (PARTITION BY k ORDER BY v, id) FROM e;
SELECT stream_state.materialize('by_value', 'by_value_now');
SELECT advice FROM stream_state.explain('by_value') WHERE grows_with_history \gexec
SELECT stream_state.materialize('by_value', 'by_value_later', deferred => true);
-- A target's index leaves out a string that no index of the source has, so that needs advice too.
CREATE VIEW by_name AS SELECT k, "Odd Name", lead(t) OVER (PARTITION BY k ORDER BY "Odd Name") FROM e;
SELECT stream_state.materialize('by_name', 'by_name_now');
SELECT advice FROM stream_state.explain('by_name') WHERE grows_with_history \gexec
SELECT count(*) FROM stream_state.explain('by_name') WHERE grows_with_history;
DROP TABLE by_name_now;
CREATE VIEW steps AS SELECT k, v, id, sum - lag(sum) OVER (PARTITION BY k ORDER BY v, id) AS step FROM by_value_now;
SELECT stream_state.materialize('steps', 'steps_now');

-- EXPLAIN ANALYZE has a line for each target, also for one that is fed by another.
CREATE FUNCTION pg_temp.upkeep(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  line text;
BEGIN
  FOR line IN EXECUTE 'EXPLAIN ANALYZE ' || statement LOOP
    IF line ~ 'upkeep' THEN
      RETURN NEXT regexp_replace(line, 'time=\d+\.\d+', 'time=N');
    END IF;
  END LOOP;
END $$;
SELECT pg_temp.upkeep('INSERT INTO e SELECT n, 1, n, n * 10 FROM generate_series(1, 5) n');
PREPARE late AS INSERT INTO e VALUES (6, 1, 6, 45);
SELECT pg_temp.upkeep('EXECUTE late');
DO $$
DECLARE
  plan jsonb;
BEGIN
  EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) DELETE FROM e WHERE id = 6' INTO plan;
  RAISE NOTICE '%', (SELECT jsonb_agg(t - 'Time') FROM jsonb_array_elements(plan -> 0 -> 'Triggers') t
                     WHERE t ->> 'Relation' = 'by_value_now' AND t ->> 'Trigger Name' ~ '^upkeep' AND (t -> 'Time')::float > 0);
END $$;
-- A writer who may not read a target learns no count of its rows.
CREATE ROLE regress_blind_writer;
GRANT USAGE ON SCHEMA views_explain TO regress_blind_writer;
GRANT INSERT ON e TO regress_blind_writer;
GRANT SELECT ON steps_now TO regress_blind_writer;
SET ROLE regress_blind_writer;
SELECT pg_temp.upkeep('INSERT INTO e VALUES (7, 1, 7, 0)');
RESET ROLE;
DROP OWNED BY regress_blind_writer;
DROP ROLE regress_blind_writer;
SET client_min_messages = warning;
DROP SCHEMA views_explain CASCADE;
