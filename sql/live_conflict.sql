-- A row that ON CONFLICT discards is no event.
\set ECHO none
\i sql/lib/expect.sql
\set ECHO all
CREATE SCHEMA live_conflict;
SET search_path = live_conflict, public;
SELECT stream_state.create_store('total', 'k text', 'integer');
CREATE TABLE t (id integer PRIMARY KEY, amount integer, balance integer);
CREATE TABLE audit (n integer);
CREATE TABLE src AS SELECT * FROM (VALUES (1, 1, 40), (2, 1, 40), (3, 2, 30)) v (n, id, amount);
CREATE FUNCTION add(x integer, k text DEFAULT 'a') RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN state_transform(keyed('total', k), x, current(x) + x);
END $$;

-- Runs a statement on empty tables, and compares "balances in t; states" with what is expected.
CREATE FUNCTION leaves(statement text, expected text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    TRUNCATE t, total, audit;
    EXECUTE replace(statement, 'ADD', $c$state_transform(keyed('total', 'a'), amount, current(0) + amount)$c$);
    RETURN pg_temp.expect_once($q$SELECT format('%s; %s',
        (SELECT string_agg(coalesce(balance::text, '-'), ' ' ORDER BY id) FROM t),
        (SELECT string_agg(k || value, ' ' ORDER BY k) FROM total))$q$, expected);
EXCEPTION WHEN feature_not_supported THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN CASE WHEN detail LIKE expected THEN 'ok' ELSE detail END;
END $$;

-- Event 1 adds 40, is sent again, and then event 2 adds 30.
\set right '''40 70; a70'''
\set untied '''%cannot be tied to one row%'''
\set written '''A table was written%'''
SELECT leaves(s || ' ON CONFLICT DO NOTHING', :right) FROM unnest(ARRAY[
    'INSERT INTO t VALUES (1, 40, add(40)), (1, 40, add(40)), (2, 30, add(30))',
    'INSERT INTO t VALUES (1, 40, (SELECT add(40))), (1, 40, (SELECT add(40))), (2, 30, (SELECT add(30)))',
    'INSERT INTO t SELECT id, amount, ADD FROM src',
    'INSERT INTO t SELECT id, amount, ADD FROM src ORDER BY n LIMIT 5',
    'INSERT INTO t SELECT id, amount, ADD FROM src WHERE n > 0 FOR UPDATE',
    'INSERT INTO t SELECT id, amount, (SELECT ADD) FROM src',
    'INSERT INTO t SELECT id, amount, ADD FROM src JOIN generate_series(1, 3) n USING (n) ORDER BY n',
    'INSERT INTO t SELECT id, amount, add(sum(amount)::int) FROM src GROUP BY n, id, amount ORDER BY n',
    'INSERT INTO t SELECT id, amount, add(max(amount) OVER (PARTITION BY n)) FROM src',
    'INSERT INTO t SELECT id, amount, r FROM src, LATERAL ADD r',
    'INSERT INTO t SELECT id, amount, r FROM src LEFT JOIN LATERAL ADD r ON true',
    'INSERT INTO t SELECT id, amount, r FROM (SELECT n, id FROM src) s LEFT JOIN (SELECT n, amount FROM src) a USING (n),
     LATERAL state_transform(keyed(''total'', ''a''), amount, current(0) + amount + 0 * id) r',
    'INSERT INTO t SELECT id, amount, r FROM (SELECT *, ADD AS r FROM src ORDER BY n) s',
    'INSERT INTO t SELECT id, amount, ADD FROM src WHERE n < 3 UNION ALL SELECT 2, 30, add(30)',
    'WITH w AS (SELECT id, amount, ADD FROM src) INSERT INTO t TABLE w']) s;
SELECT leaves('INSERT INTO t VALUES (1, 40, add(40)); WITH w AS (SELECT add(40) AS r) INSERT INTO t VALUES (1, 40, (TABLE w)) ON CONFLICT DO NOTHING', '40; a40');
SELECT leaves('WITH w AS (INSERT INTO t SELECT id, amount, ADD FROM src ON CONFLICT DO NOTHING) SELECT', :right);
SELECT leaves('EXPLAIN ANALYZE INSERT INTO t SELECT id, amount, ADD FROM src ON CONFLICT DO NOTHING', :right);
ALTER TABLE t ALTER balance SET DEFAULT add(100);
SELECT leaves('INSERT INTO t VALUES (1), (1), (2) ON CONFLICT DO NOTHING', '100 200; a200');
ALTER TABLE t ALTER balance DROP DEFAULT;

-- Each kind of DO UPDATE.  Only one that can change the row, and does not skip it, makes an event.
\set retry 'INSERT INTO t VALUES (1, 40, add(40)); INSERT INTO t VALUES (1, 40, add(40)), (2, 30, add(30)) ON CONFLICT (id) DO UPDATE '
SELECT leaves(:'retry' || s, :right) FROM unnest(ARRAY[
    'SET id = excluded.id', 'SET amount = t.amount, id = excluded.id', 'SET amount = 0 WHERE false',
    'SET amount = 0 WHERE add(1) < 0']) s;
SELECT leaves(:'retry' || 'SET id = excluded.id RETURNING add(amount, ''b'')', '40 70; a70 b30');
SELECT leaves(:'retry' || s, '40 110; a110') FROM unnest(ARRAY['SET amount = excluded.amount', 'SET id = excluded.id + 0']) s;

-- Calls that belong to other rows stay: those that are filtered, joined or passed over, and those of
-- whoever reads RETURNING.
SELECT leaves(s || ' ON CONFLICT DO NOTHING', '40 110; a110') FROM unnest(ARRAY[
    'INSERT INTO t SELECT id, amount, r FROM (SELECT *, ADD AS r FROM src) s WHERE r > 0',
    'INSERT INTO t SELECT id, amount, r FROM (SELECT *, ADD AS r FROM src) s WHERE r > 0 ORDER BY r',
    'INSERT INTO t SELECT id, amount, r FROM src, LATERAL ADD r WHERE r > 0',
    'INSERT INTO t SELECT id, amount, r FROM (SELECT *, ADD AS r FROM src) s JOIN generate_series(1, 3) n USING (n) ORDER BY n',
    'WITH w AS (SELECT id, amount, ADD AS r FROM src) INSERT INTO t SELECT * FROM w WHERE r > 0',
    'WITH w AS (SELECT id, amount, ADD AS r FROM src), a AS (INSERT INTO audit SELECT r FROM w) INSERT INTO t SELECT * FROM w WHERE r > 0',
    'WITH a AS (INSERT INTO audit SELECT amount FROM src RETURNING add(n) AS r) INSERT INTO t SELECT r / 100, 0, r FROM a']) s;
SELECT leaves($$INSERT INTO t SELECT id, add(amount, 'b'), r FROM (SELECT *, ADD AS r FROM src) s WHERE r > 0 ON CONFLICT DO NOTHING$$, '40 110; a110 b70');
SELECT leaves('INSERT INTO t VALUES (1); INSERT INTO t SELECT id, amount, ADD FROM src OFFSET 1 ON CONFLICT DO NOTHING', '- 70; a70');
SELECT leaves('INSERT INTO t SELECT id, amount FROM src WHERE add(amount) > 0 ON CONFLICT DO NOTHING', '- -; a110');
SELECT leaves('INSERT INTO t VALUES (1); INSERT INTO t SELECT 1, (SELECT add(1, ''b'')) WHERE add(40) > 0 ON CONFLICT DO NOTHING', '-; a40');
SELECT leaves('INSERT INTO t VALUES (2); INSERT INTO t SELECT id, r FROM (SELECT id, add(amount) AS r, row_number() OVER (PARTITION BY id) FROM src) s WHERE row_number < 2 ON CONFLICT DO NOTHING', '- -; a110');
SELECT leaves($$WITH w AS (INSERT INTO t SELECT id, amount, ADD FROM src ON CONFLICT DO NOTHING RETURNING *) SELECT add(amount, 'b') FROM w$$, '40 70; a70 b70');

-- So do those that are filtered or joined in a subquery of an expression, but not that subquery's own.
SELECT leaves('INSERT INTO t VALUES (1); ' || s || ' ON CONFLICT DO NOTHING', '-; a110') FROM unnest(ARRAY[
    'WITH w AS (SELECT ADD AS r FROM src) INSERT INTO t SELECT 1 WHERE EXISTS (SELECT FROM w WHERE r > 100)',
    'WITH w AS (SELECT ADD AS r FROM src) INSERT INTO t SELECT 1 FROM src WHERE n NOT IN (SELECT r FROM w WHERE r > 0)',
    'WITH w AS (SELECT n, ADD AS r FROM src) INSERT INTO t SELECT 1, (SELECT r FROM w WHERE w.n = src.n) FROM src',
    'INSERT INTO t SELECT 1 WHERE EXISTS (SELECT FROM add(110) r WHERE r > 100)',
    'INSERT INTO t SELECT 1, (SELECT add(r) FROM add(amount) r WHERE r > 0) FROM src',
    'INSERT INTO t VALUES (1, (SELECT max(add(r)) FROM (SELECT n, ADD AS r FROM src) s JOIN src USING (n)))']) s;
SELECT leaves('INSERT INTO t SELECT id, amount, (SELECT add(s.amount) FROM src s WHERE s.n = src.n) FROM src ON CONFLICT DO NOTHING', :right);
SELECT leaves('INSERT INTO t SELECT id, amount, (SELECT add(s.amount) FROM src s WHERE s.n = 1) FROM src ON CONFLICT DO NOTHING', :untied);

-- Calls that cannot be tied to one row are an error, but only if a row is discarded.
SELECT leaves(s || ' ON CONFLICT DO NOTHING', :untied) FROM unnest(ARRAY[
    'INSERT INTO t SELECT id, amount, r FROM (SELECT *, ADD AS r FROM src) s ORDER BY r',
    'INSERT INTO t SELECT id, 0, max(add(amount)) FROM src GROUP BY n, id',
    'INSERT INTO t SELECT id, amount, (SELECT add(1)) FROM src',
    'INSERT INTO t SELECT unnest(ARRAY[1, 1, add(1)])',
    'WITH w AS (SELECT id, amount, ADD AS r FROM src), a AS (INSERT INTO audit SELECT r FROM w) INSERT INTO t TABLE w']) s;
SELECT leaves('WITH w AS (SELECT id, amount, ADD FROM src), a AS (INSERT INTO t TABLE w ON CONFLICT DO NOTHING) TABLE w', :untied);
SELECT leaves('INSERT INTO t SELECT n, amount, r FROM (SELECT *, ADD AS r FROM src) s ORDER BY r ON CONFLICT DO NOTHING', '40 80 110; a110');

-- A BEFORE trigger that stores its decision in the row, and runs any other code that it is given.
CREATE FUNCTION decide() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE current_setting('test.before');
    NEW.balance := state_transform(keyed('total', 'a'), NEW.amount, current(0) + NEW.amount);
    EXECUTE current_setting('test.after');
    RETURN CASE WHEN NEW.id > 0 THEN NEW END;
END $$;
CREATE TRIGGER decide BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION decide();
CREATE FUNCTION around(before text, after text, expected text) RETURNS text LANGUAGE sql AS $$
    SELECT set_config('test.before', before, false), set_config('test.after', after, false);
    SELECT leaves('INSERT INTO t SELECT id, amount FROM src ON CONFLICT DO NOTHING', expected);
$$;
SELECT around('SELECT', 'SELECT', :right);
SELECT leaves('INSERT INTO t VALUES (1, 40) ON CONFLICT DO NOTHING; INSERT INTO t VALUES (1, 40) ON CONFLICT DO NOTHING; INSERT INTO t VALUES (2, 30) ON CONFLICT DO NOTHING', :right);
SELECT leaves('INSERT INTO t VALUES (1, 40), (0, 5), (1, 40), (2, 30) ON CONFLICT DO NOTHING', '40 75; a75');
SELECT around($$SELECT add(1, 'b'), add(1, 'b')$$, $$SELECT add(1, 'c'), add(1)$$, '40 71; a72 b4 c2');
SELECT around($$INSERT INTO audit VALUES (add(1, 'b'))$$, 'DELETE FROM audit WHERE false', '40 70; a70 b3');
SELECT around($$INSERT INTO audit VALUES (add(1))$$, 'NOTIFY nobody', '41 73; a73');
SELECT around('SELECT', s, :written) FROM unnest(ARRAY[
    'INSERT INTO audit VALUES (1)', 'WITH w AS (INSERT INTO audit VALUES (1)) SELECT', 'TRUNCATE audit',
    'UPDATE total SET value = value', 'INSERT INTO audit SELECT 1 WHERE add(1) < 0', $$SELECT stream_state.sweep('total')$$]) s;

-- What an exception block has rolled back is neither undone again nor in the way.
SELECT around($b$DO $$ BEGIN PERFORM add(1), add(1, 'b'); RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN END $$$b$,
              $a$DO $$ BEGIN INSERT INTO audit VALUES (add(1)); RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN PERFORM add(1, 'b'); END $$$a$,
              '40 70; a70 b2');
SELECT around('SELECT', $a$DO $$ BEGIN PERFORM add(1, 'b'); EXCEPTION WHEN OTHERS THEN END $$$a$, '40 70; a70 b2');

-- An INSERT ... ON CONFLICT in the trigger has rows of its own.
CREATE TABLE once (n integer PRIMARY KEY, r integer);
SELECT around($$INSERT INTO once VALUES (1, add(1, 'b')) ON CONFLICT DO NOTHING$$, 'SELECT', '40 70; a70 b1');
SELECT around('SELECT', $$INSERT INTO once VALUES (1, add(1)) ON CONFLICT DO NOTHING$$, :right);
SELECT around('SELECT', $$INSERT INTO once SELECT 2 WHERE add(1) < 0 ON CONFLICT DO NOTHING$$, :written);

-- The error in full.  It loses nothing.
SET test.before = 'SELECT';
SET test.after = 'INSERT INTO audit VALUES (1)';
INSERT INTO t VALUES (3, 1), (1, 40) ON CONFLICT DO NOTHING;
SELECT value FROM total WHERE k = 'a';
SET test.after = 'SELECT';

-- A BEFORE UPDATE trigger fires for the retry idiom.  It must not store the result of an undone call.
CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF tg_argv[0] <> 'edit' THEN PERFORM add(1, 'b'); END IF;
    IF tg_argv[0] <> 'call' THEN NEW.amount := NEW.amount + 1; END IF;
    RETURN NEW;
END $$;
\set retry 'INSERT INTO t VALUES (1, 40); INSERT INTO t VALUES (1, 40), (2, 30) ON CONFLICT (id) DO UPDATE SET id = excluded.id'
CREATE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch('call');
SELECT leaves(:'retry', :right);
CREATE OR REPLACE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch('edit');
SELECT leaves(:'retry' || ' RETURNING add(1, ''c'')', '40 70; a70 c1');
CREATE OR REPLACE TRIGGER touch BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION touch('both');
SELECT leaves(:'retry', :written);

-- Partitions, and a store as the table.
DROP TABLE t;
CREATE TABLE t (id integer PRIMARY KEY, amount integer, balance integer) PARTITION BY LIST (id);
CREATE TABLE t1 (balance integer, amount integer, id integer NOT NULL);
ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);
CREATE TABLE t2 PARTITION OF t DEFAULT;
CREATE TRIGGER decide BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION decide();
SELECT around('SELECT', 'SELECT', :right);
SELECT leaves(:'retry', :right);
SELECT leaves($$INSERT INTO total SELECT 'k' || id, ADD FROM src ON CONFLICT DO NOTHING$$, '; a70 k140 k270');

