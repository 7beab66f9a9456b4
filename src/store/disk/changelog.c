/*
 * changelog.c
 *		The rows of the table that makes a store durable, and its index.
 *
 * The index is searched without a snapshot, and each row's visibility is then tested here.  So
 * SERIALIZABLE takes no notice of which rows a read has touched, which depends on merges and not on
 * what was read.  xact/reader.c tells it about the real conflicts.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/nbtree.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "store/disk/changelog.h"

/* The columns of the index, in its order. */
enum
{
	INDEXED_RUN,
	INDEXED_SEQUENCE,
	INDEXED_LAST_HASH,
	INDEXED_FIRST_HASH,
	NUM_INDEXED
};

StaticAssertDecl(NUM_INDEXED == CHANGELOG_INDEX_COLUMNS, "the index's columns are miscounted");

/* Hashes are kept in signed columns, in a way that keeps their order. */
static inline Datum
hash_datum(uint32 hash)
{
	return Int32GetDatum((int32) (hash ^ 0x80000000));
}

static inline uint32
datum_hash(Datum datum)
{
	return DatumGetUInt32(datum) ^ 0x80000000;
}

/*
 * A store is always locked before its changelog.  The lock on that stays after changelog_close,
 * except in format 1: the transaction may go on to wait for the worker to add the other columns.
 */
void
changelog_open(Changelog *log, const Store *store, Snapshot snapshot, LOCKMODE mode)
{
	int natts;

	Assert(CheckRelationOidLockedByMe(store->relid, AccessShareLock, true));
	if (!store->priv->durable && RecoveryInProgress())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read store \"%s\" during recovery", store->name),
						errdetail("It was created with durable => false."),
						errhint("Read it on the primary.")));
	*log = (Changelog){.store = store,
					   .snapshot = snapshot,
					   .command = InvalidCommandId,
					   .context = CurrentMemoryContext};
	log->mode = mode;
	log->heap = table_open(store->priv->changelog, mode);
	natts = RelationGetNumberOfAttributes(log->heap);
	if (natts != store->priv->layout->natts &&
		natts != store->priv->layout->natts - NUM_TRAILING_COLUMNS)
		elog(ERROR, "changelog of store \"%s\" was altered concurrently", store->name);
}

void
changelog_close(Changelog *log)
{
	for (size_t i = 0; i < lengthof(log->scans); i++)
	{
		if (log->scans[i] != NULL)
			index_endscan(log->scans[i]);
	}
	if (log->index != NULL)
		index_close(log->index, NoLock);
	table_close(log->heap, changelog_has_columns(log) ? NoLock : log->mode);
}

/*
 * Opens it with a snapshot of all that has committed, whatever the isolation level, and of all that
 * this transaction has written.  That is the active snapshot until changelog_close_latest.
 */
void
changelog_open_latest(Changelog *log, const Store *store, LOCKMODE mode)
{
	changelog_open(log, store, InvalidSnapshot, mode);
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	log->snapshot = GetActiveSnapshot();
}

void
changelog_close_latest(Changelog *log)
{
	Assert(log->snapshot == GetActiveSnapshot());
	PopActiveSnapshot();
	changelog_close(log);
}

/* The size of its main file. */
int64
changelog_size(const Store *store)
{
	Changelog log;
	int64 blocks;

	changelog_open(&log, store, InvalidSnapshot, AccessShareLock);
	blocks = RelationGetNumberOfBlocks(log.heap);
	changelog_close(&log);
	return blocks * BLCKSZ;
}

/* False for a changelog of format 1, until it is converted. */
bool
changelog_has_columns(const Changelog *log)
{
	return RelationGetNumberOfAttributes(log->heap) == log->store->priv->layout->natts;
}

/* Opens the index, unless there is none.  A restore makes it after the rows. */
bool
changelog_has_index(Changelog *log)
{
	List *indexes = log->index == NULL ? RelationGetIndexList(log->heap) : NIL;

	for (int i = 0; log->index == NULL && i < list_length(indexes); i++)
	{
		Relation index = index_open(list_nth_oid(indexes, i), AccessShareLock);

		if (index->rd_index->indisvalid && definition_is_its_index(log->store, index))
			log->index = index;
		else
			index_close(index, AccessShareLock);
	}
	list_free(indexes);
	return log->index != NULL;
}

