-- Views that are refused, DDL that is refused or followed, partitions and privileges.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_ddl;
SET search_path = views_ddl, public;
CREATE TABLE e (k int, t int, v int, at timestamp) PARTITION BY RANGE (t);
CREATE INDEX e_k ON e (k);
CREATE TABLE e1 PARTITION OF e FOR VALUES FROM (0) TO (10);
INSERT INTO e SELECT g % 2, g, g, '2024-01-01'::timestamp + g * interval '1 hour' FROM generate_series(0, 9) g;
SELECT pg_temp.try('CREATE VIEW v AS ' || q || '; SELECT stream_state.materialize(''v'', ''bad'')')
FROM unnest(ARRAY[
  'SELECT a.k, lag(a.v) OVER (PARTITION BY a.k) FROM e a JOIN e b USING (t)',
  'SELECT k, lag(v) OVER (PARTITION BY k), now() FROM e',
  'SELECT k, lag(v) OVER (PARTITION BY k) FROM e WHERE at < current_date',
  'SELECT k, v, lag(ROW(v)) OVER (PARTITION BY k) IS NULL AS first, lead(v) OVER (PARTITION BY v) FROM e',
  'SELECT s::text FROM (SELECT k + 1, lag(v) OVER (PARTITION BY k) FROM e) s',
  'SELECT v, lag(v) OVER (PARTITION BY v) FROM e',
  'SELECT FROM e',
  'SELECT sum(v) FROM e',
  'SELECT k, sum(v) FROM e GROUP BY ROLLUP (k)',
  'SELECT k, sum(v * random()) FROM e GROUP BY k',
  'SELECT k, state_transform_agg(v, state_step(current(v) + extract(day FROM now())::int) ORDER BY t) FROM e GROUP BY k',
  'SELECT DISTINCT k FROM e UNION ALL SELECT k FROM e',
  'SELECT k, lag(v) OVER (PARTITION BY k) FROM e LIMIT 3',
  'SELECT k, lag(v) OVER (PARTITION BY k) FROM e WHERE v IN (SELECT t FROM e)',
  'SELECT k, lag(v) OVER (PARTITION BY k) FROM (TABLE e UNION TABLE e) u',
  'SELECT k, lag(ctid) OVER (PARTITION BY k) FROM e']) q;
CREATE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 2;
CREATE VIEW v AS
SELECT k, t, scale(v), previous_value(v, '3 hours', at) OVER w, transition(at::timestamp(0), at) OVER w
FROM e WINDOW w AS (PARTITION BY k ORDER BY t);
SELECT stream_state.materialize('v', '"Now ""T"""'), stream_state.materialize('v', 'later', true);
ALTER TABLE "Now ""T""" RENAME TO now;
-- Upkeep keeps the settings of materialize.
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
UPDATE e SET v = v + 1;
RESET TimeZone;
RESET DateStyle;
SELECT pg_temp.differences('v', 'now');
-- All of these are followed.
SELECT pg_temp.try(q) FROM unnest(ARRAY[
  'CREATE TABLE e2 PARTITION OF e FOR VALUES FROM (10) TO (20)',
  'INSERT INTO e2 VALUES (1, 11, 5, ''2024-02-01'')',
  'UPDATE e SET t = 12 WHERE t = 2',
  'CREATE TABLE e3 (at timestamp, v int, t int, k int) PARTITION BY LIST (k)',
  'CREATE TABLE e3a PARTITION OF e3 DEFAULT',
  'INSERT INTO e3 VALUES (''2024-03-01'', 7, 21, 0)',
  'ALTER TABLE e ATTACH PARTITION e3 FOR VALUES FROM (20) TO (30)',
  'INSERT INTO e3a VALUES (''2024-03-02'', 8, 22, 0)',
  'ALTER TABLE e DETACH PARTITION e3',
  'INSERT INTO e3a VALUES (''2024-03-03'', 9, 23, 0)',
  'TRUNCATE e2',
  'INSERT INTO e VALUES (1, 11, 5, ''2024-02-01'')',
  'DROP TABLE e2',
  'ALTER TABLE e ADD extra text; ALTER TABLE e RENAME v TO value; DELETE FROM e WHERE t = 0',
  'CREATE OR REPLACE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 3',
  'ALTER TABLE e1 ENABLE TRIGGER ALL; ALTER TABLE now ENABLE TRIGGER ALL',
  'SET LOCAL session_replication_role = replica; INSERT INTO e VALUES (1, 9, 9, ''2024-01-02'')',
  'CREATE TABLE copy (LIKE now INCLUDING ALL); DROP TABLE copy; DELETE FROM e WHERE t = 1']) q;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'e3a'::regclass;
