-- What a store does about time: late events, max_ahead, its counters, and expiry found by a call.
\set ECHO none
\i sql/lib/expect.sql
\set ECHO all
CREATE SCHEMA live_time;
SET search_path = live_time, public;
CREATE TABLE ended (k text, value integer, updated_at timestamptz, expired_at timestamptz);
SELECT stream_state.create_store('counts', 'k text', 'integer', '5 min', clock => 'event', expired_to => 'ended');
CREATE FUNCTION count_at(k text, t timestamptz) RETURNS integer LANGUAGE sql
RETURN state_transform(keyed('counts', k), 1, current(1) + 1, event_time => t);
CREATE FUNCTION counts_are(k text, minutes float8[], expected text) RETURNS text LANGUAGE sql
RETURN pg_temp.expect_once(format('SELECT count_at(%L, pg_temp.at(m)) FROM unnest(%L::float8[]) m', k, minutes), expected);
CREATE VIEW counters AS
SELECT format('events %s, skipped %s, late %s, expired %s', events, skipped, late, expired)
FROM stream_state.stats WHERE store = 'counts'::regclass;

-- A tie is not late.  A late event is counted under every policy, and never moves the timer back.
SELECT counts_are('a', '{3, 3, 1, 2}', '1, 2, 3, 4');
TABLE counters;
SELECT stream_state.alter_store('counts', late => 'skip');
SELECT counts_are('a', '{3, 2, 1}', '5, -, -');
TABLE counters;
SELECT stream_state.alter_store('counts', late => 'error');
SELECT counts_are('a', '{2}', '');
TABLE counters;
SELECT k, value, updated_at FROM counts;

-- An event beyond max_ahead is refused where a late one is.
SELECT counts_are('a', '{5e7}', '');
SELECT stream_state.alter_store('counts', late => 'skip');
SELECT counts_are('a', '{5e7, 4}', '-, 6');

-- Otherwise it is applied.  During a replay it counts as happening at its key's last update or, on a
-- new key, at the store's latest event time.  So it neither ends nor freezes its key.
SELECT stream_state.alter_store('counts', late => 'apply');
SELECT counts_are('a', '{5e7, 5e7, 5}', '7, 8, 9');
SELECT counts_are('b', '{5e7, 6, 12}', '1, 2, 1');
SELECT events, skipped, late, ahead FROM stream_state.stats WHERE store = 'counts'::regclass;
TRUNCATE counts, ended;

-- When the store is up to date, it counts as happening now.  The default limit is 15 minutes.
SELECT stream_state.create_store('recent', 'k text', 'integer', '30 min', clock => 'event');
CREATE FUNCTION first_seen(k text, t timestamptz) RETURNS boolean LANGUAGE sql
RETURN state_updated(keyed('recent', k), 1, 1, false, event_time => t);
SELECT first_seen('slow', now() - interval '2 hours');
SELECT first_seen('fast', now() + '25 hours'), first_seen('fast', now() + '16 min');
SELECT updated_at BETWEEN now() - interval '10 min' AND now() FROM recent WHERE k = 'fast';
SELECT first_seen('near', now() + '14 min');
SELECT updated_at > now() FROM recent WHERE k = 'near';

-- A limit that a user sets stays, and a state that is beyond it can still be updated.
SELECT stream_state.alter_store('recent', max_ahead => '1 day');
SELECT first_seen('far', now() + '23 hours');
SELECT stream_state.alter_store('recent', max_ahead => '1 hour');
UPDATE recent SET value = 2 WHERE k = 'far' RETURNING value, updated_at > now() + '22 hours';
SELECT stream_state.alter_store('counts', max_ahead => NULL);
SELECT counts_are('e', '{5e7}', '1');
SELECT updated_at = pg_temp.at(5e7) FROM counts;
TRUNCATE counts;

-- A key's next event delivers the state that it finds expired, once, unless it rolls back or is skipped.
SELECT counts_are('a', '{0, 5}', '1, 2');
BEGIN;
SELECT counts_are('a', '{11}', '1');
SELECT count(*) FROM ended;
ROLLBACK;
SELECT state_transform(keyed('counts', 'a'), NULL::integer, 0, event_time => pg_temp.at(11));
SELECT count(*) FROM ended;
SELECT counts_are('a', '{12, 13, 14, 20, 30}', '1, 2, 3, 1, 1');
SELECT * FROM ended ORDER BY updated_at;
TRUNCATE ended;

-- That is how an accumulator's remainder is kept: what is released, ended and held adds up to what came in.
SELECT pg_temp.expect_once($$SELECT accumulate(keyed('counts', 'sum'), v, 10, true, event_time => t)
    FROM pg_temp.events('{7, 7, 9, 2}'::integer[], '{0, 1, 7, 8}')$$, '-, 10, -, 10');
SELECT (SELECT value FROM ended), (SELECT value FROM counts WHERE k = 'sum');
TRUNCATE ended;

-- On the server's clock too, whether the call or the worker gets there first.
SELECT stream_state.create_store('wall', 'k text', 'integer', '1 hour', expired_to => 'ended');
BEGIN;
INSERT INTO wall VALUES ('due', 5, now() - interval '61 min'), ('fresh', 5, now() - interval '30 min');
SELECT k, state_transform(keyed('wall', k), 1, current(1) + 1) FROM unnest('{due, fresh, due}'::text[]) k;
COMMIT;
SELECT stream_state.sweep('wall');
SELECT k, value, expired_at - updated_at FROM ended;

SET client_min_messages = warning;
DROP SCHEMA live_time CASCADE;
