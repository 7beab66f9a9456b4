-- Fills the table "sample" from timestamp,value rows on psql's standard input.  An empty value is a
-- missing reading.
--
-- The fields are copied as text and converted afterwards, so that a header is optional and a fault
-- is reported with its line.  Two things that timestamptz would accept are refused: a date such as
-- 01/02/24, which could be any of three days, and a row with another separator and a decimal comma,
-- such as "2024-01-31;-3,5", where it would take -3 for a time zone.

CREATE TEMP TABLE fields (line bigint GENERATED ALWAYS AS IDENTITY, "timestamp" text, value text);
\copy fields ("timestamp", value) FROM pstdin (FORMAT csv, ENCODING 'UTF8')

CREATE TABLE sample (line bigint PRIMARY KEY, at timestamptz NOT NULL, value numeric);

SET DateStyle = 'ISO, YMD';

DO $$
DECLARE
	field record;
	is_first boolean := true;
BEGIN
	FOR field IN SELECT * FROM fields WHERE concat("timestamp", value) ~ '\S' ORDER BY line LOOP
		IF is_first AND field.timestamp ~ '^\W*[[:alpha:]]\D*$' AND field.value ~ '^\W*[[:alpha:]]' THEN
			RAISE INFO 'line % is taken as the header', field.line;
		ELSIF field.timestamp ~ '[;|]|\S\s*\t\s*\S' THEN
			RAISE data_exception USING MESSAGE = format('"%s" has a separator that is not a comma',
				field.timestamp);
		ELSIF field.timestamp ~ '^\s*\d\d?[-/.]\d\d?[-/.]' THEN
			RAISE data_exception USING MESSAGE = format('"%s" does not start with a four-digit year',
				field.timestamp);
		ELSIF field.value::numeric IN ('NaN', 'Infinity', '-Infinity') THEN
			RAISE numeric_value_out_of_range USING MESSAGE = format('"%s" is not finite', field.value);
		ELSE
			INSERT INTO sample VALUES (field.line, field.timestamp::timestamptz, field.value::numeric);
		END IF;
		is_first := false;
	END LOOP;
	IF NOT EXISTS (SELECT FROM sample WHERE value IS NOT NULL) THEN
		RAISE 'the file has no readings';
	END IF;
EXCEPTION
	WHEN not_null_violation THEN
		RAISE 'line %: the timestamp is missing', field.line;
	WHEN data_exception THEN
		RAISE 'line %: %', field.line, SQLERRM;
END
$$;
