/*
 * load.c
 *		Giving a store its table in shared memory.
 *
 * The table starts out empty, with every key cold, so a load reads only the manifest and the tail.
 * Surveys warm it later.  Nobody writes a store that is not loaded, so the changelog stands still
 * meanwhile.  The exception is a transaction that was prepared before a restart.  It is given back
 * the keys in its rows, as if it had just prepared.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#include "common/hold.h"
#include "objects/restore.h"
#include "store/disk/convert.h"
#include "store/disk/marks.h"
#include "store/disk/runs.h"
#include "store/disk/tail.h"
#include "store/memory/cold.h"
#include "store/memory/notify.h"
#include "store/memory/prepared.h"
#include "store/memory/reclaim.h"
#include "store/xact/compact.h"
#include "store/xact/load.h"

/* A writer gives the worker so long to begin a conversion, and then does it in its own transaction.
 */
#define CONVERSION_PATIENCE (2 * USECS_PER_SEC)
#define CONVERSION_POLL_MS 5

static void
reclaim_or_fail(const Store *store)
{
	CHECK_FOR_INTERRUPTS();
	if (!reclaim_any())
		arena_report_full(store->name);
}

static void
hold_prepared_key(const Store *store, KeyTable *table, Prepared *prepared, Record *record)
{
	PreparedKey *key = &prepared->keys[prepared->nkeys];
	EntryCopy claimed;
	PackedRow row;

	record_to_row(store, record, &row);
	while (!keytable_claim(table, &store->priv->packing, &row.key, prepared->effects.xid,
						   prepared->nkeys, &claimed))
		reclaim_or_fail(store);
	if (TransactionIdIsValid(claimed.holder))
		elog(ERROR, "two prepared transactions hold one key of store \"%s\"", store->name);
	*key = (PreparedKey){claimed.row.key, row.state, .written = true};
	key->shared = keytable_share_state(table, &key->state);
	prepared->nkeys++;
}

/* Lists one block of a prepared transaction for prepared_resolve.  The first carries its effects.
 */
static void
hold_prepared_block(KeyTable *table, RunBlock *block, bool is_first)
{
	const Store *store = block->row.store;
	Prepared *prepared;
	Record record;

	while ((prepared = prepared_alloc(block->nrecords)) == NULL)
		reclaim_or_fail(store);
	prepared->effects = NO_EFFECTS;
	prepared->effects.xid = block->row.xmin;
	prepared->effects.latest_event = block->summary.latest_event;
	prepared->effects.keys_added = is_first ? block->summary.keys_added : 0;
	prepared->effects.tail_commits = is_first;
	prepared->effects.rejects = true; /* for all that is known */
	prepared_hand_over(table, prepared);
	for (int i = 0; i < block->nrecords; i++)
	{
		block_read(block, i, &record);
		hold_prepared_key(store, table, prepared, &record);
	}
}

/* Returns whether the commit is there.  The index may also have dead rows of a restore. */
static bool
hold_prepared_commit(KeyTable *table, const Store *store, const Run *commit)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "stream_state prepared",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = CurrentMemoryContext;
	uint64 hash = 0;
	Changelog log;
	RunBlock *block;

	changelog_open(&log, store, SnapshotAny, AccessShareLock);
	MemoryContextSwitchTo(context);
	while (hash < HASH_LIMIT &&
		   (block = runs_read_block(&log, commit, (uint32) hash, true)) != NULL &&
		   block->row.xmin == (TransactionId) commit->id.number)
	{
		hold_prepared_block(table, block, hash == 0);
		hash = (uint64) block->row.address.last_hash + 1;
		MemoryContextReset(context);
	}
	changelog_close(&log);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return hash > 0;
}

/* Returns the highest sequence that they have taken. */
static int64
hold_prepared_keys(KeyTable *table, Changelog *log, const Manifest *manifest)
{
	Tail tail =
		tail_list(log, manifest, (int64) U64FromFullTransactionId(ReadNextFullTransactionId()));
	int64 last_sequence = 0;

	for (const Run *commit = tail.commits; commit < tail.commits + tail.ncommits; commit++)
	{
		if (tail_is_unseen(commit, log->snapshot) &&
			hold_prepared_commit(table, log->store, commit))
			last_sequence = Max(last_sequence, commit->id.sequence);
	}
	return last_sequence;
}

static void
fill_table(const Store *store, KeyTable *table)
{
	Changelog log;
	RunSet *set;
	StoreTotals totals;
	int64 last_prepared;

	changelog_open_latest(&log, store, AccessShareLock);
	set = runs_list_loaded(&log, table, true);
	totals = runs_total(&log, set);
	if (set->manifest.exists || totals.tail_commits > 0)
		cold_forget(table);
	last_prepared = hold_prepared_keys(table, &log, &set->manifest);

	pg_atomic_write_u64(&table->nkeys, totals.summary.keys_added);
	pg_atomic_write_u64(&table->last_sequence, Max(totals.last_sequence, last_prepared));
	pg_atomic_write_u64(&table->flushed_epoch, totals.tail_commits == 0);
	pg_atomic_write_u64(&table->tail_commits, totals.tail_commits);
	pg_atomic_write_u64(&table->tail_weight, totals.tail_weight);
	if (store->event_clock)
		pg_atomic_write_u64(&table->ended_through, marks_ended_through(&log, false));
	table->latest_event = totals.summary.latest_event;
	compact_note_manifest(table, &set->manifest);
	changelog_close_latest(&log);
}

