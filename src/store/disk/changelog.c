/*
 * changelog.c
 *		The table that makes a store durable.
 *
 * A row is (format, sequence, kind) and then one array for each of the store's columns, so it
 * covers many keys at little more than their own size, and dumps as typed text.  Replaying the rows
 * in order of sequence gives the store's contents.  Rows may come from a dump, or be forged, so
 * each is checked as it is read.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "store/disk/changelog.h"

#define CHANGELOG_FORMAT 1

/* A row's arrays are cut off before they would outgrow one page. */
#define ROW_TARGET_BYTES ((Size) MaxHeapTupleSize - 128)
#define ROW_MAX_KEYS 1024

#define MAX_CHANGELOG_COLUMNS (NUM_LEADING_COLUMNS + STORE_MAX_COLUMNS)

struct ChangeBuilder
{
	const Store *store;
	ChangeKind kind;
	int64 sequence;
	int ncolumns; /* that are written: a removal has only the key */
	uint64 written;

	/* The row that is being built, column by column. */
	int nkeys;
	int room;
	Size bytes;
	Datum *values[STORE_MAX_COLUMNS];
	bool *isnull[STORE_MAX_COLUMNS];
};

/* A store is always locked before its changelog. */
Relation
changelog_open(const Store *store, LOCKMODE mode)
{
	Relation changelog;

	Assert(CheckRelationOidLockedByMe(store->relid, AccessShareLock, true));
	if (!store->priv->durable && RecoveryInProgress())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read store \"%s\" during recovery", store->name),
						errdetail("It was created with durable => false."),
						errhint("Read it on the primary.")));
	changelog = table_open(store->priv->changelog, mode);
	if (RelationGetNumberOfAttributes(changelog) != NUM_LEADING_COLUMNS + store->priv->desc->natts)
		elog(ERROR, "changelog of store \"%s\" was altered concurrently", store->name);
	return changelog;
}

/* Starts writing rows of one kind.  Allocates in the current memory context. */
ChangeBuilder *
changelog_begin(const Store *store, ChangeKind kind, int64 sequence)
{
	ChangeBuilder *builder = palloc(sizeof(ChangeBuilder));

	builder->store = store;
	builder->kind = kind;
	builder->sequence = sequence;
	builder->ncolumns = kind == CHANGE_REMOVE ? store->key_desc->natts : store->priv->desc->natts;
	builder->written = 0;
	builder->nkeys = 0;
	builder->room = 8;
	builder->bytes = 0;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		builder->values[i] = palloc(builder->room * sizeof(Datum));
		builder->isnull[i] = palloc(builder->room * sizeof(bool));
	}
	return builder;
}

static Datum
make_array(const ChangeBuilder *builder, int index)
{
	Form_pg_attribute column = TupleDescAttr(builder->store->priv->desc, index);
	int length = builder->nkeys;
	int lower = 1;

	return PointerGetDatum(construct_md_array(builder->values[index], builder->isnull[index], 1,
											  &length, &lower,
											  builder->store->priv->element_types[index],
											  column->attlen, column->attbyval, column->attalign));
}

/* Writes the keys added so far as one row, even if there are none. */
void
changelog_flush(ChangeBuilder *builder)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "stream_state changelog",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Relation changelog = changelog_open(builder->store, RowExclusiveLock);
	Datum values[MAX_CHANGELOG_COLUMNS];
	bool isnull[MAX_CHANGELOG_COLUMNS] = {0};
	HeapTuple tuple;

	values[COLUMN_FORMAT] = Int16GetDatum(CHANGELOG_FORMAT);
	values[COLUMN_SEQUENCE] = Int64GetDatum(builder->sequence);
	values[COLUMN_KIND] = CharGetDatum(builder->kind);
	for (int i = 0; i < builder->store->priv->desc->natts; i++)
	{
		isnull[NUM_LEADING_COLUMNS + i] = i >= builder->ncolumns;
		values[NUM_LEADING_COLUMNS + i] = i < builder->ncolumns ? make_array(builder, i) : 0;
	}
	tuple = heap_form_tuple(RelationGetDescr(changelog), values, isnull);
	simple_heap_insert(changelog, tuple);

	builder->written += tuple->t_len;
	builder->nkeys = 0;
	builder->bytes = 0;
	table_close(changelog, NoLock);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/* At least the room that a value takes in an array. */
static inline Size
element_size(Form_pg_attribute column, Datum value)
{
	if (column->attlen > 0)
		return att_align_nominal(column->attlen, column->attalign);
	return att_align_nominal(VARSIZE_ANY_EXHDR(DatumGetPointer(value)) + VARHDRSZ,
							 column->attalign);
}

static void
make_room(ChangeBuilder *builder)
{
	builder->room *= 2;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		builder->values[i] = repalloc(builder->values[i], builder->room * sizeof(Datum));
		builder->isnull[i] = repalloc(builder->isnull[i], builder->room * sizeof(bool));
	}
}