-- Discarded rows take no memory, also under a savepoint.
CREATE TABLE only_one (n integer PRIMARY KEY, r integer);
INSERT INTO only_one VALUES (1);
BEGIN;
SAVEPOINT retries;
INSERT INTO only_one SELECT 1, add(1, 'm') FROM generate_series(1, 50000) ON CONFLICT DO NOTHING;
SELECT total_bytes < 100000 FROM pg_backend_memory_contexts WHERE name = 'TopTransactionContext';
COMMIT;

-- A discarded row expires no state, moves no clock and is not counted.  Its key may stay locked.
CREATE TABLE ended (value text);
SELECT stream_state.create_store('seen', 'k text', 'text', '5 min', clock => 'event', expired_to => 'ended');
CREATE TABLE visits (id integer PRIMARY KEY, trail text);
INSERT INTO visits
SELECT id, state_transform(keyed('seen', k), id::text, current(''::text) || id, event_time => pg_temp.at(m))
FROM (VALUES (1, 'a', 0), (1, 'a', 60), (2, 'a', 1), (2, 'a', 0), (2, 'b', 0), (2, 'a', NULL), (3, 'a', 10), (3, 'a', 20)) v (id, k, m)
ON CONFLICT DO NOTHING RETURNING *;
SELECT k, value, updated_at FROM seen;
TABLE ended;
SELECT events, skipped, late, expired, keys FROM stream_state.stats WHERE store = 'seen'::regclass;

