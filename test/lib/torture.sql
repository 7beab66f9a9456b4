-- The stores, operations and checks of test/t/store_torture.pl.
--
-- Every operation records itself in an ordinary table, in its own transaction and while it holds its
-- key.  So that table has exactly the committed events, and "seq" gives each key's in order.

-- A number as a long text, which fills memory and weighs on merges but compresses to little.
CREATE FUNCTION padded(number bigint, hundreds int) RETURNS text IMMUTABLE
RETURN number::text || repeat(repeat(' ', 100), hundreds);
CREATE FUNCTION unpadded(padded text) RETURNS bigint IMMUTABLE RETURN split_part(padded, ' ', 1)::bigint;

-- A balance is a hash of its events, so it depends on each of them and on their order.  Even keys
-- have it as a number, and odd ones as a text whose length keeps changing.
SELECT stream_state.create_store('balances', 'k int', 'bigint'),
       stream_state.create_store('wide_balances', 'k numeric', 'text');

CREATE TABLE events (
    seq bigint GENERATED ALWAYS AS IDENTITY,
    k int,
    kind text,
    amount bigint, -- of a "delete": the state that it found
    result bigint);
CREATE INDEX ON events (k, seq);

CREATE FUNCTION mix(state bigint, amount bigint) RETURNS bigint IMMUTABLE
RETURN (state * 31 + amount) % 1000000007;

CREATE FUNCTION widen(state bigint) RETURNS text IMMUTABLE RETURN padded(state, (state % 4)::int * 60);

CREATE PROCEDURE pay(key int, amount bigint) LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    IF key % 2 = 0 THEN
        result := state_transform(keyed('balances', key), amount, mix(current(amount), amount));
    ELSE
        result := unpadded(state_transform(keyed('wide_balances', round(key, (amount % 2)::int)), widen(amount),
                                           widen(mix(unpadded(current(''::text)), amount))));
    END IF;
    INSERT INTO events (k, kind, amount, result) VALUES (key, 'pay', amount, result);
END $$;

CREATE PROCEDURE pay_many(first int, last int, amount bigint) LANGUAGE plpgsql AS $$
BEGIN
    FOR key IN first .. last LOOP
        BEGIN
            CALL pay(key, amount);
            PERFORM 1 / ((key + amount) % 7);
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;

CREATE PROCEDURE adjust(key int, amount bigint) LANGUAGE sql AS $$
    WITH even AS (UPDATE balances SET value = mix(value, amount) WHERE k = key RETURNING value),
         odd AS (UPDATE wide_balances SET value = widen(mix(unpadded(value), amount)) WHERE k = key
                 RETURNING unpadded(value))
    INSERT INTO events (k, kind, amount, result)
    SELECT key, 'update', amount, value FROM (TABLE even UNION ALL TABLE odd) changed
$$;

CREATE PROCEDURE forget(key int) LANGUAGE sql AS $$
    WITH even AS (DELETE FROM balances WHERE k = key RETURNING value),
         odd AS (DELETE FROM wide_balances WHERE k = key RETURNING unpadded(value))
    INSERT INTO events (k, kind, amount) SELECT key, 'delete', value FROM (TABLE even UNION ALL TABLE odd) gone
$$;

-- A session is the list of its visits, so what reaches "ended" shows any that is lost or doubled.
-- Long keys make the changelog grow fast enough for the worker to compact it.
CREATE TABLE ended (k text, value bigint[], updated_at timestamptz);
SELECT stream_state.create_store('sessions', 'k text', 'bigint[]', ttl => '40 ms',
                                 expired_to => 'ended');

CREATE SEQUENCE tokens;
CREATE TABLE visits (seq bigint GENERATED ALWAYS AS IDENTITY, k int, token bigint);

CREATE PROCEDURE visit(key int) LANGUAGE plpgsql AS $$
DECLARE
    token bigint[] := ARRAY[nextval('tokens')];
BEGIN
    PERFORM state_transform(keyed('sessions', rpad(key::text, 1500)), token, current(token) || token);
    INSERT INTO visits (k, token) VALUES (key, token[1]);