/* The row's images must last until the next changelog_flush or changelog_end. */
void
changelog_add(ChangeBuilder *builder, const PackedRow *row)
{
	const StorePrivate *priv = builder->store->priv;
	Datum values[STORE_MAX_COLUMNS];
	bool isnull[STORE_MAX_COLUMNS];
	Size bytes = 0;

	if (builder->kind == CHANGE_REMOVE)
		packed_read_key(&priv->packing, &row->key, values, isnull);
	else
		packed_read_row(&priv->packing, row, values, isnull);
	for (int i = 0; i < builder->ncolumns; i++)
		bytes += isnull[i] ? 1 : element_size(TupleDescAttr(priv->desc, i), values[i]);

	if (builder->nkeys == ROW_MAX_KEYS ||
		(builder->nkeys > 0 &&
		 builder->bytes + bytes + builder->ncolumns * ARR_OVERHEAD_WITHNULLS(1, 64) >
			 ROW_TARGET_BYTES))
		changelog_flush(builder);
	if (builder->nkeys == builder->room)
		make_room(builder);

	for (int i = 0; i < builder->ncolumns; i++)
	{
		builder->values[i][builder->nkeys] = values[i];
		builder->isnull[i][builder->nkeys] = isnull[i];
	}
	builder->nkeys++;
	builder->bytes += bytes;
}

/* Writes what is left, and returns the size of all the rows written.  More may be added later. */
uint64
changelog_end(ChangeBuilder *builder)
{
	if (builder->nkeys > 0)
		changelog_flush(builder);
	return builder->written;
}

static void
report_damage(const Store *store, const ItemPointerData *tid, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("row (%u,%u) of the changelog of store \"%s\" is damaged",
					ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid), store->name),
			 errdetail_internal("%s", reason),
			 errhint("Restore the store from a backup, or empty it with TRUNCATE.")));
}

static void
read_header(const Store *store, TupleDesc layout, HeapTuple tuple, ChangeHeader *header)
{
	Datum values[MAX_CHANGELOG_COLUMNS];
	bool isnull[MAX_CHANGELOG_COLUMNS];

	heap_deform_tuple(tuple, layout, values, isnull);
	if (isnull[COLUMN_FORMAT] || isnull[COLUMN_SEQUENCE] || isnull[COLUMN_KIND])
		report_damage(store, &tuple->t_self, "Its format, sequence or kind is NULL.");
	if (DatumGetInt16(values[COLUMN_FORMAT]) != CHANGELOG_FORMAT)
		report_damage(
			store, &tuple->t_self,
			psprintf("It has format %d, and this version of stream_state reads format %d.",
					 DatumGetInt16(values[COLUMN_FORMAT]), CHANGELOG_FORMAT));

	header->sequence = DatumGetInt64(values[COLUMN_SEQUENCE]);
	header->kind = DatumGetChar(values[COLUMN_KIND]);
	header->tid = tuple->t_self;
	header->xmin = HeapTupleHeaderGetXmin(tuple->t_data);
	header->bytes = tuple->t_len;
	if (header->sequence < 0 || header->sequence > PG_INT64_MAX / 2)
		report_damage(store, &header->tid, "Its sequence is out of range.");
	if (header->kind != CHANGE_PUT && header->kind != CHANGE_AHEAD &&
		header->kind != CHANGE_REMOVE && header->kind != CHANGE_BASE &&
		header->kind != CHANGE_REJECTED)
		report_damage(store, &header->tid, "Its kind is unknown.");

	for (int i = NUM_LEADING_COLUMNS; HeapTupleHasExternal(tuple) && i < layout->natts; i++)
	{
		if (!isnull[i] && VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			header->bytes += toast_raw_datum_size(values[i]);
	}
}

static int
compare_headers(const void *a, const void *b)
{
	int64 left = ((const ChangeHeader *) a)->sequence;
	int64 right = ((const ChangeHeader *) b)->sequence;

	return (left > right) - (left < right);
}

/* The rows that "snapshot" sees, in order of sequence. */
ChangeHeader *
changelog_list(const Store *store, Relation changelog, Snapshot snapshot, Size *count)
{
	TableScanDesc scan = table_beginscan(changelog, snapshot, 0, NULL);
	Size room = 32;
	ChangeHeader *headers = palloc(room * sizeof(ChangeHeader));
	HeapTuple tuple;

	*count = 0;
	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		if (*count == room)
			headers = repalloc_huge(headers, (room *= 2) * sizeof(ChangeHeader));
		read_header(store, RelationGetDescr(changelog), tuple, &headers[(*count)++]);
	}
	table_endscan(scan);
	qsort(headers, *count, sizeof(ChangeHeader), compare_headers);
	return headers;
}

