/*
 * repair.c
 *		Making a target right after a restore.
 *
 * A restore can leave out any table's rows, or any schema, and a target's triggers belong to its
 * sources.  So a restored target may differ from its view, or have nothing that feeds it.  Like a
 * materialized view, it is therefore computed again: by the worker once the restore has ended, or
 * by refresh.  Only the rows that differ are written.
 *
 * A missing trigger says that this is owed, and so does a mark on one of the target's triggers.
 * The mark is a row of pg_description, so it needs no lock that a restore could be waiting for.
 *
 * A target that an earlier release made is owed the same, and new parts, as soon as the extension
 * has been updated.
 */
#include "postgres.h"

#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/comment.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/extension.h"
#include "objects/dump.h"
#include "objects/restore.h"
#include "views/ddl/layout.h"
#include "views/ddl/repair.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"
#include "worker/worker.h"

#define MARK "restored: its target has yet to be computed again"
#define MARK_SUBID 1 /* COMMENT and pg_dump see only 0 */

#define FIRST_LOCK_WAIT "10s"
#define SECOND_LIMIT (60 * JOB_SECOND)

static bool
is_marked(Oid trigger)
{
	const char *comment = GetComment(trigger, TriggerRelationId, MARK_SUBID);

	return comment != NULL && strcmp(comment, MARK) == 0;
}

static bool
is_new(const Trigger *trigger, const TriggerDesc *before)
{
	for (int i = 0; trigger != NULL && before != NULL && i < before->numtriggers; i++)
	{
		if (before->triggers[i].tgoid == trigger->tgoid)
			return false;
	}
	return trigger != NULL;
}

/* Of any script but a dump, nothing would tell the worker whether it has ended. */
static void
request_repair(Oid target)
{
	if (!dump_is_running())
		return;
	restore_mark(target);
	job_request_at_commit(&repair_job, target, JOB_AT_ONCE);
}

static void
mark(const Trigger *trigger, Oid target)
{
	CreateComments(trigger->tgoid, TriggerRelationId, MARK_SUBID, MARK);
	request_repair(target);
}

/* Call when a trigger has gone.  If that was the guard, the next one will be marked as new. */
void
repair_mark_target(Oid relid)
{
	const Trigger *guard = triggers_find_guard(relid);

	if (guard != NULL)
		mark(guard, relid);
}

/* Call after CREATE TRIGGER.  A leaf's TRUNCATE trigger is shared, so the others stand for it. */
void
repair_mark_new_triggers(Oid relid, const TriggerDesc *before)
{
	const TriggerDesc *triggers = catalog_copy_triggers(relid);
	const Trigger *guard = triggers_find(triggers, TRIGGER_GUARDS, InvalidOid);
	const Trigger *truncate = triggers_find(triggers, TRIGGER_CAPTURES_TRUNCATE, InvalidOid);
	ListCell *cell;

	/* A table's first trigger is already in "before", but its sources may still lack theirs. */
	if (guard != NULL && affected_among(list_make1_oid(relid)) != NIL)
	{
		if (is_new(guard, before))
			mark(guard, relid);
		request_repair(relid);
	}
	foreach(cell, triggers_targets(triggers))
	{
		const Trigger *rows = triggers_find(triggers, TRIGGER_CAPTURES_ROWS, lfirst_oid(cell));

		if (rows != NULL && (is_new(rows, before) || is_new(truncate, before)))
			mark(rows, lfirst_oid(cell));
	}
}

/* The OIDs of those of a target's triggers that say that a repair is owed. */
static List *
find_marked(const Target *target)
{
	const Trigger *guard = triggers_find_guard(target->relid);
	List *marked = guard != NULL && is_marked(guard->tgoid) ? list_make1_oid(guard->tgoid) : NIL;
	ListCell *cell;

	foreach(cell, target_lock_leaves(target->analysis, AccessShareLock))
	{
		const TriggerDesc *triggers = catalog_copy_triggers(lfirst_oid(cell));
		const Trigger *rows = triggers_find(triggers, TRIGGER_CAPTURES_ROWS, target->relid);

		if (rows != NULL && is_marked(rows->tgoid))
			marked = lappend_oid(marked, rows->tgoid);
	}
	return marked;
}

