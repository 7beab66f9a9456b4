/*
 * launcher.c
 *		The process that keeps the queue of jobs, and directs the workers.
 *
 * It connects to no database, so it holds none up.  On an idle server it wakes once a second, to
 * see whether the clock has been set.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/compat.h"
#include "worker/launcher.h"
#include "worker/pool.h"
#include "worker/queue.h"
#include "worker/shared.h"
#include "worker/worker.h"

#define RESTART_SECONDS 1
#define MAX_SLEEP JOB_SECOND
#define CLOCK_STEP (500 * JOB_MSEC)
#define LIST_DATABASES_EVERY (60 * JOB_SECOND)

typedef struct Database
{
	Oid dbid;
	TransactionId version; /* tells it from an earlier database with the same OID */
} Database;

static HTAB *databases;

/* The JobRequests that wait for a prepared transaction. */
static List *deferred;

void
launcher_init(void)
{
	BackgroundWorker launcher;

	if (!process_shared_preload_libraries_in_progress)
		return;
	shared_init();
	job_register_kind(&worker_discovery);
	if (IsBinaryUpgrade)
		return;
	launcher = pool_describe_process("stream_state launcher", "stream_state_launcher_main");
	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

static bool
database_exists(Oid dbid)
{
	return hash_search(databases, &dbid, HASH_FIND, NULL) != NULL;
}

static void
note_database(HeapTuple tuple, HTAB *known)
{
	Form_pg_database form = (Form_pg_database) GETSTRUCT(tuple);
	const Database *before = known != NULL ? hash_search(known, &form->oid, HASH_FIND, NULL) : NULL;
	Database *database;

	if (database_is_invalid_form(form))
		return;
	database = hash_search(databases, &form->oid, HASH_ENTER, NULL);
	database->version = HeapTupleHeaderGetRawXmin(tuple->t_data);
	if (form->datallowconn && (before == NULL || before->version != database->version))
		queue_request(&(JobKey){form->oid, InvalidOid, job_kind_number(&worker_discovery)}, 0);
}

/* Looks for work in each new database, or in "all", and forgets those that are gone. */
static void
list_databases(bool all)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Database)};
	HTAB *known = databases;
	Relation catalog;
	TableScanDesc scan;
	HeapTuple tuple;

	databases = hash_create("stream_state databases", 16, &control, HASH_ELEM | HASH_BLOBS);
	StartTransactionCommand();
	catalog = table_open(DatabaseRelationId, AccessShareLock);
	InvalidateCatalogSnapshot();
	scan = table_beginscan_catalog(catalog, 0, NULL);
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
		note_database(tuple, all ? NULL : known);
	table_endscan(scan);
	table_close(catalog, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);

	hash_destroy(known);
	queue_keep_databases(database_exists);
}

/*
 * Jobs wait by a clock that nobody sets, for work that falls due by the server's.  If that is set
 * back they only look too early, but if it is set forward they must all look again.
 */
static bool
clock_was_set_forward(void)
{
	static int64 last_offset = PG_INT64_MAX / 2;
	int64 offset = GetCurrentTimestamp() - clock_monotonic();
	bool forward = offset > last_offset + CLOCK_STEP;

	if (forward || offset < last_offset)
		last_offset = offset;
	return forward;
}

/* Nothing announces COMMIT PREPARED, but it releases the transaction's lock on its own ID. */
static void
admit_deferred(void)
{
	ListCell *cell;

	foreach(cell, deferred)
	{
		JobRequest *request = lfirst(cell);
		LOCKTAG tag;

		SET_LOCKTAG_TRANSACTION(tag, request->after);
		if (pool_lock_is_taken(&tag, ShareLock))
			continue;
		queue_request(&request->key, request->due);
		deferred = foreach_delete_current(deferred, cell);
		pfree(request);
	}
}

/* Moves the requests from shared memory to the queue, and returns the news. */
static int
admit_requests(void)
{
	static JobRequest requests[MAX_REQUESTS];
	int count;
	int news;

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	count = worker_shared->nrequests;
	memcpy(requests, worker_shared->requests, count * sizeof(JobRequest));
	news = worker_shared->news;
	worker_shared->nrequests = worker_shared->news = 0;
	LWLockRelease(worker_shared->lock);

	for (int i = 0; i < count; i++)
	{
		if (TransactionIdIsValid(requests[i].after))
			deferred = lappend(
				deferred, memcpy(palloc(sizeof(JobRequest)), &requests[i], sizeof(JobRequest)));
		else
			queue_request(&requests[i].key, requests[i].due);
	}
	admit_deferred();
	return news;
}

/* Returns when it should be called again. */
static int64
direct_workers(void)
{
	static int64 list_at;
	bool lost_worker = pool_collect(); /* its database may be gone */
	int news = admit_requests();
	bool look_everywhere = (news & NEWS_REQUESTS_LOST) || clock_was_set_forward();
	int64 next_due;
	int64 next_look;

	if ((news & NEWS_DATABASES) || lost_worker || look_everywhere || clock_monotonic() >= list_at)
	{
		list_databases(look_everywhere);
		list_at = job_time_after(LIST_DATABASES_EVERY);
	}
	if (news & NEWS_SETTINGS)
		pool_retire_all();

	next_due = queue_advance();
	next_look = job_time_after(pool_dispatch() || deferred != NIL ? LAUNCHER_TICK : MAX_SLEEP);
	return Min(next_due, next_look);
}

/* A request wakes the launcher only if it would otherwise be late by more than a tick. */
static void
sleep_until(int64 time)
{
	int64 now = clock_monotonic();

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	if (worker_shared->nrequests > 0)
		time = Min(time, now + LAUNCHER_TICK);
	worker_shared->launcher_wakes_at = time;
	LWLockRelease(worker_shared->lock);

	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 (long) (Max(time - now, 0) / JOB_MSEC + 1),
					 compat_wait_event("StreamStateLauncher"));
	ResetLatch(MyLatch);
}

static void
advertise_latch(int code, Datum latch)
{
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	worker_shared->launcher = (Latch *) DatumGetPointer(latch);
	LWLockRelease(worker_shared->lock);
}

void
stream_state_launcher_main(Datum arg)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);
	queue_create();
	pool_create();
	on_shmem_exit(advertise_latch, PointerGetDatum(NULL));
	advertise_latch(0, PointerGetDatum(MyLatch));

	while (!ShutdownRequestPending)
	{
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		sleep_until(direct_workers());
	}

	/* Unless the server is shutting down, this has the postmaster start another. */
	proc_exit(1);
}
