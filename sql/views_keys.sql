-- A target with a primary key, or one that a foreign key refers to, has its rows updated in place.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = error;
CREATE SCHEMA views_keys;
SET search_path = views_keys, public;
CREATE TABLE ledger (id numeric PRIMARY KEY, account text, t int, amount int, code text);
CREATE INDEX ON ledger (account);
CREATE VIEW totals AS
SELECT id, account, code, row_number() OVER w AS n, state_transform(amount, current(amount) + amount) OVER w AS "%s total"
FROM ledger WINDOW w AS (PARTITION BY account ORDER BY t, id);
SELECT stream_state.materialize('totals', 'now'), stream_state.materialize('totals', 'later', deferred => true);
ALTER TABLE now ADD PRIMARY KEY (id);
ALTER TABLE later ADD UNIQUE (id);
CREATE TABLE notes (now numeric REFERENCES now ON DELETE CASCADE, later numeric REFERENCES later (id) ON DELETE CASCADE);
CREATE TABLE seen (target text, what text);
CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO seen VALUES (tg_table_name, tg_op || ' ' || coalesce(new.id, old.id)); RETURN NULL; END $$;
CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON now FOR EACH ROW EXECUTE FUNCTION see();
CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON later FOR EACH ROW EXECUTE FUNCTION see();

