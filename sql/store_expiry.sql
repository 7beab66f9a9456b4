-- Expiry as SQL sees it.  The worker's part is in the TAP tests.
\set SHOW_CONTEXT never
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE TABLE ended (k text, value int CHECK (value > 0), updated_at timestamptz, expired_at timestamptz,
    id int GENERATED ALWAYS AS IDENTITY);

-- On the server's clock, what is due is gone at once, and whatever replaces it delivers it.
SELECT stream_state.create_store('wall', key => 'k text', value => 'int', ttl => '1 hour', expired_to => 'ended');
BEGIN;
INSERT INTO wall VALUES ('due', 1, '2020-01-01'), ('also', 2, '2020-01-02'), ('fresh', 3, NULL);
SELECT k FROM wall;
SELECT k FROM wall WHERE k = 'due';
UPDATE wall SET value = 0 WHERE k = 'due' RETURNING k;
DELETE FROM wall WHERE k = 'due' RETURNING k;
INSERT INTO wall VALUES ('due', 4);
SELECT k, value, updated_at, expired_at FROM ended;
SELECT stream_state.sweep('wall');
SELECT stream_state.sweep('wall');
SELECT k FROM ended ORDER BY id;
COMMIT;
SELECT stream_state.sweep('wall', now() + '2 hours');
SELECT keys, expired FROM stream_state.stats WHERE store = 'wall'::regclass;
TRUNCATE ended;

-- On event time, a state is due once more than the ttl has passed.  One with no time never is.
SELECT stream_state.create_store('stream', key => 'k text', value => 'int', ttl => '1 hour', clock => 'event',
    expired_to => 'ended');
INSERT INTO stream VALUES ('a', 1, '2020-01-01 00:00'), ('b', 2, '2020-01-01 00:30'), ('seed', 3, NULL);
SELECT stream_state.sweep('stream');
SELECT stream_state.sweep('stream', '2020-01-01 01:00');
BEGIN;
SELECT stream_state.sweep('stream', 'infinity');
ROLLBACK;
SELECT stream_state.sweep('stream', '2020-01-01 01:00:00.000001');
SELECT k, updated_at FROM stream ORDER BY k;
SELECT k, expired_at FROM ended;

-- A row that the table rejects holds up no other, survives a compaction, and arrives once.
INSERT INTO stream VALUES ('bad', -1, '2020-01-01'), ('c', 4, '2020-01-01');
SELECT stream_state.sweep('stream', '2020-01-02');
INSERT INTO stream VALUES ('bad', 5, '2020-01-03');
SELECT stream_state.compact('stream');
SELECT k FROM ended ORDER BY k;
BEGIN;
ALTER TABLE ended DROP CONSTRAINT ended_value_check;
SELECT stream_state.sweep('stream', '2020-01-02');
COMMIT;
SELECT stream_state.sweep('stream', '2020-01-02');
SELECT k, value FROM ended ORDER BY k;

-- A time that SQL writes is an event time like any other.
SELECT stream_state.create_store('brief', key => 'k int', value => 'int', ttl => '1 ms', clock => 'event',
                                 grace => '0');
INSERT INTO brief VALUES (1, 1, '2020-01-01'), (2, 2, '2020-01-02');
DO $$
BEGIN
    FOR i IN 1 .. 600 LOOP
        PERFORM stream_state.sweep('brief'), pg_sleep(0.05);
        EXIT WHEN (SELECT count(*) FROM brief) < 2;
    END LOOP;
END $$;
SELECT k FROM brief;
DROP FOREIGN TABLE brief;

-- A longer ttl, or none, keeps what is alive and does not bring back what was due.
TRUNCATE ended;
SELECT stream_state.create_store('eased', key => 'k text', value => 'int', ttl => '1 hour', expired_to => 'ended');
BEGIN;
INSERT INTO eased VALUES ('alive', 1, now()), ('due', 2, now() - interval '2 hours');
SELECT stream_state.alter_store('eased', ttl => '1 day');
INSERT INTO eased VALUES ('due later', 3, now() - interval '25 hours');
ALTER FOREIGN TABLE eased OPTIONS (DROP ttl);
COMMIT;
SELECT k FROM eased;
SELECT k, extract(epoch FROM expired_at - updated_at)::int / 3600 AS hours FROM ended ORDER BY k;
DROP FOREIGN TABLE eased;

-- The table is found by identity, not by name.
CREATE SCHEMA alerts CREATE TABLE moved (k text);
SELECT stream_state.alter_store('wall', expired_to => 'alerts.moved');
INSERT INTO wall VALUES ('first', 1);
SELECT stream_state.sweep('wall', 'infinity');
ALTER SCHEMA alerts RENAME TO old_alerts;
CREATE SCHEMA alerts CREATE TABLE moved (k text);
INSERT INTO wall VALUES ('second', 1);
SELECT stream_state.sweep('wall', 'infinity');
SELECT k FROM old_alerts.moved ORDER BY k;

-- Sweeping many keys gives their memory back.
SELECT stream_state.alter_store('stream', expired_to => NULL);
INSERT INTO stream SELECT g, g, timestamptz '2020-02-01' + g * interval '1 s' FROM generate_series(1, 50000) g;
SELECT bytes AS full FROM stream_state.stats WHERE store = 'stream'::regclass \gset
SELECT stream_state.sweep('stream', timestamptz '2020-02-01 01:00' + interval '20001 s');
SELECT min(value), count(*) FROM stream WHERE k <> 'seed';
SELECT stream_state.sweep('stream', 'infinity');
SELECT keys, bytes < :full / 20 AS freed FROM stream_state.stats WHERE store = 'stream'::regclass;

DROP FOREIGN TABLE wall, stream;
DROP TABLE ended, alerts.moved, old_alerts.moved;
DROP SCHEMA alerts, old_alerts;
