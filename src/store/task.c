/*
 * task.c
 *		A background worker's transaction on one store.
 *
 * The worker connects as a superuser, and becomes a store's owner before anything that could run a
 * user's code.  It waits for no lock on a store.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "store/sql/restore.h"
#include "store/task.h"

void
task_begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

void
task_commit_transaction(void)
{
	PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

TimestampTz
task_from_now(int milliseconds)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);
}

/* Changes a setting until the transaction ends. */
void
task_set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/* For PG_CATCH: logs the error, and leaves the worker outside any transaction. */
void
task_recover_from_error(void)
{
	HOLD_INTERRUPTS();
	EmitErrorReport();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(TopMemoryContext);
	FlushErrorState();
	RESUME_INTERRUPTS();
}

/* Locks the store and all that its work needs, without waiting. */
static Store *
try_lock_store(Task *task)
{
	Oid relid = task->entry->relid;
	Oid changelog;
	Store *store;

	if (!ConditionalLockRelationOid(relid, AccessShareLock) || !definition_is_store(relid))
		return NULL;
	changelog = definition_changelog(relid);
	if (OidIsValid(changelog) && !ConditionalLockRelationOid(changelog, RowExclusiveLock))
		return NULL;
	store = store_describe(relid);
	if (OidIsValid(store->expired_to) &&
		!ConditionalLockRelationOid(store->expired_to, RowExclusiveLock))
		return NULL;
	return restore_is_under_way(store, task->entry) ? NULL : store;
}

bool
task_try_lock(const Store *store, StoreLock which)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store->relid, which);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

/*
 * Starts a transaction as the store's owner, or returns false with none started.  Its constraints
 * are immediate, so that expired_to rejects a state while it can still be parked.
 */
bool
task_begin(Task *task)
{
	task_begin_transaction();
	task->store = try_lock_store(task);
	if (task->store == NULL)
	{
		task_commit_transaction();
		return false;
	}
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	run_as_begin(&task->saved, task->store->owner, InvalidOid);
	return true;
}

void
task_end(Task *task)
{
	run_as_end(&task->saved);
	task_commit_transaction();
}
