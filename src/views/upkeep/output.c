/*
 * output.c
 *		Writing a target, and only the rows that differ.
 *
 * New rows wait in a tuplestore.  Those that replace old ones also go, with the old ones, into a
 * sort by a hash of their bytes, which needs no operator of any column's type.  An old row that
 * meets an identical new one stays, and that new one is dropped.  Of the rest, the rows that
 * pairing.c finds to be two versions of one row are updated, and the others deleted or inserted.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "common/columns.h"
#include "views/plan/query.h"
#include "views/upkeep/edit.h"
#include "views/upkeep/locate.h"
#include "views/upkeep/output.h"
#include "views/upkeep/progress.h"

/* What follows the target's columns in the sort. */
enum
{
	SORT_CTID, /* of an old row */
	SORT_HASH,
	SORT_ORDINAL, /* of a new row; NULL for an old one, which thus comes after its matches */
	SORT_COLUMNS
};

struct Output
{
	Target *target;
	int kilobytes;
	Progress *progress;
	Tuplestorestate *rows;
	int64 nrows;
	MemoryContext context;
	bool replacing;

	/* Once new rows replace old ones. */
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	bits8 *unchanged; /* by ordinal */
	Locator *locator; /* NULL unless old rows come without their ctids */
	bool lacks_row;	  /* was one of those not found? */

	/* While the target is written. */
	Edit *edit;
	Pairing *pairing; /* NULL unless rows may be updated */
};

/* A set of identical new rows, and how many of them an identical old row has been found for. */
typedef struct Twins
{
	TupleTableSlot *row;
	List *ordinals; /* of int64 */
	int nmatched;
} Twins;

Output *
output_begin(Target *target, int kilobytes, Progress *progress)
{
	Output *output = palloc0(sizeof(Output));

	output->target = target;
	output->kilobytes = kilobytes;
	output->progress = progress;
	output->context = CurrentMemoryContext;
	output->rows = tuplestore_begin_heap(false, false, kilobytes);
	return output;
}

static void
begin_sort(Output *output)
{
	int natts = output->target->desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + SORT_COLUMNS);
	AttrNumber columns[] = {natts + SORT_HASH + 1, natts + SORT_ORDINAL + 1};
	Oid operators[] = {Int8LessOperator, Int8LessOperator};
	Oid collations[] = {InvalidOid, InvalidOid};
	bool nulls_first[] = {false, false};

	for (int i = 1; i <= natts; i++)
		TupleDescCopyEntry(desc, i, output->target->desc, i);
	TupleDescInitEntry(desc, natts + SORT_CTID + 1, NULL, TIDOID, -1, 0);
	TupleDescInitEntry(desc, natts + SORT_HASH + 1, NULL, INT8OID, -1, 0);
	TupleDescInitEntry(desc, natts + SORT_ORDINAL + 1, NULL, INT8OID, -1, 0);
	output->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	output->sort = tuplesort_begin_heap(desc, lengthof(columns), columns, operators, collations,
										nulls_first, output->kilobytes, NULL, TUPLESORT_NONE);
}

/* Says whether the next new rows are compared with the old ones that output_add_old gives. */
void
output_set_replacing(Output *output, bool replacing)
{
	output->replacing = replacing;
	if (replacing && output->sort == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(output->context);

		begin_sort(output);
		MemoryContextSwitchTo(previous);
	}
}

/* Copies a row into the sort's slot, with its hash. */
static void
hash_row(const Output *output, const TupleTableSlot *row)
{
	TupleDesc desc = output->target->desc;
	TupleTableSlot *slot = ExecClearTuple(output->slot);

	memcpy(slot->tts_values, row->tts_values, desc->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, desc->natts * sizeof(bool));
	slot->tts_values[desc->natts + SORT_HASH] =
		UInt64GetDatum(locate_hash(desc, order_values(row, 0)));
	slot->tts_isnull[desc->natts + SORT_HASH] = false;
}

