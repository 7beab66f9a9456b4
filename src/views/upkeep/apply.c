/*
 * apply.c
 *		Applying a batch to its target, or to the log of a deferred one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "objects/dump.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/upkeep/apply.h"
#include "views/upkeep/deferred.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/upkeep.h"

/* Turns captured rows into input rows of the first stage. */
static void
read_captured(Target *target, List *stores, RowConsumer consume, void *arg)
{
	QueryEnvironment *env = NULL;
	ListCell *source;
	ListCell *rows;

	forboth(source, target->analysis->sources, rows, stores)
		env = query_provide(env, pipeline_source_name(foreach_current_index(source)),
							((Source *) lfirst(source))->desc, lfirst(rows));
	if (stores != NIL)
		query_read(target->captured_input, env, NULL, consume, arg);
}

static void
read_batch(Target *target, const Batch *batch, RowConsumer add, RowConsumer mark, void *arg)
{
	read_captured(target, batch->inserted, batch->doubtful ? mark : add, arg);
	read_captured(target, batch->changed, mark, arg);
}

/* Opens a target for upkeep.  A rebuild locks the leaves before the target, as TRUNCATE does. */
static Target *
lock_target(const Batch *batch)
{
	const Target *target = target_open(batch->target);

	if (batch->refresh || (batch->everything && !OidIsValid(target->links.log)))
	{
		target_lock_leaves(target->analysis, AccessShareLock);
		locks_exclude_upkeep(target);
	}
	else
		locks_begin_write(target);
	return target_open(batch->target);
}

/*
 * The log of an outdated target may have other columns.  Its refresh is a rebuild, so needs none.
 */
static void
log_changes(Target *target, const Batch *batch)
{
	LogWriter *writer;

	if (target_is_outdated(target))
		return;
	if (batch->everything)
	{
		deferred_log_event(target, CHANGE_ALL);
		return;
	}
	writer = deferred_begin_log(target);
	read_batch(target, batch, deferred_log_row, deferred_log_marker, writer);
	deferred_end_log(writer);
}

static Work
apply_changes(Target *target, const Batch *batch)
{
	Input *changes;

	if (OidIsValid(target->links.log) && !target_is_outdated(target))
		return deferred_refresh(target, batch->everything);
	if (OidIsValid(target->links.log) || batch->everything)
		return upkeep_rebuild(target);
	changes = input_begin(linitial(target->pipeline->stages), work_mem, NULL);
	read_batch(target, batch, input_add_row, input_add_marker, changes);
	return upkeep_apply(target, changes, false);
}

/*
 * Does upkeep have to leave the replica role for the target's triggers to fire?  The target's rows
 * are made here and not replicated, so they should.  But whoever runs a restore in that role is
 * also restoring what the triggers wrote.  A change of role discards the session's cached plans, so
 * it is made only where it matters.
 */
static bool
needs_origin_role(const Target *target)
{
	const TriggerDesc *triggers;

	if (SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA || dump_is_running())
		return false;
	triggers = catalog_copy_triggers(target->relid);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (triggers->triggers[i].tgfoid != target->plans.guard_function)
			return true;
	}
	return false;
}

/* Locks the target, and applies the batch as its owner.  The caller has pushed a snapshot. */
Work
apply_batch(const Batch *batch)
{
	uint64 held = target_position();
	Target *target = lock_target(batch);
	bool as_origin = needs_origin_role(target);
	Work work = {0};
	RunAs saved;

	target_require_rights(target);
	target_become_owner(target, &saved);
	if (as_origin)
		run_as_origin();
	query_push_latest_snapshot();
	if (OidIsValid(target->links.log) && !batch->refresh)
		log_changes(target, batch);
	else
	{
		work = apply_changes(target, batch);
		view_stats_count(target->relid, work);
		if (work.keys_recomputed > 0)
			collect_note_reading(target->relid);
	}
	PopActiveSnapshot();
	run_as_end(&saved);
	target_release(held);
	return work;
}
