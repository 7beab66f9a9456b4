-- Random statements with live calls in them, and a model of the events that they must make.
--
-- A "shape" is a query with the columns (i, k, n), written twice: with live calls, whose results go
-- into n, and without.  Shapes are built from smaller ones.  Each call has a key of its own in the
-- store "seen", and folds the i of each of its rows into that.  The model runs the plain query of
-- those rows and folds them itself, so it never involves a live call.

CREATE TYPE shape AS (live text, plain text);
CREATE TABLE expected (site integer, value bigint);
CREATE TABLE outcomes (statement text, settings text, outcome text);
CREATE SEQUENCE names;
SELECT FROM stream_state.create_store('seen', key => 'site integer', value => 'bigint');

CREATE TABLE e AS SELECT i, i % 4 AS k, 0::bigint AS n FROM generate_series(1, 12) i ORDER BY i * 5 % 13;
CREATE TABLE few (i integer PRIMARY KEY, k integer, n bigint);
INSERT INTO few VALUES (3, 3, 0), (1, 1, 0), (2, 2, 0);
CREATE TABLE nothing (LIKE few INCLUDING ALL);
CREATE TABLE parts (LIKE e) PARTITION BY RANGE (i);
CREATE TABLE part1 PARTITION OF parts FOR VALUES FROM (0) TO (5);
CREATE TABLE part2 PARTITION OF parts FOR VALUES FROM (5) TO (99);
INSERT INTO parts TABLE e;
ANALYZE e, few, nothing, parts;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text
RETURN choices[1 + floor(random() * cardinality(choices))];

-- With a factor of 1 the fold is a checksum of the rows.  With any other it depends on their order too.
CREATE FUNCTION fold(state bigint, i integer, factor integer) RETURNS bigint IMMUTABLE
RETURN (state * factor + 1000 + i) % 1000003;
CREATE AGGREGATE fold_all(integer, integer) (SFUNC = fold, STYPE = bigint, INITCOND = 0);

CREATE FUNCTION call_text(site text, i text, factor text) RETURNS text
RETURN format('state_transform(keyed(''seen'', %s), fold(0, %s, %s), fold(current(0::bigint), %2$s, %3$s))', site, i, factor);
DO $$ BEGIN
    EXECUTE format('CREATE FUNCTION in_sql(site integer, i integer, factor integer) RETURNS bigint LANGUAGE sql AS %L',
                   'SELECT ' || call_text('site', 'i', 'factor'));
    EXECUTE 'CREATE FUNCTION in_body(site integer, i integer, factor integer) RETURNS bigint RETURN '
            || call_text('site', 'i', 'factor');
    EXECUTE format('CREATE FUNCTION in_plpgsql(site integer, i integer, factor integer) RETURNS bigint LANGUAGE plpgsql AS %L',
                   'BEGIN RETURN ' || call_text('site', 'i', 'factor') || '; END');
END $$;
CREATE FUNCTION ignored(x bigint) RETURNS bigint RETURN 0;

-- A new call on "i", which must run once for each row of the query "rows", in order of i if "ordered".
-- A function around a call is an ordinary volatile one, so it is used only where each row is computed.
CREATE FUNCTION new_call(rows text, ordered boolean DEFAULT false, wrap boolean DEFAULT false, i text DEFAULT 'i')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    site integer := nextval('names');
    factor integer := CASE WHEN ordered THEN 31 ELSE 1 END;
BEGIN
    EXECUTE format('INSERT INTO expected SELECT %s, fold_all(i, %s ORDER BY i) FROM (%s) r HAVING count(*) > 0',
                   site, factor, rows);
    IF wrap AND random() < 0.6 THEN
        RETURN format('%s(%s, %s, %s)', pick('in_sql', 'in_body', 'in_plpgsql'), site, i, factor);
    END IF;
    RETURN format(pick('%s', '%s', '%s', 'ignored(%s)', '(NULL + %s)', 'coalesce(%s, 0)'),
                  call_text(site::text, i, factor::text));
