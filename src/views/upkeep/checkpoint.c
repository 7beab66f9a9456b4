/*
 * checkpoint.c
 *		The table of a target's checkpoints.
 *
 * A checkpoint is a key's state after all of its rows up to a position.  Those that a batch adds
 * and removes are written together at its end, so its scans see the checkpoints as they were.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "views/upkeep/checkpoint.h"

/*
 * A state of this many bytes is as far from the next as the setting says, and a larger one further.
 */
#define USUAL_STATE_BYTES 1024

/* A key and a position of this size fit into any B-tree. */
#define MAX_PLACE_BYTES (BLCKSZ / 4)

static int checkpoint_rows = 32;

struct Checkpoints
{
	Target *target;
	int nkeys;
	int state_column; /* which follows the key and the position; a scan's rows then have a ctid */
	Values row;
	MemoryContext context;
	MemoryContext last_read;  /* for the state that checkpoint_next gave */
	Tuplestorestate *added;	  /* or NULL */
	ArrayBuildState *removed; /* ctids, or NULL */
};

void
checkpoint_init(void)
{
	DefineCustomIntVariable(
		"stream_state.checkpoint_rows",
		"Sets how many rows of a key lie between an incremental view's checkpoints.", NULL,
		&checkpoint_rows, checkpoint_rows, 1, INT_MAX, PGC_USERSET, 0, NULL, NULL, NULL);
}

/* How many rows should lie between two checkpoints, so that the room for each row is bounded. */
int64
checkpoint_interval(int state_bytes)
{
	return (int64) checkpoint_rows * Max(state_bytes / USUAL_STATE_BYTES, 1);
}

Checkpoints *
checkpoint_begin(Target *target)
{
	Checkpoints *checkpoints = palloc0(sizeof(Checkpoints));
	int natts = target->checkpoint_desc->natts;

	checkpoints->target = target;
	checkpoints->nkeys = list_length(target->pipeline->key_columns);
	checkpoints->state_column = natts - 1;
	checkpoints->row = (Values){palloc0(natts * sizeof(Datum)), palloc(natts * sizeof(bool))};
	checkpoints->context = CurrentMemoryContext;
	checkpoints->last_read = AllocSetContextCreate(CurrentMemoryContext, "stream_state checkpoint",
												   ALLOCSET_SMALL_SIZES);
	return checkpoints;
}

/* Reads a scan's next checkpoint, which lasts until the next call.  Returns false at the end. */
bool
checkpoint_next(const Checkpoints *checkpoints, KeyScan *scan, Checkpoint *next)
{
	const TupleTableSlot *row = scan_next(scan);
	int column = checkpoints->state_column;
	MemoryContext previous;

	if (row == NULL)
		return false;
	MemoryContextReset(checkpoints->last_read);
	previous = MemoryContextSwitchTo(checkpoints->last_read);
	next->position = order_values(row, checkpoints->nkeys);
	next->state =
		row->tts_isnull[column] ? cstring_to_text("") : DatumGetByteaPP(row->tts_values[column]);
	next->ctid = *(ItemPointer) DatumGetPointer(row->tts_values[column + 1]);
	MemoryContextSwitchTo(previous);
	return true;
}

/* Fills in a new row's key and position.  Returns false if they are too long for the index. */
static bool
set_place(Checkpoints *checkpoints, Values key, Values position)
{
	TupleDesc desc = checkpoints->target->checkpoint_desc;
	Values row = checkpoints->row;

	for (int i = 0; i < checkpoints->state_column; i++)
	{
		int n = i - checkpoints->nkeys;

		row.values[i] = n < 0 ? key.values[i] : position.values[n];
		row.isnull[i] = n < 0 ? key.isnull[i] : position.isnull[n];
		if (!row.isnull[i] && TupleDescAttr(desc, i)->attlen == -1)
			row.values[i] = PointerGetDatum(PG_DETOAST_DATUM_PACKED(row.values[i]));
	}
	row.isnull[checkpoints->state_column] = true;
	return heap_compute_data_size(desc, row.values, row.isnull) <= MAX_PLACE_BYTES;
}

/* Adds a checkpoint, if it fits; none is ever necessary.  Call it in a short-lived context. */
void
checkpoint_add(Checkpoints *checkpoints, Values key, Values position, const StringInfoData *state)
{
	Values row = checkpoints->row;

	if (!set_place(checkpoints, key, position))
		return;
	if (checkpoints->added == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(checkpoints->context);

		checkpoints->added = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(previous);
	}
	row.values[checkpoints->state_column] =
		PointerGetDatum(cstring_to_text_with_len(state->data, state->len));
	row.isnull[checkpoints->state_column] = false;
	tuplestore_putvalues(checkpoints->added, checkpoints->target->checkpoint_desc, row.values,
						 row.isnull);
}

void
checkpoint_remove(Checkpoints *checkpoints, const Checkpoint *checkpoint)
{
	checkpoints->removed =
		accumArrayResult(checkpoints->removed, PointerGetDatum(&checkpoint->ctid), false, TIDOID,
						 checkpoints->context);
}

/* Writes the table. */
void
checkpoint_end(Checkpoints *checkpoints)
{
	Target *target = checkpoints->target;

	if (checkpoints->removed != NULL)
		query_delete(target->delete_checkpoints, checkpoints->removed, 0);
	if (checkpoints->added == NULL)
		return;
	query_write(target->insert_checkpoints,
				query_provide(NULL, QUERY_ROWS, target->checkpoint_desc, checkpoints->added), NULL,
				0);
	tuplestore_end(checkpoints->added);
}
