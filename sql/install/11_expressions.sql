
CREATE FUNCTION stream_state.no_event_time() RETURNS timestamptz
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'site_no_event_time';
COMMENT ON FUNCTION stream_state.no_event_time IS 'NULL, and a sign that event_time was left out';

CREATE FUNCTION stream_state.current_support(internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'scope_current_support';
COMMENT ON FUNCTION stream_state.current_support IS 'planner support for current';

CREATE FUNCTION current(x anycompatible) RETURNS anycompatible
LANGUAGE c STABLE PARALLEL SAFE SUPPORT stream_state.current_support
AS 'MODULE_PATHNAME', 'scope_current';
COMMENT ON FUNCTION current(anycompatible) IS 'the state before this event; x gives only its type';

CREATE FUNCTION state_age() RETURNS interval
LANGUAGE c STABLE PARALLEL SAFE SUPPORT stream_state.current_support
AS 'MODULE_PATHNAME', 'scope_state_age';
COMMENT ON FUNCTION state_age() IS 'the interval from the state''s last update to this event';

CREATE FUNCTION stream_state.window_support(internal) RETURNS internal
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'window_support';
COMMENT ON FUNCTION stream_state.window_support IS 'planner support for the window forms';