-- A part of a target that is truncated is filled again.
TRUNCATE "Now ""T""_state_changelog", later_state_changelog;
SELECT pg_temp.try('INSERT INTO e VALUES (0, 9, 4, ''2024-01-01 09:30'')');
DELETE FROM e WHERE t = 4;
SELECT pg_temp.try(q) FROM unnest(ARRAY['TRUNCATE later_changes', 'TRUNCATE now, later']) q;
CREATE SCHEMA views_moved;
SELECT pg_temp.try('ALTER TABLE later SET SCHEMA views_moved; DELETE FROM e WHERE t = 3');
SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
WHERE relnamespace = 'views_moved'::regnamespace AND relkind IN ('r', 'f');
DROP SCHEMA views_moved CASCADE;
-- All of these are refused.
SELECT pg_temp.try(q) FROM unnest(ARRAY[
  'DELETE FROM now',
  'INSERT INTO "Now ""T""_state_changelog" SELECT * FROM "Now ""T""_state_changelog"',
  'DELETE FROM "Now ""T""_state"',
  'TRUNCATE "Now ""T""_state"',
  'DROP FOREIGN TABLE "Now ""T""_state" CASCADE',
  'ALTER TABLE now ADD x int',
  'ALTER TABLE now ALTER t TYPE int USING 0',
  'ALTER TABLE now SET UNLOGGED',
  'ALTER TABLE now DROP CONSTRAINT stream_state_view',
  'ALTER TABLE now DISABLE TRIGGER USER',
  'CREATE TRIGGER b BEFORE INSERT ON now FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()',
  'ALTER TABLE e1 DISABLE TRIGGER ALL',
  'DROP TRIGGER stream_state_truncate ON e1',
  'CREATE CONSTRAINT TRIGGER a AFTER INSERT ON e1 FROM now FOR EACH ROW WHEN (false)
   EXECUTE FUNCTION stream_state.capture_row()',
  'CREATE TRIGGER a BEFORE INSERT ON now EXECUTE FUNCTION stream_state.guard_target(''Japan'')',
  'DROP TRIGGER stream_state_guard_rows ON now',
  'ALTER TABLE e1 SET UNLOGGED',
  'ALTER TABLE e DETACH PARTITION e1 CONCURRENTLY',
  'DROP INDEX e_k',
  'ALTER FUNCTION scale(int) VOLATILE',
  'CREATE OR REPLACE VIEW v AS ' || replace(pg_get_viewdef('v'), 'FROM e', 'FROM e WHERE t > 5')]) q;
SELECT pg_temp.try('DROP INDEX "Now ""T""_k_t_idx"');
-- A writer needs no rights on the target; its owner needs them on the view and the source.
CREATE ROLE regress_views_owner;
CREATE ROLE regress_views_writer;
GRANT ALL ON SCHEMA views_ddl TO regress_views_owner, regress_views_writer;
GRANT DELETE ON e TO regress_views_writer;
SELECT pg_temp.try('ALTER TABLE now OWNER TO regress_views_owner');
GRANT SELECT ON v TO regress_views_owner;
SELECT pg_temp.try('ALTER TABLE now OWNER TO regress_views_owner');
SELECT pg_temp.try('SET LOCAL ROLE regress_views_owner; SELECT stream_state.materialize(''v'', ''bad'')');
GRANT TRIGGER, SELECT (k, t, at) ON e TO regress_views_owner;
SELECT pg_temp.try('ALTER TABLE now OWNER TO regress_views_owner');
SELECT pg_temp.try('SET LOCAL ROLE regress_views_owner; SELECT stream_state.materialize(''v'', ''bad'')');
GRANT SELECT (value) ON e TO regress_views_owner;
SELECT pg_temp.try('ALTER TABLE e ENABLE ROW LEVEL SECURITY; ALTER TABLE now OWNER TO regress_views_owner');
SELECT pg_temp.try('ALTER TABLE now OWNER TO regress_views_owner');
-- Upkeep stops writes rather than show them to an owner who has lost a right, until it is back.
SELECT pg_temp.try('ALTER TABLE e ENABLE ROW LEVEL SECURITY');
SELECT pg_temp.try(format('INSERT INTO e VALUES (5, 1, 1, now()); %s; INSERT INTO e VALUES (5, 2, 2, now())', q))
FROM unnest(ARRAY[
  'REVOKE SELECT ON v FROM regress_views_owner',
  'REVOKE TRIGGER ON e FROM regress_views_owner',
  'REVOKE SELECT (value) ON e FROM regress_views_owner',
  'REVOKE TRIGGER ON e FROM regress_views_owner; GRANT TRIGGER ON e TO regress_views_owner']) q;
