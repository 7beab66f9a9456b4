-- What a user of the first release may have in a database: each kind of store, queue and target,
-- and objects of the user's own that depend on the extension's.  This file must run unchanged on
-- that release and on the current version.
--
-- Each procedure named feed_* sends more events, and records them in ordinary tables in the same
-- transaction.  differences() compares what the extension holds with those tables.

\ir twins.sql

CREATE SEQUENCE tick;
CREATE FUNCTION time_of(tick bigint) RETURNS timestamptz IMMUTABLE
RETURN to_timestamp(1600000000 + tick);

-- A store for each kind, clock and durability.  Its live calls must give the window form's results.

CREATE TABLE operators (kind text, value text, live text, window_form text);
INSERT INTO operators VALUES
    ('value', 'bigint', 'state_transform(%s, n, current(0::bigint) + n %s)', 'sum(n)'),
    ('transition', 'int', 'transition_value(%s, (n / 100 %% 3)::int, threshold_count => 2 %s)',
     'transition_value((n / 100 % 3)::int, time_of(n), threshold_count => 2)'),
    ('union_memo', NULL, $$union_memo(%s, 'm' || n %% 7, n %s)$$, $$union_memo('m' || n % 7, n)$$);

CREATE VIEW stores AS
SELECT concat_ws('_', kind, clock, CASE WHEN NOT durable THEN 'unlogged' END) AS name, *
FROM operators, unnest('{server,event}'::text[]) clock, unnest('{t,f}'::boolean[]) durable;

SELECT stream_state.create_store(name, 'k int', value, kind => kind, clock => clock,
                                 durable => durable)
FROM stores;

CREATE TABLE results (store text, k int, n bigint, result text);

CREATE PROCEDURE feed_stores() LANGUAGE plpgsql AS $$
DECLARE
    store stores;
BEGIN
    FOR store IN TABLE stores LOOP
        EXECUTE format(
            'INSERT INTO results SELECT $1, k, n, %s
             FROM (SELECT i %% 3 AS k, nextval(''tick'') AS n FROM generate_series(1, 9) i) s
             ORDER BY n',
            format(store.live, format('keyed(%L, k)', store.name),
                   CASE store.clock WHEN 'event' THEN ', event_time => time_of(n)' END))
        USING store.name;
    END LOOP;
END $$;

-- Stores with each setting.  "1 day" was the default max_ahead, and is stored like a default.

CREATE TABLE ended (k int CONSTRAINT picky CHECK (k % 10 <> 2), value int);
SELECT stream_state.create_store('timers', 'k int', 'int', ttl => '1 hour', expired_to => 'ended'),
       stream_state.create_store('visits', 'k int', 'int', ttl => '1 hour', expired_to => 'ended',
                                 clock => 'event'),
       stream_state.create_store('skips', 'k int', 'int', clock => 'event', late => 'skip',
                                 max_ahead => '1 day'),
       stream_state.create_store('refuses', 'k int', 'int', clock => 'event', late => 'error',
                                 max_ahead => '1 day'),
       stream_state.create_store('patient', 'k int', 'int', clock => 'event', max_ahead => '3 hours'),
       stream_state.create_store('unbounded', 'k int', 'int', clock => 'event', max_ahead => NULL),
       stream_state.create_store('ordinary', 'k int', 'int', clock => 'event');

-- Live calls in a trigger and in a default.

SELECT stream_state.create_store('balance', 'account text', 'numeric(12,2)'),
       stream_state.create_store('serial', value => 'int');
CREATE TABLE payments (
    id bigint PRIMARY KEY, account text, amount numeric, balance numeric,
    serial int DEFAULT state_transform(keyed('serial'), 1, current(0) + 1));
CREATE FUNCTION book() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.balance := state_transform(keyed('balance', NEW.account), NEW.amount,
                                   current(0.0) + NEW.amount);
    RETURN NEW;
END $$;
CREATE TRIGGER book BEFORE INSERT ON payments FOR EACH ROW EXECUTE FUNCTION book();

CREATE PROCEDURE feed_payments() LANGUAGE sql AS $$
    INSERT INTO payments SELECT nextval('tick'), 'a' || i % 2, i / 4.0 FROM generate_series(1, 5) i
$$;

-- A queue for each clock, with and without release_to.  Every value sent is held or received.

CREATE TABLE sent (value bigint);
CREATE TABLE received (value bigint CONSTRAINT picky CHECK (value <> -2));
SELECT stream_state.create_delay('event_returns', 'bigint', '3 s', clock => 'event'),
       stream_state.create_delay('event_delivers', 'bigint', '3 s', clock => 'event',
                                 release_to => 'received'),
       stream_state.create_delay('server_returns', 'bigint', '1 day'),
       stream_state.create_delay('server_delivers', 'bigint', '1 day', release_to => 'received');
