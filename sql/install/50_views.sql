CREATE FUNCTION stream_state.materialize(view regclass, target text, deferred boolean DEFAULT false)
RETURNS regclass
AS 'MODULE_PATHNAME', 'views_materialize' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.materialize IS 'create a table that is kept equal to a view';

CREATE FUNCTION stream_state.refresh(target regclass, rebuild boolean DEFAULT false)
RETURNS void
AS 'MODULE_PATHNAME', 'views_refresh' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.refresh IS 'bring a deferred target up to date';

CREATE FUNCTION stream_state.explain(view regclass)
RETURNS TABLE (step text, append text, late_row text, grows_with_history boolean, advice text)
AS 'MODULE_PATHNAME', 'views_explain' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE ROWS 5;
COMMENT ON FUNCTION stream_state.explain IS 'what a change costs at each step of an incremental view';

CREATE FUNCTION stream_state.row_hash(record) RETURNS bigint
AS 'MODULE_PATHNAME', 'views_row_hash' LANGUAGE c STRICT IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION stream_state.row_hash IS 'internal: finds the rows of a target that has no key';

CREATE FUNCTION stream_state.capture_row() RETURNS trigger
AS 'MODULE_PATHNAME', 'views_capture_row' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.capture_row IS 'internal: notes a changed row of a source';

CREATE FUNCTION stream_state.capture_truncate() RETURNS trigger
AS 'MODULE_PATHNAME', 'views_capture_truncate' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.capture_truncate IS 'internal: notes that a source was truncated';

CREATE FUNCTION stream_state.run_upkeep() RETURNS trigger
AS 'MODULE_PATHNAME', 'views_run_upkeep' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.run_upkeep IS 'internal: applies the noted changes to their targets';

-- It is unlogged so that a publication FOR ALL TABLES leaves it out.
CREATE UNLOGGED TABLE stream_state.upkeep_events ();
COMMENT ON TABLE stream_state.upkeep_events IS 'internal: stays empty, and holds the deferred trigger that runs upkeep';
CREATE CONSTRAINT TRIGGER upkeep AFTER INSERT ON stream_state.upkeep_events
INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stream_state.run_upkeep();

CREATE FUNCTION stream_state.guard_target() RETURNS trigger
AS 'MODULE_PATHNAME', 'views_guard_target' LANGUAGE c VOLATILE PARALLEL UNSAFE;
COMMENT ON FUNCTION stream_state.guard_target IS 'internal: lets only upkeep write a target';

CREATE FUNCTION stream_state.target_stats(target regclass)
RETURNS TABLE (view regclass, deferred boolean, rows_appended bigint, keys_recomputed bigint,
               changes_pending bigint, last_refresh timestamptz, restoring boolean,
               rows_replayed bigint)
AS 'MODULE_PATHNAME', 'views_target_stats' LANGUAGE c STRICT VOLATILE PARALLEL UNSAFE ROWS 1;
COMMENT ON FUNCTION stream_state.target_stats IS 'internal: a row of stream_state.view_stats';

CREATE VIEW stream_state.view_stats AS
SELECT c.conrelid::regclass AS target, s.*
FROM pg_catalog.pg_constraint c, stream_state.target_stats(c.conrelid) s
WHERE c.conname = 'stream_state_view';
GRANT SELECT ON stream_state.view_stats TO PUBLIC;
COMMENT ON VIEW stream_state.view_stats IS 'the upkeep of each target that the user may read';
