/*
 * rows.c
 *		The rows of one key that window functions can still see.
 *
 * Rows are added in order and numbered from 0, and the oldest are forgotten when no function needs
 * them.  The numbers of rows and of peer groups have no meaning but their differences.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "views/window/rows.h"

#define INITIAL_CAPACITY 8

/* "order" compares the rows by all of the window's ORDER BY. */
Rows *
rows_create(Order *order, ExprContext *econtext)
{
	Rows *rows = palloc0(sizeof(Rows));

	rows->order = order;
	rows->econtext = econtext;
	rows->slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(order->desc, &TTSOpsVirtual));
	rows->capacity = INITIAL_CAPACITY;
	rows->ring = palloc(rows->capacity * sizeof(Row *));
	return rows;
}

/* Forgets the rows that come before one. */
void
rows_forget(Rows *rows, int64 number)
{
	for (; rows->first < number; rows->first++)
		pfree(rows_get(rows, rows->first));
}

void
rows_reset(Rows *rows)
{
	rows_forget(rows, rows->end);
	rows->first = rows->current = rows->end = 0;
}

static void
enlarge(Rows *rows)
{
	int64 capacity = rows->capacity * 2;
	Row **ring = MemoryContextAllocHuge(rows->slot->tts_mcxt, capacity * sizeof(Row *));

	for (int64 n = rows->first; n < rows->end; n++)
		ring[n & (capacity - 1)] = rows_get(rows, n);
	pfree(rows->ring);
	rows->ring = ring;
	rows->capacity = capacity;
}

/* Copies a row into one piece of memory.  Leaves garbage in the current memory context. */
Row *
rows_copy(const Rows *rows, Values columns, MemoryContext context)
{
	TupleDesc desc = rows->order->desc;
	HeapTuple tuple = heap_form_tuple(desc, columns.values, columns.isnull);
	Size header = MAXALIGN(sizeof(Row) + desc->natts * (sizeof(Datum) + sizeof(bool)));
	Row *row = MemoryContextAlloc(context, header + tuple->t_len);

	row->columns.values = (Datum *) (row + 1);
	row->columns.isnull = (bool *) (row->columns.values + desc->natts);
	tuple->t_data = memcpy((char *) row + header, tuple->t_data, tuple->t_len);
	heap_deform_tuple(tuple, desc, row->columns.values, row->columns.isnull);
	row->position = (Values){row->columns.values + rows->order->first,
							 row->columns.isnull + rows->order->first};
	return row;
}

/* Adds a copy of a row.  Call it in a short-lived memory context. */
void
rows_add(Rows *rows, Values columns)
{
	Row *row = rows_copy(rows, columns, rows->slot->tts_mcxt);
	const Row *last = rows_last(rows);

	row->group = 0;
	if (last != NULL)
		row->group = last->group + (order_compare(rows->order, last->position, row->position) != 0);
	if (rows->end - rows->first == rows->capacity)
		enlarge(rows);
	rows->ring[rows->end++ & (rows->capacity - 1)] = row;
}

/* Makes a row the one that expressions read, and returns their context. */
ExprContext *
rows_focus(Rows *rows, int64 number)
{
	const Row *row = rows_get(rows, number);
	TupleTableSlot *slot = rows->slot;

	memcpy(slot->tts_values, row->columns.values, slot->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, row->columns.isnull, slot->tts_nvalid * sizeof(bool));
	rows->econtext->ecxt_scantuple = slot;
	return rows->econtext;
}