-- Nor does a retry write anything.
SELECT changelog_bytes AS before FROM stream_state.stats WHERE store = 'seen'::regclass \gset
INSERT INTO visits VALUES (3, previous_value(keyed('seen', 'a'), 'x'::text, event_time => pg_temp.at(11))) ON CONFLICT DO NOTHING;
SELECT changelog_bytes - :before FROM stream_state.stats WHERE store = 'seen'::regclass;

-- A retry is late, but a store that refuses late events does so only for a row that stays.
SELECT stream_state.alter_store('seen', late => 'error');
\set visit 'previous_value(keyed(''seen'', ''a''), ''x''::text, event_time => pg_temp.at(0))'
INSERT INTO visits VALUES (1, :visit) ON CONFLICT DO NOTHING;
INSERT INTO visits VALUES (1, :visit), (4, :visit) ON CONFLICT DO NOTHING;
SELECT count(*) FROM visits;

-- A value that was held for a discarded row is taken back, and so is the queue's clock.
SELECT stream_state.create_delay('held', 'integer', '5 min', clock => 'event');
SELECT stream_state.create_delay('later', 'integer', '1 hour', release_to => 'ended');
CREATE FUNCTION hold(v integer, minutes float8) RETURNS text LANGUAGE sql AS $$
    SELECT count(*) FROM delay('later', v);
    SELECT string_agg(r::text, ' ') FROM delay('held', v, pg_temp.at(minutes)) r;
