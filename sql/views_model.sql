-- Random views under random changes.  The model is the view itself, as PostgreSQL runs it.
\set ECHO none
\i sql/lib/views.sql
\set ECHO all
SET client_min_messages = error;
SET jit = off;
SET stream_state.checkpoint_rows = 3;
CREATE SCHEMA views_model;
SET search_path = views_model, public;
SELECT setseed(0.5);
CREATE SEQUENCE ids;
CREATE TABLE a (id int PRIMARY KEY, k numeric, s varchar(5), at timestamptz, v int);
CREATE TABLE b (LIKE a INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE b0 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE b1 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE INDEX ON a (k);
CREATE INDEX ON b (k);
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION some_function() RETURNS text LANGUAGE sql
RETURN pick('state_transform(v, greatest(0, current(v) + v - 2), ttl => ''5 min'', event_time => at)',
            'state_updated(v, v, v > current(v))::int', 'previous_value(v)', 'lag(v)', 'lag(v, 1, id)',
            'accumulate(v, 7, carry => true)', 'transition_value(v / 2, at, 2)', 'row_number()',
            '(transition(v > 1, at)).confirmed_count', '(union_memo(coalesce(v, 0)::text, id) ->> ''1'')::int',
            'sum(v)', 'lead(v)');
CREATE FUNCTION over_window(call text, name text) RETURNS text LANGUAGE sql
RETURN regexp_replace(call, '^(.*?\))(::int|\)\.\w+| ->> .*)?$', '\1 OVER ' || name || '\2');
CREATE FUNCTION some_view() RETURNS text LANGUAGE sql
RETURN format(
  'WITH first AS (SELECT id, k, s, at, coalesce(%1$s, 0)::int AS v, %2$s AS other FROM %3$s
                  WINDOW w AS (PARTITION BY %4$s ORDER BY at, id), x AS (PARTITION BY %4$s ORDER BY %5$s))
   ' || pick('SELECT * FROM first', 'SELECT k, s, v, generate_series(1, v %% 3) FROM first WHERE other > 0',
             'SELECT k, s, id, other, %6$s AS third FROM first WHERE v <> 1
              WINDOW w AS (PARTITION BY %4$s ORDER BY %5$s)'),
  over_window(some_function(), 'w'), over_window(some_function(), pick('w', 'x')),
  pick('a', 'b WHERE v <> 3', '(TABLE a UNION ALL SELECT * FROM b WHERE v > 0) u',
       '(SELECT id * 2 + n AS id, k, s, at, v + n AS v FROM a CROSS JOIN generate_series(0, v % 2) n) u'),
  pick('k', 'k', 's, k'), pick('at, id', 'id', 'v DESC, id'), over_window(some_function(), 'w'));
