/*
 * load.c
 *		Rebuilding a store's shared memory from its changelog.
 *
 * Nobody writes a store that is not loaded, and a restore holds it exclusively, so the changelog
 * stands still.  The load therefore reads all that has committed, whatever its caller's snapshot,
 * and the table appears only when it is whole.
 *
 * The exception is a transaction that was prepared before a restart.  It is given back the keys in
 * its rows, as if it had just prepared.  Should it end during the load, the load starts over.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "store/disk/changelog.h"
#include "store/disk/load.h"
#include "store/memory/prepared.h"
#include "store/memory/visibility.h"

typedef struct Load
{
	const Store *store;
	KeyTable *table;
	FullTransactionId next_xid;
	Tick now;
} Load;

/* A changelog row that a prepared transaction has written, or has deleted by compacting. */
typedef struct Pending
{
	ChangeHeader header;
	TransactionId xid;
	bool deletes;
} Pending;

static TimestampTz
latest_event(TimestampTz latest, const ChangeHeader *header, const PackedRow *rows, int nrows)
{
	for (int i = 0; header->kind != CHANGE_AHEAD && i < nrows; i++)
	{
		if (rows[i].state.exists && rows[i].state.updated_at != STORE_TIMER_UNSET)
			latest = Max(latest, rows[i].state.updated_at);
	}
	return latest;
}

static void
note_sequence(KeyTable *table, int64 sequence)
{
	pg_atomic_write_u64(&table->last_sequence,
						Max(pg_atomic_read_u64(&table->last_sequence), (uint64) sequence));
}

static bool
load_change(void *arg, const ChangeHeader *header, const PackedRow *rows, int nrows)
{
	const Load *load = arg;
	KeyTable *table = load->table;
	uint64 writer = visibility_full_xid(header->xmin, load->next_xid);

	if (header->kind == CHANGE_REJECTED)
	{
		pg_atomic_write_u64(&table->rejected, 1);
		return true;
	}
	note_sequence(table, header->sequence);
	pg_atomic_fetch_add_u64(&table->changelog_bytes, header->bytes);

	/* A compaction deletes the rows that recorded removals, so it counts as a remover itself. */
	if (header->kind == CHANGE_REMOVE || header->kind == CHANGE_BASE)
		table->removers.floor = Max(table->removers.floor, writer);
	table->latest_event = latest_event(table->latest_event, header, rows, nrows);
	return keytable_load(table, &load->store->priv->packing, rows, nrows, header->xmin, load->now);
}

static List *
add_if_pending(List *list, const ChangeHeader *header, TransactionId xid, bool deletes)
{
	Pending *pending;

	if (!TransactionIdIsNormal(xid) || TransactionIdIsCurrentTransactionId(xid) ||
		!TransactionIdIsInProgress(xid))
		return list;
	pending = palloc(sizeof(Pending));
	*pending = (Pending){*header, xid, deletes};
	return lappend(list, pending);
}

static List *
list_pending(const Store *store, Relation changelog)
{
	List *list = NIL;
	ChangeHeader *headers;
	SnapshotData dirty;
	Size count;

	if (!TransactionIdIsValid(changelog_find_unfinished(store)))
		return NIL;
	InitDirtySnapshot(dirty);
	headers = changelog_list(store, changelog, &dirty, &count);
	for (Size i = 0; i < count; i++)
	{
		HeapTupleData tuple = {.t_self = headers[i].tid};
		Buffer buffer;

		list = add_if_pending(list, &headers[i], headers[i].xmin, false);
		if (heap_fetch(changelog, SnapshotAny, &tuple, &buffer, false))
		{
			list = add_if_pending(list, &headers[i], HeapTupleHeaderGetRawXmax(tuple.t_data), true);
			ReleaseBuffer(buffer);
		}
	}
	pfree(headers);
	return list;
}

/* Gives a prepared transaction its keys and new states.  Returns false if the arena is full. */
static bool
hold_keys(const Load *load, Prepared *prepared, const PackedRow *rows)
{
	for (uint32 i = 0; i < prepared->nkeys; i++)
	{
		PreparedKey *key = &prepared->keys[i];
		EntryCopy claimed;

		key->held = keytable_claim(load->table, &load->store->priv->packing, &rows[i].key,
								   (TransactionId) prepared->effects.xid, i, &claimed);
		if (!key->held)
			return false;
		key->key = claimed.row.key;
		key->state = rows[i].state;
		key->written = keytable_share_state(load->table, &key->state);
		if (!key->written)
			return false;
	}
	return true;
}

