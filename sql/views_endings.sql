-- Upkeep at the end of a statement and of a transaction, and when either fails.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
CREATE TABLE feed (k int, id int, pad text);
CREATE INDEX ON feed (k);
CREATE VIEW ranks AS SELECT k, id, pad, row_number() OVER (PARTITION BY k ORDER BY id) FROM feed;
SELECT count(stream_state.materialize('ranks', 'ranks' || g)) FROM generate_series(1, 6) g;

-- Running out of temporary space is one ordinary error, after which the space is free again.
BEGIN;
SET LOCAL work_mem = '64kB';
SET LOCAL temp_file_limit = '1MB';
SAVEPOINT s;
\set VERBOSITY sqlstate
INSERT INTO feed SELECT 1, g, repeat('x', 200) FROM generate_series(1, 10000) g;
\set VERBOSITY default
ROLLBACK TO s;
SELECT left(pg_temp.try($$INSERT INTO feed SELECT 1, g, repeat('x', 200) FROM generate_series(1, 10000) g$$), 5);
SELECT count(*) FROM generate_series(1, 40000);
INSERT INTO feed VALUES (1, 1);
COMMIT;
SELECT pg_temp.after('');

-- The same in a trigger that catches the error, while its own statement's rows wait for upkeep.
DROP TABLE ranks2, ranks3, ranks4, ranks5, ranks6;
CREATE FUNCTION flood() RETURNS trigger LANGUAGE plpgsql SET temp_file_limit = '300kB' AS $$
BEGIN
  INSERT INTO feed SELECT 3, g, repeat('x', 200) FROM generate_series(1, 3000) g;
  RETURN NULL;
EXCEPTION WHEN configuration_limit_exceeded THEN
  RAISE WARNING 'caught';
  RETURN NULL;
END $$;
CREATE TRIGGER z AFTER INSERT ON feed FOR EACH ROW WHEN (new.k = 2 AND new.id = 1) EXECUTE FUNCTION flood();
SET work_mem = '64kB';
SELECT pg_temp.after('INSERT INTO feed VALUES (2, 1), (2, 2)');
SELECT count(*) FROM ranks1;
RESET work_mem;
DROP FUNCTION flood CASCADE;

-- A target's trigger may leave a cursor open, also where upkeep waits for the commit.
CREATE TABLE fired (id int);
CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  c refcursor;
BEGIN
  OPEN c FOR SELECT 1;
  INSERT INTO fired VALUES (new.id);
  RETURN NULL;
END $$;
CREATE TRIGGER fire AFTER INSERT ON ranks1 FOR EACH ROW EXECUTE FUNCTION fire();
\set as_dump 'SET LOCAL check_function_bodies = off; SELECT FROM set_config(''search_path'', '''', true)'
BEGIN;
:as_dump;
SET CONSTRAINTS ALL IMMEDIATE;
COPY public.feed (k, id) FROM stdin;
1	10
\.
SELECT count(*) FROM public.fired;
-- Upkeep under this savepoint would be undone, and the row kept.
SAVEPOINT s;
SET CONSTRAINTS ALL IMMEDIATE;
ROLLBACK TO s;
SAVEPOINT t;
SET CONSTRAINTS ALL IMMEDIATE;
RELEASE t;
COMMIT;
SELECT pg_temp.after(''), array_agg(id) FROM fired;

-- Deferred triggers and held cursors write sources during the commit.
CREATE FUNCTION put(int) RETURNS int LANGUAGE sql AS 'INSERT INTO public.feed VALUES (1, $1) RETURNING id';
CREATE FUNCTION put_later() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.put(new.id + 1); RETURN NULL; END';
CREATE CONSTRAINT TRIGGER later AFTER INSERT ON feed INITIALLY DEFERRED
FOR EACH ROW WHEN (new.id = 20) EXECUTE FUNCTION put_later();
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT put(22);
:as_dump;
COPY public.feed (k, id) FROM stdin;
1	20
\.
COMMIT;
CLOSE held;
SELECT pg_temp.after(''), array_agg(id ORDER BY id) FROM fired;

-- If nothing has applied the rows by the commit, it fails.
BEGIN;
CREATE OR REPLACE FUNCTION stream_state.run_upkeep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
:as_dump;
COPY public.feed (k, id) FROM stdin;
1	25
\.
COMMIT;
SELECT pg_temp.after(''), count(*) FROM feed WHERE id = 25;

-- A target's rows are a replica's own, so ordinary triggers fire; but not if a restore is the replica.
TRUNCATE fired;
SET session_replication_role = replica;
INSERT INTO feed VALUES (1, 30);
SHOW session_replication_role;
BEGIN;
:as_dump;
COPY public.feed (k, id) FROM stdin;
1	31
\.
COMMIT;
-- So are the rows that a store or a queue delivers.
CREATE TABLE ended (id int, value int);
CREATE FUNCTION note_value() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired VALUES (new.value); RETURN NULL; END';
CREATE TRIGGER note AFTER INSERT ON ended FOR EACH ROW EXECUTE FUNCTION note_value();
SELECT stream_state.create_store('brief', key => 'id int', value => 'int', ttl => '1 hour', clock => 'event', expired_to => 'ended');
BEGIN;
SELECT state_transform(keyed('brief', 1), 32, 33, event_time => '2024-01-01');
SELECT state_transform(keyed('brief', 1), 34, 35, event_time => '2024-01-02');
COMMIT;
SELECT stream_state.create_delay('held', 'int', '1 hour', release_to => 'ended');
SELECT delay('held', 36, delay => '0');
RESET session_replication_role;
SELECT pg_temp.after(''), array_agg(id ORDER BY id) FROM fired;

-- Upkeep follows the triggers that a foreign key's action queues behind it: they see the 9 old rows.
CREATE TABLE owners (k int PRIMARY KEY);
INSERT INTO owners VALUES (1), (2);
ALTER TABLE feed ADD FOREIGN KEY (k) REFERENCES owners ON DELETE CASCADE;
CREATE FUNCTION count_ranks() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE WARNING '% rows', (SELECT count(*) FROM ranks1); RETURN NULL; END $$;
CREATE TRIGGER z AFTER DELETE ON feed FOR EACH ROW WHEN (old.k = 2) EXECUTE FUNCTION count_ranks();
WITH gone AS (DELETE FROM owners WHERE k = 2) INSERT INTO feed VALUES (1, 40);
SELECT pg_temp.after(''), count(*) FROM ranks1;

SELECT stream_state.drop_store('brief');
DROP TABLE held, ranks1, feed, fired, ended, owners CASCADE;
DROP FUNCTION fire, put, put_later, note_value, count_ranks;