static void
add_missing_triggers(const Target *target)
{
	ListCell *cell;
	RunAs saved;

	target_become_owner(target, &saved);
	foreach(cell, locks_stop_writers(target->analysis))
		triggers_watch_leaf(lfirst_oid(cell), target->relid);
	run_as_end(&saved);
}

/*
 * The worker soon gives up on a lock, so that it is the one to give way in a deadlock.  But no
 * writer waits for it before it has its first, and on a busy table that takes longer.
 */
static void
await_writers(const Target *target, bool complete)
{
	char *usual = pstrdup(GetConfigOption("lock_timeout", false, false));

	worker_set_local("lock_timeout", FIRST_LOCK_WAIT);
	if (complete)
		locks_exclude_upkeep(target);
	else
		LockRelationOid(((Source *) linitial(target->analysis->sources))->relid,
						ShareRowExclusiveLock);
	worker_set_local("lock_timeout", usual);
	worker_set_local("deadlock_timeout", "10ms");
}

/* Repairs a target if that is owed, and says whether it was. */
bool
repair_target(Oid relid, bool in_worker)
{
	Target *target = target_open(relid);
	List *marked = find_marked(target);
	bool complete = target_is_fed(target);
	bool outdated = target_is_outdated(target) && extension_is_current();
	ListCell *cell;

	if (complete && !outdated && marked == NIL)
		return false;
	target_require_rights(target);
	if (in_worker)
		await_writers(target, complete && !outdated);
	if (!complete)
		add_missing_triggers(target);
	if (outdated)
		target = layout_renew(target);

	/* The lock keeps two repairs from deleting one mark. */
	locks_exclude_upkeep(target);
	foreach(cell, marked)
		DeleteComments(lfirst_oid(cell), TriggerRelationId, MARK_SUBID);
	capture_refresh(relid, true);
	return true;
}

static void
repair_now(void *relid)
{
	repair_target(*(Oid *) relid, false);
}

/* Call after ALTER EXTENSION UPDATE.  One owner's target must not keep that from succeeding. */
void
repair_after_update(Oid relid)
{
	ErrorData *error = run_in_subtransaction(repair_now, &relid);

	if (error != NULL)
		ereport(WARNING,
				(errcode(error->sqlerrcode),
				 errmsg("could not update target \"%s\": %s", catalog_relation_sql(relid),
						error->message),
				 errdetail("Each change recomputes a whole key, and each refresh all keys."),
				 errhint("Remove the cause, and call stream_state.refresh on the target.")));
}

static int64
run_repair(Job *job)
{
	Oid relid = job->key.relid;
	int64 wait = JOB_NEVER;

	worker_begin_transaction();
	if (restore_holds_back(relid, RESTORE_TARGET_PAUSE))
		wait = JOB_SECOND;
	else
	{
		worker_begin_limit(job);
		if (affected_among(list_make1_oid(relid)) != NIL && repair_target(relid, true))
			ereport(LOG, (errmsg("computed \"%s\" again after a restore", get_rel_name(relid)),
						  errhidecontext(true)));
		worker_end_limit();
	}
	worker_commit_transaction();
	return wait;
}

/* The tables that have a link to a view. */
static List *
find_targets(void)
{
	return catalog_search(ConstraintRelationId, ConstraintNameNspIndexId,
						  Anum_pg_constraint_conname, F_NAMEEQ, CStringGetDatum(LINK_VIEW),
						  Anum_pg_constraint_conrelid);
}

const JobKind repair_job = {.name = "checking a restored target",
							.find = find_targets,
							.run = run_repair,
							.second_limit = SECOND_LIMIT};