/* Lists one pending row for prepared_resolve.  Returns false if the arena is full. */
static bool
load_pending(const Load *load, Relation changelog, const Pending *pending)
{
	const ChangeHeader *header = &pending->header;
	bool has_keys =
		!pending->deletes && (header->kind == CHANGE_PUT || header->kind == CHANGE_AHEAD ||
							  header->kind == CHANGE_REMOVE);
	PackedRow *rows = NULL;
	int nrows = has_keys ? changelog_read(load->store, changelog, header, &rows) : 0;
	uint64 bytes = header->kind == CHANGE_REJECTED ? 0 : header->bytes;
	Prepared *prepared = prepared_alloc(nrows);

	if (prepared == NULL)
		return false;
	prepared->effects =
		(CommitEffects){.xid = visibility_full_xid(pending->xid, load->next_xid),
						.changelog_bytes = pending->deletes ? -bytes : bytes,
						.latest_event = latest_event(DT_NOBEGIN, header, rows, nrows),
						.removes = has_keys && header->kind == CHANGE_REMOVE,
						.rejects = header->kind == CHANGE_REJECTED};
	prepared_hand_over(load->table, prepared);
	note_sequence(load->table, header->sequence);
	return hold_keys(load, prepared, rows);
}

/* Returns false if the arena is full. */
static bool
fill_table(Load *load)
{
	Relation changelog = changelog_open(load->store, AccessShareLock);
	List *pending = list_pending(load->store, changelog);
	bool fits = changelog_replay(load->store, SnapshotSelf, load_change, load);

	for (int i = 0; fits && i < list_length(pending); i++)
	{
		CHECK_FOR_INTERRUPTS();
		fits = load_pending(load, changelog, list_nth(pending, i));
	}
	table_close(changelog, NoLock);
	return fits;
}

static void
abandon_table(int code, Datum table)
{
	/* The error may have come while a partition was locked. */
	LWLockReleaseAll();
	registry_free_table((KeyTable *) DatumGetPointer(table));
}

static uint64
free_memory(void)
{
	return arena_size() - arena_used();
}

/*
 * Loads the table, if it fits.  Returns false if the load has to start over.  A load that cannot
 * fit takes memory from other stores' writes while it runs, so it is not tried again until more is
 * free.
 */
static bool
build_table(Store *store, Registered *registered)
{
	Load load = {store, NULL, ReadNextFullTransactionId(), keytable_tick(0)};
	uint64 keys;
	uint64 bytes;
	bool fits;

	if (free_memory() <= registered->insufficient ||
		(load.table = keytable_create(&store->priv->packing, store->event_clock)) == NULL)
		return true;

	PG_ENSURE_ERROR_CLEANUP(abandon_table, PointerGetDatum(load.table));
	{
		fits = fill_table(&load);
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon_table, PointerGetDatum(load.table));

	if (fits && !prepared_any_finished(load.table))
	{
		registry_swap_table(registered, load.table);
		return true;
	}
	keytable_measure(load.table, &keys, &bytes);
	if (!fits)
		registered->insufficient = free_memory() + bytes + bytes / 16;
	registry_free_table(load.table);
	return !fits;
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

/*
 * A locked store's table, loaded if need be.  If that cannot be done now, raises an error if it is
 * "required", and otherwise returns NULL: the changelog can still be read.
 */
KeyTable *
load_table(Store *store, bool required)
{
	Registered *registered = store->priv->registered;

	Assert(CheckRelationOidLockedByMe(store->relid, AccessShareLock, true));
	if (registered != NULL && registered->table != NULL)
		return checked_table(store, registered->table);
	if (!arena_exists() || RecoveryInProgress() || IsParallelWorker())
	{
		Assert(!required);
		return NULL;
	}

	registered = store->priv->registered = registry_enter(MyDatabaseId, store->relid);
	if (registered != NULL && registered->table == NULL)
	{
		LockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_LOAD, ExclusiveLock);
		while (registered->table == NULL && !build_table(store, registered))
			CHECK_FOR_INTERRUPTS();
		UnlockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_LOAD, ExclusiveLock);
	}

	if (registered != NULL && registered->table != NULL)
		return checked_table(store, registered->table);
	if (required)
		arena_report_full(store->name);
	return NULL;
}
