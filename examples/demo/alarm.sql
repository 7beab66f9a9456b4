-- One alarm, on below 50 and off above 60, written as a query and as a trigger.  A missing
-- value leaves it as it was.

CREATE VIEW by_query AS
SELECT line, state_transform(false,
	CASE WHEN value < 50 THEN true WHEN value > 60 THEN false ELSE current(true) END,
	apply_first => true) OVER (ORDER BY line) AS alarm
FROM sample;

CREATE TABLE readings (LIKE sample);
CREATE TABLE by_trigger (line bigint, alarm boolean);

SELECT FROM stream_state.create_store('alarm', value => 'boolean');

CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
	INSERT INTO by_trigger VALUES (NEW.line,
		state_transform(keyed('alarm'), false,
			CASE WHEN NEW.value < 50 THEN true WHEN NEW.value > 60 THEN false ELSE current(true) END,
			apply_first => true));
	RETURN NULL;
END
$$;

CREATE TRIGGER watch AFTER INSERT ON readings FOR EACH ROW EXECUTE FUNCTION watch();

-- For comparison, an alarm with no state.
CREATE VIEW by_threshold AS SELECT line, value < 50 AS alarm FROM sample WHERE value IS NOT NULL;
