/*
 * step.c
 *		Running the rows of one key through one stage.
 *
 * Rows are added in the stage's order, and each comes out with its results as soon as they are
 * known.  The step's state is the rows that later results can depend on, and what each function
 * keeps.  It is saved only where the next row, if there is one, comes strictly later in the order.
 *
 * A stage that looks ahead has pending rows there, whose results are not known yet.  It lets out
 * the rows of one position together or not at all, so that the position of the first pending row
 * divides the target's rows into those that are final and those that are not.
 *
 * A stage that groups takes rows in any order.  Its one row is always pending.
 *
 * A stage with a limit closes when a row's rank passes it, and then takes no more rows.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"

#include "views/upkeep/step.h"
#include "views/window/codec.h"

#define FLAG_CLOSED 1
#define FLAG_COMPLETE 2

Step *
step_create(const Stage *stage, List *position, ExprContext *econtext)
{
	TupleDesc desc = stage->input_desc;
	Step *step = palloc0(sizeof(Step));
	ListCell *cell;

	step->stage = stage;
	step->rows = rows_create(order_create(desc, STAGE_ORDER(stage), stage->order), econtext);
	step->position = order_create(desc, STAGE_ORDER(stage), position);
	step->results = tuplestore_begin_heap(false, false, work_mem);
	step->row_context = econtext->ecxt_per_tuple_memory;
	step->result.values = palloc0(stage->output_desc->natts * sizeof(Datum));
	step->result.isnull = palloc(stage->output_desc->natts * sizeof(bool));
	step->codecs = palloc0(desc->natts * sizeof(Codec *));
	for (int i = 0; i < desc->natts; i++)
	{
		if (bms_is_member(i, stage->earlier_columns) ||
			((stage->looks_ahead || stage->retains) && i != STAGE_CHANGE(stage)))
			step->codecs[i] = codec_create(TupleDescAttr(desc, i)->atttypid);
	}
	foreach(cell, stage->calls)
		step->resumers = lappend(step->resumers, resume_create(lfirst(cell), step->rows));
	return step;
}

void
step_end(Step *step)
{
	rows_reset(step->rows);
	tuplestore_end(step->results);
}

/* Starts a key. */
void
step_reset(Step *step)
{
	ListCell *cell;

	rows_reset(step->rows);
	step->ready = 0;
	step->closed = false;
	step->complete = step->stage->retains;
	foreach(cell, step->resumers)
		resume_reset(lfirst(cell));
}

/* Does an input row come strictly after all that have been added? */
bool
step_follows(Step *step, const TupleTableSlot *row)
{
	const Row *last = rows_last(step->rows);

	return last == NULL || step->stage->is_group ||
		   order_compare(step->rows->order, last->position,
						 order_values(row, STAGE_ORDER(step->stage))) < 0;
}

/* The oldest row that the state has to hold.  The last one is always needed, by step_follows. */
static int64
first_needed(const Step *step)
{
	const Rows *rows = step->rows;
	int64 first = Min(rows->current, rows->end - 1);
	ListCell *cell;

	foreach(cell, step->closed ? NIL : step->resumers)
	{
		int64 needed = resume_first_needed(lfirst(cell));

		first = Min(first, needed);
	}
	return Max(first, rows->first);
}

/* Sets a column of the result.  It may point into a row that the next function's reading evicts. */
static void
set_result(Step *step, int column, Datum value)
{
	Form_pg_attribute type = TupleDescAttr(step->stage->output_desc, column);

	if (rows_are_spilled(step->rows) && !step->result.isnull[column])
		value = datumCopy(value, type->attbyval, type->attlen);
	step->result.values[column] = value;
}

static bool
wants_each_row(const Step *step)
{
	return !step->quiet && !step->stage->is_group;
}

/* Computes the current row's results.  Returns false if the row is past the limit. */
static bool
compute_row(Step *step)
{
	const Stage *stage = step->stage;
	const Row *row = rows_get(step->rows, step->rows->current);
	int column = stage->input_desc->natts;
	ListCell *resumer;
	ListCell *call;

	memcpy(step->result.isnull, row->columns.isnull, column * sizeof(bool));
	for (int i = 0; i < column; i++)
		set_result(step, i, row->columns.values[i]);
	forboth(resumer, step->resumers, call, stage->calls)
	{
		Datum value =
			resume_step(lfirst(resumer), wants_each_row(step), &step->result.isnull[column]);

		if (lfirst(call) == stage->limit.call && DatumGetInt64(value) > stage->limit.highest)
			return false;
		set_result(step, column++, value);
	}
	return true;
}