END $$;

CREATE FUNCTION reject_some() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF random() < 0.05 AND current_setting('torture.settling', true) IS DISTINCT FROM 'on' THEN
        RAISE 'not now';
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER reject_some BEFORE INSERT ON ended FOR EACH ROW EXECUTE FUNCTION reject_some();

-- A trip is a session on event time.  Reads see it until it is delivered.
CREATE TABLE arrived (k int, value bigint[]);
SELECT stream_state.create_store('trips', 'k int', 'bigint[]', clock => 'event', ttl => '30 ms',
                                 grace => '50 ms', expired_to => 'arrived');

CREATE TABLE legs (k int, token bigint);

CREATE PROCEDURE travel(key int) LANGUAGE plpgsql AS $$
DECLARE
    token bigint[] := ARRAY[nextval('tokens')];
BEGIN
    PERFORM state_transform(keyed('trips', key), token, current(token) || token,
                            event_time => timestamptz '2020-01-01' + token[1] * interval '1 ms');
    INSERT INTO legs VALUES (key, token[1]);
END $$;

-- Pages count their edits.  There are enough that a merge takes several steps, a commit of a range
-- becomes a run as it is, and a reload spills.
SELECT stream_state.create_store('pages', 'k int', 'text');
CREATE TABLE edits (k int PRIMARY KEY, count bigint);

-- A merge moves the longer ones, and copies the others.
CREATE FUNCTION page(k int, edits bigint) RETURNS text IMMUTABLE
RETURN padded(edits, CASE WHEN k % 8 = 0 THEN 80 ELSE 36 END);

