-- A target's owner can write any bytes into its states, as a dump can.  That must harm nobody else.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = warning;
SET stream_state.checkpoint_rows = 2;
CREATE ROLE regress_forger;
CREATE SCHEMA views_forged AUTHORIZATION regress_forger;
SET ROLE regress_forger;
SET search_path = views_forged, public;
CREATE TABLE e (k int, t int, v int, PRIMARY KEY (k, t));
INSERT INTO e SELECT 1, v * 2, v FROM generate_series(1, 6) v;
CREATE VIEW plain AS SELECT k, t, avg(v) OVER w, count(*) OVER w FROM e WINDOW w AS (PARTITION BY k ORDER BY t);
CREATE VIEW total AS SELECT k, t, sum(v::numeric) OVER (PARTITION BY k ORDER BY t) FROM e;
CREATE VIEW other AS SELECT k, t, sum(v::bigint) OVER (PARTITION BY k ORDER BY t) FROM e;
CREATE VIEW mixed AS
SELECT k, t, rank() OVER w, lag(ARRAY[v], 2) OVER w, lead(v::text) OVER w, nth_value(v, 2) OVER w, previous_value(v) OVER w,
       stddev(v::float8) OVER w, sum(v::numeric) OVER (w ROWS 1 PRECEDING), avg(v) OVER (w GROUPS 2 PRECEDING)
FROM e WINDOW w AS (PARTITION BY k ORDER BY t);
SELECT count(stream_state.materialize(name::regclass, name || '_now')) FROM unnest('{plain,total,other,mixed}'::text[]) name;
-- A dump may drop the guards.  A commit would have the worker compute the targets again.
BEGIN;
SET check_function_bodies = off;
SELECT set_config('search_path', '', false);
SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM pg_trigger
WHERE tgrelid::regclass::text ~ '^views_forged.*_checkpoints$' ORDER BY 1 \gexec
SET search_path = views_forged, public;
RESET check_function_bodies;

-- Replays from a forged checkpoint, and undoes it all.
CREATE FUNCTION forge(view text, forgery text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('UPDATE %I SET state = %s', view || '_now_checkpoints', forgery);
  INSERT INTO e VALUES (1, 9, 12345);
  RAISE 'accepted';
EXCEPTION WHEN OTHERS THEN
  RETURN SQLERRM;
END $$;
SELECT forge('total', 'state');
-- A NULL in place of an array, to be followed by an integer as if that were the first state.
SELECT forge('plain', $$substr(state, 1, 7) || '\x0001' || '\x01010001'$$);
-- A serialized state is refused if any byte of it is changed, and if it is another aggregate's.
SELECT DISTINCT forge('total', format('set_byte(state, %s, get_byte(state, %1$s) # 127)', n))
FROM generate_series(9, (SELECT min(length(state)) - 1 FROM total_now_checkpoints)) n;
SELECT forge('total', '(SELECT state FROM other_now_checkpoints LIMIT 1)');
-- Whatever else is changed, the server lives.
SELECT count(forge(view, format('set_byte(state, %s %% length(state), %s)', n, byte)))
FROM unnest('{plain,mixed}'::text[]) view, generate_series(0, 159) n, unnest('{0,1,2,3,255}'::int[]) byte;
SELECT pg_temp.after('INSERT INTO e VALUES (1, 9, 0)');
ROLLBACK;
RESET ROLE;
DROP SCHEMA views_forged CASCADE;
DROP ROLE regress_forger;