END $$;

-- Puts shapes into a template, in which %1$s and %2$s stand for them.
CREATE FUNCTION apply(template text, a shape, b shape DEFAULT NULL) RETURNS shape
RETURN (format(template, a.live, b.live), format(template, a.plain, b.plain))::shape;

CREATE FUNCTION table_shape() RETURNS shape LANGUAGE sql AS $$
    SELECT t, t FROM concat('SELECT i, k, n FROM ', pick('e', 'e', 'e', 'few', 'parts', 'nothing')) t
$$;

-- A query that makes a call for each of its rows.
CREATE FUNCTION with_call(a shape, wrap boolean DEFAULT false) RETURNS shape LANGUAGE plpgsql AS $$
DECLARE
    place text := pick('list', 'list', 'ordered', 'ordered', 'filtered', 'grouped', 'rollup', 'aggregated', 'window',
                       'lateral', 'lateral subquery', 'subquery', 'limited', 'twice', pick('where', 'sort key', 'between'));
    tail text := CASE place WHEN 'ordered' THEN 'ORDER BY i' WHEN 'filtered' THEN 'WHERE i % 3 <> 1'
                            WHEN 'grouped' THEN 'GROUP BY k' WHEN 'rollup' THEN 'GROUP BY ROLLUP (k)' ELSE '' END;
    plain text := format('SELECT i, k, n FROM (%s) s %s', a.plain, tail);
BEGIN
    IF place IN ('grouped', 'rollup') THEN
        plain := format('SELECT coalesce(max(i), 0) AS i, k, 0::bigint AS n FROM (%s) s %s', a.plain, tail);
        RETURN (format('SELECT coalesce(max(i), 0) AS i, k, %s AS n FROM (%s) s %s',
                       new_call(plain, false, wrap, 'coalesce(max(i), 0)'), a.live, tail), plain);
    ELSIF place = 'aggregated' THEN
        RETURN (format('SELECT i, min(k) AS k, max(%s) AS n FROM (%s) s GROUP BY i', new_call(plain, false, wrap), a.live),
                format('SELECT i, min(k) AS k, 0::bigint AS n FROM (%s) s GROUP BY i', a.plain));
    ELSIF place = 'limited' THEN
        -- The row that OFFSET passes over is an event.  The sort key is one that no input is in order of.
        tail := 'ORDER BY i * 7 % 13, i, k LIMIT';
        RETURN (format('SELECT i, k, %s AS n FROM (%s) s %s 3 OFFSET 1', new_call(concat_ws(' ', plain, tail, 4), false, wrap), a.live, tail),
                concat_ws(' ', plain, tail, '3 OFFSET 1'));
    END IF;
    RETURN (format(CASE place
        WHEN 'window' THEN 'SELECT i, k, %s + rank() OVER (ORDER BY k) AS n FROM (%s) s'
        WHEN 'lateral' THEN 'SELECT i, k, r AS n FROM (%2$s) s, LATERAL coalesce(%1$s) r'
        WHEN 'lateral subquery' THEN 'SELECT i, k, r AS n FROM (%2$s) s, LATERAL (SELECT %1$s AS r) l'
        WHEN 'subquery' THEN 'SELECT i, k, (SELECT %s) AS n FROM (%s) s'
        WHEN 'twice' THEN 'SELECT i, k, %s + ' || replace(new_call(plain, false, wrap), '%', '%%') || ' AS n FROM (%s) s'
        WHEN 'where' THEN 'SELECT i, k, n FROM (%2$s) s WHERE coalesce(%1$s, 0) >= 0'
        WHEN 'sort key' THEN 'SELECT i, k, %s AS n FROM (%s) s ORDER BY 3'
        WHEN 'between' THEN 'SELECT i, k, (%s BETWEEN 0 AND 9)::integer::bigint AS n FROM (%s) s'
        ELSE 'SELECT i, k, %s AS n FROM (%s) s %s' END,
        new_call(plain, place = 'ordered', wrap AND place IN ('list', 'ordered', 'filtered', 'window', 'twice')),
        a.live, tail), plain);