CREATE VIEW held AS
SELECT value, due_at FROM event_returns UNION ALL SELECT value, due_at FROM event_delivers UNION ALL
SELECT value, due_at FROM server_returns UNION ALL SELECT value, due_at FROM server_delivers;

CREATE PROCEDURE send(queue regclass, value bigint, delay interval = NULL) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO sent VALUES (value);
    EXECUTE format('INSERT INTO received SELECT delay($1, $2, delay => $3 %s)',
                   CASE WHEN queue::text LIKE 'event%' THEN ', event_time => time_of($2)' END)
    USING queue, value, delay;
END $$;

CREATE PROCEDURE feed_queues() LANGUAGE plpgsql AS $$
DECLARE
    queue regclass;
    value bigint;
BEGIN
    FOREACH queue IN ARRAY '{event_returns,event_delivers,server_returns,server_delivers}'::text[] LOOP
        FOR i IN 1..5 LOOP
            value := nextval('tick');
            CALL send(queue, value);
        END LOOP;
    END LOOP;
END $$;

-- An immediate target that a foreign key refers to, and a deferred one, on a partitioned source.

CREATE TABLE orders (id bigint, customer int, amount int) PARTITION BY HASH (id);
CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE orders_1 PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX ON orders (customer, id);
CREATE VIEW totals AS
SELECT id, customer, sum(amount) OVER w AS total, lag(amount) OVER w AS previous,
       row_number() OVER w AS position,
       state_transform(0, current(0) / 2 + amount) OVER w AS smoothed,
       transition_value(amount > 5, to_timestamp(id), threshold_count => 2) OVER w AS high,
       union_memo(mod(amount, 3)::text, amount) OVER w AS memo
FROM orders WINDOW w AS (PARTITION BY customer ORDER BY id ROWS UNBOUNDED PRECEDING);
SELECT stream_state.materialize('totals', 'totals_now'),
       stream_state.materialize('totals', 'totals_later', deferred => true);
ALTER TABLE totals_now ADD PRIMARY KEY (id);
CREATE TABLE notes (id bigint REFERENCES totals_now ON DELETE CASCADE);

CREATE PROCEDURE feed_orders() LANGUAGE sql AS $$
    INSERT INTO orders SELECT nextval('tick'), i % 3, i FROM generate_series(1, 12) i;
    INSERT INTO notes SELECT max(id) FROM orders WHERE customer = 0
$$;

-- A late row, a changed one and a deleted one.
CREATE PROCEDURE feed_corrections() LANGUAGE sql AS $$
    INSERT INTO orders VALUES (-nextval('tick'), 1, 7);
    UPDATE orders SET amount = amount + 1 WHERE id = (SELECT min(id) FROM orders WHERE customer = 2);
    DELETE FROM orders WHERE id = (SELECT max(id) FROM orders WHERE customer = 1)
$$;

-- An upgrade script must get by without dropping what these depend on.

CREATE VIEW store_sizes AS SELECT store, keys, changelog_bytes FROM stream_state.stats;
CREATE VIEW backlog AS SELECT target, changes_pending FROM stream_state.view_stats;
GRANT SELECT ON balance, totals_now, event_returns TO reader;
COMMENT ON FOREIGN TABLE balance IS 'in euros';

CREATE FUNCTION unequal(a text, b text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT d || '' is only in '' || %1$L FROM ((%1$s) EXCEPT ALL (%2$s)) d UNION ALL
         SELECT d || '' is only in '' || %2$L FROM ((%2$s) EXCEPT ALL (%1$s)) d
         LIMIT 3', a, b);
END $$;

-- The deferred target is left out, since it lags until it is refreshed.
CREATE FUNCTION differences() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT twins.differences()
    UNION ALL
    SELECT unequal(format('SELECT n, result FROM results WHERE store = %L', name),
                   format('SELECT n, (%s OVER (PARTITION BY k ORDER BY n))::text
                           FROM results WHERE store = %L', window_form, name))
    FROM stores
    UNION ALL
    SELECT unequal('SELECT id, balance, serial FROM payments',
                   'SELECT id, sum(amount) OVER (PARTITION BY account ORDER BY id),
                           rank() OVER (ORDER BY id) FROM payments')
    UNION ALL
    SELECT unequal('TABLE sent', 'SELECT value FROM held UNION ALL TABLE received')
    UNION ALL
    SELECT unequal('TABLE totals', 'TABLE totals_now')
    UNION ALL
    SELECT unequal('TABLE notes', 'SELECT id FROM orders WHERE customer = 0 AND amount = 12')
$$;

CREATE PROCEDURE feed_all() LANGUAGE sql AS $$
    CALL twins.change();
    CALL feed_stores();
    CALL feed_payments();
    CALL feed_queues();
    CALL feed_orders();
    CALL feed_corrections()
$$;

-- Leave changelogs with a compaction and writes after it, and the deferred target with a backlog.
CALL feed_all();
SELECT stream_state.compact(name) FROM stores;
SELECT stream_state.refresh('totals_later');
CALL feed_all();
