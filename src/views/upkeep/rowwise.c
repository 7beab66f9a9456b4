/*
 * rowwise.c
 *		The upkeep of a step that has no key, and so works row by row.
 *
 * Such a step has no state and reads no source.  A new row is inserted, and a marker deletes one
 *row that has its values.  So each change must come exactly once; collect.c has the target rebuilt
 * where it cannot be sure of that.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "views/upkeep/rowwise.h"

typedef struct Rowwise
{
	const Stage *stage;
	Output *output;
	TupleTableSlot *row; /* of the target */
	int64 new_rows;
} Rowwise;

static Rowwise
begin(Target *target, Output *output)
{
	return (Rowwise){linitial(target->pipeline->stages), output,
					 MakeSingleTupleTableSlot(target->desc, &TTSOpsVirtual)};
}

static void
add_change(TupleTableSlot *change, void *arg)
{
	Rowwise *rowwise = arg;
	TupleTableSlot *row = ExecClearTuple(rowwise->row);
	Values columns = order_values(change, STAGE_ORDER(rowwise->stage));

	memcpy(row->tts_values, columns.values, row->tts_tupleDescriptor->natts * sizeof(Datum));
	memcpy(row->tts_isnull, columns.isnull, row->tts_tupleDescriptor->natts * sizeof(bool));
	ExecStoreVirtualTuple(row);
	if (input_is_marker(rowwise->stage, change))
		output_add_gone(rowwise->output, row);
	else
	{
		output_add_new(row, rowwise->output);
		rowwise->new_rows++;
	}
}

/* Gives the output a batch's changes. */
Work
rowwise_apply(Target *target, Input *input, Output *output)
{
	Rowwise rowwise = begin(target, output);

	output_set_replacing(output, input->has_markers);
	for (TupleTableSlot *row = input_first(input); row != NULL; row = input_next(input))
		add_change(row, &rowwise);
	return (Work){.rows_appended = rowwise.new_rows};
}

/* Gives the output all of the step's rows, which count as one key. */
Work
rowwise_rebuild(Target *target, Output *output)
{
	Rowwise rowwise = begin(target, output);

	query_read(target->all_input, NULL, NULL, add_change, &rowwise);
	return (Work){.keys_recomputed = 1, .rows_replayed = rowwise.new_rows};
}
