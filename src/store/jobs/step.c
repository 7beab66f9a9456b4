/*
 * step.c
 *		What the background jobs of a store have in common.
 *
 * Each has a check, by which the launcher tells from shared memory whether there is work, and a
 * step, which a worker runs in one transaction as the store's owner.  A step waits for no lock on
 * the store.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "common/run_as.h"
#include "store/jobs/step.h"
#include "store/memory/notify.h"
#include "store/sql/direct.h"
#include "worker/worker.h"

static const StoreJobKind *
kind_of(const Job *job)
{
	return (const StoreJobKind *) job_kind(job->key.kind);
}

/* Until its changelog is known to be converted, a store counts as not loaded. */
static KeyTable *
ready_table(const Registered *entry)
{
	return entry != NULL && entry->table != NULL && entry->table->converted ? entry->table : NULL;
}

int64
step_check(Job *job)
{
	const Registered *entry = registry_lock_entry(job->key.dbid, job->key.relid);
	int64 wait = kind_of(job)->wait_if_not_loaded;

	if (ready_table(entry) != NULL)
	{
		notify_rearm(entry->table, job);
		wait = kind_of(job)->check(job, entry);
	}
	registry_unlock();
	return wait;
}

static int64
step_locked_store(Job *job)
{
	Oid relid = job->key.relid;
	Oid changelog = definition_changelog(relid);
	Registered *entry = registry_enter(job->key.dbid, relid);
	Store *store;
	RunAs saved;
	int64 wait;

	if (OidIsValid(changelog) && !ConditionalLockRelationOid(changelog, RowExclusiveLock))
	{
		if (entry != NULL)
			pg_atomic_write_u64(&entry->blocked_at, clock_monotonic());
		return JOB_WHEN_BLOCKED;
	}
	if (direct_is_restoring(relid))
		return JOB_WHEN_BLOCKED;
	store = store_describe(relid);
	run_as_begin(&saved, store->owner, InvalidOid);
	wait = kind_of(job)->step(job, store, ready_table(entry));
	run_as_end(&saved);

	/* Only the readers of expired_to could notice that a crash has undone a step. */
	if (!OidIsValid(store->expired_to))
		worker_set_local("synchronous_commit", "off");
	return wait;
}

/* A store that can be locked and is not there is gone for good, so its memory is freed. */
int64
step_run(Job *job)
{
	int64 wait = JOB_NEVER;

	worker_begin_transaction();
	if (!ConditionalLockRelationOid(job->key.relid, AccessShareLock))
		wait = JOB_WHEN_BLOCKED;
	else if (definition_is_store(job->key.relid))
		wait = step_locked_store(job);
	else
		registry_forget(job->key.dbid, job->key.relid);
	worker_commit_transaction();
	return wait;
}
