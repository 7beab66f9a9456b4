-- Random writes, savepoints, commits, rollbacks, compactions and reloads on a store and on a table.
-- The two must agree at every step, and all memory must come back.
--
-- test/t/store_model_small.pl runs this again in a small memory, where it also evicts and spills.
CREATE FUNCTION is_small() RETURNS boolean RETURN current_setting('stream_state.max_memory') = '2MB';
CREATE FUNCTION maybe_evict(chance float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF is_small() AND random() < chance THEN CALL evict(); END IF;
END $$;
CREATE FUNCTION maybe_allow_spills(chance float8) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF is_small() AND random() < chance THEN ALTER FOREIGN TABLE subject OWNER TO CURRENT_USER; END IF;
END $$;

SELECT stream_state.create_store('subject', key => 'k numeric', value => 'text');
CREATE TABLE model (k numeric UNIQUE NULLS NOT DISTINCT, value text);

CREATE FUNCTION both_do(command text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(command, '@', 'subject');
    EXECUTE replace(command, '@', 'model');
END $$;

CREATE FUNCTION compare() RETURNS void LANGUAGE plpgsql AS $$
DECLARE probe numeric := floor(random() * 12);
BEGIN
    ASSERT (SELECT array_agg((k, value) ORDER BY k) FROM subject)
        IS NOT DISTINCT FROM (SELECT array_agg((k, value) ORDER BY k) FROM model), 'scan differs';
    ASSERT (SELECT value FROM subject WHERE k = probe)
        IS NOT DISTINCT FROM (SELECT value FROM model WHERE k = probe), 'lookup differs';
END $$;

CREATE FUNCTION steps(depth int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    taken int := 0;
    die float8;
    k numeric;
    v text;
BEGIN
    FOR i IN 1 .. 1 + floor(random() * 6) LOOP
        die := random();
        k := nullif(round(floor(random() * 12)::numeric, (random() * 2)::int), 11);
        v := repeat(chr(97 + (random() * 25)::int), (random() ^ 8 * 3000)::int);
        IF is_small() AND random() < 0.1 THEN v := repeat(v, 200); END IF;
        IF die < 0.25 THEN
            PERFORM both_do(format('INSERT INTO @ VALUES (%L, %L) ON CONFLICT DO NOTHING', k, v));
        ELSIF die < 0.45 THEN
            PERFORM both_do(format('UPDATE @ SET value = right(value, 3) || %L WHERE k = %L', v, k));
        ELSIF die < 0.55 THEN
            PERFORM both_do(format('UPDATE @ SET value = md5(value) WHERE k > %L OR k IS NULL', k));
        ELSIF die < 0.70 THEN
            PERFORM both_do(format('DELETE FROM @ WHERE k IS NOT DISTINCT FROM %L', k));
        ELSIF die < 0.71 THEN
            PERFORM both_do('TRUNCATE @');
        ELSIF die < 0.73 THEN
            PERFORM stream_state.compact('subject');
        ELSIF depth < 4 THEN
            BEGIN
                taken := taken + steps(depth + 1);
                IF random() < 0.4 THEN RAISE division_by_zero; END IF;
            EXCEPTION WHEN division_by_zero THEN NULL;
            END;
        END IF;
        PERFORM maybe_evict(0.1);
        PERFORM compare();
        taken := taken + 1;
    END LOOP;
    RETURN taken;
END $$;

SELECT setseed(0.42);
DO $$
DECLARE taken int := 0;
BEGIN
    FOR i IN 1 .. 250 LOOP
        PERFORM maybe_allow_spills(0.5);
        taken := taken + steps(0);
        IF random() < 0.25 THEN ROLLBACK; ELSE COMMIT; END IF;
        PERFORM compare();
        IF random() < 0.2 THEN
            -- This has the store loaded afresh from its changelog.
            PERFORM stream_state.note_direct_write('subject_changelog'::regclass);
            COMMIT;
            PERFORM compare();
        END IF;
    END LOOP;
    RAISE NOTICE 'over 1000 steps: %', taken > 1000;
END $$;

SELECT stream_state.memory_used() - bytes AS outside FROM stream_state.stats
WHERE store = 'subject'::regclass \gset
DO $$ BEGIN FOR i IN 1 .. 30 LOOP PERFORM steps(0); COMMIT; END LOOP; END $$;
SELECT stream_state.memory_used() - bytes < :outside + 500 AS nothing_leaked FROM stream_state.stats
WHERE store = 'subject'::regclass;

SELECT stream_state.drop_store('subject');
DROP TABLE model;

-- The same for many keys, as the hash table grows and shrinks and sweeps follow its hints.
SELECT stream_state.create_store('subject', key => 'k int', value => 'int', clock => 'event', ttl => '1 hour');
CREATE TABLE model (k int PRIMARY KEY, value int, updated_at timestamptz);
DO $$
DECLARE
    start timestamptz := '2020-01-01';
    low int;
    high int;
    moment timestamptz;
    swept bigint;
    deleted bigint;
BEGIN
    FOR i IN 1 .. 60 LOOP
        PERFORM maybe_allow_spills(1);
        low := random() * 20000;
        high := low + random() ^ 2 * 20000;
        moment := start + random() * interval '10 hours';
        PERFORM both_do(format($f$INSERT INTO @ SELECT g, %s, %L::timestamptz + g %% 100 * interval '1 minute'
            FROM generate_series(%s, %s) g ON CONFLICT DO NOTHING$f$, i, moment, low, high));
        PERFORM both_do(format($f$UPDATE @ SET updated_at = %L WHERE k %% 17 = %s$f$, moment, i % 17));
        PERFORM both_do(format('DELETE FROM @ WHERE k BETWEEN %s AND %s', high - 3000, high));
        IF random() < 0.2 THEN ROLLBACK; ELSE COMMIT; END IF;

        PERFORM maybe_evict(0.5), maybe_allow_spills(1);
        moment := start + random() * interval '10 hours';
        swept := stream_state.sweep('subject', moment);
        DELETE FROM model WHERE updated_at < moment - interval '1 hour';
        GET DIAGNOSTICS deleted = ROW_COUNT;
        ASSERT swept = deleted, 'sweep differs';
        IF random() < 0.2 THEN ROLLBACK; ELSE COMMIT; END IF;
        ASSERT NOT EXISTS ((TABLE subject EXCEPT ALL TABLE model) UNION ALL (TABLE model EXCEPT ALL TABLE subject));
    END LOOP;
END $$;

SELECT stream_state.drop_store('subject');
DROP TABLE model;
DROP FUNCTION both_do, compare, steps, maybe_evict, maybe_allow_spills, is_small;