/* Sorts a row with its ctid or its ordinal. */
static void
sort_row(Output *output, const TupleTableSlot *row, int column, Datum value)
{
	int natts = output->target->desc->natts;
	TupleTableSlot *slot = output->slot;

	hash_row(output, row);
	slot->tts_isnull[natts + SORT_CTID] = column != SORT_CTID;
	slot->tts_isnull[natts + SORT_ORDINAL] = column != SORT_ORDINAL;
	slot->tts_values[natts + column] = value;
	tuplesort_puttupleslot(output->sort, ExecStoreVirtualTuple(slot));
}

/* Adds a row of the view. */
void
output_add_new(TupleTableSlot *row, void *arg)
{
	Output *output = arg;

	tuplestore_puttupleslot(output->rows, row);
	if (output->replacing)
		sort_row(output, row, SORT_ORDINAL, Int64GetDatum(output->nrows));
	output->nrows++;
}

/* Adds a row of the target, followed by its ctid, that is to stay only if it is also a new row. */
void
output_add_old(TupleTableSlot *row, void *arg)
{
	Output *output = arg;

	sort_row(output, row, SORT_CTID, row->tts_values[output->target->desc->natts]);
	progress_count(output->progress, "compared");
}

/* Adds a row of which the target, or else the new rows, have one too many. */
void
output_add_gone(Output *output, TupleTableSlot *row)
{
	ItemPointerData unknown;

	ItemPointerSetInvalid(&unknown);
	sort_row(output, row, SORT_CTID, PointerGetDatum(&unknown));
	if (output->locator == NULL)
		output->locator = locate_begin(output->target);
}

/* Finds or adds the Twins that are identical to "row", among those that have its hash. */
static Twins *
find_twins(const Output *output, List **group, TupleTableSlot *row)
{
	Twins *twins;
	ListCell *cell;

	foreach(cell, *group)
	{
		twins = lfirst(cell);
		if (columns_all_identical(twins->row, row, output->target->desc->natts))
			return twins;
	}
	twins = palloc0(sizeof(Twins));
	twins->row =
		ExecCopySlot(MakeSingleTupleTableSlot(row->tts_tupleDescriptor, &TTSOpsVirtual), row);
	*group = lappend(*group, twins);
	return twins;
}

/* Notes a new row, or matches an old one with a new one.  Returns false if none is left for it. */
static bool
match_row(Output *output, Twins *twins, const TupleTableSlot *row)
{
	int natts = output->target->desc->natts;
	int64 *ordinal;

	if (row->tts_isnull[natts + SORT_CTID])
	{
		ordinal = palloc(sizeof(int64));
		*ordinal = DatumGetInt64(row->tts_values[natts + SORT_ORDINAL]);
		twins->ordinals = lappend(twins->ordinals, ordinal);
	}
	else if (twins->nmatched < list_length(twins->ordinals))
	{
		ordinal = list_nth(twins->ordinals, twins->nmatched++);
		output->unchanged[*ordinal / BITS_PER_BYTE] |= 1 << (*ordinal % BITS_PER_BYTE);
	}
	else
		return false;
	return true;
}

/* Takes an old row that is not among the new ones. */
static void
drop_old_row(Output *output, const TupleTableSlot *row)
{
	const Datum *more = row->tts_values + output->target->desc->natts;
	ItemPointer ctid = (ItemPointer) DatumGetPointer(more[SORT_CTID]);

	if (output->locator != NULL)
		ctid = locate_row(output->locator, row, DatumGetUInt64(more[SORT_HASH]));
	if (ctid == NULL)
		output->lacks_row = true;
	else if (output->pairing != NULL)
		pairing_put(output->pairing, output->pairing->unpaired, row, ctid);
	else
		edit_delete(output->edit, ctid);
}

