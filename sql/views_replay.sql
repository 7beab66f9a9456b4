-- Random frames and functions under random lateness, with checkpoints a few rows apart.  The model
-- is the view itself, as PostgreSQL runs it.  For a longer run, set the psql variables below.
\set ECHO none
\i sql/lib/views.sql
\if :{?seed} \else \set seed 0.25 \endif
\if :{?rounds} \else \set rounds 3 \endif
\set ECHO all
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA views_replay;
SET search_path = views_replay, public;
SELECT setseed(:seed);
CREATE SEQUENCE ids;
CREATE TABLE a (id int PRIMARY KEY, k int, t int, v int, f float8, n numeric, s text);
CREATE TABLE b (LIKE a) PARTITION BY RANGE (t);
CREATE TABLE b0 PARTITION OF b FOR VALUES FROM (0) TO (30);
CREATE TABLE b1 PARTITION OF b DEFAULT;
CREATE INDEX ON a (k, t, id);
CREATE INDEX ON a (k, v);
CREATE INDEX ON b (k, t);
CREATE INDEX ON b (k, id);
CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION some_frame(unit text) RETURNS text LANGUAGE sql
RETURN unit || ' BETWEEN ' || format(
  pick('UNBOUNDED PRECEDING AND ' || pick('CURRENT ROW', 'CURRENT ROW', '%1$s PRECEDING', '%1$s FOLLOWING',
                                         'CURRENT ROW EXCLUDE ' || pick('GROUP', 'CURRENT ROW')),
       pick('%1$s PRECEDING AND CURRENT ROW', '%1$s PRECEDING AND %2$s PRECEDING', '%1$s PRECEDING AND %2$s FOLLOWING',
            'CURRENT ROW AND CURRENT ROW', 'CURRENT ROW AND %1$s FOLLOWING', '%1$s FOLLOWING AND %2$s FOLLOWING')
       || pick('', '', '', ' EXCLUDE CURRENT ROW', ' EXCLUDE GROUP', ' EXCLUDE TIES')),
  floor(random() * 5), floor(random() * 4));
-- A call whose result is given also where the order, which is one column, has ties.
CREATE FUNCTION call_with_ties(leading_column text) RETURNS text LANGUAGE sql
RETURN format('%s OVER (PARTITION BY k ORDER BY %s %s)',
  pick('rank()', 'dense_rank()', 'sum(v)', 'count(*)', 'max(s)', 'avg(n)', 'sum(n)', 'bool_and(v > 0)',
       'stddev(v)', 'sum(id::bigint) FILTER (WHERE v > 1)', 'min(f)'),
  leading_column, pick('', some_frame('RANGE'), some_frame('RANGE'), some_frame('GROUPS')));
CREATE FUNCTION call_in_order(leading_column text) RETURNS text LANGUAGE sql
RETURN format('%s OVER (PARTITION BY k ORDER BY %s, %s %s)',
  format(pick('row_number()', 'lag(s, %s)', 'lead(v, %s)', 'lead(n)', 'lag(v + 1, %s, id)', 'first_value(s)', 'last_value(n)',
              'nth_value(v, 3)', 'sum(f)', 'avg(f)', 'stddev(f)', 'sum(n) FILTER (WHERE v <> 2)', 'count(v)',
              'array_agg(v)', 'string_agg(s, '','')', 'jsonb_agg(n)', 'previous_value(s)', 'accumulate(v, 7)',
              'state_transform(v, greatest(0, current(v) + v - 3))'),
         floor(random() * 6) - 2),
  leading_column, pick('id', 'id', 'id', 'id DESC', 's, id'), pick('', some_frame('ROWS'), some_frame('ROWS'), some_frame('GROUPS')));
CREATE FUNCTION some_call(leading_column text) RETURNS text LANGUAGE sql
RETURN format('(%s)::text', CASE WHEN random() < 0.02 THEN call_in_order('v')
                                 WHEN random() < 0.02 THEN 'count(*) OVER (PARTITION BY k)'
                                 WHEN random() < 0.4 THEN call_with_ties(leading_column)
                                 ELSE call_in_order(leading_column) END);
CREATE FUNCTION some_view(leading_column text) RETURNS text LANGUAGE sql
RETURN format(
  'WITH one AS (SELECT *, %1$s AS x, %2$s AS y FROM %3$s) SELECT %4$s FROM ' ||
  pick('one', 'one', '(SELECT *, %5$s AS z FROM one WHERE id %% 3 > 0) two', '(SELECT *, %5$s AS z FROM one WHERE v = 4) two',
       '(SELECT *, %5$s AS z FROM one JOIN (VALUES (0), (1), (2), (4)) m (r) ON r = v) two',
       '(SELECT *, %7$s AS x, %6$s OVER (PARTITION BY k ORDER BY %8$s) AS y FROM %3$s) top WHERE y %9$s'),
  some_call(leading_column), pick('1', some_call(leading_column)),
  pick('a', 'a', 'b', 'b WHERE v <> 3', '(TABLE a UNION ALL TABLE b) u',
       '(SELECT * FROM a WHERE v > 0 UNION ALL SELECT * FROM b WHERE v < 4) u'),
  pick('*', '*', '*', 'k, t, v, x, y', 'k, id, x, y', 'k, t, x, y, generate_series(1, id % 3)'),
  some_call(leading_column), pick('row_number()', 'rank()', 'dense_rank()'),
  pick('0', format('lead(id) OVER (PARTITION BY k ORDER BY %s, id)', leading_column)), leading_column || ', id',
  pick('= 1', '<= 3', '< 6', 'BETWEEN 2 AND 120', '> 2'));
