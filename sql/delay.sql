SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
CREATE FUNCTION at(seconds float8) RETURNS timestamptz RETURN to_timestamp(seconds);

SELECT stream_state.create_delay('q', 'bigint', '60 s', clock => 'event');

-- A value is due once the latest time is at or past its own time plus the delay.
SELECT delay('q', 1, at(0));
SELECT delay('q', 2, at(30));
SELECT delay('q', 3, at(61));
TABLE q;

\pset format unaligned
\pset tuples_only on
SELECT delay('q', 4, at(89.999999));
SELECT delay('q', 5, at(90));

-- A late value that is due already passes; the others come by due time, then by arrival.
SELECT delay('q', 6, at(30));
SELECT delay('q', 7, at(61));
SELECT delay('q', 8, at(90), delay => '1 s');
SELECT delay('q', 9, at(130), delay => '-9 s');

-- The latest time outlives the values that set it: 10 is due at 130, and 11 is not.
SELECT stream_state.flush_delay('q', NULL::int);
SELECT delay('q', 10, at(70));
SELECT delay('q', 11, at(71));

-- A rollback holds values again, and turns the clock back.
BEGIN;
SAVEPOINT s;
SELECT delay('q', 12, at(1000));
ROLLBACK TO s;
SELECT delay('q', 13, at(130));
ROLLBACK;
SELECT value FROM q;

-- Cancelling, and rows written by hand to a time that the clock has passed.
SELECT delay('q', 14, at(130));
SELECT delay('q', 15, at(130));
DELETE FROM q WHERE value = 11;
UPDATE q SET due_at = at(5) WHERE value = 15;
INSERT INTO q (value, event_time, due_at) VALUES (16, at(0), at(4));
SELECT delay('q', NULL::int, at(130));
SELECT v IS NULL FROM delay('q', 17, at(190), '0') v;

-- An event from the far future is held, but releases nothing.
SELECT delay('q', 18, at(200));
SELECT delay('q', v, '2999-01-01') FROM generate_series(19, 20) v;
SELECT delay('q', 21, at(260));
SELECT stream_state.flush_delay('q');

-- The usual delay is a column's default.
ALTER TABLE q ALTER delay SET DEFAULT '0';
SELECT delay('q', 22, at(260));

-- Event times that are missing or unusable.
SELECT delay('q', v, NULL) FROM generate_series(1, 2) v;
SELECT delay('q', 1);
SELECT delay('q', 1, 'infinity');
SELECT delay('q', 1, at(0), '1000000 years');

-- The server's clock, without release_to.
SELECT stream_state.create_delay('"Later On"', 'varchar(3)', '1 hour');
SELECT delay('"Later On"', 'a');
SELECT delay('"Later On"', 'b', delay => '0');
SELECT delay('"Later On"', 'c', delay => '1 us');
SELECT pg_sleep(0.001);
SELECT delay('"Later On"', 'd', delay => '0');
SELECT value FROM "Later On";
SELECT delay('"Later On"', 'e', now());
SELECT delay('"Later On"', 'long', delay => '0');

-- Types: literals need no cast, and no value is changed on its way out.
SELECT delay('q', true, at(0));
SELECT stream_state.create_delay('amounts', 'numeric(4,1)', '1 s', 'event');
SELECT delay('amounts', 1.26, at(0));
SELECT delay('amounts', 2, at(1));
SELECT delay('amounts', 2.0, at(1));
SELECT stream_state.create_delay('words', 'text', '1 s', 'event');
SELECT delay('words', repeat('x', 64), at(0));
SELECT delay('words', 'cut short'::name, at(1));
SELECT length(delay('words', 'whole'::varchar, at(1)));
SELECT stream_state.create_delay('documents', 'jsonb', '1 s', 'event');
SELECT delay('documents', '{"a":1}', at(0));
SELECT delay('documents', (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 50000) n), at(1));
SELECT jsonb_array_length(delay('documents', NULL::jsonb, at(2)));

-- With release_to, a value that passes at once or is flushed goes there and is not returned.
CREATE TYPE reading AS (sensor text, value int);
CREATE TABLE released (n serial, value int, sensor text, due_at timestamptz, held_at timestamptz);
SELECT stream_state.create_delay('readings', 'reading', '1 hour', release_to => 'released');
SELECT delay('readings', ROW('a', 1)::reading, delay => '2 hours');
SELECT delay('readings', ROW('b', 2)::reading);
SELECT delay('readings', ROW('c', 3)::reading, delay => '0');
SELECT stream_state.flush_delay('readings');
SELECT sensor, value, due_at - held_at FROM released ORDER BY n;

-- A trigger on release_to can feed another queue.
CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN PERFORM delay('"Later On"', NEW.sensor); RETURN NULL; END $$;
CREATE TRIGGER pass_on AFTER INSERT ON released FOR EACH ROW EXECUTE FUNCTION pass_on();
SELECT delay('readings', ROW('z', 4)::reading, delay => '0');
SELECT value FROM "Later On" ORDER BY id;

-- A deferred constraint of release_to is checked at once, and stays deferred for the caller.
CREATE TABLE known (value int PRIMARY KEY);
CREATE TABLE checked (value int REFERENCES known INITIALLY DEFERRED UNIQUE INITIALLY DEFERRED);
INSERT INTO known VALUES (1), (2);
SELECT stream_state.create_delay('checks', 'int', '1 hour', release_to => 'checked');
BEGIN;
SELECT delay('checks', 1, delay => '0');
SELECT delay('checks', 2);
SELECT stream_state.flush_delay('checks');
INSERT INTO checked VALUES (3);
INSERT INTO known VALUES (3);
COMMIT;
SELECT delay('checks', 4, delay => '0');
TABLE checked;

-- A delivery leaves the caller's choice of constraints, and its pending checks, as they were.
CREATE TABLE spread (value int REFERENCES known DEFERRABLE) PARTITION BY LIST (value);
CREATE TABLE spread_all PARTITION OF spread DEFAULT;
SELECT stream_state.create_delay('spreads', 'int', '0', release_to => 'spread');
BEGIN;
SET CONSTRAINTS ALL IMMEDIATE;
INSERT INTO known VALUES (5);
SELECT delay('checks', 5, delay => '0');
INSERT INTO checked VALUES (6);
ROLLBACK;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
INSERT INTO spread VALUES (7);
SELECT delay('spreads', 1);
INSERT INTO spread VALUES (8);
INSERT INTO known VALUES (7), (8);
COMMIT;
BEGIN;
SET CONSTRAINTS ALL DEFERRED;
SELECT delay('spreads', 9);
ROLLBACK;
TABLE spread;
DROP TABLE checks, checked, spreads, spread, known;

BEGIN READ ONLY;
SELECT delay('q', 1, at(0));
ROLLBACK;

DROP TABLE q, "Later On", amounts, words, documents, readings, released;
DROP TYPE reading;
DROP FUNCTION at, pass_on;
