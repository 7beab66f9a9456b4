\set ECHO none
\i sql/lib/expect.sql
\set ECHO all
-- The planner runs stable functions to estimate rows.  It must not run current() or state_age().
CREATE TEMP TABLE e AS SELECT i, pg_temp.at(i) AS t FROM generate_series(1, 3) i;
SELECT pg_temp.expect('SELECT unnest(state_transform(ARRAY[i], current(NULL::int[]) || i) OVER (ORDER BY i)) FROM e', '1, 1, 2, 1, 2, 3');
SELECT pg_temp.expect('SELECT generate_series(1, state_transform(1, current(1) + 1) OVER (ORDER BY i)) FROM e', '1, 1, 2, 1, 2, 3');
SELECT pg_temp.expect($$SELECT unnest(state_transform(ARRAY[interval '0'], ARRAY[state_age()], event_time => t) OVER (ORDER BY i)) FROM e$$, '00:00:00, 00:01:00, 00:01:00');
SELECT pg_temp.expect('SELECT unnest(state_transform_agg(ARRAY[i], state_step(current(NULL::int[]) || i) ORDER BY i)) FROM e', '1, 2, 3');
SELECT pg_temp.expect('SELECT count(*) FROM e HAVING 6 = state_transform_agg(i, state_step(current(0) + i))', '3');
SELECT pg_temp.expect('SELECT DISTINCT state_transform(i, current(0) + i) OVER (ORDER BY i) FROM e ORDER BY 1', '1, 3, 6');

-- Equal expressions in two calls each read their own state.
SELECT pg_temp.expect('SELECT state_transform(0, current(0) + i) OVER (ORDER BY i) * 100 + state_transform(10, current(0) + i) OVER (ORDER BY i DESC) FROM e ORDER BY i', '13, 212, 510');
SELECT pg_temp.expect('SELECT state_transform_agg(0, state_step(current(0) + i) ORDER BY i) * 100 + state_transform_agg(10, state_step(current(0) + i) ORDER BY i) FROM e', '515');

-- A window over the aggregate form, whose groups give 2 and 4, and the reverse, with grouping sets.
SELECT pg_temp.expect('SELECT state_transform(1, current(0) * state_transform_agg(i, state_step(current(0) + i)), apply_first => true) OVER (ORDER BY i % 2) FROM e GROUP BY i % 2', '2, 8');
SELECT pg_temp.expect('SELECT state_transform_agg(r, state_step(current(0) + r) ORDER BY i) FROM (SELECT i, state_transform(i, current(0) + i) OVER (ORDER BY i) AS r FROM e) w GROUP BY ROLLUP (i % 2) ORDER BY 1', '3, 7, 10');

-- A run condition on another function of the window ends each partition early.
SELECT pg_temp.expect('SELECT r FROM (SELECT row_number() OVER w AS n, state_transform(i, current(0) + i) OVER w AS r FROM generate_series(1, 6) i WINDOW w AS (PARTITION BY i % 2 ORDER BY i)) s WHERE n <= 2', '2, 6, 1, 4');
