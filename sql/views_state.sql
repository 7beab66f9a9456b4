-- Values of many types come back from a saved state as they went in.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
SET stream_state.checkpoint_rows = 2;
CREATE SCHEMA views_state;
SET search_path = views_state, public;
CREATE TYPE mood AS ENUM ('sad', U&'\20AC');
CREATE DOMAIN sure AS int NOT NULL;
CREATE TYPE nest AS (gone int, m mood, moods mood[], s sure);
ALTER TYPE nest DROP ATTRIBUTE gone;
CREATE TABLE e (k int, t int, s sure, PRIMARY KEY (k, t));
CREATE VIEW typed AS
SELECT k, t, (-t)::int2 AS small, (t / -3.0)::float4 AS fraction, t * 1.50 AS amount, U&'\20AC' || t AS string,
       (t || 'x')::char(6) AS padded, int4send(-t) AS bytes, jsonb_build_object(U&'\20AC', t * 1.0) AS document,
       t * interval '1 mon -1 s' AS span, numrange(t, t + 0.50) AS bounds, md5(t::text)::uuid AS hash,
       array_fill(nullif(t % 3, 0), ARRAY[t % 2, 2], ARRAY[-1, 5]) AS grid, makeaclitem(0, 10, 'SELECT', false) AS no_send,
       ROW((ARRAY['sad', U&'\20AC']::mood[])[t % 3], ARRAY['sad', NULL]::mood[], s)::nest AS nested,
       lag(s) OVER (PARTITION BY k ORDER BY t) AS forbidden_null
FROM e;
-- Pending rows hold all of their columns.
CREATE VIEW ahead AS SELECT *, lead(t, 2) OVER w, first_value(ARRAY[forbidden_null]) OVER w FROM typed WINDOW w AS (PARTITION BY k ORDER BY t);
CREATE AGGREGATE gather(anycompatible) (sfunc = array_append, stype = anycompatiblearray, initcond = '{}');
CREATE FUNCTION plus(a float8, b float8) RETURNS float8 IMMUTABLE STRICT LANGUAGE sql RETURN a + b;
CREATE AGGREGATE drifting(float8) (sfunc = plus, stype = float8, msfunc = plus, minvfunc = float8mi, mstype = float8);
CREATE VIEW folded AS
SELECT k, t, gather(nested) OVER w, array_agg(string) OVER w AS strings, array_agg(nested) OVER w AS nests, avg(span) OVER w,
       var_pop(amount) OVER w, corr(t, fraction) OVER w, max(padded) OVER w, string_agg(bytes, '\x00') OVER w, range_agg(bounds) OVER w
FROM typed WINDOW w AS (PARTITION BY k ORDER BY t);
-- Every aggregate that this server has for these types, over a running frame and a sliding one.
CREATE VIEW numbers AS
SELECT k, t, n::int2 AS int2, n AS int4, n::int8 AS int8, n / 3::float4 AS float4, n / 7::float8 AS float8,
       CASE t WHEN 55 THEN 'NaN' ELSE round(n / 7.0, t % 3) END AS numeric, n * interval '1 day 1 s' AS interval,
       n::text AS text, int4send(n) AS bytea, n > 2 AS bool, n AS anynonarray, ARRAY[n, t] AS anyarray, n AS anyelement
FROM (SELECT *, nullif(t * t % 11, 1) AS n FROM e) s;
SELECT format('CREATE VIEW aggregated AS SELECT k, t, %s FROM numbers WINDOW w AS (PARTITION BY k ORDER BY t)',
              string_agg(format('%I(%s) OVER (w %s) AS "%s %3$s"', proname, arguments, frame, p.oid), ', ')) AS command
FROM pg_proc p JOIN pg_aggregate ON aggfnoid = p.oid, unnest('{"",ROWS 3 PRECEDING}'::text[]) frame,
     LATERAL (SELECT string_agg(quote_ident(typname), ', ') AS arguments, count(*)
              FROM unnest(proargtypes) type JOIN pg_type t ON t.oid = type
              JOIN pg_attribute ON attrelid = 'numbers'::regclass AND attname = typname) a
