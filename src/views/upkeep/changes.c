/*
 * changes.c
 *		The changes to one key, in order, to be read as often as needed.
 *
 * Each is an input row of the first stage: a new row, or a marker where one was changed.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "views/upkeep/changes.h"
#include "views/upkeep/input.h"

Changes *
changes_begin(const Stage *stage)
{
	Changes *changes = palloc0(sizeof(Changes));

	changes->stage = stage;
	changes->rows = tuplestore_begin_heap(false, false, work_mem);
	changes->slot = MakeSingleTupleTableSlot(stage->input_desc, &TTSOpsMinimalTuple);
	return changes;
}

void
changes_clear(Changes *changes)
{
	tuplestore_clear(changes->rows);
	changes->new_rows = changes->markers = 0;
}

void
changes_add(Changes *changes, TupleTableSlot *row)
{
	tuplestore_puttupleslot(changes->rows, row);
	if (input_is_marker(changes->stage, row))
		changes->markers++;
	else
		changes->new_rows++;
}

/* Makes the first one "current". */
void
changes_rewind(Changes *changes)
{
	tuplestore_rescan(changes->rows);
	changes_advance(changes);
}

void
changes_advance(Changes *changes)
{
	MemoryContext previous = MemoryContextSwitchTo(changes->slot->tts_mcxt);

	CHECK_FOR_INTERRUPTS();
	changes->current = NULL;
	if (tuplestore_gettupleslot(changes->rows, true, false, changes->slot))
	{
		slot_getallattrs(changes->slot);
		changes->current = changes->slot;
		changes->position = order_values(changes->slot, STAGE_ORDER(changes->stage));
	}
	MemoryContextSwitchTo(previous);
}

void
changes_end(Changes *changes)
{
	tuplestore_end(changes->rows);
}
