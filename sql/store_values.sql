-- Keys and states of every shape, in memory and through the changelog.
\set SHOW_CONTEXT never
CREATE PROCEDURE reload(store regclass) LANGUAGE sql AS $$
SELECT stream_state.note_direct_write(changelog) FROM stream_state.stats s WHERE s.store = $1 $$;

-- Each pair of spellings is one key.
CREATE EXTENSION citext;
CREATE TYPE tagged AS (n numeric, t text);
CREATE FUNCTION one_key(type text, a text, b text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE result text;
BEGIN
    PERFORM stream_state.create_store('spelled', key => 'k ' || type, value => 'int');
    EXECUTE format('INSERT INTO spelled VALUES (%L, 1), (%L, 2), (NULL, 4) ON CONFLICT DO NOTHING', a, b);
    EXECUTE format('SELECT count(*) || '' keys, found '' || (SELECT value FROM spelled WHERE k = CAST(%L AS %s))
                    FROM spelled', b, type) INTO result;
    PERFORM stream_state.drop_store('spelled');
    RETURN result;
END $$;
SELECT type, one_key(type, a, b) FROM (VALUES
    ('numeric', '1.0', '1.00'), ('float8', '0', '-0'), ('float4', 'NaN', '-NaN'),
    ('citext', 'Ab', 'aB'), ('bpchar', 'a', 'a  '),
    ('interval', '1 day', '24 hours'), ('jsonb', '{"a": 1.0}', '{"a": 1}'),
    ('tagged', '(1.0,)', '(1,)'), ('numeric[]', '{1.0,NULL}', '{1,NULL}'),
    ('numrange', '[1,2)', '[1.0,2.0)'), ('int4', '-1', '-1'), ('oid', '4294967295', '-1'),
    ('name', 'a', 'a'), ('"char"', 'a', 'a'),
    ('uuid', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', 'A0EEBC999C0B4EF8BB6D6BB9BD380A11')) t (type, a, b);

-- Different keys with one hash stay apart: PostgreSQL hashes a numeric without its sign.
SELECT stream_state.create_store('signed', key => 'k numeric', value => 'int');
INSERT INTO signed VALUES (1.0, 1), (-1.0, 2);
UPDATE signed SET value = value + 10 WHERE k = -1;
CALL reload('signed');
SELECT k, value FROM signed WHERE k IN (1, -1, -1.000) ORDER BY k;

-- Toasted, compressed, expanded and large values.
CREATE TABLE source (k text, v text);
INSERT INTO source VALUES (repeat('k', 8000), repeat('ab', 2000000)),
    ('noise', (SELECT string_agg(md5(g::text), '') FROM generate_series(1, 100000) g));
SELECT stream_state.create_store('big', key => 'k text', value => 'text');
INSERT INTO big SELECT * FROM source;
CREATE TABLE digest AS SELECT md5(k) AS k, md5(v) AS v FROM source;
DROP TABLE source;
CALL reload('big');
SELECT stream_state.compact('big');
CALL reload('big');
SELECT count(*) FROM big JOIN digest ON (digest.k, digest.v) = (md5(big.k), md5(big.value));
SELECT length(value) FROM big WHERE k = repeat('k', 8000);

SELECT stream_state.create_store('lists', key => 'k int', value => 'int[]');
DO $$
DECLARE a int[] := '{1}';
BEGIN
    a[2] := 2;
    INSERT INTO lists VALUES (1, a), (2, '{}'), (3, NULL), (4, '[0:1][1:1]={{1},{NULL}}');
    a[3] := 3;
END $$;
CALL reload('lists');
SELECT k, value FROM lists ORDER BY k;

-- The limits.
INSERT INTO big VALUES (repeat('k', 8193), '');
INSERT INTO big VALUES ('', repeat('v', 64 * 1024 * 1024 + 1));

-- Domains and typmods hold.
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
SELECT stream_state.create_store('checked', key => 'k varchar(2)', value => 'positive');
INSERT INTO checked VALUES ('a', 0);
INSERT INTO checked VALUES ('abc', 1);
INSERT INTO checked VALUES ('a', 1);
UPDATE checked SET value = value - 1;

-- A forged or damaged row is an error, and TRUNCATE is the way out.
CREATE FUNCTION forge(columns text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE detail text;
BEGIN
    EXECUTE format('INSERT INTO signed_changelog VALUES (%s)', columns);
    PERFORM count(*) FROM signed;
    RETURN 'accepted';
EXCEPTION WHEN data_corrupted THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN detail;
END $$;
SELECT forge(columns) FROM (VALUES
    ($$NULL, 1, 'p', '{1}', '{1}', '{epoch}'$$), ($$3, 1, 'p', '{1}', '{1}', '{epoch}'$$),
    ($$1, -1, 'p', '{1}', '{1}', '{epoch}'$$), ($$1, 1, '?', '{1}', '{1}', '{epoch}'$$),
    ($$1, 1, 'p', '{1}', NULL, '{epoch}'$$), ($$1, 1, 'r', '{{1},{2}}', NULL, NULL$$),
    ($$1, 1, 'p', '{1,2}', '{1}', '{epoch}'$$)) t (columns);
SELECT count(*) FROM signed;
INSERT INTO signed_changelog VALUES (9, 1, 'p', NULL, NULL, NULL);
\set VERBOSITY sqlstate
INSERT INTO signed VALUES (5, 5);
TRUNCATE signed;
INSERT INTO signed VALUES (5, 5) RETURNING k, value;

-- A changelog of format 1, as a dump has it.
TRUNCATE signed;
COPY signed_changelog (format, sequence, kind, key_1, value, updated_at) FROM stdin;
1	30	p	{2}	{22}	{"2020-01-03 00:00:00+00"}
1	10	b	{1,2,NULL}	{1,2,NULL}	{"2020-01-01 00:00:00+00",NULL,"2020-01-01 00:00:00+00"}
1	20	r	{1.0,2}	\N	\N
1	0	x	{7}	{7}	{"2019-01-01 00:00:00+00"}
\.
SELECT k, value, (updated_at AT TIME ZONE 'UTC')::date - '2020-01-01' AS day FROM signed ORDER BY k;

DROP FOREIGN TABLE signed, big, lists, checked;
DROP TABLE digest;
DROP ROUTINE reload, one_key, forge;
DROP TYPE tagged, positive;
DROP EXTENSION citext;
