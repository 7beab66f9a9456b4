\echo Use "ALTER EXTENSION stream_state UPDATE" to load this file. \quit

ALTER FUNCTION state_age() SUPPORT stream_state.current_support;

-- Users may be able to create operators in the extension's schema, and none of those must run here.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The argument "grace", and the default of max_ahead

ALTER FUNCTION stream_state.alter_store RENAME TO former_alter_store;
CREATE FUNCTION stream_state.alter_store(
    store regclass, ttl interval DEFAULT '-178000000 years', expired_to regclass DEFAULT '-',
    late text DEFAULT '', max_ahead interval DEFAULT '-178000000 years',
    grace interval DEFAULT '-178000000 years')
RETURNS void
AS 'MODULE_PATHNAME', 'store_sql_alter' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.alter_store IS
    'sets the settings that are given; NULL clears one, and those left out stay';

ALTER FUNCTION stream_state.create_store RENAME TO former_create_store;
CREATE FUNCTION stream_state.create_store(
    name text, key text DEFAULT '', value text DEFAULT NULL, ttl interval DEFAULT NULL,
    kind text DEFAULT 'value', clock text DEFAULT 'server', expired_to regclass DEFAULT NULL,
    late text DEFAULT 'apply', max_ahead interval DEFAULT '15 minutes', durable boolean DEFAULT true,
    grace interval DEFAULT NULL)
RETURNS regclass
AS 'MODULE_PATHNAME', 'store_sql_create' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.create_store IS 'creates a store: state per key, cached in shared memory';

-- An administrator may have chosen who can call them.
DO $$
DECLARE
    name text;
    acl pg_catalog.aclitem[];
    granted record;
