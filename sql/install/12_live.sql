
CREATE FUNCTION keyed(store regclass)
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_keyed';
COMMENT ON FUNCTION keyed(regclass) IS 'the one state of a store that has no key';

CREATE FUNCTION keyed(store regclass, VARIADIC key "any")
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_keyed';
COMMENT ON FUNCTION keyed(regclass, "any") IS 'the state of a key, for a live call';

-- "any" gives no type to a parameter that a driver sends without one.  These take it as text.
CREATE FUNCTION keyed(store regclass, key text)
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_keyed';
COMMENT ON FUNCTION keyed(regclass, text) IS 'the state of a key, for a live call';

CREATE FUNCTION keyed(store regclass, key1 text, key2 text)
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_keyed';
COMMENT ON FUNCTION keyed(regclass, text, text) IS 'the state of a key, for a live call';

-- Every live function ends with a ttl, only so that this can say where a ttl belongs.
CREATE FUNCTION stream_state.live_support(internal)
RETURNS internal LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'live_support';
COMMENT ON FUNCTION stream_state.live_support IS 'planner support for the live forms';

CREATE FUNCTION stream_state.live_begin(stream_state.call_plan, regclass, VARIADIC "any")
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_begin';
COMMENT ON FUNCTION stream_state.live_begin IS 'starts the event of a planned live call';

CREATE FUNCTION stream_state.live_wants(id stream_state.call_plan)
RETURNS boolean LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_wants';
COMMENT ON FUNCTION stream_state.live_wants IS 'whether a planned live call needs its next argument';

CREATE FUNCTION stream_state.live_give(stream_state.store_key, "any")
RETURNS stream_state.store_key LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'live_give';
COMMENT ON FUNCTION stream_state.live_give IS 'hands an argument to a planned live call';

CREATE FUNCTION stream_state.live_current(x anycompatible, id stream_state.call_plan)
RETURNS anycompatible LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'scope_current';
COMMENT ON FUNCTION stream_state.live_current IS 'current, in a planned live call';

CREATE FUNCTION stream_state.live_state_age(id stream_state.call_plan)
RETURNS interval LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'scope_state_age';
COMMENT ON FUNCTION stream_state.live_state_age IS 'state_age, in a planned live call';

CREATE FUNCTION stream_state.lock_by_name(name text, schema text)
RETURNS regclass LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'naming_lock_by_name';
COMMENT ON FUNCTION stream_state.lock_by_name IS 'finds and locks the store or queue of a planned call';

CREATE FUNCTION stream_state.lock_by_oid(regclass)
RETURNS regclass LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'naming_lock_by_oid';
COMMENT ON FUNCTION stream_state.lock_by_oid IS 'locks the store or queue of a planned call';
