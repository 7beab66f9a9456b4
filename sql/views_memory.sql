-- Peer groups and frames that are larger than work_mem.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
ALTER FUNCTION pg_temp.differences SET work_mem = '64MB';  -- the server's own windows are slow in a file
CREATE SCHEMA views_memory;
SET search_path = views_memory, public;
CREATE TABLE e (k int, day int, id int, s text);
CREATE INDEX ON e (k, day, id);
INSERT INTO e SELECT id % 2, id / 2600, id * 2, repeat(id::text, 30) FROM generate_series(1, 6000) id;
-- The first results point into rows that are read long before the later functions have finished.
CREATE VIEW peers AS
SELECT k, day, id, s, last_value(day::text) OVER w, max(s) OVER w, sum(id / 3.0) OVER (w GROUPS 1 PRECEDING), rank() OVER w
FROM e WINDOW w AS (PARTITION BY k ORDER BY day);
CREATE VIEW frames AS
SELECT k, day, id, s, lag(s, 1500) OVER w, lead(s, 700) OVER w, sum(length(s)) OVER (w ROWS BETWEEN 1200 PRECEDING AND 1400 FOLLOWING)
FROM e WINDOW w AS (PARTITION BY k ORDER BY day, id);
SELECT count(stream_state.materialize(name::regclass, name || '_now')) FROM unnest('{peers,frames}'::text[]) name;
SELECT pg_temp.after($$INSERT INTO e VALUES (0, 2, 20000, 'last'), (1, 3, 0, 'next day')$$);
SELECT pg_temp.after($$INSERT INTO e VALUES (0, 1, 7001, 'late')$$);
SELECT pg_temp.after('DELETE FROM e WHERE id % 1999 = 0');
DROP VIEW peers, frames CASCADE;

-- One peer group of 40 MB, whose aggregate leaves as much garbage.  It looks at memory near its end.
TRUNCATE e;
INSERT INTO e SELECT 0, 0, id, repeat('x', 1000) FROM generate_series(1, 40000) id;
CREATE FUNCTION megabytes(id int) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS
$$ BEGIN RETURN sum(total_bytes) / 2 ^ 20 FROM pg_backend_memory_contexts; END $$;
CREATE VIEW measured AS
SELECT k, day, max(CASE WHEN id % 10000 = 0 THEN megabytes(id) ELSE 0 * length(s || id) END) OVER (PARTITION BY k ORDER BY day) FROM e;
SELECT megabytes(0) AS before \gset
SELECT stream_state.materialize('measured', 'measured_now');
SELECT count(*), bool_and(max BETWEEN 1 AND :before + 10) FROM measured_now;
DROP SCHEMA views_memory CASCADE;