BEGIN
    FOREACH name IN ARRAY '{create_store,alter_store}'::text[] LOOP
        SELECT proacl INTO acl FROM pg_catalog.pg_proc
        WHERE oid = ('stream_state.former_' || name)::pg_catalog.regproc;
        CONTINUE WHEN acl IS NULL;
        EXECUTE pg_catalog.format('REVOKE ALL ON FUNCTION stream_state.%I FROM PUBLIC', name);
        FOR granted IN SELECT * FROM pg_catalog.aclexplode(acl) LOOP
            EXECUTE pg_catalog.format('GRANT EXECUTE ON FUNCTION stream_state.%I TO %s %s', name,
                CASE WHEN granted.grantee = 0 THEN 'PUBLIC' ELSE granted.grantee::pg_catalog.regrole::text END,
                CASE WHEN granted.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;

        -- Grants that a script makes count as the extension's own, and dumps would leave them out.
        DELETE FROM pg_catalog.pg_init_privs
        WHERE classoid = 'pg_catalog.pg_proc'::pg_catalog.regclass
          AND objoid = ('stream_state.' || name)::pg_catalog.regproc;
    END LOOP;
END $$;
DROP FUNCTION stream_state.former_create_store, stream_state.former_alter_store;

-- The rule is that of options_migrate, in src/store/options.c.
DO $$
DECLARE
    store record;
BEGIN
    FOR store IN
        SELECT t.ftrelid::pg_catalog.regclass AS name,
               t.ftoptions && '{late=skip,late=error,kind=delay}' AS keeps_day
        FROM pg_catalog.pg_foreign_table t
        JOIN pg_catalog.pg_foreign_server s ON s.oid = t.ftserver
        JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid = s.srvfdw
        WHERE w.fdwname = 'stream_state' AND 'max_ahead=P1D' = ANY (t.ftoptions)
    LOOP
        EXECUTE pg_catalog.format('ALTER FOREIGN TABLE %s OPTIONS (SET max_ahead %L)', store.name,
                                  CASE WHEN store.keeps_day THEN 'PT24H' ELSE 'PT15M' END);
    END LOOP;
END $$;

-- The statistics

-- The view is replaced and not dropped, so that users' views and grants on it stay.
ALTER FUNCTION stream_state.store_stats RENAME TO former_store_stats;
CREATE FUNCTION stream_state.store_stats(
    OUT store regclass, OUT kind text, OUT keys bigint, OUT bytes bigint, OUT events bigint,
    OUT skipped bigint, OUT late bigint, OUT expired bigint, OUT waits bigint,
    OUT compactions bigint, OUT changelog_bytes bigint, OUT changelog regclass, OUT ahead bigint,
    OUT restoring boolean, OUT keys_in_memory bigint, OUT keys_on_disk bigint, OUT hits bigint,
    OUT misses bigint, OUT evictions bigint)
RETURNS SETOF record
AS 'MODULE_PATHNAME', 'store_sql_stats' LANGUAGE c VOLATILE PARALLEL RESTRICTED;
COMMENT ON FUNCTION stream_state.store_stats IS 'the rows of stream_state.stats';
CREATE OR REPLACE VIEW stream_state.stats AS SELECT * FROM stream_state.store_stats();
DROP FUNCTION stream_state.former_store_stats;

ALTER FUNCTION stream_state.target_stats RENAME TO former_target_stats;
CREATE FUNCTION stream_state.target_stats(target regclass)
RETURNS TABLE (view regclass, deferred boolean, rows_appended bigint, keys_recomputed bigint,
               changes_pending bigint, last_refresh timestamptz, restoring boolean,
               rows_replayed bigint)
AS 'MODULE_PATHNAME', 'views_target_stats' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE ROWS 1;
COMMENT ON FUNCTION stream_state.target_stats IS 'internal: a row of stream_state.view_stats';
CREATE OR REPLACE VIEW stream_state.view_stats AS
SELECT c.conrelid::regclass AS target, s.*
FROM pg_catalog.pg_constraint c, stream_state.target_stats(c.conrelid) s
WHERE c.conname = 'stream_state_view';
DROP FUNCTION stream_state.former_target_stats;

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

CREATE FUNCTION stream_state.row_hash(record) RETURNS bigint
AS 'MODULE_PATHNAME', 'views_row_hash' LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.row_hash IS 'internal: finds the rows of a target that has no key';

CREATE FUNCTION stream_state.explain(view regclass)
RETURNS TABLE (step text, append text, late_row text, grows_with_history boolean, advice text)
AS 'MODULE_PATHNAME', 'views_explain' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE ROWS 5;
COMMENT ON FUNCTION stream_state.explain IS 'what a change costs at each step of an incremental view';

CREATE FUNCTION stream_state.run_upkeep() RETURNS trigger
AS 'MODULE_PATHNAME', 'views_run_upkeep' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.run_upkeep IS 'internal: applies the noted changes to their targets';

-- It is unlogged so that a publication FOR ALL TABLES leaves it out.
CREATE UNLOGGED TABLE stream_state.upkeep_events ();
COMMENT ON TABLE stream_state.upkeep_events IS 'internal: stays empty, and holds the deferred trigger that runs upkeep';
CREATE CONSTRAINT TRIGGER upkeep AFTER INSERT ON stream_state.upkeep_events
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stream_state.run_upkeep();

CREATE FUNCTION stream_state.lock_by_name(name text, schema text)
RETURNS regclass LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'naming_lock_by_name';
COMMENT ON FUNCTION stream_state.lock_by_name IS 'finds and locks the store or queue of a planned call';

CREATE FUNCTION stream_state.lock_by_oid(regclass)
RETURNS regclass LANGUAGE c VOLATILE STRICT PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'naming_lock_by_oid';
COMMENT ON FUNCTION stream_state.lock_by_oid IS 'locks the store or queue of a planned call';

-- The indexes of delay queues

CREATE FUNCTION stream_state.value_hash(anyelement)
RETURNS integer
AS 'MODULE_PATHNAME', 'delay_value_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.value_hash IS 'internal: what a delay queue indexes its values by';

CREATE FUNCTION stream_state.index_delay(regclass)
RETURNS void
AS 'MODULE_PATHNAME', 'delay_index' LANGUAGE c STRICT;

-- Anybody can give a trigger this name, so one table must not stop the update.
DO $$
DECLARE
    queue regclass;
BEGIN
    FOR queue IN
        SELECT tgrelid FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
        WHERE tgname = 'stream_state_delay' AND tgfoid = 'stream_state.delay_row_written'::regproc
          AND relpersistence <> 't'
    LOOP
        BEGIN
            PERFORM stream_state.index_delay(queue);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR object_not_in_prerequisite_state THEN
            RAISE WARNING 'could not index delay queue %: %', queue, SQLERRM;
        END;
    END LOOP;
END $$;
DROP FUNCTION stream_state.index_delay;