/* Drops the old rows that match no new one, and marks the new ones that were matched. */
static void
drop_old_rows(Output *output)
{
	MemoryContext outer = CurrentMemoryContext;
	MemoryContext context =
		AllocSetContextCreate(outer, "stream_state twins", ALLOCSET_DEFAULT_SIZES);
	TupleTableSlot *row =
		MakeSingleTupleTableSlot(output->slot->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	int hash_column = output->target->desc->natts + SORT_HASH;
	uint64 hash = 0;
	List *group = NIL;

	output->unchanged = palloc0(output->nrows / BITS_PER_BYTE + 1);
	tuplesort_performsort(output->sort);
	MemoryContextSwitchTo(context);
	while (tuplesort_gettupleslot(output->sort, true, false, row, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(row);
		if (DatumGetUInt64(row->tts_values[hash_column]) != hash)
		{
			MemoryContextReset(context);
			group = NIL;
			hash = DatumGetUInt64(row->tts_values[hash_column]);
		}
		if (!match_row(output, find_twins(output, &group, row), row))
			drop_old_row(output, row);
	}
	MemoryContextSwitchTo(outer);
	tuplesort_end(output->sort);
	if (output->locator != NULL)
		locate_end(output->locator);
}

/* Takes the new rows that are not in the target already. */
static void
add_new_rows(const Output *output)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(output->target->desc, &TTSOpsMinimalTuple);

	for (int64 n = 0; tuplestore_gettupleslot(output->rows, true, false, row); n++)
	{
		CHECK_FOR_INTERRUPTS();
		if (output->unchanged != NULL &&
			(output->unchanged[n / BITS_PER_BYTE] & (1 << (n % BITS_PER_BYTE))))
			continue;
		progress_count(output->progress, "written");
		if (output->pairing == NULL)
			edit_insert(output->edit, row);
		else
		{
			slot_getallattrs(row);
			pairing_put(output->pairing, output->pairing->unpaired, row, NULL);
		}
	}
}

/* Updates the rows that have an old and a new version, and deletes or inserts the others. */
static void
write_pairs(Pairing *pairing, TupleDesc desc, Edit *edit)
{
	TupleTableSlot *new_row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	TupleTableSlot *row = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);

	pairing_run(pairing);
	while (tuplestore_gettupleslot(pairing->unpaired, true, false, row))
	{
		if (pairing_ctid(row) != NULL)
			edit_delete(edit, pairing_ctid(row));
	}
	edit_update(edit, pairing);
	tuplestore_rescan(pairing->unpaired);
	while (tuplestore_gettupleslot(pairing->unpaired, true, false, row))
	{
		if (pairing_ctid(row) != NULL)
			continue;
		columns_copy(new_row, row, desc->natts);
		edit_insert(edit, new_row);
	}
	tuplestore_end(pairing->unpaired);
	tuplestore_end(pairing->updates);
}

static void
write_differences(Output *output)
{
	output->edit = edit_begin(output->target, output->kilobytes);
	if (output->sort != NULL)
	{
		output->pairing = pairing_begin(output->target, output->kilobytes);
		drop_old_rows(output);
	}
	if (!output->lacks_row)
		add_new_rows(output);
	else if (output->pairing != NULL)
		tuplestore_clear(output->pairing->unpaired);
	if (output->pairing != NULL)
		write_pairs(output->pairing, output->target->desc, output->edit);
	edit_end(output->edit);
}

/*
 * Changes the target, and ends the output.  A plain append needs only one INSERT.  Returns false if
 * a row from output_add_gone was not there; the target must then be rebuilt.
 */
bool
output_write(Output *output)
{
	Target *target = output->target;

	if (output->sort != NULL || output->nrows > EDIT_STATEMENT_ROWS)
		write_differences(output);
	else if (output->nrows > 0)
		query_write(target->insert_rows,
					query_provide(NULL, QUERY_ROWS, target->desc, output->rows), NULL, 0);
	tuplestore_end(output->rows);
	return !output->lacks_row;
}