END $$;

CREATE FUNCTION filtered(a shape) RETURNS shape
RETURN apply('SELECT i, k, n FROM (%s) s WHERE ' || pick('i > 4', 'k = 1', 'i IN (2, 9)', 'i > 99'), a);

CREATE FUNCTION joined(a shape, b shape) RETURNS shape LANGUAGE sql AS $$
    SELECT apply(pick(
        'SELECT a.i, b.k, a.n FROM (%s) a JOIN (%s) b ON a.i = b.i',
        'SELECT a.i, b.k, b.n FROM (%s) a JOIN (%s) b ON a.i < b.k',
        'SELECT a.i, a.k, a.n FROM (%s) a LEFT JOIN (%s) b ON a.i = b.i',
        'SELECT a.i, a.k, a.n FROM (%s) a LEFT JOIN (SELECT i, max(n) FROM (%s) g GROUP BY i) b ON a.i = b.i',
        'SELECT b.i, a.k, b.n FROM (%s) a RIGHT JOIN (%s) b ON a.i = b.k',
        'SELECT i, a.k, b.n FROM (%s) a FULL JOIN (%s) b USING (i)',
        'SELECT i, k, n FROM (%s) a WHERE i IN (SELECT k FROM (%s) b)',
        'SELECT i, k, n FROM (%s) a WHERE EXISTS (SELECT FROM (%s) b WHERE b.i = a.k)',
        'SELECT i, k, n FROM (%s) a WHERE NOT EXISTS (SELECT FROM (%s) b WHERE b.i = a.k)',
        'SELECT a.i, b.k, a.n FROM (%s) a JOIN few x USING (i) JOIN few y USING (i) LEFT JOIN (%s) b USING (i)'), a, b)
$$;

-- Each of these reads all the rows of the shapes in it.
CREATE FUNCTION new_shape(depth integer) RETURNS shape LANGUAGE plpgsql AS $$
DECLARE
    kind text := pick('call', 'call', 'filter', 'join', 'join', 'join', 'set', 'other', 'with', 'view');
    name text := 'x' || nextval('names');
    a shape;
BEGIN
    IF depth = 0 THEN
        RETURN CASE WHEN random() < 0.6 THEN with_call(table_shape()) ELSE table_shape() END;
    END IF;
    a := new_shape(depth - 1);
    IF kind = 'view' THEN
        EXECUTE format('CREATE VIEW %s AS %s', name, a.live);
        RETURN ('TABLE ' || name, a.plain);
    END IF;
    RETURN CASE kind
        WHEN 'call' THEN with_call(a)
        WHEN 'filter' THEN filtered(a)
        WHEN 'join' THEN CASE WHEN random() < 0.5 THEN joined(a, new_shape(0)) ELSE joined(new_shape(0), a) END
        WHEN 'set' THEN apply(pick('(%s) UNION ALL (%s)',
            'SELECT i, k, 0::bigint AS n FROM (SELECT i, k FROM (%s) a UNION SELECT i, k FROM (%s) b) u'), a, new_shape(0))
        WHEN 'with' THEN apply(format('WITH %s AS %s (%%s) ', name, pick('', 'MATERIALIZED', 'NOT MATERIALIZED')) ||
            format(pick('TABLE %s', 'SELECT i, a.k, b.n FROM %s a JOIN %1$s b USING (i)', 'SELECT i, few.k, few.n FROM few JOIN %s USING (i)',
                        'SELECT few.* FROM few LEFT JOIN (SELECT DISTINCT i FROM %s) d USING (i)'), name), a)
        ELSE apply(pick(
            'SELECT i, k, 0::bigint AS n FROM (%s) s',
            'SELECT DISTINCT i, k, 0::bigint AS n FROM (%s) s',
            'SELECT coalesce(max(i), 0) AS i, min(k) AS k, 0::bigint AS n FROM (%s) s',
            'SELECT i, k, n FROM (SELECT *, row_number() OVER (ORDER BY i * 3 %% 13, i, k) AS r FROM (%s) s) w WHERE r <= 3',
            'SELECT i, k, n FROM (%s) s ORDER BY i * 11 %% 13, i, k LIMIT 3'), a)
    END;
