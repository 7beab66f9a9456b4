
-- Stores

CREATE FUNCTION stream_state.store_handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME', 'store_fdw_handler' LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.store_handler IS 'handler of the wrapper that makes a store a table';

CREATE FUNCTION stream_state.store_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME', 'store_validate_options' LANGUAGE c STRICT STABLE PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.store_validator IS 'checks a store''s settings';

CREATE FOREIGN DATA WRAPPER stream_state
HANDLER stream_state.store_handler VALIDATOR stream_state.store_validator;
COMMENT ON FOREIGN DATA WRAPPER stream_state IS 'makes a store a table';

CREATE SERVER stream_state FOREIGN DATA WRAPPER stream_state;
GRANT USAGE ON FOREIGN SERVER stream_state TO PUBLIC;
COMMENT ON SERVER stream_state IS 'the server of every store';

CREATE FUNCTION stream_state.note_direct_write(changelog oid) RETURNS boolean
AS 'MODULE_PATHNAME', 'store_note_direct_write' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.note_direct_write IS
    'a changelog''s CHECK constraint: has its store reloaded after a restore';

CREATE FUNCTION stream_state.guard_changelog() RETURNS trigger
AS 'MODULE_PATHNAME', 'store_guard_changelog' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.guard_changelog IS
    'a changelog''s trigger: refuses UPDATE and DELETE, and empties its store on TRUNCATE';

CREATE FUNCTION stream_state.create_store(
    name text, key text DEFAULT '', value text DEFAULT NULL, ttl interval DEFAULT NULL,
    kind text DEFAULT 'value', clock text DEFAULT 'server', expired_to regclass DEFAULT NULL,
    late text DEFAULT 'apply', max_ahead interval DEFAULT '15 minutes', durable boolean DEFAULT true,
    grace interval DEFAULT NULL)
RETURNS regclass
AS 'MODULE_PATHNAME', 'store_sql_create' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.create_store IS 'creates a store: state per key, cached in shared memory';

-- NULL clears a setting, so the defaults, which leave it alone, are values that nobody could mean.
CREATE FUNCTION stream_state.alter_store(
    store regclass, ttl interval DEFAULT '-178000000 years', expired_to regclass DEFAULT '-',
    late text DEFAULT '', max_ahead interval DEFAULT '-178000000 years',
    grace interval DEFAULT '-178000000 years')
RETURNS void
AS 'MODULE_PATHNAME', 'store_sql_alter' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.alter_store IS
    'sets the settings that are given; NULL clears one, and those left out stay';

CREATE FUNCTION stream_state.drop_store(store regclass) RETURNS void
AS 'MODULE_PATHNAME', 'store_sql_drop' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.drop_store IS 'drops a store and its changelog';

CREATE FUNCTION stream_state.sweep(store regclass, as_of timestamptz DEFAULT NULL) RETURNS bigint
AS 'MODULE_PATHNAME', 'store_sql_sweep' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.sweep IS
    'expires what the worker would, or all that is due by as_of; returns how many';

CREATE FUNCTION stream_state.compact(store regclass) RETURNS void
AS 'MODULE_PATHNAME', 'store_sql_compact' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.compact IS 'rewrites a store''s changelog as its live keys';

CREATE FUNCTION stream_state.store_stats(
    OUT store regclass, OUT kind text, OUT keys bigint, OUT bytes bigint, OUT events bigint,
    OUT skipped bigint, OUT late bigint, OUT expired bigint, OUT waits bigint,
    OUT compactions bigint, OUT changelog_bytes bigint, OUT changelog regclass, OUT ahead bigint,
    OUT restoring boolean, OUT keys_in_memory bigint, OUT keys_on_disk bigint, OUT hits bigint,
    OUT misses bigint, OUT evictions bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'store_sql_stats' LANGUAGE c VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION stream_state.store_stats IS 'the rows of stream_state.stats';

CREATE VIEW stream_state.stats AS SELECT * FROM stream_state.store_stats();
GRANT SELECT ON stream_state.stats TO PUBLIC;
COMMENT ON VIEW stream_state.stats IS 'a row for each store that the current user may read';

CREATE FUNCTION stream_state.memory_used() RETURNS bigint
AS 'MODULE_PATHNAME', 'store_sql_memory_used' LANGUAGE c VOLATILE PARALLEL SAFE;
REVOKE EXECUTE ON FUNCTION stream_state.memory_used FROM PUBLIC;
GRANT EXECUTE ON FUNCTION stream_state.memory_used TO pg_monitor;
COMMENT ON FUNCTION stream_state.memory_used IS
    'bytes of stream_state.max_memory that the stores of all databases use';