WHERE pronamespace = 'pg_catalog'::regnamespace AND aggkind = 'n' AND count = pronargs AND count > 0 \gset
:command;
SELECT relnatts > 150 FROM pg_class WHERE oid = 'aggregated'::regclass;
-- An inverse function on floats leaves traces of earlier rows, so this one has to start from the first.
CREATE VIEW drifted AS SELECT k, t, drifting(10 ^ (t % 19) / 3) OVER (PARTITION BY k ORDER BY t ROWS 1 PRECEDING) FROM e;
-- A month back from the end of March is not in order, and the frame's start does not go back.
CREATE VIEW monthly AS
SELECT k, at, count(*) OVER (PARTITION BY k ORDER BY at RANGE '1 month' PRECEDING)
FROM (SELECT k, timestamp '2023-02-28' + CASE WHEN t < 30 THEN t ELSE 600 + t * 2 END * interval '1 hour' AS at FROM e) s;
-- Early in March, this frame ends after the current row.
CREATE VIEW wavering AS
SELECT k, at, count(*) OVER (PARTITION BY k ORDER BY at RANGE BETWEEN UNBOUNDED PRECEDING AND '1 month -30 days' PRECEDING)
FROM (SELECT k, timestamp '2023-03-05' + t * interval '1 hour' AS at FROM e) s;
-- A position that is too long for an index gets no checkpoint.
CREATE FUNCTION long(t int) RETURNS text IMMUTABLE LANGUAGE sql
RETURN to_char(t, '000') || (SELECT string_agg(md5((n + t)::text), '') FROM generate_series(0, t % 4 * 60) n);
CREATE VIEW wordy AS SELECT k, long(t), lead(t) OVER (PARTITION BY k ORDER BY long(t)) FROM e;
SELECT count(stream_state.materialize(name::regclass, name || '_now')) FROM unnest('{ahead,folded,aggregated,drifted,monthly,wavering,wordy}'::text[]) name;
CREATE PROCEDURE append(low int, high int) LANGUAGE plpgsql AS
$$ BEGIN FOR t IN low..high BY 3 LOOP INSERT INTO e VALUES (1, t, t); END LOOP; END $$;
SELECT pg_temp.after('CALL append(1, 40)');
-- The client's encoding, which lacks the euro sign, has no part in it.
SET client_encoding = LATIN1;
SELECT pg_temp.after('CALL append(43, 70)');
RESET client_encoding;
SELECT view, rows_replayed > 0 FROM stream_state.view_stats ORDER BY view::text;
SELECT pg_temp.after('CALL append(20, 60)');
SELECT pg_temp.after('DELETE FROM e WHERE t % 7 = 0');
-- Replacing a function can stop a view from resuming, and let it resume again.
CREATE FUNCTION distance() RETURNS int IMMUTABLE LANGUAGE sql RETURN 1;
CREATE VIEW shifted AS SELECT k, t, lag(t, distance()) OVER (PARTITION BY k ORDER BY t) FROM e;
SELECT count(stream_state.materialize('shifted', 'shifted_' || later, later)) FROM unnest(ARRAY[false, true]) later;
SELECT pg_temp.after(format('CREATE OR REPLACE FUNCTION distance() RETURNS int IMMUTABLE LANGUAGE sql RETURN %s', n)),
       pg_temp.after('UPDATE e SET t = 43 - t WHERE t IN (19, 24)')
FROM unnest('{NULL::int,-2}'::text[]) n;
-- Only upkeep writes checkpoints, and emptying them loses nothing.
SELECT pg_temp.try('UPDATE ahead_now_checkpoints SET state = ''''');
SELECT pg_temp.try('ALTER TABLE ahead_now DROP CONSTRAINT stream_state_checkpoints');
SELECT pg_temp.try('DROP TABLE ahead_now_checkpoints CASCADE');
SELECT pg_temp.after('TRUNCATE ahead_now_checkpoints');
SELECT count(*) > 5 FROM ahead_now_checkpoints;
-- A damaged one is an error, until a rebuild.
UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'ahead_now_checkpoints'::regclass;
GRANT SELECT ON ahead_now_checkpoints TO PUBLIC;  -- has the triggers read again
UPDATE ahead_now_checkpoints SET state = substr(state, 1, length(state) / 2);
SELECT pg_temp.try('INSERT INTO e VALUES (1, 63, 0)');
SELECT stream_state.refresh('ahead_now', rebuild => true);
SELECT pg_temp.try('INSERT INTO e VALUES (1, 63, 0)');
DROP SCHEMA views_state CASCADE;
