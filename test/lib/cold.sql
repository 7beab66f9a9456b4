-- For tests of cold keys, on a server whose stream_state.max_memory is a few megabytes.

SELECT stream_state.create_store('ballast', 'k text', 'int');

-- Evicts every key that no transaction holds, by holding others until there is no room.
CREATE PROCEDURE evict() LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        INSERT INTO ballast SELECT n || repeat(repeat(' ', 100), 70), 0 FROM generate_series(1, 2000) n;
    EXCEPTION WHEN configuration_limit_exceeded THEN
        RETURN;
    END;
    RAISE 'memory is too large to fill';
END $$;

CREATE FUNCTION stats(regclass) RETURNS stream_state.stats
RETURN (SELECT s FROM stream_state.stats s WHERE store = $1);

-- A store, and a table that is given the same commands.
SELECT stream_state.create_store('subject', 'k int', 'text');
CREATE TABLE model (k int PRIMARY KEY, value text);

CREATE PROCEDURE both_do(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(command, '@', 'subject');
    EXECUTE replace(command, '@', 'model');
END $$;

-- The keys on which the two differ, in a scan or in a lookup of one from 1 to "last".
CREATE FUNCTION misread(last int DEFAULT 20) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT 'scan of ' || k FROM subject s FULL JOIN model m USING (k) WHERE s.value IS DISTINCT FROM m.value
    UNION ALL
    SELECT 'lookup of ' || n FROM generate_series(1, last) n
    WHERE (SELECT value FROM subject WHERE k = n) IS DISTINCT FROM (SELECT value FROM model WHERE k = n)
    LIMIT 5
$$;

-- Likewise, and in what a live call finds and in the count of committed keys.  It changes nothing.
CREATE FUNCTION differences(last int DEFAULT 20) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    wrong text[];
BEGIN
    RETURN QUERY SELECT misread(last);
    RETURN QUERY SELECT 'count' FROM stats('subject')
                 WHERE keys <> (SELECT count(*) FROM model) AND pg_current_xact_id_if_assigned() IS NULL;
    BEGIN
        wrong := ARRAY(SELECT 'call on ' || k
                       FROM (SELECT k, previous_value(keyed('subject', k), ''::text) FROM generate_series(1, last) k) s
                       LEFT JOIN model USING (k) WHERE previous_value <> coalesce(value, ''));
        RAISE division_by_zero;
    EXCEPTION WHEN division_by_zero THEN
        RETURN QUERY SELECT unnest(wrong[:5]);
    END;
END $$;

-- The SQLSTATE that a command fails with, or else its first value.  It changes nothing.
CREATE FUNCTION outcome(command text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE command INTO result;
    RAISE division_by_zero;
EXCEPTION
    WHEN division_by_zero THEN RETURN coalesce(result, 'nothing');
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;