CREATE PROCEDURE edit(first int, last int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM state_transform(keyed('pages', k), page(k, 1), page(k, unpadded(current(''::text)) + 1))
    FROM generate_series(first, last) k;
    INSERT INTO edits SELECT generate_series(first, last), 1
    ON CONFLICT (k) DO UPDATE SET count = edits.count + 1;
END $$;

CREATE PROCEDURE erase(first int, last int) LANGUAGE plpgsql AS $$
DECLARE
    gone int[];
BEGIN
    WITH d AS (DELETE FROM pages WHERE k = ANY (ARRAY(SELECT generate_series(first, last))) RETURNING k)
    SELECT array_agg(k) INTO gone FROM d;
    DELETE FROM edits WHERE k = ANY (gone);
END $$;

CREATE PROCEDURE reload() LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE pages, edits;
    CALL edit(0, 2399);
    BEGIN
        CALL edit(400, 799);
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
    END;
    CALL erase(450, 469);
    CALL edit(460, 479);
END $$;

-- Holds long keys for a moment, which evicts the keys of every store, if need be all of them.
SELECT stream_state.create_store('ballast', 'k text', 'int');

CREATE PROCEDURE squeeze(nkeys int) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ballast SELECT padded(pg_backend_pid() * 1000::bigint + n, 70), 0 FROM generate_series(1, nkeys) n;
    RAISE configuration_limit_exceeded;
EXCEPTION WHEN configuration_limit_exceeded THEN
END $$;

-- Incremental views, of a source that gets late rows, updates and deletes as well as appends.
CREATE SEQUENCE positions;
CREATE TABLE readings (id bigint GENERATED ALWAYS AS IDENTITY, k int, position bigint, amount bigint);
CREATE INDEX ON readings (k, position, id);

CREATE VIEW mixed AS
SELECT id, k, state_transform(amount, mix(current(amount), amount)) OVER w AS state,
       lag(amount) OVER w AS previous
FROM readings WINDOW w AS (PARTITION BY k ORDER BY position, id);

SELECT stream_state.materialize('mixed', 'mixed_now'),
       stream_state.materialize('mixed', 'mixed_later', deferred => true);

CREATE PROCEDURE measure(key int, amount bigint) LANGUAGE sql AS $$
    INSERT INTO readings (k, position, amount)
    SELECT key + n, nextval('positions') - CASE WHEN amount % 10 = 0 THEN amount ELSE 0 END, amount
    FROM generate_series(0, amount % 3) n
$$;

CREATE PROCEDURE revise(key int, amount bigint) LANGUAGE sql AS $$
    UPDATE readings SET k = k + revise.amount % 2, amount = revise.amount
    WHERE k = key AND id % 7 = revise.amount % 7;
    DELETE FROM readings WHERE k = key AND id % 11 = revise.amount % 11;
$$;

CREATE VIEW last_events AS SELECT DISTINCT ON (k) * FROM events ORDER BY k, seq DESC;

-- Each event must follow from the one before it, and the store from the last, which is a replay.
-- This holds in any snapshot.
CREATE VIEW faults AS
SELECT format('event %s follows state %s', e, before) AS fault
FROM (SELECT e, lag(result) OVER (PARTITION BY k ORDER BY seq) AS before FROM events e) s
WHERE CASE (e).kind
    WHEN 'pay' THEN (e).result = coalesce(mix(before, (e).amount), (e).amount)
    WHEN 'update' THEN (e).result = mix(before, (e).amount)
    WHEN 'delete' THEN (e).amount = before
    WHEN 'checked' THEN before IS NULL
END IS NOT TRUE
UNION ALL
SELECT format('key %s scans as %s, not %s', k, b.value, e.result)
FROM (SELECT k, value FROM balances UNION ALL SELECT k::int, unpadded(value) FROM wide_balances) b
FULL JOIN last_events e USING (k)
WHERE b.value IS DISTINCT FROM e.result
UNION ALL
SELECT format('key %s looks up as other than %s', k, result)
FROM (SELECT k FROM generate_series(0, 320) k WHERE k < 8 OR random() < 0.2) e LEFT JOIN last_events USING (k)
WHERE CASE k % 2 WHEN 0 THEN (SELECT value FROM balances WHERE k = e.k)
                 ELSE (SELECT unpadded(value) FROM wide_balances WHERE k = e.k) END IS DISTINCT FROM result
UNION ALL
SELECT format('visit %s is doubled, or never committed', token)
FROM (SELECT unnest(value) FROM (SELECT value FROM ended UNION ALL SELECT value FROM sessions) s
      EXCEPT ALL SELECT token FROM visits) extra (token)
UNION ALL
SELECT format('leg %s is there %s times too often', token, sum(n))
FROM (SELECT k, unnest(value), 1 FROM (TABLE arrived UNION ALL SELECT k, value FROM trips) s
      UNION ALL SELECT k, token, -1 FROM legs) t (k, token, n)
GROUP BY k, token
HAVING sum(n) > 0 OR sum(n) < 0 AND NOT EXISTS (SELECT FROM trips_changelog WHERE kind = 'x')
UNION ALL
SELECT format('the immediate target and its view differ in %s', d)
FROM ((TABLE mixed EXCEPT ALL TABLE mixed_now) UNION ALL (TABLE mixed_now EXCEPT ALL TABLE mixed)) d;

CREATE PROCEDURE check_snapshot() LANGUAGE plpgsql AS $$
DECLARE
    fault text := (SELECT fault FROM faults LIMIT 1);
BEGIN
    IF fault IS NOT NULL THEN
        RAISE 'FAULT: %', fault;
    END IF;
    RAISE LOG 'snapshot checked';
END $$;

-- This is apart because it waits for a reload, even one that is prepared.
CREATE PROCEDURE check_pages() LANGUAGE plpgsql AS $$
DECLARE
    wrong int;
BEGIN
    SELECT k INTO wrong
    FROM (SELECT k, unpadded(value) FROM pages) p FULL JOIN edits USING (k)
    WHERE unpadded IS DISTINCT FROM count
    UNION ALL
    SELECT k
    FROM (SELECT (random() * 2500)::int FROM generate_series(1, 30)) e (k) LEFT JOIN edits USING (k)
    WHERE (SELECT unpadded(value) FROM pages WHERE k = e.k) IS DISTINCT FROM count;
    IF FOUND THEN
        RAISE 'FAULT: page % differs from its edits', wrong;
    END IF;
    RAISE LOG 'pages checked';
END $$;

-- What a crash would interrupt now.  A manifest ends with the number of its oldest run's inputs, and
-- eight bytes of padding.
CREATE FUNCTION under_way() RETURNS SETOF text LANGUAGE plpgsql SET lock_timeout = '1ms' AS $$
BEGIN
    RETURN QUERY SELECT DISTINCT substring(query FROM '/\* (.*) \*/') FROM pg_stat_activity
                 WHERE state = 'active' AND wait_event_type IS DISTINCT FROM 'Lock' AND query ~ '/\*';
    BEGIN
        RETURN QUERY SELECT 'a merge of several steps' FROM pages_changelog
                     WHERE kind = 'm' AND get_byte(numbers, length(numbers) - 9) > 0;
    EXCEPTION WHEN lock_not_available THEN
    END;
END $$;

-- With no client at work: ends every session, checks that each visit was delivered once and in
-- order, checks the deferred view, and clears away what has been checked.
CREATE PROCEDURE settle(OUT nevents bigint, OUT nexpiries bigint) LANGUAGE plpgsql AS $$
DECLARE
    wrong int;
BEGIN
    CALL check_snapshot();
    CALL check_pages();
    LOCK ended, arrived IN EXCLUSIVE MODE;
    SET LOCAL torture.settling = on;
    PERFORM stream_state.sweep('sessions', now() + '1 hour');

    SELECT k INTO wrong
    FROM (SELECT k, array_agg(token ORDER BY seq) AS tokens FROM visits GROUP BY k) v
    FULL JOIN (SELECT k::int, array_agg(token ORDER BY updated_at, n) AS tokens
               FROM ended, unnest(value) WITH ORDINALITY u (token, n) GROUP BY k) e USING (k)
    WHERE v.tokens IS DISTINCT FROM e.tokens;
    IF FOUND THEN
        RAISE 'FAULT: the expired sessions of key % are not its visits', wrong;
    END IF;

    PERFORM stream_state.sweep('trips', now());
    SELECT k INTO wrong
    FROM (SELECT k, unnest(value), 1 FROM arrived UNION ALL SELECT k, token, -1 FROM legs) t (k, token, n)
    GROUP BY k, token HAVING sum(n) <> 0;
    IF FOUND THEN
        RAISE 'FAULT: the expired trips of key % are not its legs', wrong;
    END IF;

    SELECT sum(keys) - (SELECT count(*) FROM edits) - (SELECT count(result) FROM last_events) INTO wrong
    FROM stream_state.stats WHERE store = ANY ('{pages, balances, wide_balances}'::regclass[]);
    IF wrong <> 0 THEN
        RAISE 'FAULT: stats has % keys too many', wrong;
    END IF;

    PERFORM stream_state.refresh('mixed_later');
    SELECT k INTO wrong
    FROM ((TABLE mixed EXCEPT ALL TABLE mixed_later) UNION ALL
          (TABLE mixed_later EXCEPT ALL TABLE mixed)) d;
    IF FOUND THEN
        RAISE 'FAULT: the deferred target and its view differ in key %', wrong;
    END IF;

    nevents := (SELECT count(*) FROM events WHERE kind <> 'checked') + (SELECT count(*) FROM visits)
               + (SELECT count(*) FROM legs);
    nexpiries := (SELECT count(*) FROM ended) + (SELECT count(*) FROM arrived);

    -- TRUNCATE would take the rows from older snapshots too.
    DELETE FROM visits;
    DELETE FROM ended;
    DELETE FROM legs;
    DELETE FROM arrived;
    DELETE FROM events WHERE seq NOT IN (SELECT seq FROM last_events);
    UPDATE events SET kind = 'checked';
    DELETE FROM readings WHERE id < (SELECT max(id) - 500 FROM readings);
END $$;

CALL reload();