static void
start_scan(Changelog *log, ScanKey keys, int nkeys, ScanDirection direction)
{
	IndexScanDesc *scan = &log->scans[nkeys - 1];
	MemoryContext previous = MemoryContextSwitchTo(log->context);

	if (!changelog_has_index(log))
		elog(ERROR, "changelog of store \"%s\" has lost its index", log->store->name);
	if (*scan == NULL)
	{
		*scan = compat_index_beginscan(log->heap, log->index, SnapshotAny, nkeys);
		(*scan)->xs_want_itup = true;
	}
	index_rescan(*scan, keys, nkeys, NULL, 0);
	log->scan = *scan;
	log->direction = direction;
	MemoryContextSwitchTo(previous);
}

static void
compare_int8(ScanKey keys, int column, StrategyNumber strategy, int64 value)
{
	RegProcedure function = strategy == BTEqualStrategyNumber	  ? F_INT8EQ :
							strategy == BTLessEqualStrategyNumber ? F_INT8LE :
																	F_INT8GE;

	ScanKeyInit(&keys[column], (AttrNumber) (column + 1), strategy, function, Int64GetDatum(value));
}

/* Each of these four starts a walk of the index, for changelog_next.  This is over many runs. */
void
changelog_seek_from(Changelog *log, int64 number)
{
	ScanKeyData key;

	compare_int8(&key, INDEXED_RUN, BTGreaterEqualStrategyNumber, number);
	start_scan(log, &key, 1, ForwardScanDirection);
}

/* Over the rows with one number, from a sequence on or back. */
void
changelog_seek_sequence(Changelog *log, RunId from, ScanDirection direction)
{
	ScanKeyData keys[2];

	compare_int8(keys, INDEXED_RUN, BTEqualStrategyNumber, from.number);
	compare_int8(keys, INDEXED_SEQUENCE,
				 ScanDirectionIsForward(direction) ? BTGreaterEqualStrategyNumber :
													 BTLessEqualStrategyNumber,
				 from.sequence);
	start_scan(log, keys, lengthof(keys), direction);
}

/* Over the blocks of one run whose last hash is at least "hash". */
void
changelog_seek_hash(Changelog *log, RunId run, uint32 hash)
{
	ScanKeyData keys[3];

	compare_int8(keys, INDEXED_RUN, BTEqualStrategyNumber, run.number);
	compare_int8(keys, INDEXED_SEQUENCE, BTEqualStrategyNumber, run.sequence);
	ScanKeyInit(&keys[INDEXED_LAST_HASH], INDEXED_LAST_HASH + 1, BTGreaterEqualStrategyNumber,
				F_INT4GE, hash_datum(hash));
	start_scan(log, keys, lengthof(keys), ForwardScanDirection);
}

/* Over the rows of format 1, which belong to no run. */
void
changelog_seek_unplaced(Changelog *log)
{
	ScanKeyData key;

	ScanKeyEntryInitialize(&key, SK_ISNULL | SK_SEARCHNULL, INDEXED_RUN + 1, InvalidStrategy,
						   InvalidOid, InvalidOid, InvalidOid, (Datum) 0);
	start_scan(log, &key, 1, ForwardScanDirection);
}

/* The next entry of the walk, whose row may be dead or not yet visible. */
bool
changelog_next(Changelog *log, RowAddress *address)
{
	Datum values[NUM_INDEXED];
	bool isnull[NUM_INDEXED];

	CHECK_FOR_INTERRUPTS();
	if (index_getnext_tid(log->scan, log->direction) == NULL)
		return false;
	for (int i = 0; i < NUM_INDEXED; i++)
		values[i] = index_getattr(log->scan->xs_itup, i + 1, log->scan->xs_itupdesc, &isnull[i]);
	address->run.number = isnull[INDEXED_RUN] ? 0 : DatumGetInt64(values[INDEXED_RUN]);
	address->run.sequence = isnull[INDEXED_SEQUENCE] ? 0 : DatumGetInt64(values[INDEXED_SEQUENCE]);
	address->first_hash = datum_hash(values[INDEXED_FIRST_HASH]);
	address->last_hash = datum_hash(values[INDEXED_LAST_HASH]);
	address->tid = log->scan->xs_heaptid;
	return true;
}