/* Lets out the rows before "end". */
static void
emit_rows(Step *step, int64 end)
{
	MemoryContext previous = MemoryContextSwitchTo(step->row_context);
	Rows *rows = step->rows;

	while (rows->current < end)
	{
		CHECK_FOR_INTERRUPTS();
		step->closed = !compute_row(step);
		if (!step->closed && wants_each_row(step))
			tuplestore_putvalues(step->results, step->stage->output_desc, step->result.values,
								 step->result.isnull);
		rows->current = step->closed ? rows->end : rows->current + 1;
		MemoryContextReset(step->row_context);
	}

	/* One row more stays, for an aggregate to take it out as it leaves the frame. */
	if (!step->complete)
		rows_forget(rows, first_needed(step) - 1);
	step->ready = rows->current;
	MemoryContextSwitchTo(previous);
}

static bool
is_ready(const Step *step, int64 row)
{
	ListCell *cell;

	if (row + step->stage->looks_ahead >= step->rows->end)
		return false;
	foreach(cell, step->resumers)
	{
		if (!resume_is_ready(lfirst(cell), row))
			return false;
	}
	return true;
}

/* Adds an input row, which comes no earlier than the last. */
void
step_add(Step *step, Values row)
{
	MemoryContext previous;
	Rows *rows = step->rows;

	if (step->closed)
		return;
	previous = MemoryContextSwitchTo(step->row_context);
	rows_add(rows, row);
	while (is_ready(step, step->ready))
	{
		int64 next = ++step->ready;

		if (!step->stage->looks_ahead ||
			order_compare(step->position, rows_get(rows, next - 1)->position,
						  rows_get(rows, next)->position) != 0)
			emit_rows(step, next);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextReset(step->row_context);
}

/* Lets out all rows as if the key had no more.  If the stage looks ahead, that spoils its state. */
void
step_finish(Step *step)
{
	emit_rows(step, step->rows->end);
}

/* Lets out the row of a stage that groups, unless the key has no rows. */
void
step_emit_group(Step *step)
{
	const Row *last = rows_last(step->rows);
	int column = step->stage->input_desc->natts;
	MemoryContext previous;
	ListCell *cell;

	if (last == NULL)
		return;
	previous = MemoryContextSwitchTo(step->row_context);
	memcpy(step->result.values, last->columns.values, column * sizeof(Datum));
	memcpy(step->result.isnull, last->columns.isnull, column * sizeof(bool));
	foreach(cell, step->resumers)
	{
		step->result.values[column] =
			resume_aggregate_result(lfirst(cell), &step->result.isnull[column]);
		column++;
	}
	tuplestore_putvalues(step->results, step->stage->output_desc, step->result.values,
						 step->result.isnull);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(step->row_context);
}

static bool
saves_column(const Step *step, bool whole, int column)
{
	return step->codecs[column] != NULL &&
		   (whole || bms_is_member(column, step->stage->earlier_columns));
}

/* How many rows the state would hold. */
int64
step_count_rows(const Step *step)
{
	return step->rows->end - first_needed(step);
}

/* A key with one row is not worth the room: a late row can read that from the source. */
void
step_save(Step *step, StringInfo out)
{
	const Rows *rows = step->rows;
	bool complete = step->complete && rows->end > 1;
	int64 first = complete ? rows->first : first_needed(step);
	ListCell *cell;

	codec_write_number(out, (step->closed ? FLAG_CLOSED : 0) | (complete ? FLAG_COMPLETE : 0));
	codec_write_number(out, rows->end - first);
	codec_write_number(out, rows->current - first);
	for (int64 n = first; n < rows->end; n++)
	{
		Values row = rows_get(rows, n)->columns;

		for (int i = 0; i < step->stage->input_desc->natts; i++)
		{
			if (saves_column(step, complete || n >= rows->current, i))
				codec_write(step->codecs[i], out, row.values[i], row.isnull[i]);
		}
	}
	foreach(cell, step->closed ? NIL : step->resumers)
		resume_save(lfirst(cell), first, out);
}

/* Call step_reset first. */
void
step_load(Step *step, StringInfo in)
{
	uint64 flags = codec_read_number(in, FLAG_CLOSED | (step->stage->retains ? FLAG_COMPLETE : 0));
	int64 count = (int64) codec_read_number(in, in->len);
	Rows *rows = step->rows;
	Values row = step->result;
	ListCell *cell;

	step->closed = flags & FLAG_CLOSED;
	step->complete = flags & FLAG_COMPLETE;
	step->ready = rows->current = (int64) codec_read_number(in, count);
	codec_require(!step->closed || (rows->current == count && count > 0));
	for (int64 n = 0; n < count; n++)
	{
		for (int i = 0; i < step->stage->input_desc->natts; i++)
		{
			row.isnull[i] = true;
			if (saves_column(step, step->complete || n >= rows->current, i))
				row.values[i] = codec_read(step->codecs[i], in, &row.isnull[i]);
		}
		rows_add(rows, row);
	}
	foreach(cell, step->closed ? NIL : step->resumers)
		resume_load(lfirst(cell), in);
}
