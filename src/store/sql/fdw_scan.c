/*
 * fdw_scan.c
 *		SELECT from a store, with or without FOR UPDATE, and ANALYZE.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/explain.h"
#include "common/pg_prng.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "store/sql/fdw_plan.h"
#include "store/sql/fdw_scan.h"
#include "store/xact/access.h"
#include "store/xact/keylock.h"
#include "store/xact/reader.h"

typedef struct StoreScan
{
	Store *store;
	SnapshotReader *reader;
	MemoryContext lookup_context; /* NULL for a whole scan */
	List *matches;
	List *exprs; /* of ExprState */

	/* For a whole scan. */
	bool needs_state;
	Record record;

	/* A lookup's result. */
	bool started;
	const PackedRow *rows;
	Size nrows;
	Size next;

	ExecRowMark *mark; /* with FOR UPDATE and its kin; otherwise NULL */
} StoreScan;

/* The slot points into the row's images. */
TupleTableSlot *
fdw_store_row(const Store *store, const PackedRow *row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	packed_read_row(&store->priv->packing, row, slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

/* Has a locked key been written by another transaction that "snapshot" does not see? */
bool
fdw_has_changed(const StoreSlot *slot, Snapshot snapshot)
{
	const HeldKey *held = &slot->writer->held[slot->held];

	return writer_version_seen(held, snapshot->curcid) == NULL &&
		   keylock_was_written_unseen(slot->writer, slot->held, snapshot);
}

static void
begin_scan(ForeignScanState *node, int flags)
{
	ForeignScan *plan = (ForeignScan *) node->ss.ps.plan;
	EState *estate = node->ss.ps.state;
	ExecRowMark *mark = ExecFindRowMark(estate, plan->scan.scanrelid, true);
	StoreScan *scan = palloc0(sizeof(StoreScan));

	node->fdw_state = scan;
	scan->exprs = ExecInitExprList(plan->fdw_exprs, &node->ss.ps);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;

	scan->store = store_describe(RelationGetRelid(node->ss.ss_currentRelation));
	scan->reader = reader_begin(scan->store, estate->es_snapshot);
	scan->matches = lsecond(plan->fdw_private);
	scan->needs_state = boolVal(lthird(plan->fdw_private));
	memset(scan->record.isnull, true, sizeof(scan->record.isnull));
	if (boolVal(linitial(plan->fdw_private)))
		scan->lookup_context = AllocSetContextCreate(CurrentMemoryContext, "stream_state lookup",
													 ALLOCSET_SMALL_SIZES);
	if (mark != NULL && RowMarkRequiresRowShareLock(mark->markType))
		scan->mark = mark;
}

/*
 * The planner lets an integer of one width be compared with a key of another.  A value out of range
 * wraps to some other key, which the scan's own conditions then reject.
 */
static Datum
as_key_datum(Datum value, Oid type, Form_pg_attribute column)
{
	int64 integer;

	switch (type == column->atttypid ? InvalidOid : getBaseType(type))
	{
		case INT2OID:
			integer = DatumGetInt16(value);
			break;
		case INT4OID:
			integer = DatumGetInt32(value);
			break;
		case INT8OID:
			integer = DatumGetInt64(value);
			break;
		default:
			return value;
	}
	if (column->attlen == sizeof(int64))
		return Int64GetDatum(integer);
	return column->attlen == sizeof(int32) ? Int32GetDatum((int32) integer) :
											 Int16GetDatum((int16) integer);
}

static void
look_up(StoreScan *scan, const Datum *values, const bool *isnull, PackedRow *rows)
{
	PackedKey key;

	packed_make_key(&scan->store->priv->packing, values, isnull, &key);
	if (reader_lookup(scan->reader, &key, &rows[scan->nrows]))
		scan->nrows++;
}

static int
compare_hashes(const void *a, const void *b)
{
	uint32 left = ((const PackedRow *) a)->key.hash;
	uint32 right = ((const PackedRow *) b)->key.hash;

	return (left > right) - (left < right);
}

/* Returns how many rows are left. */
static Size
remove_repeats(const Packing *packing, PackedRow *rows, Size count)
{
	Size kept = 0;

	qsort(rows, count, sizeof(PackedRow), compare_hashes);
	for (Size i = 0; i < count; i++)
	{
		bool repeated = false;

		for (Size j = kept; !repeated && j > 0 && rows[j - 1].key.hash == rows[i].key.hash; j--)
			repeated = packed_keys_equal(packing, &rows[j - 1].key, &rows[i].key);
		if (!repeated)
			rows[kept++] = rows[i];
	}
	return kept;
}

/* Looks up a key for each element of the array that stands in place of one column. */
static void
look_up_each(StoreScan *scan, Datum *values, const bool *isnull, int index)
{
	Form_pg_attribute column = TupleDescAttr(scan->store->key_desc, index);
	ArrayType *array = DatumGetArrayTypeP(values[index]);
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	PackedRow *rows = palloc_extended(
		ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) * sizeof(PackedRow), MCXT_ALLOC_HUGE);
	Datum element;
	bool element_isnull;

	while (array_iterate(iterator, &element, &element_isnull))
	{
		CHECK_FOR_INTERRUPTS();
		if (element_isnull)
			continue;
		values[index] = as_key_datum(element, ARR_ELEMTYPE(array), column);
		look_up(scan, values, isnull, rows);
	}
	scan->rows = rows;
	scan->nrows = remove_repeats(&scan->store->priv->packing, rows, scan->nrows);
}

static void
run_lookup(StoreScan *scan, ExprContext *econtext)
{
	Datum values[STORE_MAX_KEY_COLUMNS];
	bool isnull[STORE_MAX_KEY_COLUMNS];
	int array = -1;
	PackedRow *row;

	scan->nrows = 0;
	for (int i = 0; i < list_length(scan->exprs); i++)
	{
		ExprState *expr = list_nth(scan->exprs, i);
		KeyMatch match = list_nth_int(scan->matches, i);

		values[i] = ExecEvalExpr(expr, econtext, &isnull[i]);
		if (isnull[i] && match != MATCH_IS_NULL)
			return;
		if (match == MATCH_ANY)
			array = i;
		else if (match == MATCH_EQUAL)
			values[i] = as_key_datum(values[i], exprType((Node *) expr->expr),
									 TupleDescAttr(scan->store->key_desc, i));
	}

	if (array >= 0)
		look_up_each(scan, values, isnull, array);
	else
	{
		scan->rows = row = palloc(sizeof(PackedRow));
		look_up(scan, values, isnull, row);
	}
}

static const PackedRow *
next_looked_up(StoreScan *scan, ExprContext *econtext)
{
	if (!scan->started)
	{
		MemoryContext previous = MemoryContextSwitchTo(scan->lookup_context);

		MemoryContextReset(scan->lookup_context);
		run_lookup(scan, econtext);
		MemoryContextSwitchTo(previous);
		scan->next = 0;
		scan->started = true;
	}
	return scan->next < scan->nrows ? &scan->rows[scan->next++] : NULL;
}

/*
 * FOR UPDATE finds a row again by its ctid.  So the key is added to a list on the row mark, and its
 * index there serves as the ctid.  The scans of a recheck share that list.
 */
static void
remember_key(const StoreScan *scan, TupleTableSlot *slot)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(scan->mark));
	PackedKey *key = palloc(sizeof(PackedKey));

	packed_make_key(&scan->store->priv->packing, slot->tts_values, slot->tts_isnull, key);
	ItemPointerSet(&slot->tts_tid, list_length(scan->mark->ermExtra), FirstOffsetNumber);
	scan->mark->ermExtra = lappend(scan->mark->ermExtra, key);
	MemoryContextSwitchTo(previous);
}

