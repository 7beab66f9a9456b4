/*
 * stats.c
 *		What upkeep has done for each target.
 *
 * Like PostgreSQL's own statistics, the counters include work that was rolled back.  They are in
 * shared memory, so that writers share no row, and start again with the server.  When the array is
 * full, the target that has been idle longest loses its place.  What is pending for a deferred
 * target, and when it was refreshed, come from its log and are exact.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/acl.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/extension.h"
#include "objects/restore.h"
#include "store/store.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"

#define MAX_TARGETS 1024
#define SHARED_NAME "stream_state view statistics"

typedef struct Counters
{
	Oid database;
	Oid target;
	Work work;
	TimestampTz last_upkeep;
} Counters;

typedef struct SharedCounters
{
	LWLock *lock;
	int used;
	Counters targets[MAX_TARGETS];
} SharedCounters;

enum
{
	COLUMN_VIEW,
	COLUMN_DEFERRED,
	COLUMN_APPENDED,
	COLUMN_RECOMPUTED,
	COLUMN_PENDING,
	COLUMN_REFRESHED,
	COLUMN_RESTORING,
	COLUMN_REPLAYED,
	COLUMN_COUNT
};

static SharedCounters *shared;

void
view_stats_request(void)
{
	RequestAddinShmemSpace(sizeof(SharedCounters));
	RequestNamedLWLockTranche(SHARED_NAME, 1);
}

void
view_stats_startup(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	shared = ShmemInitStruct(SHARED_NAME, sizeof(SharedCounters), &found);
	if (!found)
		*shared = (SharedCounters){.lock = &GetNamedLWLockTranche(SHARED_NAME)->lock};
	LWLockRelease(AddinShmemInitLock);
}

/* Finds or makes a target's counters, and returns with the lock held. */
static Counters *
lock_counters(Oid target)
{
	Counters *place = &shared->targets[0];

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	for (int i = 0; i < shared->used; i++)
	{
		Counters *counters = &shared->targets[i];

		if (counters->target == target && counters->database == MyDatabaseId)
			return counters;
		if (counters->last_upkeep < place->last_upkeep)
			place = counters;
	}
	if (shared->used < MAX_TARGETS)
		place = &shared->targets[shared->used++];
	*place = (Counters){.database = MyDatabaseId, .target = target};
	return place;
}

void
view_stats_add(Work *sum, Work work)
{
	sum->rows_appended += work.rows_appended;
	sum->keys_recomputed += work.keys_recomputed;
	sum->rows_replayed += work.rows_replayed;
}

void
view_stats_count(Oid target, Work work)
{
	TimestampTz now = GetCurrentTimestamp();
	Counters *counters = lock_counters(target);

	view_stats_add(&counters->work, work);
	counters->last_upkeep = now;
	LWLockRelease(shared->lock);
}

/* Sets the counts to zero: the first fill is not upkeep. */
void
view_stats_forget(Oid target)
{
	Counters *counters = lock_counters(target);

	counters->work = (Work){0};
	LWLockRelease(shared->lock);
}

/* Reads the log with the rights of the target's owner, who chose it. */
static void
read_log(Oid target, Oid log, Datum *values, bool *isnull)
{
	RunAs saved;

	run_as_begin(&saved, catalog_relation_owner(target), InvalidOid);
	SPI_connect();
	if (SPI_execute(psprintf("SELECT count(*) FILTER (WHERE change <> %d), "
							 "max(refreshed_at)::timestamptz FROM ONLY %s",
							 CHANGE_REFRESH, catalog_relation_sql(log)),
					true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read the log of target %u", target);
	for (int i = 0; i < 2; i++)
	{
		Datum value = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, i + 1,
									&isnull[COLUMN_PENDING + i]);

		if (!isnull[COLUMN_PENDING + i])
			values[COLUMN_PENDING + i] = SPI_datumTransfer(value, FLOAT8PASSBYVAL, sizeof(int64));
	}
	SPI_finish();
	run_as_end(&saved);
}

/* New rows are counted where they enter the chain, and replays at every step. */
static Counters
sum_counters(List *chain)
{
	Counters sum = {0};
	ListCell *cell;

	foreach(cell, chain)
	{
		Counters step = *lock_counters(lfirst_oid(cell));

		LWLockRelease(shared->lock);
		if (foreach_current_index(cell) > 0)
			step.work.rows_appended = 0;
		view_stats_add(&sum.work, step.work);
		sum.last_upkeep = Max(sum.last_upkeep, step.last_upkeep);
	}
	return sum;
}

PG_FUNCTION_INFO_V1(views_target_stats);

/* One row, if the relation is a target that the user may read. */
Datum
views_target_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Oid target = PG_GETARG_OID(0);
	Datum values[COLUMN_COUNT];
	bool isnull[COLUMN_COUNT] = {0};
	TargetLinks links;
	TargetLinks first = {0};
	Counters counters;
	bool missing = false;

	store_require_preload();
	extension_require_current();
	InitMaterializedSRF(fcinfo, 0);
	if (pg_class_aclcheck_ext(target, GetUserId(), ACL_SELECT, &missing) != ACLCHECK_OK ||
		!target_find_links(target, &links) || OidIsValid(links.hidden))
		PG_RETURN_VOID();
	counters = sum_counters(target_with_steps(list_make1_oid(target)));
	target_find_links(linitial_oid(target_with_steps(list_make1_oid(target))), &first);

	values[COLUMN_VIEW] = ObjectIdGetDatum(links.view);
	values[COLUMN_DEFERRED] = BoolGetDatum(OidIsValid(first.log));
	values[COLUMN_APPENDED] = Int64GetDatum(counters.work.rows_appended);
	values[COLUMN_RECOMPUTED] = Int64GetDatum(counters.work.keys_recomputed);
	values[COLUMN_REPLAYED] = Int64GetDatum(counters.work.rows_replayed);
	values[COLUMN_PENDING] = Int64GetDatum(0);
	values[COLUMN_REFRESHED] = TimestampTzGetDatum(counters.last_upkeep);
	isnull[COLUMN_REFRESHED] = counters.last_upkeep == 0;
	values[COLUMN_RESTORING] = BoolGetDatum(restore_holds_back(target, RESTORE_TARGET_PAUSE));
	if (OidIsValid(first.log))
		read_log(target, first.log, values, isnull);
	tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	PG_RETURN_VOID();
}
