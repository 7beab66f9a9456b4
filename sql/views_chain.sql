-- Views that take several steps: what is hidden follows its target, and each change counts once.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE SCHEMA views_chain;
CREATE SCHEMA views_chain_moved;
CREATE ROLE regress_chain_owner SUPERUSER;
SET search_path = views_chain, public;
CREATE TABLE e (id int PRIMARY KEY, k int, s text, v int);
CREATE INDEX ON e (k, id);
CREATE PROCEDURE add(low int, high int) LANGUAGE sql
AS 'INSERT INTO e SELECT n, n % 2, chr(97 + n % 3), n % 4 FROM generate_series(low, high) n';
CALL add(1, 12);
CREATE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 2;
CREATE VIEW two AS
SELECT k, sum(v) OVER (PARTITION BY k ORDER BY id), scale(lag(v) OVER (PARTITION BY s ORDER BY id)) FROM e;
CREATE VIEW plain AS SELECT v, to_json(s) FROM e WHERE v > 0;
CREATE VIEW constant AS SELECT id, lag(v) OVER (PARTITION BY 1 ORDER BY id) FROM e;
SELECT stream_state.materialize('two', 'now'), stream_state.materialize('two', 'later', true),
       stream_state.materialize('plain', 'plain_now'), stream_state.materialize('plain', 'plain_later', true),
       stream_state.materialize('constant', 'constant_now');
CREATE FUNCTION pg_temp.tables(pattern text) RETURNS SETOF text LANGUAGE sql AS $$
SELECT concat_ws(' ', relnamespace::regnamespace, relowner::regrole::text = current_user, string_agg(relname, ' ' ORDER BY relname))
FROM pg_class WHERE relname ~ pattern AND relname !~ 'changelog' AND relkind IN ('r', 'f') AND relnamespace::regnamespace::text ~ 'views_chain'
GROUP BY relnamespace, relowner $$;
SELECT pg_temp.tables('^later'), pg_temp.tables('^constant');
SELECT indexdef FROM pg_indexes WHERE schemaname = 'views_chain' AND tablename IN ('now', 'now_step1') ORDER BY 1;

-- Each target has one row of statistics, and a deferred one waits as a whole.
CALL add(13, 14);
SELECT target, deferred, rows_appended, rows_replayed, changes_pending FROM stream_state.view_stats ORDER BY target::text;
SELECT count(*) FROM later;

-- Rows that come and go within a statement, or that upkeep reads before their triggers fire.
CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; RETURN 1; END';
CREATE FUNCTION undone() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  CALL add(90, 91);
  DELETE FROM e WHERE id = 1;
  RAISE 'undo';
EXCEPTION WHEN raise_exception THEN
  RETURN NULL;
END $$;
CREATE TRIGGER undone AFTER INSERT ON e FOR EACH ROW WHEN (new.id = 30) EXECUTE FUNCTION undone();
SELECT pg_temp.try(q) FROM unnest(ARRAY[
  'CALL add(15, 18); DELETE FROM e WHERE id IN (3, 15, 17); UPDATE e SET v = 3 - v',
  'INSERT INTO e VALUES (20, 1, ''z'', 7), (21, 1, ''z'', run(''DELETE FROM e WHERE id = 20''))',
  'INSERT INTO e VALUES (22, 1, ''z'', 7), (23, 1, ''z'', run(''SELECT stream_state.refresh(target, true) FROM stream_state.view_stats''))',
  'DELETE FROM e WHERE id IN (4, 5) RETURNING run(''SELECT stream_state.refresh(target, true) FROM stream_state.view_stats'')',
  'CALL add(30, 31)',
  'CREATE OR REPLACE FUNCTION scale(int) RETURNS int IMMUTABLE LANGUAGE sql RETURN $1 * 3',
  'TRUNCATE now_step1',
  'TRUNCATE now, later_step2, plain_now',
  'TRUNCATE e; CALL add(1, 9)']) q;

-- Only upkeep writes a hidden target, and it cannot be taken out of its chain.
SELECT pg_temp.try(q) FROM unnest(ARRAY[
  'DELETE FROM now_step1',
  'DROP TABLE now_step1 CASCADE',
  'ALTER TABLE now DROP CONSTRAINT stream_state_input',
  'ALTER TABLE now_step1 DROP CONSTRAINT stream_state_hidden',
  'ALTER TABLE now_step1 DISABLE TRIGGER stream_state_now_step2',
  'ALTER TABLE now_step1 ADD COLUMN more int',
  'ALTER TABLE now_step1 OWNER TO regress_chain_owner',
  'CREATE OR REPLACE VIEW plain AS SELECT v, to_json(s) FROM e']) q;

-- A primary key has rows updated in place, also in a step that works row by row.
CREATE VIEW keyed AS SELECT id, v FROM e;
SELECT stream_state.materialize('keyed', 'keyed_now');
ALTER TABLE keyed_now ADD PRIMARY KEY (id);
CREATE TABLE notes (id int REFERENCES keyed_now ON DELETE CASCADE);
INSERT INTO notes VALUES (1), (2);
SELECT pg_temp.after('UPDATE e SET v = 9; DELETE FROM e WHERE id = 2');
TABLE notes;

-- Owner, schema and drop.
ALTER TABLE later OWNER TO regress_chain_owner;
ALTER TABLE later SET SCHEMA views_chain_moved;
SELECT pg_temp.tables('^later');
SELECT pg_temp.after('CALL add(10, 12)');
DROP TABLE views_chain_moved.later;
RESET client_min_messages;
DROP TRIGGER stream_state_now_step1 ON e CASCADE;
SELECT stream_state.materialize('two', 'now');
SET client_min_messages = warning;
DROP VIEW two CASCADE;
SELECT count(*) FROM pg_temp.tables('^(later|now)');
SELECT tgname FROM pg_trigger WHERE tgrelid = 'e'::regclass AND tgname ~ '_step';
DROP SCHEMA views_chain, views_chain_moved CASCADE;
DROP ROLE regress_chain_owner;
