-- Targets of standard windows, on a partitioned source with 3,000 rows for each of two keys.  The
-- first release can run this too.

SET client_min_messages = warning;
CREATE TYPE mood AS ENUM ('up', 'down');
CREATE SEQUENCE tick START 30001;
CREATE TABLE events (id bigserial, k int, t bigint DEFAULT nextval('tick'), v float8 DEFAULT random(),
                     mood mood DEFAULT 'up') PARTITION BY RANGE (t);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO (1000);
CREATE TABLE events_new PARTITION OF events DEFAULT;
CREATE UNIQUE INDEX ON events (k, t, id);

CREATE VIEW running AS
SELECT v, k, t, id, sum(v) OVER w, avg(id) OVER w FROM events WINDOW w AS (PARTITION BY k ORDER BY t, id);
CREATE VIEW sliding AS
SELECT k, t, lead(mood) OVER w, avg(v) OVER (w ROWS 5 PRECEDING) FROM events WINDOW w AS (PARTITION BY k ORDER BY t, id);
CREATE VIEW changes AS
SELECT k, t, previous_value(mood) OVER (PARTITION BY k ORDER BY t, id) FROM events;
CREATE VIEW latest AS
SELECT k, mood, v FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY t DESC, id DESC) FROM events) e WHERE row_number <= 2;
CREATE VIEW unordered AS
SELECT k, lead(v) OVER (PARTITION BY k ORDER BY t, id) FROM events;
CREATE VIEW targets (view, target) AS
SELECT view, view || suffix FROM unnest('{running,sliding,changes,latest,unordered}'::text[]) view, unnest('{_now,_later}'::text[]) suffix;
SELECT stream_state.materialize(view::regclass, target, deferred => target ~ 'later') FROM targets;

CREATE PROCEDURE fill() LANGUAGE sql AS $$
    INSERT INTO events (k, t, mood)
    SELECT k, n * 10, (enum_range(NULL::mood))[1 + n / 3 % 2] FROM generate_series(1, 2) k, generate_series(1, 3000) n
$$;

-- An append, a late row, an update and a delete, all near the end of a key.
CREATE PROCEDURE change() LANGUAGE sql AS $$
    INSERT INTO events (k) VALUES (1);
    INSERT INTO events (k, t, mood) SELECT 1, max(t) - 95, 'down' FROM events WHERE k = 1;
    UPDATE events SET v = v / 3, mood = 'down' WHERE k = 2 AND t = (SELECT max(t) - 50 FROM events WHERE k = 2);
    DELETE FROM events WHERE k = 2 AND t = (SELECT max(t) FROM events WHERE k = 2)
$$;

-- Refreshes every target, and names those that differ from their views.
CREATE FUNCTION differing() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    pair record;
BEGIN
    FOR pair IN TABLE targets LOOP
        IF pair.target ~ 'later' THEN
            PERFORM stream_state.refresh(pair.target::regclass);
        END IF;
        RETURN QUERY EXECUTE format(
            'SELECT %3$L FROM ((TABLE %1$I EXCEPT ALL TABLE %2$I) UNION ALL (TABLE %2$I EXCEPT ALL TABLE %1$I)) d LIMIT 1',
            pair.view, pair.target, pair.target);
    END LOOP;
END $$;

-- Makes those changes, and names the targets that are then wrong or have replayed much of a key.
CREATE FUNCTION wrong_or_slow() RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT differing();
    CREATE TEMP TABLE counts ON COMMIT DROP AS TABLE stream_state.view_stats;
    CALL change();
    RETURN QUERY SELECT differing();
    RETURN QUERY SELECT target::text FROM stream_state.view_stats s JOIN counts USING (target)
                 WHERE s.rows_replayed - counts.rows_replayed > 400 ORDER BY 1;
END $$;
