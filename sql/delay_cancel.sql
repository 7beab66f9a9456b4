-- Cancelling a held value is a lookup, whatever its type and size.
\pset format unaligned
\pset tuples_only on
CREATE TYPE parcel AS (id int, note text);
CREATE DOMAIN short_name AS varchar(40);

-- Fills a new queue with 5,000 values made from n, cancels with a condition, and says how many rows
-- went and how many a scan of the table read.
CREATE FUNCTION cancel(type text, value text, condition text, OUT cancelled int, OUT scanned int)
LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS q;
    PERFORM stream_state.create_delay('q', type, '1 hour');
    EXECUTE format('INSERT INTO q (value, held_at, due_at)
        SELECT (%s)::%s, now(), now() + ''1 hour'' FROM generate_series(1, 5000) n', value, type);
    scanned := pg_stat_get_xact_tuples_returned('q'::regclass);
    EXECUTE 'DELETE FROM q WHERE ' || condition;
    GET DIAGNOSTICS cancelled = ROW_COUNT;
    scanned := pg_stat_get_xact_tuples_returned('q'::regclass) - scanned;
END $$;
CREATE FUNCTION noise(seed int) RETURNS text IMMUTABLE LANGUAGE sql
RETURN (SELECT string_agg(md5(seed || '/' || i), '') FROM generate_series(1, 1000) i);
SET client_min_messages = warning;

SELECT * FROM cancel('bigint', 'n', 'value = 7');
SELECT * FROM cancel('text', 'n', $$ '7' = value $$);
SELECT * FROM cancel('text', 'CASE WHEN n < 9 THEN noise(n) ELSE n::text END', 'value = (SELECT noise(7))');
SELECT * FROM cancel('short_name', 'n', $$ value = '7' $$);
SELECT * FROM cancel('numeric', 'n', 'value = 7.00');
SELECT * FROM cancel('bytea', 'int4send(n)', 'value = int4send(7)');
SELECT * FROM cancel('jsonb', $$ jsonb_build_object('id', n) $$, $$ value = '{"id": 7}' $$);
SELECT * FROM cancel('int[]', 'ARRAY[n, n]', $$ value = '{7,7}' $$);
SELECT * FROM cancel('parcel', $$ ROW(n % 2500, 'x') $$, $$ value = ROW(7, 'x')::parcel $$);

-- The lookup stays right when the value's type gains or loses a field.
ALTER TYPE parcel ADD ATTRIBUTE weight int;
DELETE FROM q WHERE value = ROW(8, 'x', NULL)::parcel RETURNING (value).id;
ALTER TYPE parcel DROP ATTRIBUTE note;
DELETE FROM q WHERE value = ROW(9, NULL)::parcel RETURNING (value).id;

-- Other conditions, and types without equality, scan.
SELECT * FROM cancel('text', 'n', $$ value <> '7' $$);
SELECT * FROM cancel('text', 'n', $$ value = id::text $$);
SELECT * FROM cancel('json', 'to_json(n)', $$ value::text = '7' $$);

-- A parameter of a generic plan.
SELECT * FROM cancel('text', 'n', 'value = NULL');
PREPARE by_value(text) AS DELETE FROM q WHERE value = $1 RETURNING value;
SET plan_cache_mode = force_generic_plan;
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('q'::regclass) AS before \gset
EXECUTE by_value('7');
EXECUTE by_value(NULL);
SELECT pg_stat_get_xact_tuples_returned('q'::regclass) - :before;
COMMIT;

-- A dump whose queue has never had its indexes gets them, once.
DROP INDEX q_by_value;
SET check_function_bodies = off;
SELECT set_config('search_path', '', false);
CREATE OR REPLACE TRIGGER stream_state_delay AFTER INSERT OR UPDATE OF due_at ON public.q
FOR EACH ROW EXECUTE FUNCTION stream_state.delay_row_written();
SELECT pg_get_triggerdef(oid) AS dumped FROM pg_trigger WHERE tgrelid = 'public.q'::regclass \gset
DROP TRIGGER stream_state_delay ON public.q;
:dumped;
RESET ALL;
SELECT indexname FROM pg_indexes WHERE tablename = 'q' ORDER BY 1;

DROP TABLE q;
DROP FUNCTION cancel, noise;
DROP TYPE parcel, short_name;