CREATE FUNCTION some_rows(lateness int) RETURNS text LANGUAGE sql
RETURN format($$SELECT id, pick('1', '1', '2', NULL)::int, CASE WHEN random() > 0.03 THEN id / 3 - floor(random() * %s) END,
                       pick('0', '1', '2', '3', '4', NULL)::int, random() * 10 ^ (id %% 7),
                       pick('1', '1.50', '0.333', NULL)::numeric, pick('x', 'y', 'zz', NULL)
                FROM (SELECT nextval('ids')::int AS id FROM generate_series(1, %s)) g$$, lateness, pick('1', '1', '4', '25'));
CREATE FUNCTION some_change() RETURNS text LANGUAGE sql
RETURN format(
  CASE WHEN random() < 0.6 THEN 'INSERT INTO %1$s %2$s' ELSE
    pick('UPDATE %1$s SET v = (v + 1) %% 5, f = f / 3, s = ''y''', 'UPDATE %1$s SET k = 2', 'UPDATE %1$s SET t = t - 4',
         'UPDATE %1$s SET t = coalesce(t, 0) + 9', 'DELETE FROM %1$s', 'DELETE FROM %1$s') || ' WHERE ' ||
    pick('id %% 37 = %3$s', 'id / 2 = (%4$s * (SELECT max(id) FROM %1$s))::int / 2', 'id > (SELECT max(id) - %3$s / 4 FROM %1$s)',
         't / 6 = %3$s / 3') END,
  pick('a', 'a', 'b'), some_rows(pick('0', '0', '3', '40')::int), floor(random() * 37), random());
-- This fires before a row has been captured, so the upkeep of its statement meets rows that are news.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format(pick('UPDATE a SET t = t - 2', 'UPDATE a SET v = 4', 'DELETE FROM a') || ' WHERE id = %s',
                 coalesce(NEW.id, OLD.id) + floor(random() * 20) - 10);
  RETURN NULL;
END $$;
CREATE TRIGGER early AFTER INSERT OR UPDATE OR DELETE ON a FOR EACH ROW WHEN (random() < 0.05) EXECUTE FUNCTION meddle();
CREATE TABLE totals (appended bigint, replayed bigint, checkpoints bigint);
-- Writers differ in how far apart they put checkpoints.  A deferred target gets several changes at once.
CREATE PROCEDURE play(rounds int) LANGUAGE plpgsql AS $$
DECLARE
  change text;
  wrong text;
BEGIN
  FOR round IN 1..rounds LOOP
    PERFORM set_config('enable_nestloop', (round % 3 = 0)::text, false), set_config('enable_hashjoin', (round % 3 = 1)::text, false);
    TRUNCATE a, b;
    ALTER SEQUENCE ids RESTART;
    EXECUTE format('INSERT INTO a %1$s; INSERT INTO a %1$s; INSERT INTO b %1$s', some_rows(0));
    FOR n IN 1..16 LOOP
      EXECUTE format('CREATE VIEW v%s AS %s', n, some_view(pick('t', 't', 't', 't NULLS FIRST', 't DESC', 't DESC NULLS LAST', 'v', 'id')));
      PERFORM stream_state.materialize(('v' || n)::regclass, 't' || n, deferred => n % 4 = 0);
    END LOOP;
    FOR n IN 1..45 LOOP
      PERFORM set_config('stream_state.checkpoint_rows', pick('1', '2', '2', '3', '5'), false);
      change := some_change();
      EXECUTE change;
      PERFORM stream_state.refresh(target, rebuild => random() < 0.02) FROM stream_state.view_stats WHERE n % 3 = 0;
      SELECT pg_get_viewdef(view) INTO wrong FROM stream_state.view_stats
      WHERE CASE WHEN changes_pending = 0 THEN pg_temp.differences(view, target) > 0 END;
      ASSERT wrong IS NULL, format('in round %s, %s differs after %s', round, wrong, change);
      COMMIT;
    END LOOP;
    FOR n IN 1..16 LOOP
      EXECUTE format('INSERT INTO totals SELECT rows_appended, rows_replayed, (SELECT count(*) FROM t%1$s_checkpoints)
                      FROM stream_state.view_stats WHERE view = ''v%1$s''::regclass', n);
      EXECUTE format('DROP VIEW v%s CASCADE', n);
    END LOOP;
    COMMIT;
  END LOOP;
END $$;
CALL play(:rounds);
SELECT sum(appended) > 200, sum(replayed) > 2000, sum(checkpoints) > 200 FROM totals;
DROP SCHEMA views_replay CASCADE;
