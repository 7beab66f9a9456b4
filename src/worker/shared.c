/*
 * shared.c
 *		The shared memory through which backends, the launcher and the workers talk.
 *
 * Its size is fixed, whatever the number of jobs, because the queue itself is in the launcher's own
 * memory.  Backends also report here what they do to databases.
 */
#include "postgres.h"

#include <signal.h>

#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/guc.h"

#include "worker/shared.h"

#define TRANCHE "StreamStateJobs"
#define EVICTION_POLLS 1000
#define EVICTION_POLL_USECS 5000

WorkerShared *worker_shared;
int max_workers = 4;

/* What this transaction has done. */
static int pending_news;

void
shared_init(void)
{
	DefineCustomIntVariable(
		"stream_state.max_workers", "Sets the most background workers that run at one time.", NULL,
		&max_workers, max_workers, 2, 1024, PGC_POSTMASTER, 0, NULL, NULL, NULL);
}

static Size
shared_size(void)
{
	return offsetof(WorkerShared, slots) + max_workers * sizeof(WorkerSlot);
}

void
shared_request(void)
{
	RequestAddinShmemSpace(shared_size());
	RequestNamedLWLockTranche(TRANCHE, 1);
}

void
shared_startup(void)
{
	bool found;

	worker_shared = ShmemInitStruct(TRANCHE, shared_size(), &found);
	if (found)
		return;
	memset(worker_shared, 0, shared_size());
	worker_shared->lock = &GetNamedLWLockTranche(TRANCHE)->lock;
}

void
shared_wake_launcher(void)
{
	Assert(LWLockHeldByMe(worker_shared->lock));
	if (worker_shared->launcher != NULL)
		SetLatch(worker_shared->launcher);
}

/* Tells the workers that are connected to a database to exit.  Returns whether there are any. */
static bool
evict_workers(Oid dbid)
{
	bool any = false;

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < max_workers; i++)
	{
		WorkerSlot *slot = &worker_shared->slots[i];

		if (slot->pid == 0 || slot->dbid != dbid)
			continue;
		any = slot->leaving = true;
		if (slot->state == SLOT_RUNNING)
			(void) kill(slot->pid, SIGTERM);
		SetLatch(slot->latch);
	}
	LWLockRelease(worker_shared->lock);
	return any;
}

void
shared_note_access(ObjectAccessType access, Oid classid, Oid objectid)
{
	pending_news |= classid == DbRoleSettingRelationId ? NEWS_SETTINGS : 0;
	pending_news |= classid == DatabaseRelationId ? NEWS_DATABASES : 0;
	if (classid != DatabaseRelationId || access != OAT_DROP)
		return;

	/* DROP DATABASE WITH (FORCE) would refuse to end a worker for an owner who is no superuser. */
	for (int i = 0; i < EVICTION_POLLS && evict_workers(objectid); i++)
	{
		pg_usleep(EVICTION_POLL_USECS);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Call once the transaction has ended. */
void
shared_end_transaction(XactEvent event)
{
	if (likely(pending_news == 0))
		return;
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	worker_shared->news |= pending_news;
	shared_wake_launcher();
	LWLockRelease(worker_shared->lock);
	pending_news = 0;
}
