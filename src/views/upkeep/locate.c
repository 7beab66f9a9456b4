/*
 * locate.c
 *		Finding a row of a target by its values alone.
 *
 * A step that works row by row has no key.  Its target has an index on a hash of each row's bytes,
 * which needs no operator of any column's type.  Identical rows are interchangeable, so a writer
 * takes the first that it can lock without waiting.  Each source row accounts for one of them, so
 * there is a free one unless another transaction has taken it in place of one that it inserted.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "common/columns.h"
#include "common/compat.h"
#include "views/upkeep/locate.h"

struct Locator
{
	Target *target;
	Relation table;
	TupleTableSlot *locked;

	/* The search among the rows that have one hash. */
	MemoryContext context;
	Datum hash;
	bool hash_isnull;
	KeyScan *scan;	  /* NULL before the first */
	List *taken;	  /* of ItemPointer */
	bool is_repeated; /* can the scan meet those again? */
	bool lost_any;	  /* has it met a row that another transaction has deleted? */
};

/* Indexes hold these hashes, so they must never change. */
static uint64
hash_value(Datum value, Form_pg_attribute column)
{
	struct varlena *whole;
	uint64 hash;
	Datum stored;

	if (column->attbyval)
	{
		store_att_byval(&stored, value, column->attlen);
		return hash_bytes_extended((unsigned char *) &stored, column->attlen, 0);
	}
	if (column->attlen != -1)
		return hash_bytes_extended((unsigned char *) DatumGetPointer(value),
								   (int) datumGetSize(value, false, column->attlen), 0);
	whole = PG_DETOAST_DATUM_PACKED(value);
	hash = hash_bytes_extended((unsigned char *) VARDATA_ANY(whole), (int) VARSIZE_ANY_EXHDR(whole),
							   0);
	if (PointerGetDatum(whole) != value)
		pfree(whole);
	return hash;
}

/* A hash of the bytes of a row's values. */
uint64
locate_hash(TupleDesc desc, Values row)
{
	uint64 hash = 0;

	for (int i = 0; i < desc->natts; i++)
		hash = hash_combine64(
			hash, row.isnull[i] ? 0 : hash_value(row.values[i], TupleDescAttr(desc, i)));
	return hash;
}

PG_FUNCTION_INFO_V1(views_row_hash);

Datum
views_row_hash(PG_FUNCTION_ARGS)
{
	HeapTupleHeader header = PG_GETARG_HEAPTUPLEHEADER(0);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Values row = {palloc(desc->natts * sizeof(Datum)), palloc(desc->natts * sizeof(bool))};
	uint64 hash;

	heap_deform_tuple(&tuple, desc, row.values, row.isnull);
	hash = locate_hash(desc, row);
	ReleaseTupleDesc(desc);
	PG_RETURN_INT64((int64) hash);
}

Locator *
locate_begin(Target *target)
{
	Locator *locator = palloc0(sizeof(Locator));

	locator->target = target;
	locator->table = table_open(target->relid, RowExclusiveLock);
	locator->locked = table_slot_create(locator->table, NULL);
	locator->context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state locator", ALLOCSET_DEFAULT_SIZES);
	return locator;
}

static void
begin_scan(Locator *locator, bool is_repeated)
{
	if (locator->scan != NULL)
		scan_end(locator->scan);
	if (!is_repeated)
	{
		MemoryContextReset(locator->context);
		locator->taken = NIL;
	}
	locator->is_repeated = is_repeated;
	locator->lost_any = false;
	locator->scan = scan_begin(target_lookups(locator->target)->target_rows,
							   (Values){&locator->hash, &locator->hash_isnull}, CUT_NONE);
}

static bool
is_taken(const Locator *locator, ItemPointer ctid)
{
	ListCell *cell;

	foreach(cell, locator->is_repeated ? locator->taken : NIL)
	{
		if (ItemPointerEquals(lfirst(cell), ctid))
			return true;
	}
	return false;
}

/* The lock is not one that the check of a foreign key conflicts with. */
static bool
lock_row(Locator *locator, ItemPointer ctid, LockWaitPolicy wait)
{
	TM_FailureData failure;
	TM_Result result =
		table_tuple_lock(locator->table, ctid, GetActiveSnapshot(), locator->locked,
						 GetCurrentCommandId(true), LockTupleNoKeyExclusive, wait, 0, &failure);

	locator->lost_any |= result == TM_Deleted || result == TM_Updated;
	return result == TM_Ok;
}

/* Goes on with the scan, under the transaction's own snapshot if it has one.  NULL at the end. */
static ItemPointer
take_next(Locator *locator, const TupleTableSlot *wanted, LockWaitPolicy wait)
{
	int natts = locator->target->desc->natts;
	ItemPointer found = NULL;
	TupleTableSlot *row;

	PushCopiedSnapshot(GetTransactionSnapshot());
	while (found == NULL && (row = scan_next(locator->scan)) != NULL)
	{
		ItemPointer ctid = (ItemPointer) DatumGetPointer(row->tts_values[natts]);

		if (!columns_all_identical(row, wanted, natts) || is_taken(locator, ctid) ||
			!lock_row(locator, ctid, wait))
			continue;
		found = memcpy(palloc(sizeof(ItemPointerData)), ctid, sizeof(ItemPointerData));
		locator->taken = lappend(locator->taken, found);
	}
	PopActiveSnapshot();
	return found;
}

static ItemPointer
wait_for_row(Locator *locator, const TupleTableSlot *wanted)
{
	ItemPointer found;

	do
	{
		CHECK_FOR_INTERRUPTS();
		begin_scan(locator, true);
		found = take_next(locator, wanted, LockWaitBlock);
		if (found == NULL && locator->lost_any && IsolationUsesXactSnapshot())
			ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
							errmsg("could not serialize access due to concurrent delete")));
	} while (found == NULL && locator->lost_any);
	return found;
}

/*
 * Locks a row of the target that is identical to "wanted", and that no earlier call has given.
 * Returns its ctid, which lasts until the next call, or NULL.  Rows with one hash must come
 * together.
 */
ItemPointer
locate_row(Locator *locator, const TupleTableSlot *wanted, uint64 hash)
{
	MemoryContext previous = MemoryContextSwitchTo(locator->context);
	ItemPointer found;

	if (locator->scan == NULL || DatumGetUInt64(locator->hash) != hash)
	{
		locator->hash = UInt64GetDatum(hash);
		begin_scan(locator, false);
	}
	found = take_next(locator, wanted, LockWaitSkip);
	if (found == NULL)
		found = wait_for_row(locator, wanted);
	MemoryContextSwitchTo(previous);
	return found;
}

void
locate_end(Locator *locator)
{
	if (locator->scan != NULL)
		scan_end(locator->scan);
	ExecDropSingleTupleTableSlot(locator->locked);
	table_close(locator->table, NoLock);
}
