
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

CREATE FUNCTION stream_state.queue_is_restoring(queue regclass)
RETURNS boolean
AS 'MODULE_PATHNAME', 'delay_is_restoring' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.queue_is_restoring IS 'internal: a column of stream_state.queue_stats';

CREATE VIEW stream_state.queue_stats AS
SELECT tgrelid::regclass AS queue, stream_state.queue_is_restoring(tgrelid) AS restoring
FROM pg_catalog.pg_trigger
WHERE tgname = 'stream_state_delay' AND pg_catalog.has_table_privilege(tgrelid, 'SELECT');
GRANT SELECT ON stream_state.queue_stats TO PUBLIC;
COMMENT ON VIEW stream_state.queue_stats IS 'a row for each delay queue that the current user may read';