/* Leaves the state's columns NULL if the plan does not use them. */
static void
next_scanned(StoreScan *scan, TupleTableSlot *slot)
{
	Record *record = &scan->record;

	if (!reader_next(scan->reader, scan->needs_state, record))
		return;
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = record->values[i];
		slot->tts_isnull[i] = record->isnull[i];
	}
	ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
next_row(ForeignScanState *node)
{
	StoreScan *scan = node->fdw_state;
	TupleTableSlot *slot = ExecClearTuple(node->ss.ss_ScanTupleSlot);
	const PackedRow *row;

	if (scan->lookup_context == NULL)
		next_scanned(scan, slot);
	else if ((row = next_looked_up(scan, node->ss.ps.ps_ExprContext)) != NULL)
		fdw_store_row(scan->store, row, slot);
	if (scan->mark != NULL && !TTS_EMPTY(slot))
		remember_key(scan, slot);
	return slot;
}

static void
restart_scan(ForeignScanState *node)
{
	StoreScan *scan = node->fdw_state;

	scan->started = false;
	reader_rewind(scan->reader);
}

static void
end_scan(ForeignScanState *node)
{
	const StoreScan *scan = node->fdw_state;

	if (scan->reader != NULL)
		reader_end(scan->reader);
}

static void
explain_scan(ForeignScanState *node, ExplainState *es)
{
	bool is_lookup = boolVal(linitial(((ForeignScan *) node->ss.ps.plan)->fdw_private));
	const ReaderCounts *counts;

	ExplainPropertyText("Store Access", is_lookup ? "lookup" : "scan", es);
	if (!es->analyze)
		return;
	counts = reader_counts(((const StoreScan *) node->fdw_state)->reader);
	if (is_lookup)
	{
		ExplainPropertyInteger("Keys from Memory", NULL, counts->hits, es);
		ExplainPropertyInteger("Keys from Disk", NULL, counts->misses, es);
	}
	else
		ExplainPropertyInteger("Runs from Disk", NULL, counts->runs, es);
}