void
changelog_report_damage(const ChangeRow *row, const char *reason)
{
	ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
					errmsg("row (%u,%u) of the changelog of store \"%s\" is damaged",
						   ItemPointerGetBlockNumberNoCheck(&row->address.tid),
						   ItemPointerGetOffsetNumberNoCheck(&row->address.tid), row->store->name),
					errdetail_internal("%s", reason),
					errhint("Restore the store from a backup, or empty it with TRUNCATE.")));
}

/* Takes a tuple apart, and checks its header.  The row points into it. */
void
changelog_read_tuple(const Store *store, HeapTuple tuple, ChangeRow *row)
{
	TupleDesc layout = store->priv->layout;
	int trailing = layout->natts - NUM_TRAILING_COLUMNS;
	const Datum *values = row->values;
	const bool *isnull = row->isnull;

	heap_deform_tuple(tuple, layout, row->values, row->isnull);
	row->store = store;
	row->buffer = InvalidBuffer;
	row->address = (RowAddress){.tid = tuple->t_self};
	row->xmin = HeapTupleHeaderGetXmin(tuple->t_data);
	row->bytes = row->length = tuple->t_len;
	if (isnull[COLUMN_FORMAT] || isnull[COLUMN_SEQUENCE] || isnull[COLUMN_KIND])
		changelog_report_damage(row, "Its format, sequence or kind is NULL.");
	row->format = DatumGetInt16(values[COLUMN_FORMAT]);
	row->kind = DatumGetChar(values[COLUMN_KIND]);
	row->address.run.sequence = DatumGetInt64(values[COLUMN_SEQUENCE]);
	if (row->format < 1 || row->format > CHANGELOG_FORMAT)
		changelog_report_damage(
			row,
			psprintf("It has format %d, and this version of stream_state reads up to format %d.",
					 row->format, CHANGELOG_FORMAT));
	if (row->address.run.sequence < 0 || row->address.run.sequence > PG_INT64_MAX / 2)
		changelog_report_damage(row, "Its sequence is out of range.");
	if (row->kind == '\0' || strchr(row->format == 1 ? "prbx" : "kxmdte", row->kind) == NULL)
		changelog_report_damage(row, "Its kind is unknown.");

	for (int i = NUM_LEADING_COLUMNS; HeapTupleHasExternal(tuple) && i < trailing; i++)
	{
		if (!isnull[i] && VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(values[i])))
			row->bytes += toast_datum_size(values[i]);
	}
	if (row->format == 1)
		return;
	if (memchr(&isnull[trailing], true, NUM_TRAILING_COLUMNS) != NULL)
		changelog_report_damage(row, "Its run, hashes or numbers are NULL.");
	row->address.run.number = DatumGetInt64(values[trailing + COLUMN_RUN]);
	row->address.first_hash = datum_hash(values[trailing + COLUMN_FIRST_HASH]);
	row->address.last_hash = datum_hash(values[trailing + COLUMN_LAST_HASH]);
	row->numbers = values[trailing + COLUMN_NUMBERS];
}

/*
 * Reads a row if the snapshot sees it.  It then points into a pinned buffer, until
 * changelog_release.  With "copy" it points into the current memory context instead.
 */
bool
changelog_fetch(Changelog *log, const RowAddress *address, bool copy, ChangeRow *row)
{
	HeapTupleData tuple = {.t_self = address->tid};
	Buffer buffer;
	bool visible;

	if (!heap_fetch(log->heap, SnapshotAny, &tuple, &buffer, false))
		return false;
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	visible = HeapTupleSatisfiesVisibility(&tuple, log->snapshot, buffer);
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	if (visible)
		changelog_read_tuple(log->store, copy ? heap_copytuple(&tuple) : &tuple, row);

	/* VACUUM may have given a dead row's place to another. */
	visible = visible && changelog_same_run(row->address.run, address->run) &&
			  (row->format == 1 || row->address.last_hash == address->last_hash);
	if (visible && !copy)
		row->buffer = buffer;
	else
		ReleaseBuffer(buffer);
	return visible;
}

void
changelog_release(ChangeRow *row)
{
	if (BufferIsValid(row->buffer))
		ReleaseBuffer(row->buffer);
	row->buffer = InvalidBuffer;
}

/* A copy of the next row of the walk that the snapshot sees. */
bool
changelog_next_visible(Changelog *log, ChangeRow *row)
{
	RowAddress address;

	while (changelog_next(log, &address))
	{
		if (changelog_fetch(log, &address, true, row))
			return true;
	}
	return false;
}

