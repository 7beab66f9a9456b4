\set ECHO none
\i sql/lib/expect.sql
\set ECHO all
-- The planner's rewrites must not move, copy, drop or run ahead a live call or a current().
CREATE SCHEMA live_rewrites;
SET search_path = live_rewrites, public;
SELECT stream_state.create_store('s', key => 'k integer', value => 'integer');
CREATE TABLE e AS SELECT i, i % 3 AS k FROM generate_series(1, 6) i;
CREATE TABLE a (k integer PRIMARY KEY);
INSERT INTO a VALUES (0), (1);
ANALYZE e, a;
\set count 'state_transform(keyed(''s'', 0), 1, current(1) + 1)'
\set VERBOSITY terse

-- How many times a statement counts, or the error that it raises.
CREATE FUNCTION events(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM s;
    EXECUTE statement;
    RETURN coalesce((SELECT value FROM s WHERE k = 0), 0);
EXCEPTION WHEN feature_not_supported OR syntax_error THEN
    RETURN SQLERRM;
END $$;

-- The result of an expression and the states afterwards, which start as 1 => 100 and 2 => 5.  Its
-- function f(x, y) is written in turn as SQL text, as a SQL body and in PL/pgSQL, and all must agree.
CREATE FUNCTION wrapped(body text, expression text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    definition text;
    result text;
    results text[];
BEGIN
    FOREACH definition IN ARRAY ARRAY[format('sql AS %L', 'SELECT ' || body), 'sql RETURN ' || body,
                                      format('plpgsql AS %L', 'BEGIN RETURN ' || body || '; END')] LOOP
        EXECUTE 'CREATE FUNCTION f(x integer, y integer DEFAULT 0) RETURNS integer LANGUAGE ' || definition;
        DELETE FROM s;
        INSERT INTO s (k, value) VALUES (1, 100), (2, 5);
        BEGIN
            EXECUTE 'SELECT ' || expression INTO result;
            result := concat(coalesce(result, '-'), ': ', (SELECT string_agg(k || ' => ' || value, ', ' ORDER BY k) FROM s));
        EXCEPTION WHEN OTHERS THEN
            result := SQLERRM;
        END;
        results := results || result;
        DROP FUNCTION f;
    END LOOP;
    RETURN QUERY SELECT DISTINCT unnest(results);
END $$;
\set add '$$state_transform(keyed(''s'', 2), 0, current(0) + x)$$'

-- An argument's current() stays with the call that it is written in: 105 in both.
SELECT wrapped(:add, $$state_transform(keyed('s', 1), 0, f(current(0)))$$);
SELECT wrapped($$state_transform(KEYED /* ! */ ('s', 2), 0, current(0) + x)$$, $$state_transform(keyed('s', 1), 0, f(current(0)))$$);
SELECT wrapped(:add, $$max(r) FROM (SELECT state_transform(100, f(current(0))) OVER () FROM generate_series(1, 2)) w (r)$$);
SELECT wrapped(:add, $$state_transform_agg(100, state_step(f(current(0)))) FROM generate_series(1, 2)$$);
-- An argument is evaluated once and first: 5 + 1, and then twice that.
SELECT wrapped(:add, 'f(f(1))');
-- A constant argument does not fold the call away, or make it compute what it does not need.
SELECT wrapped($$x + state_transform(keyed('s', 2), 0, current(0) + 1)$$, 'f(NULL)');
SELECT wrapped($$state_transform(keyed('s', 2), 0, 1 / x, x <> 0)$$, 'f(0)');
-- A call that is an argument runs even if the body ignores it, and from left to right: 7 - 6.
SELECT wrapped('y', format('f(%s)', :'count'));
SELECT wrapped('CASE WHEN y > 0 THEN x END', format('f(%s)', :'count'));
SELECT wrapped('y - x', $$f(state_transform(keyed('s', 2), 0, current(0) + 1), state_transform(keyed('s', 2), 0, current(0) + 1))$$);
-- A function's body has no current() of its own.
SELECT wrapped('current(0) + x', $$state_transform(keyed('s', 1), 0, f(1))$$);
-- Nor has a subquery, though the planner could pull it up into the call.
SELECT state_transform(keyed('s', 1), 0, c + 1) FROM (SELECT current(0) AS c) sub;
SELECT state_transform(0, c + 1) OVER () FROM (SELECT current(0) AS c) sub;

-- A lone expression, which is planned without a statement, is no different: 105 and 105.
CREATE FUNCTION add_to_2(x integer) RETURNS integer LANGUAGE sql RETURN state_transform(keyed('s', 2), 0, current(0) + x);
CREATE TABLE copied (i integer, r integer DEFAULT state_transform(keyed('s', 1), 0, add_to_2(current(0))));
COPY copied (i) FROM stdin;
1
\.
SELECT k, value FROM s ORDER BY k;

-- Other SQL functions are still inlined, also inside a call.
CREATE FUNCTION twice(x integer) RETURNS integer LANGUAGE sql IMMUTABLE AS 'SELECT x * 2 /* current_x */';
EXPLAIN (COSTS OFF) SELECT state_transform(keyed('s', 1), 0, twice(current(0))) FROM e WHERE twice(i) = 4;

-- A function that is wrongly declared STABLE makes all 6 events, or is refused.
CREATE VIEW calls AS SELECT i, :count AS n FROM e;
CREATE FUNCTION stable_rows() RETURNS SETOF calls LANGUAGE sql STABLE BEGIN ATOMIC SELECT i, :count FROM e; END;
CREATE FUNCTION stable_view() RETURNS SETOF calls LANGUAGE sql STABLE AS 'TABLE calls';
CREATE FUNCTION stable_call() RETURNS integer LANGUAGE sql STABLE RETURN :count;
SELECT events('SELECT * FROM stable_rows() WHERE i = 1');
SELECT events('SELECT * FROM stable_view() WHERE i = 1');
CREATE FUNCTION stable_unique() RETURNS SETOF calls LANGUAGE sql STABLE AS 'SELECT DISTINCT ON (i) * FROM calls';
SELECT events('SELECT count(*) FROM a LEFT JOIN stable_unique() ON i = k');
SELECT events(format('SELECT %s FROM a LEFT JOIN stable_unique() ON i = k', :'count'));
SELECT events(format('SELECT %s FROM (SELECT * FROM stable_view() WHERE i = 1 OFFSET 0) v', :'count'));
SELECT events('SELECT * FROM e WHERE i = stable_call()');
CREATE FUNCTION stable_plpgsql() RETURNS integer LANGUAGE plpgsql STABLE AS $$
    BEGIN RETURN state_transform(keyed('s', 0), 1, current(1) + 1); END $$;
SELECT events('SELECT stable_plpgsql(); SELECT * FROM e WHERE i = stable_plpgsql()');

-- Join removal: one event for each of the 3 groups, or of the 6 rows.
CREATE VIEW groups AS SELECT k, :count AS n FROM e GROUP BY k;
SELECT events('SELECT count(*) FROM a LEFT JOIN groups USING (k)');
SELECT events('SELECT count(*) FROM groups RIGHT JOIN a USING (k)');
SELECT events('SELECT count(*) FROM (SELECT a.k, n FROM a LEFT JOIN groups USING (k)) j');
SELECT events('SELECT count(*) FROM a LEFT JOIN (SELECT DISTINCT i FROM calls) c ON i = k');
SELECT events('SELECT count(*) FROM a LEFT JOIN (SELECT max(n) FROM calls) c ON true');
SELECT events('SELECT count(*) FROM a LEFT JOIN (SELECT n FROM calls UNION SELECT 0) c ON n = k');
SELECT events('WITH c AS (TABLE calls) SELECT count(*) FROM a LEFT JOIN (SELECT DISTINCT i FROM c) d ON i = k');
SELECT events('SELECT count(*) FROM a LEFT JOIN LATERAL (SELECT max(' || :'count' || ' + i) FROM e WHERE e.k = a.k) c ON true');
SELECT events('SELECT count(*) FROM a JOIN a b USING (k) JOIN groups USING (k)');

-- Rows that are joined keep their calls under ON CONFLICT, even if the planner removes the join.
CREATE TABLE full_already (i integer PRIMARY KEY);
INSERT INTO full_already SELECT i FROM e;
SELECT events('INSERT INTO full_already SELECT i FROM calls LEFT JOIN a ON k = i ON CONFLICT DO NOTHING');

-- A lateral call runs for each row of a join in a subquery, though it would be cheaper before the join: 12.
CREATE VIEW pairs AS SELECT a.k FROM a, e;
CREATE FUNCTION pairs() RETURNS SETOF integer LANGUAGE sql STABLE AS 'TABLE pairs';
\set on_k 'state_transform(keyed(''s'', k * 0), 1, current(1) + 1)'
SELECT events(format('SELECT * FROM pairs, %s', :'on_k'));
SELECT events(format('SELECT * FROM pairs, LATERAL (SELECT %s) l', :'on_k'));
SELECT events(format('WITH p AS (TABLE pairs) SELECT * FROM p, %s', :'on_k'));
SELECT events(format('SELECT * FROM pairs() p (k), %s', :'on_k'));

-- The arguments of such a function may be subqueries: 12, and then the 6 that are below 1.
CREATE FUNCTION pairs(below integer) RETURNS SETOF integer LANGUAGE sql STABLE AS 'SELECT k FROM pairs WHERE k < below';
SELECT events(format('SELECT * FROM pairs((SELECT max(i) FROM e)) p (k), %s', :'on_k'));
SELECT events(format('SELECT * FROM a x (j), pairs((SELECT max(i) FROM e WHERE i = j)) p (k), %s', :'on_k'));

-- Any condition on such a subquery can still use an index inside it.
CREATE TABLE coded (code numeric PRIMARY KEY, k integer);
CREATE VIEW coded_pairs AS SELECT code, a.k FROM coded JOIN a ON coded.k <> a.k;
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM coded_pairs, :on_k WHERE code = 5;
EXPLAIN (COSTS OFF) WITH p AS (TABLE coded_pairs) SELECT * FROM p, :on_k WHERE code = 5;
ALTER TABLE coded ADD gone integer, ADD note text DEFAULT 'x';
ALTER TABLE coded DROP gone;
INSERT INTO coded VALUES (5, 1), (6, 1);
CREATE FUNCTION coded(k integer) RETURNS SETOF coded LANGUAGE sql STABLE AS 'SELECT * FROM coded c WHERE c.k = $1';
EXPLAIN (COSTS OFF) SELECT * FROM coded(1), :on_k WHERE code = 5;
DELETE FROM s;
SELECT c, note, n FROM a x (i), coded(i) c, :on_k n WHERE code = 5;
RESET enable_seqscan;

-- A join that the planner can prove empty would lose them, unless the query asks for nothing.
CREATE TABLE parts (k integer) PARTITION BY LIST (k);
CREATE TABLE part PARTITION OF parts FOR VALUES IN (1);
SELECT events('SELECT * FROM a LEFT JOIN calls ON false');
SELECT events('SELECT * FROM calls JOIN parts ON k = 2');
SELECT events('WITH c AS (TABLE calls) SELECT * FROM c JOIN parts ON k = 2');
SELECT events('SELECT * FROM calls LEFT JOIN parts ON k = 2');
SELECT events('SELECT * FROM calls JOIN a ON i = k WHERE 1 = 0');

-- A rule must not copy a call that comes from a default or a view.
CREATE TABLE ruled (i integer, n integer DEFAULT :count);
CREATE TABLE copies (i integer, n integer);
CREATE RULE copy AS ON INSERT TO ruled DO ALSO INSERT INTO copies VALUES (NEW.i, NEW.n);
SELECT events('INSERT INTO ruled VALUES (1)');
SELECT events('INSERT INTO ruled VALUES (1, DEFAULT), (2, DEFAULT)');
SELECT events('INSERT INTO ruled TABLE calls');
CREATE OR REPLACE RULE copy AS ON INSERT TO ruled DO ALSO INSERT INTO copies SELECT k, (NEW).n FROM a;
SELECT events('INSERT INTO ruled VALUES (1)');
CREATE OR REPLACE RULE copy AS ON INSERT TO ruled WHERE NEW.n > 1 DO INSTEAD NOTHING;
SELECT events('INSERT INTO ruled VALUES (1); INSERT INTO ruled VALUES (2)');
-- These copy none that would run twice: 1 each.
ALTER TABLE ruled DISABLE RULE copy;
SELECT events('INSERT INTO ruled VALUES (1)');
CREATE RULE other AS ON INSERT TO ruled DO ALSO INSERT INTO copies VALUES (NEW.i);
SELECT events('INSERT INTO ruled VALUES (1)');
CREATE RULE divert AS ON INSERT TO ruled WHERE NEW.i = 1 DO INSTEAD INSERT INTO copies VALUES (NEW.i, NEW.n);
SELECT events('INSERT INTO ruled VALUES (1)');
CREATE OR REPLACE RULE divert AS ON INSERT TO ruled DO INSTEAD INSERT INTO copies VALUES (NEW.n, NEW.n);
SELECT events('INSERT INTO ruled VALUES (1)');
SELECT events('INSERT INTO ruled VALUES (1, DEFAULT), (2, DEFAULT)');
CREATE OR REPLACE RULE divert AS ON INSERT TO ruled DO INSTEAD INSERT INTO copies SELECT NEW.n, NEW.n;
SELECT events('INSERT INTO ruled VALUES (1)');

-- Unused outputs, min and max, and equal expressions: 6, 6, 6, 12, 12 and 6.
SELECT events('SELECT i FROM calls');
SELECT events('SELECT count(*) FROM (TABLE calls UNION ALL SELECT 0, 0) u WHERE i = 1');
SELECT events('SELECT max(i) FROM calls');
SELECT events(format('SELECT sum(%1$s), sum(%1$s) FROM e', :'count'));
SELECT events(format('SELECT %1$s, %1$s FROM e ORDER BY i', :'count'));
SELECT events(format('SELECT * FROM (SELECT row_number() OVER (ORDER BY i) AS r, %s FROM e) w WHERE r <= 2', :'count'));
-- Grouping sets have 3 groups and a total, and a parallel plan is not used.
SELECT events(format('SELECT k, %s FROM e GROUP BY ROLLUP (k)', :'count'));
SELECT events('SET LOCAL parallel_setup_cost = 0; SET LOCAL min_parallel_table_scan_size = 0; SELECT count(*) FROM calls');

-- Constant folding leaves a call that comes first, or that stands beside a NULL: 1 each.
SELECT events(format('SELECT NULL + %s', :'count'));
SELECT events(format('SELECT %s > 0 AND false', :'count'));
SELECT events(format('SELECT x - %s FROM (VALUES (NULL::integer)) v (x)', :'count'));
SELECT events(format('SELECT mod(%s, nullif(1, 1))', :'count'));

-- A test against a subquery can be hashed or stop early, and so can a join that is run many times.
SELECT events('SELECT * FROM a, LATERAL (SELECT * FROM calls JOIN generate_series(0, a.k) g ON i > g) l');
SELECT events('SELECT k IN (SELECT n FROM calls) FROM a');
SELECT events('SELECT EXISTS (SELECT FROM calls WHERE i = k) FROM a');
SELECT events('WITH c AS (TABLE calls) SELECT count(*) FROM a WHERE k IN (SELECT n FROM c)');
SELECT events('SELECT count(*) FROM a WHERE k IN (SELECT n FROM calls)');

-- A nested loop that passes parameters to the rest of its inner side does not run the calls again.
BEGIN;
SET LOCAL join_collapse_limit = 1;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SET LOCAL enable_memoize = off;
SELECT events('SELECT * FROM e x LEFT JOIN (calls CROSS JOIN a) ON a.k = x.k');
COMMIT;

-- Calls that are written twice in a view or in defaults are two calls, but copies are refused.
CREATE VIEW two AS SELECT :count AS m, :count AS n, :count + :count AS total, :count > 5 AS p, :count > 5 AS q;
CREATE VIEW ranged AS SELECT :count BETWEEN 1 AND 2;
CREATE TABLE defaults (m integer DEFAULT :count, n integer DEFAULT :count);
DELETE FROM s;
TABLE two;
INSERT INTO defaults DEFAULT VALUES RETURNING *;
TABLE ranged;
DELETE FROM calls RETURNING n, n;

SET client_min_messages = warning;
DROP SCHEMA live_rewrites CASCADE;