END $$;

CREATE FUNCTION add_trigger(timing text, call text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql AS %L',
                   format('BEGIN NEW.n := %s; RETURN NEW; END', call));
    EXECUTE format('CREATE TRIGGER on_row %s INSERT ON sink FOR EACH ROW EXECUTE FUNCTION on_row()', timing);
END $$;

-- An INSERT of a shape's rows into "sink", with one more call that must count for the rows of "kept".
-- An AFTER INSERT trigger fires only for those of "added".
CREATE FUNCTION new_insert(a shape, kept text, added text, clause text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    place text := pick('list', 'subquery', 'with', 'lateral', 'union', 'below sort', 'values', 'default', 'BEFORE', 'AFTER', 'returning');
    tuples text;
BEGIN
    IF place = 'default' THEN
        EXECUTE 'ALTER TABLE sink ALTER n SET DEFAULT ' || new_call(format('SELECT 7 AS i FROM (%s) r', kept), false, true, '7');
    ELSIF place IN ('BEFORE', 'AFTER') THEN
        PERFORM add_trigger(place, new_call(CASE place WHEN 'AFTER' THEN added ELSE kept END, false, true, 'NEW.i'));
    ELSIF place = 'values' AND a.live = a.plain THEN
        EXECUTE format('SELECT string_agg(format(%L, i, replace(%L, ''@'', i::text)), '', '') FROM (%s) r',
                       '(%s, 0, %s)', new_call(kept, false, true, '@'), a.plain) INTO tuples;
        IF tuples IS NOT NULL THEN
            RETURN format('INSERT INTO sink VALUES %s %s', tuples, clause);
        END IF;
    END IF;
    RETURN CASE place
        WHEN 'list' THEN format('INSERT INTO sink SELECT i, k, %s FROM (%s) s ORDER BY i %s', new_call(kept, true, true), a.live, clause)
        WHEN 'subquery' THEN format('INSERT INTO sink SELECT * FROM (SELECT i, k, %s FROM (%s) s ORDER BY i) o %s', new_call(kept, true), a.live, clause)
        WHEN 'with' THEN format('WITH w AS (SELECT i, k, %s FROM (%s) s ORDER BY i) INSERT INTO sink TABLE w %s', new_call(kept, true), a.live, clause)
        WHEN 'lateral' THEN format('INSERT INTO sink SELECT i, k, r FROM (%2$s) s, LATERAL coalesce(%1$s) r %3$s', new_call(kept), a.live, clause)
        WHEN 'union' THEN format('INSERT INTO sink SELECT i, k, %s FROM (%s) s UNION ALL SELECT 77, 0, 0 %s', new_call(kept), a.live, clause)
        WHEN 'below sort' THEN format('INSERT INTO sink SELECT * FROM (SELECT i, k, %s FROM (%s) s) o ORDER BY k %s', new_call(kept), a.live, clause)
        WHEN 'returning' THEN format('INSERT INTO sink (i, k) SELECT i, k FROM (%s) s %s RETURNING %s', a.live, clause, new_call(kept, false, true))
        ELSE format('INSERT INTO sink (i, k) SELECT i, k FROM (%s) s %s', a.live, clause) END;
END $$;

-- An INSERT ... ON CONFLICT into a table that has some of the rows.  A discarded row is no event for the
-- last call.  The shape's own calls are filtered or joined before the insert, so they all stay.
CREATE FUNCTION new_conflict(a shape) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    action text := pick('NOTHING', 'NOTHING', 'UPDATE SET i = excluded.i', 'UPDATE SET k = 9', 'UPDATE SET k = 9 WHERE sink.i > 4');
    added text;
BEGIN
    CREATE TABLE sink (LIKE few INCLUDING ALL);
    INSERT INTO sink (i) VALUES (2), (5), (9), (12);
    IF random() < 0.3 THEN
        DELETE FROM expected;
        a.live := a.plain;
    ELSE
        a := CASE WHEN random() < 0.5 THEN filtered(a) ELSE apply('SELECT i, a.k, a.n FROM (%s) a ' || pick('JOIN e', 'LEFT JOIN few') || ' USING (i)', a) END;
    END IF;
    -- DO UPDATE cannot meet a row twice.
    a := apply(CASE action WHEN 'NOTHING' THEN '%s'
               ELSE 'SELECT i, min(k) AS k, min(n) AS n FROM (%s) s GROUP BY i' END, a);
    added := format('SELECT DISTINCT i FROM (%s) s WHERE i NOT IN (2, 5, 9, 12)', a.plain);
    RETURN new_insert(a, added || CASE action WHEN 'UPDATE SET k = 9' THEN ' OR true'
                                              WHEN 'UPDATE SET k = 9 WHERE sink.i > 4' THEN ' OR i > 4' ELSE '' END,
                      added, 'ON CONFLICT (i) DO ' || action);
END $$;

-- A whole statement around a shape.
CREATE FUNCTION new_statement(a shape) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    kind text := pick('select', 'select', 'call', 'call', 'function', 'insert', 'conflict', 'conflict', 'conflict', 'write');
    matched text := format('SELECT i FROM few WHERE i IN (SELECT i FROM (%s) s)', a.plain);
    language text := pick('sql', 'plpgsql');
BEGIN
    IF kind = 'function' THEN
        EXECUTE format('CREATE FUNCTION whole() RETURNS SETOF e LANGUAGE %s AS %L', language,
                       format(CASE language WHEN 'sql' THEN '%s' ELSE 'BEGIN RETURN QUERY %s; END' END, a.live));
        RETURN 'SELECT count(*) FROM whole() WHERE i = 2';
    ELSIF kind = 'insert' THEN
        CREATE TABLE sink (LIKE e);
        RETURN new_insert(a, a.plain, a.plain, '');
    ELSIF kind = 'conflict' THEN
        RETURN new_conflict(a);
    ELSIF kind = 'write' THEN
        RETURN format(pick('UPDATE few SET n = 1 FROM (%s) s WHERE s.i = few.i RETURNING %s',
                           'DELETE FROM few USING (%s) s WHERE s.i = few.i RETURNING %s',
                           'WITH w AS (DELETE FROM few USING (%s) s WHERE s.i = few.i RETURNING %s) SELECT'),
                      a.live, new_call(matched, false, true, 'few.i'));
    END IF;
    RETURN CASE kind WHEN 'call' THEN (with_call(a, true)).live ELSE a.live END;
END $$;

-- Runs one random statement under random planner settings, records how it went, and undoes it.
CREATE FUNCTION try_statement(depth integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    statement text;
    settings text;
    outcome text;
BEGIN
    BEGIN
        statement := new_statement(new_shape(depth));
        SELECT string_agg(name || ' = ' || set_config(name, 'off', true), ', ') INTO settings
        FROM unnest('{enable_hashjoin,enable_mergejoin,enable_nestloop,enable_material,enable_hashagg,enable_seqscan}'::text[]) name
        WHERE random() < 0.3;
        EXECUTE statement;
        SELECT coalesce(string_agg(format('call %s gave %s for %s', site, seen.value, expected.value), '; '), 'right')
        INTO outcome FROM expected FULL JOIN seen USING (site) WHERE expected.value IS DISTINCT FROM seen.value;
        RAISE SQLSTATE 'UNDO0';
    EXCEPTION
        WHEN SQLSTATE 'UNDO0' THEN NULL;
        WHEN feature_not_supported THEN
            outcome := CASE WHEN SQLERRM ~ '^(live call|cannot undo)' THEN 'refused: ' ELSE '' END || SQLERRM;
    END;
    INSERT INTO outcomes VALUES (statement, settings, outcome);
END $$;
