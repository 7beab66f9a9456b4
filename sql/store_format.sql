-- Format 2 of the changelog.  What is checked in here is on users' disks, so it must never change.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SELECT stream_state.create_store('by_number', 'k bigint', 'int', clock => 'event'),
       stream_state.create_store('by_name', 'name text, n int', 'numeric', clock => 'event');

-- Each has a run, a manifest, and a commit that removes a key.  The first also changes key 1.
CREATE TABLE number_rows (LIKE by_number_changelog);
CREATE TABLE name_rows (LIKE by_name_changelog);
COPY number_rows FROM stdin;
2	852392003521090	k	\N	\N	\N	-852392003522309	-1731612988	268691584	\\x0a0ac80100000000000002000288e1f3ac060c0504140c808093ecf0819f020a000000000500000000040000000003f2052a0100000000003c0a001e1400000000000060d71d140000000000002086593c00c0ae3b280000000000000000
2	728	m	\N	\N	\N	-2	-2147483648	-2147483648	\\x00000ac801028080c484fc909f02ce0284a9a2a9dfcf830389bca2a9dfcf8303b00b000289bca2a9dfcf830384a9a2a9dfcf8303c801008080808020000000000000000000
2	852392003522527	k	\N	\N	\N	729	-1731612988	-783406921	\\x04023800380127000004000288e1f3ac060402021602808093ecf0819f02010006000000000000000000
\.
COPY name_rows FROM stdin;
2	852392003521710	k	{bob,gone,ann,""}	{NULL,4,1,3}	{NULL,0,1.5,-2}	\N	-852392003522346	-1435905676	2025359711	\\x0808cc0100000000000ae8c5cea60502000288e1f3ac060000000c808093ecf0819f02000000007e46077a538298adebb74ece0060d71d1400c0ae3b28000000000000c0ae3b280000000000000000
2	728	m	\N	\N	\N	\N	-2	-2147483648	-2147483648	\\x000008cc0102808089a7f88b9f02d004dcb2a2a9dfcf8303d3bca2a9dfcf8303b00b0002d3bca2a9dfcf8303dcb2a2a9dfcf8303cc01008080808020000000000000000000
2	852392003522527	k	{gone}	\N	\N	\N	729	611391474	611391474	\\x020018001801330002e4df88c714020202000002080002000000000000000000
\.
INSERT INTO by_number_changelog TABLE number_rows;
INSERT INTO by_name_changelog TABLE name_rows;
SELECT * FROM by_number ORDER BY k;
SELECT * FROM by_name ORDER BY name;

-- A conversion hashes the keys afresh.  So given one block, it must write that same block again.
TRUNCATE by_number, by_name;
INSERT INTO by_number_changelog SELECT * FROM number_rows WHERE run < -2;
INSERT INTO by_name_changelog SELECT * FROM name_rows WHERE run < -2;
SELECT stream_state.compact('by_number'), stream_state.compact('by_name');
SELECT first_hash, last_hash, (first_hash, last_hash, numbers) IN
           (SELECT first_hash, last_hash, numbers FROM number_rows UNION ALL
            SELECT first_hash, last_hash, numbers FROM name_rows) AS is_the_same
FROM (SELECT kind, first_hash, last_hash, numbers FROM by_number_changelog UNION ALL
      SELECT kind, first_hash, last_hash, numbers FROM by_name_changelog) s
WHERE kind = 'k';

-- Damage to "numbers" gives an error or some result, and never a crash.
CREATE FUNCTION damaged(bytes bytea) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    place int := floor(random() * (length(bytes) - 8));
    die float8 := random();
BEGIN
    RETURN CASE
        WHEN die < 0.35 THEN set_bit(bytes, place * 8 + floor(random() * 8)::int, (random() < 0.5)::int)
        WHEN die < 0.7 THEN set_byte(bytes, place, floor(random() * 256)::int)
        WHEN die < 0.8 THEN substr(bytes, 1, place)
        WHEN die < 0.9 THEN overlay(bytes PLACING '' FROM place + 1 FOR 1)
        ELSE overlay(bytes PLACING '\xfeffffffffffffff7f' FROM place + 1 FOR 1) END;
END $$;

-- Restores a store with one row damaged, and uses it.
CREATE FUNCTION use_damaged(store text, rows text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    chosen tid := format('(0,%s)', 1 + floor(random() * 3));
BEGIN
    EXECUTE format('TRUNCATE %I', store);
    EXECUTE format('UPDATE %I SET numbers = damaged(numbers) WHERE ctid = $1', rows) USING chosen;
    EXECUTE format('INSERT INTO %I TABLE %I', store || '_changelog', rows);
    EXECUTE format('SELECT count(s.*), max(value) FROM %I s', store);
    PERFORM FROM by_number WHERE k IN (1, 2, 7, 8);
    PERFORM FROM by_name WHERE name = 'ann' AND n = 1;
    EXECUTE format('UPDATE %I SET value = 0', store);
    PERFORM stream_state.compact(store), stream_state.sweep(store, now());
    RAISE division_by_zero;
EXCEPTION
    WHEN division_by_zero THEN RETURN 'a result';
    WHEN data_corrupted THEN RETURN 'reported as damaged';
    WHEN OTHERS THEN RETURN SQLERRM;
END $$;

SELECT setseed(0.13);
SELECT store, string_agg(DISTINCT use_damaged(store, rows), ', ') AS outcomes
FROM (VALUES ('by_number', 'number_rows'), ('by_name', 'name_rows')) s (store, rows), generate_series(1, 100)
GROUP BY 1 ORDER BY 1;

DROP FOREIGN TABLE by_number, by_name;
DROP TABLE number_rows, name_rows;
DROP FUNCTION damaged, use_damaged;
