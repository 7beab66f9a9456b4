-- A target equals its view after every kind of write, and appends recompute nothing.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
CREATE TABLE ledger (id text PRIMARY KEY, account text, t int, amount int, reset bool DEFAULT false, note text);
CREATE INDEX ON ledger (account);
CREATE VIEW balance AS
SELECT id, account, t,
       state_transform(amount, CASE WHEN reset THEN amount ELSE current(amount) + amount END) OVER w AS balance,
       lag(amount, 1, 0) OVER w, row_number() OVER w
FROM ledger WINDOW w AS (PARTITION BY account ORDER BY t, id);
SELECT stream_state.materialize('balance', 'balance_now');
SELECT stream_state.materialize('balance', 'balance_later', deferred => true);
CREATE UNIQUE INDEX ON balance_now (id);
CREATE TEMP VIEW counts AS
SELECT target, rows_appended, keys_recomputed, changes_pending, last_refresh IS NOT NULL
FROM stream_state.view_stats ORDER BY deferred;
INSERT INTO ledger VALUES ('a1', 'a', 1, 10), ('a5', 'a', 5, -4);
INSERT INTO ledger VALUES ('a9', 'a', 9, 2, false), ('a7', 'a', 7, 3, true);
TABLE counts;
SELECT count(*) FROM balance_later;
SELECT stream_state.refresh('balance_later');
TABLE counts;
-- A back-dated row: 10, 30, 26, 3, 5.  Only the rows at 3 and after are written, as row_number moves.
CREATE TABLE written (t int);
CREATE FUNCTION note_written() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN INSERT INTO written VALUES (NEW.t); RETURN NULL; END $$;
CREATE TRIGGER note AFTER INSERT ON balance_now FOR EACH ROW EXECUTE FUNCTION note_written();
INSERT INTO ledger VALUES ('a3', 'a', 3, 20);
SELECT array_agg(balance ORDER BY t), (SELECT array_agg(t) FROM written) FROM balance_now;
-- A retried insert counts once: 70.
INSERT INTO ledger VALUES ('e1', 'e', 1, 40), ('e2', 'e', 2, 30);
INSERT INTO ledger VALUES ('e1', 'e', 3, 40) ON CONFLICT DO NOTHING;
SELECT max(balance) FROM balance_now WHERE account = 'e';
-- A column that the view does not read costs nothing.
UPDATE ledger SET note = 'seen';
TABLE counts;
SELECT pg_temp.after($$UPDATE ledger SET amount = amount + 1 WHERE t = 5$$);
SELECT pg_temp.after($$UPDATE ledger SET account = NULL WHERE t = 1$$);
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('n', NULL, NULL, 1)$$);
SELECT pg_temp.after($$DELETE FROM ledger WHERE account = 'e'$$);
SELECT count(*) FROM balance_now_state;
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('a9', 'a', 9, 7), ('a10', 'a', 10, 1), ('b', 'b', 1, 1)
                       ON CONFLICT (id) DO UPDATE SET amount = excluded.amount$$);
SELECT pg_temp.after($$MERGE INTO ledger l USING (VALUES ('a3'), ('a5'), ('new')) v(id) ON l.id = v.id
                       WHEN MATCHED AND t = 3 THEN DELETE WHEN MATCHED THEN UPDATE SET account = 'b'
                       WHEN NOT MATCHED THEN INSERT VALUES (v.id, 'a', 11, 1)$$);
COPY ledger (id, account, t, amount) FROM stdin (FORMAT csv);
c1,c,1,5
a12,a,12,5
\.
SELECT pg_temp.differences('balance', 'balance_now');
BEGIN;
INSERT INTO ledger VALUES ('c2', 'c', 2, 1);
SAVEPOINT s;
INSERT INTO ledger VALUES ('c3', 'c', 3, 100);
ROLLBACK TO s;
INSERT INTO ledger VALUES ('c4', 'c', 4, 1);
COMMIT;
SELECT max(balance) FROM balance_now WHERE account = 'c';
SET session_replication_role = replica;
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('c5', 'c', 5, 1)$$);
RESET session_replication_role;
-- Triggers that fire before and after ours, and delete the new row or add one and roll it back.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM ledger WHERE id = NEW.id AND note = TG_NAME;
  BEGIN
    INSERT INTO ledger VALUES ('ghost', 'ghost', 1, 1);
    RAISE EXCEPTION 'undo';
  EXCEPTION WHEN raise_exception THEN
  END;
  RETURN NULL;
END $$;
CREATE TRIGGER a AFTER INSERT ON ledger FOR EACH ROW WHEN (NEW.note IS NOT NULL) EXECUTE FUNCTION meddle();
CREATE TRIGGER z AFTER INSERT ON ledger FOR EACH ROW WHEN (NEW.note IS NOT NULL) EXECUTE FUNCTION meddle();
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('c6', 'c', 6, 1, false, 'a')$$);
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('c7', 'c', 7, 1, false, 'z')$$);
SELECT pg_temp.after($$INSERT INTO ledger VALUES ('c8', 'c', 8, 1, false, 'kept')$$);
-- Many keys, more rows than a statement and than memory, and a target as a source.
CREATE VIEW ranked AS SELECT id, account, rank() OVER (PARTITION BY account ORDER BY balance) FROM balance_now;
SELECT stream_state.materialize('ranked', 'ranked_now');
DROP TRIGGER note ON balance_now;
SET work_mem = '64kB';
SELECT pg_temp.after($$INSERT INTO ledger SELECT g, g % 2500, g, g % 7 FROM generate_series(1, 66000) g$$);
SELECT pg_temp.after($$DELETE FROM ledger WHERE t % 101 = 0$$);
RESET work_mem;
SELECT pg_temp.after($$TRUNCATE ledger$$);
SELECT count(*) FROM balance_now_state;
-- Foreign keys cascade into a source.
CREATE TABLE accounts (name text PRIMARY KEY);
ALTER TABLE ledger ADD FOREIGN KEY (account) REFERENCES accounts ON UPDATE CASCADE ON DELETE CASCADE;
INSERT INTO accounts VALUES ('a'), ('b'), ('c');
INSERT INTO ledger SELECT name || g, name, g, g FROM accounts, generate_series(1, 3) g;
SELECT pg_temp.after($$UPDATE accounts SET name = 'z' WHERE name = 'a'$$);
SELECT pg_temp.after($$WITH gone AS (DELETE FROM accounts WHERE name > 'b') INSERT INTO ledger VALUES ('b4', 'b', 4, 4)$$);
SELECT array_agg(balance ORDER BY t) FROM balance_now;
SELECT pg_temp.after($$TRUNCATE accounts CASCADE$$);
DROP TABLE accounts CASCADE;
-- Dropping the targets leaves nothing.
DROP TABLE ranked_now;
DROP VIEW ranked;
DROP TABLE balance_now, balance_later;
SELECT relname FROM pg_class WHERE relname ~ '^(balance|ranked)';
SELECT tgname FROM pg_trigger WHERE tgrelid = 'ledger'::regclass ORDER BY 1;
DROP VIEW balance;
DROP TABLE ledger, written;
DROP FUNCTION meddle, note_written;
