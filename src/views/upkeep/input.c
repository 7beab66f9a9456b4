/*
 * input.c
 *		Sorting the input rows of a stage, by key and then in the stage's order.
 *
 * Rows that tie stay in the order in which they were added.  An index nearly always gives them in
 * that order too, so a replay seldom finds them shuffled.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "common/columns.h"
#include "views/upkeep/input.h"

Input *
input_begin(const Stage *stage, int kilobytes, Progress *progress)
{
	int natts = stage->input_desc->natts;
	TupleDesc desc = CreateTemplateTupleDesc(natts + 1);
	Input *input = palloc0(sizeof(Input));
	List *numbers = NIL;

	for (int n = 1; n <= natts; n++)
	{
		TupleDescCopyEntry(desc, n, stage->input_desc, n);
		if (n - 1 != STAGE_CHANGE(stage) && n <= STAGE_ORDER(stage) + list_length(stage->order))
			numbers = lappend_int(numbers, n);
	}
	TupleDescInitEntry(desc, natts + 1, NULL, INT8OID, -1, 0);
	input->stage = stage;
	input->progress = progress;
	input->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	input->row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	input->sort = order_begin_sort(
		desc, lappend_int(numbers, natts + 1),
		lappend(list_concat_copy(stage->key_order, stage->order), order_ascending(INT8OID)),
		kilobytes);
	return input;
}

static void
add_slot(Input *input)
{
	int serial = input->stage->input_desc->natts;

	input->has_markers |= input_is_marker(input->stage, input->slot);
	input->slot->tts_values[serial] = Int64GetDatum(input->rows++);
	input->slot->tts_isnull[serial] = false;
	tuplesort_puttupleslot(input->sort, input->slot);
}

/* Adds the input row that "row" starts with. */
void
input_add_row(TupleTableSlot *row, void *arg)
{
	Input *input = arg;

	columns_copy(input->slot, row, input->stage->input_desc->natts);
	add_slot(input);
	progress_count(input->progress, "read");
}

static void
mark(const Stage *stage, const TupleTableSlot *row, int ncolumns, TupleTableSlot *marker)
{
	columns_copy(marker, row, ncolumns);
	marker->tts_values[STAGE_CHANGE(stage)] = Int16GetDatum(CHANGE_GONE);
	marker->tts_isnull[STAGE_CHANGE(stage)] = false;
}

/* Makes "marker" a CHANGE_GONE for an input row. */
void
input_mark(const Stage *stage, const TupleTableSlot *row, TupleTableSlot *marker)
{
	mark(stage, row,
		 stage->is_rowwise ? stage->input_desc->natts :
							 STAGE_ORDER(stage) + list_length(stage->order),
		 marker);
}

/* Adds such a marker. */
void
input_add_marker(TupleTableSlot *row, void *arg)
{
	Input *input = arg;

	input_mark(input->stage, row, input->slot);
	add_slot(input);
}

/* For a rebuild, adds a marker that has only the key that "row" starts with. */
void
input_add_key(TupleTableSlot *row, void *arg)
{
	Input *input = arg;

	mark(input->stage, row, input->stage->nkeys, input->slot);
	add_slot(input);
}

bool
input_is_marker(const Stage *stage, const TupleTableSlot *row)
{
	return DatumGetInt16(row->tts_values[STAGE_CHANGE(stage)]) != CHANGE_ROW;
}

/* Sorts the rows that have been added, and gives the first as input_next does. */
TupleTableSlot *
input_first(Input *input)
{
	tuplesort_performsort(input->sort);
	return input_next(input);
}

/* The next row, deformed, or NULL.  It lasts until the next call. */
TupleTableSlot *
input_next(Input *input)
{
	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(input->sort, true, false, input->row, NULL))
		return NULL;
	slot_getallattrs(input->row);
	return input->row;
}

/* Empties it, for rows to be added again. */
void
input_reset(Input *input)
{
	tuplesort_reset(input->sort);
}

void
input_end(Input *input)
{
	tuplesort_end(input->sort);
}