/* A key has one kind of lock, so FOR SHARE is as strong as FOR UPDATE. */
static RowMarkType
row_mark_type(RangeTblEntry *rte, LockClauseStrength strength)
{
	return strength == LCS_NONE ? ROW_MARK_COPY : ROW_MARK_EXCLUSIVE;
}

static void
lock_row(EState *estate, ExecRowMark *mark, Datum rowid, TupleTableSlot *slot, bool *updated)
{
	Store *store = store_describe(mark->relid);
	int place = (int) ItemPointerGetBlockNumber((ItemPointer) DatumGetPointer(rowid));
	MemoryContext previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	StoreSlot locked;

	ExecClearTuple(slot);
	if (access_lock(store, list_nth(mark->ermExtra, place), mark->waitPolicy, false, &locked) &&
		locked.exists)
	{
		PackedRow row = access_row(&locked);

		ExecMaterializeSlot(fdw_store_row(store, &row, slot));
		slot->tts_tid = *(ItemPointer) DatumGetPointer(rowid);
		*updated = fdw_has_changed(&locked, estate->es_snapshot);
	}
	MemoryContextSwitchTo(previous);
}

/* Reservoir sampling. */
static int
sample_rows(Relation rel, int level, HeapTuple *sample, int target, double *live, double *dead)
{
	Store *store = store_describe(RelationGetRelid(rel));
	SnapshotReader *reader = reader_begin(store, GetActiveSnapshot());
	uint64 count = 0;
	Record record;

	for (; reader_next(reader, true, &record); count++)
	{
		uint64 place =
			count < (uint64) target ? count : pg_prng_uint64_range(&pg_global_prng_state, 0, count);

		if (place >= (uint64) target)
			continue;
		if (place < count)
			heap_freetuple(sample[place]);
		sample[place] = heap_form_tuple(RelationGetDescr(rel), record.values, record.isnull);
	}
	reader_end(reader);
	*live = (double) count;
	*dead = 0;
	return (int) Min(count, (uint64) target);
}

static bool
analyze_store(Relation rel, AcquireSampleRowsFunc *function, BlockNumber *pages)
{
	*function = sample_rows;
	*pages = 1;
	return true;
}

void
fdw_set_scan_routines(FdwRoutine *routine)
{
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = restart_scan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
	routine->GetForeignRowMarkType = row_mark_type;
	routine->RefetchForeignRow = lock_row;
	routine->AnalyzeForeignTable = analyze_store;
}
