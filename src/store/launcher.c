/*
 * launcher.c
 *		The process that decides, from shared memory alone, where a worker is needed.
 *
 * It connects to no database, so it holds none up, and on an idle server it only reads the registry
 * a few times a second.  A database gets one worker for each job, and another when that one is held
 * up by a store, as it may be in a slow trigger.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "store/memory/prepared.h"
#include "store/worker.h"
#include "store/xact/compact.h"
#include "store/xact/sweep.h"

#define NAP_MS 200
#define RESTART_SECONDS 1
#define HELD_UP_USECS USECS_PER_SEC

/* For each of the registry's slots; NULL where it is free. */
static BackgroundWorkerHandle *handles[MAX_WORKERS];

static void
describe_worker(BackgroundWorker *worker, const char *name, const char *function)
{
	memset(worker, 0, sizeof(BackgroundWorker));
	worker->bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
	worker->bgw_start_time = BgWorkerStart_RecoveryFinished;
	strlcpy(worker->bgw_library_name, "stream_state", sizeof(worker->bgw_library_name));
	strlcpy(worker->bgw_function_name, function, sizeof(worker->bgw_function_name));
	strlcpy(worker->bgw_name, name, sizeof(worker->bgw_name));
	strlcpy(worker->bgw_type, name, sizeof(worker->bgw_type));
}

void
launcher_init(void)
{
	BackgroundWorker launcher;

	if (IsBinaryUpgrade)
		return;
	describe_worker(&launcher, "stream_state launcher", "stream_state_launcher_main");
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

static List *
registered_databases(void)
{
	List *databases = NIL;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	dlist_foreach(iter, &registry->entries)
		databases =
			list_append_unique_oid(databases, dlist_container(Registered, node, iter.cur)->dbid);
	LWLockRelease(&registry->lock);
	return databases;
}

/*
 * Enters each new database, which makes it due for a visit, and forgets any that is gone.  The
 * registry is read first, so a database created meanwhile cannot be taken for a dropped one.
 */
static void
reconcile_databases(void)
{
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;
	List *unseen;
	ListCell *cell;

	StartTransactionCommand();
	unseen = registered_databases();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	InvalidateCatalogSnapshot();
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database_is_invalid_form(database))
			continue;
		unseen = list_delete_oid(unseen, database->oid);
		if (database->datallowconn && registry_enter(database->oid, InvalidOid) == NULL)
			registry->databases_changed = true; /* try again until there is memory */
	}
	table_endscan(scan);
	table_close(catalog, AccessShareLock);

	foreach(cell, unseen)
		registry_forget_database(lfirst_oid(cell));
	CommitTransactionCommand();
}

static bool
is_in_hand(const Registered *entry, Job job)
{
	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		if (registry->workers[slot].in_hand == entry && registry->workers[slot].job == job)
			return true;
	}
	return false;
}

/* The caller holds the registry's lock. */
static bool
is_due(Registered *entry, Job job, TimestampTz now)
{
	KeyTable *table = entry->table;

	if (now < entry->not_before[job] || is_in_hand(entry, job))
		return false;
	if (entry->unfinished[job] || entry->requested_at[job] <= now)
		return true;
	if (table == NULL)
		return false;
	if (job == JOB_UPKEEP)
		return compact_is_due(table) || worker_should_shrink(entry, now) ||
			   worker_should_unpark(entry, now);
	return prepared_any_finished(table) || sweep_is_due(table, entry->ttl);
}

static bool
is_busy(int slot)
{
	return handles[slot] != NULL || registry->workers[slot].pid != 0;
}

/* Upkeep gets only half the slots, so that sweeps always have some. */
static bool
may_start(Oid dbid, Job job, TimestampTz now)
{
	int running = 0;

	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		const WorkerSlot *worker = &registry->workers[slot];

		if (!is_busy(slot) || worker->job != job)
			continue;
		if (worker->dbid == dbid &&
			(worker->in_hand == NULL || now - worker->taken_at < HELD_UP_USECS))
			return false;
		running++;
	}
	return job == JOB_SWEEP || running < MAX_WORKERS / 2;
}