-- Views that take several steps, or one that works row by row.
CREATE FUNCTION some_chain(n int) RETURNS text LANGUAGE sql
RETURN format(
  'WITH events AS (SELECT * FROM %1$s) ' || (ARRAY[
    'SELECT s, v, generate_series(0, v %% 3), to_json(k) FROM events',
    'SELECT %2$s AS one, %3$s AS other FROM events WINDOW w AS (%4$s ORDER BY at, id), x AS (%5$s ORDER BY %6$s)',
    'SELECT id, %3$s FROM (SELECT id, k, s, at, coalesce(%2$s, 0)::int AS v FROM events WINDOW w AS (%4$s ORDER BY at, id)) f
     WHERE v <> 1 WINDOW x AS (%5$s ORDER BY %6$s)',
    'SELECT * FROM (SELECT k, one, rank() OVER (%4$s ORDER BY one DESC, id)
                    FROM (SELECT *, %2$s AS one FROM events WINDOW w AS (%4$s ORDER BY at, id)) f) r WHERE rank <= 2',
    'SELECT s, ntile(3) OVER (%4$s ORDER BY id)
     FROM (SELECT *, %2$s AS one FROM events WINDOW w AS (%4$s ORDER BY at, id)) f WHERE one > 1'])[1 + n % 5],
  pick('a', 'b WHERE v <> 3', '(TABLE a UNION ALL SELECT * FROM b WHERE v > 0) u'),
  over_window(some_function(), 'w'), over_window(some_function(), 'x'),
  pick('PARTITION BY k', 'PARTITION BY s, k', 'PARTITION BY 1'),
  pick('PARTITION BY k', 'PARTITION BY s', 'PARTITION BY id % 3', ''), pick('at, id', 'id', 'v DESC, id'));
CREATE FUNCTION some_aggregate() RETURNS text LANGUAGE sql
RETURN pick('count(*)', 'sum(v)', 'avg(v::numeric)', 'max(id) FILTER (WHERE v > 1)', 'var_pop(v)', 'min(v)',
            'count(DISTINCT v)', '(array_agg(v ORDER BY id DESC))[1]', 'percentile_disc(0.5) WITHIN GROUP (ORDER BY v)');
-- A group of 1 and 1.0 may show either, so these select its key as an integer.
CREATE FUNCTION some_groups(n int) RETURNS text LANGUAGE sql
RETURN format(
  'WITH events AS (SELECT * FROM %1$s) ' || (ARRAY[
    'SELECT k::int, %2$s AS one, %3$s AS other FROM events GROUP BY k',
    'SELECT k::int, %4$s AS bucket, %2$s + 1 AS one FROM events GROUP BY k, 2 HAVING %3$s > 1',
    'SELECT s, %2$s AS one FROM (SELECT id, s, %5$s AS v FROM events WINDOW w AS (PARTITION BY k ORDER BY at, id)) f GROUP BY s',
    'SELECT %2$s AS one, sum(%3$s) OVER (PARTITION BY k ORDER BY %4$s) FROM events GROUP BY k, %4$s',
    'SELECT DISTINCT ON (k) id, s FROM events ORDER BY k, at DESC, id',
    'SELECT DISTINCT s, one FROM (SELECT s, %2$s AS one FROM events GROUP BY k, s) g',
    'SELECT DISTINCT ON (s) s, id, %5$s AS one FROM events WINDOW w AS (PARTITION BY k ORDER BY at, id)
     ORDER BY s DESC, one, id'])[1 + n % 7],
  pick('a', 'b WHERE v <> 3', '(TABLE a UNION ALL SELECT * FROM b WHERE v > 0) u'), some_aggregate(), some_aggregate(),
  pick('date_trunc(''minute'', at)', 'date_bin(''7 min'', at, ''2024-01-01'')', 'at::date'), over_window(some_function(), 'w'));
CREATE FUNCTION some_rows() RETURNS text LANGUAGE sql
RETURN format($$SELECT id, pick('1', '1.0', '2', '3', NULL)::numeric, pick('x', 'y', NULL),
                       timestamptz '2024-01-01' + (id - CASE WHEN random() < 0.1 THEN 20 ELSE 0 END) / 2 * interval '1 min',
                       pick('0', '1', '2', '3', '4', NULL)::int
                FROM (SELECT nextval('ids')::int AS id FROM generate_series(1, %s)) g$$, pick('1', '3', '8'));
CREATE FUNCTION some_change() RETURNS text LANGUAGE sql
RETURN format(CASE WHEN random() < 0.6 THEN 'INSERT INTO %1$s %2$s' WHEN random() < 0.05 THEN 'TRUNCATE %1$s' ELSE
  pick('UPDATE %1$s SET v = v + 1 WHERE id %% 9 = %3$s', 'UPDATE %1$s SET k = 2, s = NULL WHERE id %% 9 = %3$s',
       'UPDATE %1$s SET at = at - interval ''9 min'' WHERE id %% 9 = %3$s', 'DELETE FROM %1$s WHERE id %% 9 = %3$s',
       'WITH gone AS (DELETE FROM a WHERE id %% 9 = %3$s RETURNING *) INSERT INTO b TABLE gone',
       'INSERT INTO %1$s %2$s UNION ALL (TABLE %1$s ORDER BY id DESC LIMIT 1) ON CONFLICT (id) DO UPDATE SET v = 4',
       'DO $x$ BEGIN INSERT INTO %1$s %2$s; RAISE ''undo''; EXCEPTION WHEN raise_exception THEN END $x$') END,
  pick('a', 'b'), some_rows(), floor(random() * 9));
CREATE TABLE noted (target int, id int);
CREATE PROCEDURE take_notes() LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM noted;
  FOR n IN 25..30 LOOP
    EXECUTE format('INSERT INTO notes%1$s SELECT id FROM t%1$s ON CONFLICT DO NOTHING;
                    INSERT INTO noted SELECT %1$s, id FROM t%1$s', n);
  END LOOP;
END $$;
-- How many rows had a note, are still in their view, and have none.
CREATE FUNCTION lost_notes() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  lost bigint := 0;
BEGIN
  FOR n IN 25..30 LOOP
    EXECUTE format('SELECT $1 + count(*) FROM noted JOIN v%1$s USING (id)
                    WHERE target = %1$s AND id NOT IN (TABLE notes%1$s)', n) INTO lost USING lost;
  END LOOP;
  RETURN lost;
END $$;
DO $$
DECLARE
  change text;
  verdict text;
BEGIN
  FOR n IN 1..24 LOOP
    EXECUTE format('CREATE VIEW v%s AS %s', n, some_view());
    PERFORM stream_state.materialize(('v' || n)::regclass, 't' || n, deferred => n % 3 = 0);
    EXECUTE some_change();
    COMMIT;
  END LOOP;
  FOR n IN 31..42 LOOP
    EXECUTE format('CREATE VIEW v%s AS %s', n, some_chain(n));
    PERFORM stream_state.materialize(('v' || n)::regclass, 't' || n, deferred => random() < 0.3);
    COMMIT;
  END LOOP;
  FOR n IN 43..56 LOOP
    EXECUTE format('CREATE VIEW v%s AS %s', n, some_groups(n));
    PERFORM stream_state.materialize(('v' || n)::regclass, 't' || n, deferred => random() < 0.3);
    COMMIT;
  END LOOP;
  -- Targets with keys.  Places shift and swap in their unique index, and every row has a note.
  FOR n IN 25..30 LOOP
    EXECUTE format('CREATE VIEW v%s AS SELECT id, k, row_number() OVER w AS place, %s AS value FROM %s
                    WINDOW w AS (PARTITION BY k ORDER BY %s)', n, over_window(some_function(), 'w'),
                   pick('a', 'b WHERE v <> 3'), pick('at, id', 'v DESC, id'));
    PERFORM stream_state.materialize(('v' || n)::regclass, 't' || n, deferred => n % 3 = 0);
    EXECUTE format('ALTER TABLE t%1$s ADD %2$s (id), ADD UNIQUE %3$s (k, place);
                    CREATE TABLE notes%1$s (id int PRIMARY KEY REFERENCES t%1$s (id) ON DELETE CASCADE)',
                   n, CASE n % 2 WHEN 0 THEN 'PRIMARY KEY' ELSE 'UNIQUE' END, pick('', 'NULLS NOT DISTINCT'));
  END LOOP;
  FOR n IN 1..50 LOOP
    CALL take_notes();
    change := some_change() || pick('', '; ' || some_change());
    verdict := pg_temp.after(change);
    ASSERT verdict = 'equal', format('%s differs after %s', verdict, change);
    -- Between two statements a row can leave a view, and come back without its note.
    ASSERT change ~ '; (INSERT|UPDATE|WITH|DELETE|TRUNCATE|DO)' OR lost_notes() = 0, 'a note is lost after ' || change;
    COMMIT;
  END LOOP;
END $$;
SELECT count(*), sum(rows_appended) > 1000, sum(keys_recomputed) > 1000 FROM stream_state.view_stats;
DROP SCHEMA views_model CASCADE;
SELECT count(*) FROM stream_state.view_stats;