/* Finds up to "room" rows of rejected states that lie after "tid", and returns how many. */
int
changelog_list_rejected(const Store *store, Relation changelog, Snapshot snapshot,
						ItemPointerData tid, ChangeHeader *headers, int room)
{
	TupleTableSlot *slot = table_slot_create(changelog, NULL);
	ItemPointerData last;
	TableScanDesc scan;
	int count = 0;

	ItemPointerInc(&tid);
	ItemPointerSet(&last, MaxBlockNumber, MaxOffsetNumber);
	scan = table_beginscan_tidrange(changelog, snapshot, &tid, &last);
	while (count < room && table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot))
	{
		read_header(store, RelationGetDescr(changelog), ExecFetchSlotHeapTuple(slot, false, NULL),
					&headers[count]);
		count += headers[count].kind == CHANGE_REJECTED;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	return count;
}

/* Takes a row's first "ncolumns" arrays apart.  Returns their common length. */
static int
read_arrays(const Store *store, TupleDesc layout, HeapTuple tuple, int ncolumns, Datum **values,
			bool **isnull)
{
	int nkeys = 1; /* a store with no key columns has one key */

	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(store->priv->desc, i);
		bool missing;
		Datum datum = heap_getattr(tuple, NUM_LEADING_COLUMNS + i + 1, layout, &missing);
		ArrayType *array = missing ? NULL : DatumGetArrayTypeP(datum);
		int length;

		if (array == NULL || ARR_NDIM(array) > 1 ||
			ARR_ELEMTYPE(array) != store->priv->element_types[i])
			report_damage(store, &tuple->t_self, "One of its arrays is missing or misshapen.");
		deconstruct_array(array, ARR_ELEMTYPE(array), column->attlen, column->attbyval,
						  column->attalign, &values[i], &isnull[i], &length);
		if (i > 0 && length != nkeys)
			report_damage(store, &tuple->t_self, "Its arrays differ in length.");
		nkeys = length;
	}
	return nkeys;
}

/* Reads a row from changelog_list into the current memory context.  Returns its number of keys. */
int
changelog_read(const Store *store, Relation changelog, const ChangeHeader *header, PackedRow **rows)
{
	const StorePrivate *priv = store->priv;
	int ncolumns = header->kind == CHANGE_REMOVE ? store->key_desc->natts : priv->desc->natts;
	HeapTupleData tuple = {.t_self = header->tid};
	Datum *columns[STORE_MAX_COLUMNS];
	bool *column_isnull[STORE_MAX_COLUMNS];
	Buffer buffer;
	int nkeys;

	if (!heap_fetch(changelog, SnapshotAny, &tuple, &buffer, false))
		elog(ERROR, "a row of the changelog of store \"%s\" has vanished", store->name);
	nkeys =
		read_arrays(store, RelationGetDescr(changelog), &tuple, ncolumns, columns, column_isnull);

	*rows = palloc0(nkeys * sizeof(PackedRow));
	for (int n = 0; n < nkeys; n++)
	{
		Datum values[STORE_MAX_COLUMNS];
		bool isnull[STORE_MAX_COLUMNS];

		for (int i = 0; i < ncolumns; i++)
		{
			values[i] = columns[i][n];
			isnull[i] = column_isnull[i][n];
		}
		if (header->kind == CHANGE_REMOVE)
			packed_make_key(&priv->packing, values, isnull, &(*rows)[n].key);
		else
			packed_make_row(&priv->packing, values, isnull, &(*rows)[n]);
	}
	ReleaseBuffer(buffer);
	return nkeys;
}

/*
 * Calls "visit" for each row that "snapshot" sees, in order of sequence.  Its arguments last only
 * for that call.  Returns false if "visit" stopped the replay.
 */
bool
changelog_replay(const Store *store, Snapshot snapshot, ChangeVisitor visit, void *arg)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "stream_state replay", 0,
												  128 * 1024, 1024 * 1024);
	Relation changelog = changelog_open(store, AccessShareLock);
	Size count;
	ChangeHeader *headers = changelog_list(store, changelog, snapshot, &count);
	MemoryContext previous = MemoryContextSwitchTo(context);
	bool going = true;

	for (Size i = 0; going && i < count; i++)
	{
		PackedRow *rows;
		int nrows = changelog_read(store, changelog, &headers[i], &rows);

		going = visit(arg, &headers[i], rows, nrows);
		MemoryContextReset(context);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	pfree(headers);
	table_close(changelog, NoLock);
	return going;
}

/* Another transaction that has written a row and not yet ended, if there is one. */
TransactionId
changelog_find_unfinished(const Store *store)
{
	Relation changelog = changelog_open(store, AccessShareLock);
	TransactionId xid = InvalidTransactionId;
	SnapshotData dirty;
	TableScanDesc scan;

	InitDirtySnapshot(dirty);
	scan = table_beginscan(changelog, &dirty, 0, NULL);
	while (!TransactionIdIsValid(xid) && heap_getnext(scan, ForwardScanDirection) != NULL)
		xid = dirty.xmin;
	table_endscan(scan);
	table_close(changelog, NoLock);
	return xid;
}

/* Tells SERIALIZABLE that the store has been read, so that a commit that writes it conflicts. */
void
changelog_note_read(const Store *store, Snapshot snapshot)
{
	Relation changelog = changelog_open(store, AccessShareLock);

	PredicateLockRelation(changelog, snapshot);
	table_close(changelog, NoLock);
}