/* Chooses the work that has waited longest.  Returns false if there is none. */
static bool
choose_work(WorkerSlot *work, TimestampTz now)
{
	TimestampTz oldest = DT_NOEND;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	dlist_foreach(iter, &registry->entries)
	{
		Registered *entry = dlist_container(Registered, node, iter.cur);

		for (Job job = 0; job < NUM_JOBS; job++)
		{
			if (entry->not_before[job] < oldest && may_start(entry->dbid, job, now) &&
				is_due(entry, job, now))
			{
				oldest = entry->not_before[job];
				*work = (WorkerSlot){.dbid = entry->dbid, .job = job};
			}
		}
	}
	LWLockRelease(&registry->lock);
	return oldest != DT_NOEND;
}

/* Marks the due entries for the worker, and puts them behind other work. */
static void
assign_work(int slot, const WorkerSlot *work, TimestampTz now)
{
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	registry->workers[slot] = *work;
	dlist_foreach(iter, &registry->entries)
	{
		Registered *entry = dlist_container(Registered, node, iter.cur);

		if (entry->dbid == work->dbid && is_due(entry, work->job, now))
		{
			entry->assigned[work->job] = true;
			entry->not_before[work->job] = now + worker_backoff(1);
		}
	}
	LWLockRelease(&registry->lock);
}

/* Returns whether there was work, and a process for it. */
static bool
start_worker(int slot)
{
	static bool complained;
	TimestampTz now = GetCurrentTimestamp();
	BackgroundWorker worker;
	WorkerSlot work;

	if (!choose_work(&work, now))
		return false;
	assign_work(slot, &work, now);

	describe_worker(&worker, "stream_state worker", "stream_state_worker_main");
	worker.bgw_restart_time = BGW_NEVER_RESTART;
	worker.bgw_main_arg = Int32GetDatum(slot);
	worker.bgw_notify_pid = MyProcPid;
	if (RegisterDynamicBackgroundWorker(&worker, &handles[slot]))
	{
		complained = false;
		return true;
	}

	if (!complained)
		ereport(WARNING, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						  errmsg("stream_state is waiting for a background worker slot"),
						  errhint("You might need to increase max_worker_processes.")));
	complained = true;
	return false;
}

static void
reap_workers(void)
{
	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		pid_t pid;

		if (handles[slot] != NULL && GetBackgroundWorkerPid(handles[slot], &pid) == BGWH_STOPPED)
		{
			pfree(handles[slot]);
			handles[slot] = NULL;
		}
	}
}

/*
 * A command that needs a database to itself, to copy, rename or move it, locks out new connections
 * and waits only briefly for the others to leave.
 */
static void
make_way(Oid dbid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, dbid, 0);
	if (LockAcquire(&tag, RowExclusiveLock, true, true) == LOCKACQUIRE_NOT_AVAIL)
		registry_evict_workers(dbid);
	else
		LockRelease(&tag, RowExclusiveLock, true);
}

static void
direct_workers(void)
{
	bool more_work = true;

	reap_workers();
	for (int slot = 0; slot < MAX_WORKERS; slot++)
	{
		if (is_busy(slot))
			make_way(registry->workers[slot].dbid);
		else if (more_work)
			more_work = start_worker(slot);
	}
}

void
stream_state_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	arena_attach();
	registry->databases_changed = true;

	while (!ShutdownRequestPending)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		if (registry->databases_changed)
		{
			registry->databases_changed = false;
			reconcile_databases();
		}

		MemoryContextSwitchTo(TopMemoryContext);
		direct_workers();

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}

	/* Unless the server is shutting down, this has the postmaster start another. */
	proc_exit(1);
}
