
-- Delay queues

CREATE FUNCTION stream_state.create_delay(name text, value text, delay interval,
	clock text DEFAULT 'server', release_to regclass DEFAULT NULL)
RETURNS regclass
AS 'MODULE_PATHNAME', 'delay_create' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.create_delay IS 'creates a queue that holds values for a time';

CREATE FUNCTION stream_state.delay_support(internal)
RETURNS internal
AS 'MODULE_PATHNAME' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.delay_support IS 'planner support for delay';

CREATE FUNCTION delay(queue regclass, value anycompatible,
	event_time timestamptz DEFAULT stream_state.no_event_time(), delay interval DEFAULT NULL)
RETURNS SETOF anycompatible
AS 'MODULE_PATHNAME', 'delay_event' LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 1
SUPPORT stream_state.delay_support;
COMMENT ON FUNCTION delay(regclass, anycompatible, timestamptz, interval) IS
	'holds a value in a queue, and returns the values that are now due';

CREATE FUNCTION stream_state.flush_delay(queue regclass, type anycompatible DEFAULT NULL::text)
RETURNS SETOF anycompatible
AS 'MODULE_PATHNAME', 'delay_flush' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.flush_delay IS 'releases all the values that a queue holds';

CREATE FUNCTION stream_state.delay_row_written()
RETURNS trigger
AS 'MODULE_PATHNAME' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.delay_row_written IS 'the trigger that makes a table a delay queue';

CREATE FUNCTION stream_state.value_hash(anyelement)
RETURNS integer
AS 'MODULE_PATHNAME', 'delay_value_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.value_hash IS 'internal: what a delay queue indexes its values by';