/* "arrays" has one for each of the store's columns, or 0 where there is none.  It may be NULL. */
HeapTuple
changelog_form_tuple(const Store *store, ChangeKind kind, const RowAddress *address,
					 const Datum *arrays, Datum numbers)
{
	TupleDesc layout = store->priv->layout;
	int trailing = layout->natts - NUM_TRAILING_COLUMNS;
	Datum values[MAX_CHANGELOG_COLUMNS];
	bool isnull[MAX_CHANGELOG_COLUMNS] = {0};

	values[COLUMN_FORMAT] = Int16GetDatum(CHANGELOG_FORMAT);
	values[COLUMN_SEQUENCE] = Int64GetDatum(address->run.sequence);
	values[COLUMN_KIND] = CharGetDatum(kind);
	for (int i = NUM_LEADING_COLUMNS; i < trailing; i++)
	{
		values[i] = arrays != NULL ? arrays[i - NUM_LEADING_COLUMNS] : 0;
		isnull[i] = values[i] == 0;
	}
	values[trailing + COLUMN_RUN] = Int64GetDatum(address->run.number);
	values[trailing + COLUMN_FIRST_HASH] = hash_datum(address->first_hash);
	values[trailing + COLUMN_LAST_HASH] = hash_datum(address->last_hash);
	values[trailing + COLUMN_NUMBERS] = numbers;
	return heap_form_tuple(layout, values, isnull);
}

/* There can be two indexes while one is rebuilt. */
static void
insert_index_entries(Changelog *log, const RowAddress *address, ItemPointer tid)
{
	List *indexes = RelationGetIndexList(log->heap);
	Datum values[] = {Int64GetDatum(address->run.number), Int64GetDatum(address->run.sequence),
					  hash_datum(address->last_hash), hash_datum(address->first_hash)};
	bool isnull[NUM_INDEXED] = {0};
	ListCell *cell;

	foreach(cell, indexes)
	{
		Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

		if (index->rd_index->indisready && definition_is_its_index(log->store, index))
			index_insert(index, values, isnull, tid, log->heap, UNIQUE_CHECK_NO, false, NULL);
		index_close(index, NoLock);
	}
	list_free(indexes);
}

/* Inserts a tuple from changelog_form_tuple. */
void
changelog_insert(Changelog *log, const RowAddress *address, HeapTuple tuple)
{
	Assert(CheckRelationLockedByMe(log->heap, RowExclusiveLock, true));
	if (!changelog_has_columns(log))
		elog(ERROR, "changelog of store \"%s\" has not been converted", log->store->name);
	heap_insert(log->heap, tuple,
				log->command != InvalidCommandId ? log->command : GetCurrentCommandId(true), 0,
				NULL);
	insert_index_entries(log, address, &tuple->t_self);

	/* A reader that came after the row but before its index entry has seen neither. */
	CheckForSerializableConflictIn(log->heap, NULL, InvalidBlockNumber);
}

/* Gives a block to another run.  The caller has the lock that changelog_delete needs. */
void
changelog_move(Changelog *log, const ChangeRow *row, RunId run)
{
	int natts = log->store->priv->layout->natts;
	RowAddress address = row->address;
	Datum arrays[STORE_MAX_COLUMNS];
	HeapTuple tuple;

	for (int i = NUM_LEADING_COLUMNS; i < natts - NUM_TRAILING_COLUMNS; i++)
		arrays[i - NUM_LEADING_COLUMNS] = row->isnull[i] ? 0 : row->values[i];
	address.run = run;
	tuple = changelog_form_tuple(log->store, CHANGE_BLOCK, &address, arrays, row->numbers);
	compat_simple_heap_update(log->heap, &address.tid, tuple);
	insert_index_entries(log, &address, &tuple->t_self);
}

/* Inserts a row that has no keys. */
void
changelog_insert_note(Changelog *log, ChangeKind kind, RunId id, StringInfo numbers)
{
	RowAddress address = {id};
	HeapTuple tuple = changelog_form_tuple(log->store, kind, &address, NULL, numbers_end(numbers));

	changelog_insert(log, &address, tuple);
	heap_freetuple(tuple);
}

/* The caller has the lock that makes it the only one to delete such a row. */
void
changelog_delete(Changelog *log, const RowAddress *address)
{
	ItemPointerData tid = address->tid;

	simple_heap_delete(log->heap, &tid);
}