static void
abandon_table(int code, Datum table)
{
	/* The error may have come while a partition was locked. */
	LWLockReleaseAll();
	registry_free_table((KeyTable *) DatumGetPointer(table));
}

static void
build_table(const Store *store, Registered *registered)
{
	KeyTable *table;

	while ((table = keytable_create(&store->priv->packing, store->event_clock)) == NULL)
		reclaim_or_fail(store);
	PG_ENSURE_ERROR_CLEANUP(abandon_table, PointerGetDatum(table));
	{
		fill_table(store, table);
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon_table, PointerGetDatum(table));
	registry_swap_table(registered, table);
}

/*
 * Refuses a table that was loaded with other column types.  The DDL guard refuses such a change
 * only when the statement ends, and a user's function can run before then.
 */
static KeyTable *
checked_table(const Store *store, KeyTable *table)
{
	if (memcmp(&table->types, &store->priv->packing.types, sizeof(PackingTypes)) != 0)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("the column types of store \"%s\" have changed", store->name),
						errhint("Create another store, and INSERT the rows into it.")));
	return table;
}

/* A locked store's table, or NULL if it is not loaded.  The changelog can be read without it. */
KeyTable *
load_find_table(Store *store)
{
	StorePrivate *priv = store->priv;

	Assert(CheckRelationOidLockedByMe(store->relid, AccessShareLock, true));
	if (priv->registered == NULL && arena_exists() && !RecoveryInProgress() && !IsParallelWorker())
		priv->registered = registry_find(MyDatabaseId, store->relid);
	if (priv->registered == NULL || priv->registered->table == NULL)
		return NULL;
	return checked_table(store, priv->registered->table);
}

/* Would the worker be unable to convert the changelog while this transaction waits? */
static bool
is_in_workers_way(const Store *store)
{
	return MyBackendType == B_BG_WORKER ||
		   CheckRelationOidLockedByMe(store->relid, AccessExclusiveLock, false) ||
		   CheckRelationOidLockedByMe(store->priv->changelog, RowExclusiveLock, true) ||
		   restore_holds_back(store->relid, RESTORE_PAUSE);
}

/* Returns false if the changelog still needs conversion after a while. */
static bool
wait_for_worker(const Store *store)
{
	int64 deadline = clock_monotonic() + CONVERSION_PATIENCE;

	while (clock_monotonic() < deadline)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 CONVERSION_POLL_MS, compat_wait_event("StreamStateConversion"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (!convert_is_needed(store))
			return true;
	}
	return false;
}

/*
 * Waits for any conversion that is under way.  Returns whether the worker has been kept out by it.
 * Writers whose statements time out could otherwise take turns for ever.
 */
static bool
worker_wants_a_turn(const Store *store)
{
	LOCKTAG tag;
	bool is_under_way;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store->relid, STORE_LOCK_CONVERT);
	is_under_way = LockAcquire(&tag, ShareLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
	if (is_under_way)
		LockAcquire(&tag, ShareLock, false, false);
	LockRelease(&tag, ShareLock, false);

	/* If something else is in the worker's way, polling could hide a deadlock. */
	return is_under_way &&
		   clock_monotonic() - (int64) pg_atomic_read_u64(&store->priv->registered->blocked_at) <
			   CONVERSION_PATIENCE;
}

/* It is best left to the worker, whose work no cancel here can discard. */
static void
await_conversion(const Store *store)
{
	bool waits = !is_in_workers_way(store);

	notify_store(store->relid);
	for (; waits; waits = worker_wants_a_turn(store))
	{
		if (wait_for_worker(store))
			return;
	}
	convert_changelog(store, false);
}

/*
 * A locked store's table, loaded if need be, with its changelog converted and locked for writing
 * until the transaction ends.
 */
KeyTable *
load_table(Store *store)
{
	KeyTable *table = load_find_table(store);
	Oid changelog = store->priv->changelog;
	Registered *registered;

	if (likely(table != NULL && table->converted))
	{
		hold_relation(changelog, RowExclusiveLock);
		return table;
	}
	while ((registered = registry_enter(MyDatabaseId, store->relid)) == NULL)
		reclaim_or_fail(store);
	store->priv->registered = registered;
	if (convert_is_needed(store))
		await_conversion(store);
	hold_relation(changelog, RowExclusiveLock);

	LockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_LOAD, ExclusiveLock);
	if (registered->table == NULL)
		build_table(store, registered);
	UnlockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_LOAD, ExclusiveLock);

	/* A conversion that this transaction has made may yet be rolled back. */
	if (!CheckRelationOidLockedByMe(changelog, ShareRowExclusiveLock, true))
	{
		registered->table->converted = true;
		notify_store(store->relid); /* its jobs have ignored it so far */
	}
	return checked_table(store, registered->table);
}
