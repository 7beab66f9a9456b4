\set ECHO none
\i sql/lib/expect.sql
\set ECHO all
CREATE SCHEMA live_rules;
SET search_path = live_rules, public;
SELECT stream_state.create_store('totals', key => 'k bigint', value => 'bigint');
SELECT stream_state.create_store('timed', key => 'k text', value => 'integer', ttl => '5 min', clock => 'event');
SELECT stream_state.create_store('levels', key => 'k integer', value => 'text', kind => 'transition', clock => 'event');
SELECT stream_state.create_store('memos', key => 'k integer', kind => 'union_memo', clock => 'event');
CREATE FUNCTION pg_temp.live(call text, vs anyarray, expected text, minutes float8[] DEFAULT NULL)
RETURNS text LANGUAGE sql AS $$
    SELECT pg_temp.expect_once(pg_temp.window_query(call, vs, minutes), expected)
$$;

-- Only the arguments that the rules need are evaluated, subqueries included.
SELECT pg_temp.live($$state_transform(keyed('totals', 1), 10 / v, current(v) + 10 / v, v <> 0)$$, ARRAY[5, 0, 2], '2, 2, 7');
SELECT pg_temp.live($$state_transform(keyed('totals', 2), (SELECT v), (SELECT 10 / v), 10 / v > 0)$$, ARRAY[0, 5], '0, 2');
SELECT pg_temp.live($$state_transform(keyed('totals', 3), v + 1, current(v) * 2, apply_first => true)$$, ARRAY[4, 4], '10, 20');
SELECT pg_temp.live($$state_updated(keyed('totals', 4), v, v, v > current(v))$$, ARRAY[3, 1, NULL, 4], 'true, false, false, true');
SELECT pg_temp.live($$transition_value(keyed('levels', 1), (10 / v)::text, t, condition => v <> 0)$$, ARRAY[1, 0, 2], '10, -, 5');
SELECT pg_temp.live($$previous_value(keyed('timed', 'lazy'), 10 / v, t)$$, ARRAY[1, 0, 2], '10, -, 10', '{0, NULL, 1}');
SELECT k, value FROM totals ORDER BY k;

-- Event time: the ttl's boundary, late events and state_age().
\set count 'state_transform(keyed(''timed'', v), 1, current(1) + 1, event_time => t)'
SELECT pg_temp.live(:'count', ARRAY['a', 'a', 'a', 'a'], '1, 2, 3, 1', '{0, 5, 1, 10.001}');
SELECT pg_temp.live($$state_transform(keyed('timed', 'age'), 0, extract(epoch FROM state_age())::int, event_time => t)$$,
                    ARRAY[1, 1, 1], '0, 120, 0', '{0, 2, 1}');
SELECT pg_temp.live(:'count', ARRAY['b', 'b', 'b'], '1, 2, 3', '{0, 9e8, 1}');
SELECT stream_state.alter_store('timed', late => 'skip');
SELECT pg_temp.live(:'count', ARRAY['c', 'c', 'c'], '1, -, 2', '{1, 0, 1}');
-- A parameter that is NULL is a missing time, not a missing argument.
PREPARE dated(timestamptz) AS SELECT previous_value(keyed('timed', NULL), 1, $1);
EXECUTE dated(NULL);
SELECT skipped FROM stream_state.stats WHERE store = 'timed'::regclass;
SELECT previous_value(keyed('timed', 'a'), 1);
SELECT previous_value(keyed('timed', 'a'), 1, 'infinity');
SELECT previous_value(keyed('totals', 1), 1, now());
-- The server's clock needs no event_time.
SELECT pg_temp.live($$state_updated(keyed('totals', 5), 0, 0, state_age() BETWEEN '0' AND '1 hour')$$, ARRAY[1, 1], 'true, true');

-- Calls nest, each with its own current().  One key can be written twice, unless an update would be lost.
SELECT pg_temp.live($$state_transform(keyed('totals', 6), 1, current(1) + state_transform(keyed('totals', 7), 100, current(1) * 2))$$,
                    ARRAY[1, 1, 1], '1, 101, 301');
SELECT pg_temp.live($$state_transform(keyed('totals', 8), 1, 1 + previous_value(keyed('totals', 9), current(1)))$$, ARRAY[1, 1, 1, 1], '1, 2, 2, 3');
SELECT previous_value(keyed('totals', 10), 1 + previous_value(keyed('totals', 10), 5));
SELECT state_transform(keyed('totals', 10), 0, previous_value(keyed('totals', 10), 0));
SELECT pg_temp.live($$state_transform(keyed('totals', 11), 0, current(0) + state_transform(v, current(v) * 2) OVER w)$$, ARRAY[1, 1, 1], '0, 2, 6');
SELECT state_transform(keyed('totals', 10), 0, (SELECT current(0)));
SELECT state_transform(keyed('totals', 12), current(0), 0);

-- Recursion through one call, and recovery from an error in it.
CREATE FUNCTION climb(n integer) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    RETURN state_transform(keyed('totals', 100 + n), 1 / n + n, climb(n - 1) + current(0), apply_first => true);
EXCEPTION WHEN division_by_zero THEN
    RETURN 0;
END $$;
SELECT climb(3);
SELECT climb(3);

-- A seeded transition acts like initial, and nonsense in its other columns does no harm.
INSERT INTO levels (k, value) VALUES (2, 'off'), (3, NULL);
SELECT pg_temp.live($$transition_value(keyed('levels', 2), v, t, 2)$$, ARRAY['on', 'on'], 'off, on');
SELECT pg_temp.live($$transition_value(keyed('levels', 3), v, t, 2)$$, ARRAY['on', 'off'], 'on, off');
UPDATE levels SET changed_at = '-infinity', run_started_at = 'infinity', run_count = 2147483647 WHERE k = 2;
SELECT pg_temp.live($$transition_elapsed(keyed('levels', 2), v, t)$$, ARRAY['on', 'on'], '00:00:00, 00:01:00', '{5, 6}');
UPDATE levels SET changed_at = '2030-01-01', run_count = 2147483647 WHERE k = 2;
SELECT pg_temp.live($$transition_elapsed(keyed('levels', 2), v, t)$$, ARRAY['on'], '00:00:00', '{7}');

-- Likewise for a memo: branches with no times of their own date from its last update.
INSERT INTO memos VALUES (1, '{"a": 1, "b": [2]}', pg_temp.at(0), '{infinity}'), (2, '[]', pg_temp.at(0), NULL), (3, NULL, pg_temp.at(0), '{{NULL}}');
SELECT pg_temp.live($$union_memo(keyed('memos', 1), v, i, t, max_age => '5 min')$$, ARRAY['a', 'c'], '{"a": 1, "b": [2]}, {"a": 1, "c": 2}', '{5, 6}');
SELECT union_memo(keyed('memos', 2), 'a', 1, pg_temp.at(1));
SELECT union_memo(keyed('memos', 3), 'a', 'x', pg_temp.at(1));

SET client_min_messages = warning;
DROP SCHEMA live_rules CASCADE;