$$;
TRUNCATE visits;
INSERT INTO visits VALUES (1, hold(1, 0)), (1, hold(-1, 4)), (2, hold(2, 1)) ON CONFLICT DO NOTHING;
SELECT (SELECT array_agg(value ORDER BY id) FROM held), (SELECT array_agg(value ORDER BY id) FROM later), (SELECT value FROM held_clock);
INSERT INTO visits VALUES (2, hold(-2, 5)) ON CONFLICT DO NOTHING;
INSERT INTO visits VALUES (3, hold(3, 5)), (3, hold(-3, 5)) ON CONFLICT DO NOTHING RETURNING *;
SELECT array_agg(value ORDER BY id) FROM held;

-- The caller needs no right to delete from the queue.
CREATE ROLE regress_sender;
GRANT USAGE ON SCHEMA live_conflict TO regress_sender;
GRANT INSERT ON later, visits TO regress_sender;
SET ROLE regress_sender;
INSERT INTO visits VALUES (3, (SELECT count(*) FROM delay('later', -4))) ON CONFLICT DO NOTHING;
RESET ROLE;
SELECT array_agg(value ORDER BY id) FROM later;

-- One statement that meets 1,000 expired keys delivers them in one subtransaction.
TRUNCATE seen, ended;
INSERT INTO seen SELECT k::text, 'old', pg_temp.at(0) FROM generate_series(1, 1000) k;
CREATE FUNCTION renew(k integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM previous_value(keyed('seen', k::text), 'new'::text, event_time => pg_temp.at(6));
END $$;
SELECT count(*) FROM generate_series(1, 1000) k, renew(k);
SELECT count(*), count(DISTINCT xmin::text) FROM ended;

-- So do its deferred triggers, also if one rolls back or fires the others.  Key 1 is left alone.
TRUNCATE seen, ended;
INSERT INTO seen SELECT k::text, 'old', pg_temp.at(0) FROM generate_series(1, 1000) k;
CREATE TABLE renewals (k integer);
CREATE FUNCTION renew_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.k > 1 THEN
        PERFORM renew(NEW.k);
    END IF;
    IF NEW.k IN (1, 500, 1000) THEN
        BEGIN
            PERFORM renew(1);
            SET CONSTRAINTS stream_state.upkeep IMMEDIATE;
            RAISE division_by_zero;
        EXCEPTION WHEN division_by_zero THEN
        END;
    END IF;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER renew AFTER INSERT ON renewals INITIALLY DEFERRED
FOR EACH ROW EXECUTE FUNCTION renew_row();
INSERT INTO renewals SELECT generate_series(1, 1000);
SELECT count(*), count(DISTINCT xmin::text) FROM ended;

-- A sweep delivers a key's state after the earlier one that the same statement has ended.
CREATE FUNCTION renew_and(statement text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE seen, ended;
    INSERT INTO seen VALUES ('1', 'old', pg_temp.at(0));
    PERFORM renew(1);
    EXECUTE statement;
END $$;
SELECT renew_and($$SELECT stream_state.sweep('seen', pg_temp.at(60))$$);
SELECT string_agg(value, ' ' ORDER BY ctid) FROM ended;

-- A waiting state goes where expired_to has been moved or renamed to.  Without one, it goes to the
-- former table, unless that has been dropped.
CREATE TABLE other (value text);
BEGIN;
SELECT renew_and('ALTER TABLE ended RENAME TO former; ALTER TABLE other RENAME TO ended');
SELECT (TABLE former) AS former, (TABLE ended) AS namesake;
ROLLBACK;
BEGIN;
SELECT renew_and($$DROP TABLE later CASCADE; SELECT stream_state.alter_store('seen', expired_to => 'other'); DROP TABLE ended$$);
TABLE other;
ROLLBACK;
BEGIN;
SELECT renew_and('DROP FOREIGN TABLE seen');
TABLE ended;
ROLLBACK;
BEGIN;
SELECT renew_and('DROP FOREIGN TABLE seen; ALTER TABLE ended ADD CHECK (false)');
SELECT count(*) FROM ended;
ROLLBACK;
SELECT renew_and('DROP FOREIGN TABLE seen; DROP TABLE later, ended');

-- Another statement's event is still counted, and moves the clock, after one that changed nothing.
SELECT stream_state.create_store('level', 'k text', 'integer', '5 min', clock => 'event');
INSERT INTO level VALUES ('a', 1, pg_temp.at(0));
CREATE FUNCTION both_keys() RETURNS text LANGUAGE sql AS $$
    SELECT state_transform(keyed('level', 'a'), 1, 1, event_time => NULL::timestamptz);
    INSERT INTO audit VALUES (state_transform(keyed('level', 'b'), 1, 1, event_time => pg_temp.at(50))) RETURNING '';
$$;
INSERT INTO visits VALUES (3, both_keys()) ON CONFLICT DO NOTHING;
SELECT events, skipped FROM stream_state.stats WHERE store = 'level'::regclass;

-- The row's own events leave the clock where it was, also if an exception block took back the last.
CREATE FUNCTION move_twice() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM previous_value(keyed('level', 'b'), 1, event_time => pg_temp.at(51));
    BEGIN
        PERFORM previous_value(keyed('level', 'b'), 1, event_time => pg_temp.at(52));
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN RETURN '';
    END;
END $$;
INSERT INTO visits VALUES (3, move_twice()) ON CONFLICT DO NOTHING;
SELECT previous_value(keyed('level', 'c'), 1, event_time => now() + '1 day');
SELECT updated_at = pg_temp.at(50) FROM level WHERE k = 'c';

SET client_min_messages = warning;
DROP SCHEMA live_conflict CASCADE;
DROP ROLE regress_sender;