-- A change of owner that would take one away is refused.
SELECT pg_temp.try('ALTER VIEW v OWNER TO regress_views_owner; ALTER VIEW v OWNER TO regress_views_writer');
SELECT pg_temp.try('ALTER TABLE e OWNER TO regress_views_owner; ALTER TABLE e OWNER TO regress_views_writer');
-- The owner of a source gets no code run as the owner of a target.
CREATE FUNCTION theirs() RETURNS int IMMUTABLE LANGUAGE plpgsql AS
$$ BEGIN IF current_user <> 'regress_views_writer' THEN RAISE 'ran as %', current_user; END IF; RETURN 0; END $$;
ALTER FUNCTION theirs OWNER TO regress_views_writer;
CREATE TABLE e8 PARTITION OF e FOR VALUES FROM (800) TO (810);
ALTER TABLE e8 OWNER TO regress_views_writer;
SELECT pg_temp.try('SET LOCAL ROLE regress_views_writer; ' || q) FROM unnest(ARRAY[
  'CREATE INDEX ON e8 ((k + theirs()))',
  'CREATE INDEX ON e8 (k) WHERE t > theirs()',
  'ALTER TABLE e8 ADD EXCLUDE ((k + theirs()) WITH =)',
  'CREATE STATISTICS s ON (k + theirs()) FROM e8']) q;
BEGIN;
SET LOCAL ROLE regress_views_writer;
ALTER TABLE e8 ADD CHECK (k > theirs());
DELETE FROM e;
ROLLBACK;
DROP TABLE e8;
DROP FUNCTION theirs;
-- A target that can no longer be kept can be dropped, and does not stand in another's way.
BEGIN;
ALTER ROLE regress_views_owner BYPASSRLS;
ALTER VIEW v OWNER TO regress_views_owner;
SELECT stream_state.materialize('v', 'second');
ALTER TABLE e ENABLE ROW LEVEL SECURITY;
ALTER ROLE regress_views_owner NOBYPASSRLS;
DROP TABLE second;
DROP TRIGGER stream_state_truncate ON e1 CASCADE;
SELECT to_regclass('now') IS NULL;
ROLLBACK;
-- The owner of a source can end a target that is not theirs.
BEGIN;
CREATE VIEW over_now AS TABLE now;
CREATE TABLE e9 PARTITION OF e FOR VALUES FROM (900) TO (910);
ALTER TABLE e9 OWNER TO regress_views_writer;
SET LOCAL ROLE regress_views_writer;
SET LOCAL client_min_messages = notice;
DROP TRIGGER stream_state_now ON e9 CASCADE;
RESET ROLE;
SELECT count(*) FROM pg_class WHERE relnamespace = 'views_ddl'::regnamespace AND relname ~* '^now';
SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('e1'::regclass, 'e9'::regclass);
ROLLBACK;
ALTER VIEW v OWNER TO regress_views_owner;
SELECT pg_temp.try('ALTER TABLE e ENABLE ROW LEVEL SECURITY');
SET ROLE regress_views_writer;
DELETE FROM e;
SELECT count(*) FROM stream_state.view_stats;
SELECT pg_temp.try('SELECT stream_state.refresh(''now'')');
RESET ROLE;
SELECT count(*) FROM now;
-- A target goes with its view.
DROP TABLE e, e3 CASCADE;
SELECT count(*) FROM pg_class WHERE relnamespace = 'views_ddl'::regnamespace;
DROP SCHEMA views_ddl CASCADE;
DROP ROLE regress_views_owner, regress_views_writer;