-- Shows whether the targets are right, what their triggers saw (one list if both saw the same), and the notes.
CREATE FUNCTION change(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  verdict text := pg_temp.try(statement);
  events text;
BEGIN
  WITH taken AS (DELETE FROM seen RETURNING *)
  SELECT string_agg(DISTINCT list, ' / ') INTO events
  FROM (SELECT string_agg(what, ', ' ORDER BY what) AS list FROM taken GROUP BY target) s;
  RETURN concat_ws('; ', verdict, events, (SELECT array_agg(now ORDER BY now) FROM notes));
END $$;
SELECT change($$INSERT INTO ledger VALUES (1, 'a', 10, 1), (2, 'a', 20, 2), (3, 'a', 30, 3), (9, 'b', 10, 9)$$);
INSERT INTO notes VALUES (2, 2), (3, 3), (9, 9);

-- A late row changes the rows after it, and no other.
SELECT change($$INSERT INTO ledger VALUES (4, 'a', 15, 4)$$);
-- A row moves to another key, by an update, and by a deletion and an append.
SELECT change($$UPDATE ledger SET account = 'b' WHERE id = 3$$);
SELECT change($$WITH gone AS (DELETE FROM ledger WHERE id = 3 RETURNING *) INSERT INTO ledger SELECT id, 'c', t, amount FROM gone$$);
-- 3.0 is the same key as 3.
SELECT change($$UPDATE ledger SET id = 3.0 WHERE id = 3$$);
-- A row that goes takes its note with it.
SELECT change($$DELETE FROM ledger WHERE id = 9$$);
-- A rebuild writes only what differs.
SELECT change($$SELECT stream_state.refresh('now', true), stream_state.refresh('later', true)$$);
-- So does the one after TRUNCATE, of which a deferred target sees only the outcome.
CREATE TABLE copied AS TABLE ledger;
SELECT change($$TRUNCATE ledger; INSERT INTO ledger TABLE copied$$);
INSERT INTO notes VALUES (2, 2), (3, 3);
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT change($$UPDATE ledger SET amount = 5 WHERE id = 4$$);
COMMIT;

-- Values may shift and swap in other unique indexes and exclusion constraints.
CREATE UNIQUE INDEX place ON now (account, n);
CREATE UNIQUE INDEX ON later (account, (-n)) WHERE n > 0;
ALTER TABLE now ADD EXCLUDE USING hash (code WITH =);
ALTER TABLE later ADD UNIQUE (code) DEFERRABLE INITIALLY DEFERRED;
SELECT change($$INSERT INTO ledger VALUES (5, 'a', 0, 0)$$);
SELECT change($$UPDATE ledger SET t = -t, code = id WHERE account = 'a'$$);
SELECT change($$UPDATE ledger SET code = 3 - id WHERE id IN (1, 2)$$);
-- A HOT update.  Each row is still in the indexes once.
SELECT change($$UPDATE ledger SET amount = 7 WHERE id = 5$$);
SET enable_seqscan = off;
SELECT array_agg(id ORDER BY n) FROM now WHERE account = 'a' AND n > 0;
SELECT array_agg(n ORDER BY id) FROM now WHERE id > 0;
RESET enable_seqscan;
-- A true violation is still one.
SELECT left(change($$UPDATE ledger SET code = '1' WHERE id = 4$$), 5);
ALTER TABLE now DROP CONSTRAINT now_code_excl;
SELECT left(change($$UPDATE ledger SET code = '1' WHERE id = 4$$), 5);
CREATE UNIQUE INDEX code ON now (code);
\set VERBOSITY sqlstate
UPDATE ledger SET code = '1' WHERE id = 4;
\set VERBOSITY default

-- A second foreign key.  Its checks wait for all of the changes, so place 4 is there throughout.
CREATE TABLE marks (account text, n bigint, FOREIGN KEY (account, n) REFERENCES now (account, n) INITIALLY DEFERRED);
INSERT INTO marks VALUES ('a', 1), ('a', 4);
SELECT change($$INSERT INTO ledger VALUES (6, 'a', -99, 0)$$);
SELECT change($$DELETE FROM ledger WHERE id = 6$$);
SELECT left(change($$DELETE FROM ledger WHERE id = 5$$), 5);
-- Rows that the primary key does not pair are paired by the other key.
SELECT change($$UPDATE ledger SET id = 50 WHERE id = 5$$);
-- ON UPDATE CASCADE follows a value that changes, and refuses values that pass from row to row.
CREATE TABLE tags (code text REFERENCES now (code) ON UPDATE CASCADE);
INSERT INTO tags VALUES ('1'), ('2'), ('4');
SELECT change($$UPDATE ledger SET code = 'four' WHERE id = 4$$);
SELECT left(change($$UPDATE ledger SET code = id WHERE id IN (1, 2)$$), 2);
SELECT array_agg(id ORDER BY code) FROM tags JOIN now USING (code);
DELETE FROM tags WHERE code <> 'four';
SELECT change($$UPDATE ledger SET code = id WHERE id IN (1, 2)$$);
DROP TABLE marks, tags;

-- NULL identifies no row, and a foreign key's key counts for more than the primary key.
DROP TABLE notes;
CREATE TABLE notes (now text REFERENCES now (code) ON DELETE CASCADE);
INSERT INTO notes VALUES ('four');
DROP TRIGGER see ON later;
ALTER TABLE now DROP CONSTRAINT now_pkey;
SELECT change($$UPDATE ledger SET amount = 8 WHERE id = 3$$);
ALTER TABLE now ADD PRIMARY KEY (account, n) DEFERRABLE INITIALLY DEFERRED;
SELECT change($$INSERT INTO ledger VALUES (7, 'a', -99, 0, 'seven')$$);

-- BEFORE UPDATE row triggers do not fire, and a target that reads this one follows it.
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE UPDATE ON now FOR EACH ROW EXECUTE FUNCTION skip();
CREATE VIEW steps AS SELECT id, account, lag("%s total") OVER (PARTITION BY account ORDER BY n) FROM now;
SELECT stream_state.materialize('steps', 'steps_now');
ALTER TABLE steps_now ADD PRIMARY KEY (id);
CREATE TABLE step_notes (id numeric REFERENCES steps_now);
INSERT INTO step_notes SELECT id FROM steps_now;
SELECT change($$UPDATE ledger SET amount = 1 WHERE id = 7$$);
DROP TABLE step_notes, steps_now, later;

-- Truncating one partition moves up the rows of the other.
CREATE TABLE parts (id int, k int) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (10);
CREATE TABLE parts_high PARTITION OF parts DEFAULT;
CREATE INDEX ON parts (k);
CREATE VIEW ranks AS SELECT id, k, row_number() OVER (PARTITION BY k ORDER BY id) FROM parts;
INSERT INTO parts VALUES (1, 1), (11, 1);
SELECT stream_state.materialize('ranks', 'ranks_now');
ALTER TABLE ranks_now ADD PRIMARY KEY (id);
CREATE TRIGGER see AFTER INSERT OR UPDATE OR DELETE ON ranks_now FOR EACH ROW EXECUTE FUNCTION see();
SELECT change($$TRUNCATE parts_low$$);
-- A key with ON UPDATE CASCADE gives way to the primary key, even to one that nothing refers to.
INSERT INTO parts VALUES (12, 1);
ALTER TABLE ranks_now ADD UNIQUE (k, row_number);
CREATE TABLE prizes (won_by int, k int, row_number bigint,
                     FOREIGN KEY (k, row_number) REFERENCES ranks_now (k, row_number) ON UPDATE CASCADE ON DELETE CASCADE);
INSERT INTO prizes VALUES (11, 1, 1), (12, 1, 2);
BEGIN;
SELECT left(pg_temp.try($$INSERT INTO parts VALUES (1, 1)$$), 2);
DELETE FROM parts WHERE id = 11;
SELECT won_by, id FROM prizes JOIN ranks_now USING (k, row_number);
ROLLBACK;
-- Without ON DELETE CASCADE, the deleted row's prize does not pass to the row that takes its rank.
ALTER TABLE prizes DROP CONSTRAINT prizes_k_row_number_fkey,
                   ADD FOREIGN KEY (k, row_number) REFERENCES ranks_now (k, row_number) ON UPDATE CASCADE;
SELECT left(pg_temp.try($$DELETE FROM parts WHERE id = 11$$), 2);
DROP TABLE prizes;
DELETE FROM parts WHERE id = 12;
TRUNCATE seen;
-- The repair of a target that a restore has left without a trigger updates in place too.
BEGIN;
SET LOCAL check_function_bodies = off;
SELECT FROM set_config('search_path', '', true);
DROP TRIGGER stream_state_ranks_now ON views_keys.parts_low;
INSERT INTO views_keys.parts VALUES (2, 1);
SET LOCAL search_path = views_keys, public;
SELECT change('');
COMMIT;
DROP TABLE notes;

-- More rows than one statement takes, and than work_mem holds: with collisions, and without.
DROP TRIGGER see ON now;
DROP INDEX code, place;
ALTER TABLE now DROP CONSTRAINT now_pkey, ADD PRIMARY KEY (id);
INSERT INTO ledger SELECT g, 'z', g, 1 FROM generate_series(100, 66000) g;
CREATE TABLE notes (now numeric REFERENCES now ON DELETE CASCADE);
INSERT INTO notes VALUES (101), (66000);
SET work_mem = '256kB';
SELECT change($$DELETE FROM ledger WHERE id = 100$$);
CREATE UNIQUE INDEX ON now (account, n);
SELECT change($$INSERT INTO ledger VALUES (100, 'z', 0, 1)$$);
RESET work_mem;
DROP SCHEMA views_keys CASCADE;
