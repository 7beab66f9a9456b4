/*
 * rows.c
 *		The rows of one key that window functions can still see.
 *
 * Rows are added in order and numbered from 0, and the oldest are forgotten when no function needs
 * them.  The numbers of rows and of peer groups have no meaning but their differences.
 *
 * A page that fills up while the rows take more than work_mem goes to a temporary file.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "views/window/rows.h"

#define INITIAL_CAPACITY 2

/* "order" compares the rows by all of the window's ORDER BY. */
Rows *
rows_create(Order *order, ExprContext *econtext)
{
	Rows *rows = palloc0(sizeof(Rows));

	rows->order = order;
	rows->econtext = econtext;
	rows->slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(order->desc, &TTSOpsVirtual));
	rows->capacity = INITIAL_CAPACITY;
	rows->ring = palloc(rows->capacity * sizeof(RowPage));
	return rows;
}

static void
free_row(Rows *rows, Row *row)
{
	rows->bytes -= (int64) GetMemoryChunkSpace(row);
	pfree(row);
}

/* Forgets the rows that come before one. */
void
rows_forget(Rows *rows, int64 number)
{
	for (; rows->first < number; rows->first++)
	{
		Row **page = rows_page(rows, rows->first)->rows;
		int64 n = rows->first % PAGE_ROWS;

		if (page != NULL)
			free_row(rows, page[n]);
		if (page != NULL && n == PAGE_ROWS - 1)
			pfree(page);
	}
}

/* Call this also when the rows are no longer wanted, to close the file. */
void
rows_reset(Rows *rows)
{
	rows_forget(rows, rows->end);
	if (rows->end % PAGE_ROWS != 0)
		pfree(rows_page(rows, rows->end)->rows);
	if (rows->spill != NULL)
		spill_end(rows->spill);
	rows->spill = NULL;
	rows->first = rows->current = rows->end = 0;
}

static void
enlarge(Rows *rows)
{
	int64 capacity = rows->capacity * 2;
	RowPage *ring = MemoryContextAllocHuge(rows->slot->tts_mcxt, capacity * sizeof(RowPage));

	for (int64 n = rows->first / PAGE_ROWS; n < rows->end / PAGE_ROWS; n++)
		ring[n & (capacity - 1)] = *rows_page(rows, n * PAGE_ROWS);
	pfree(rows->ring);
	rows->ring = ring;
	rows->capacity = capacity;
}

static void
spill_page(Rows *rows, RowPage *page)
{
	if (rows->spill == NULL)
		rows->spill = spill_begin(rows->slot->tts_mcxt);
	page->place = spill_write(rows->spill, page->rows);
	for (int i = 0; i < PAGE_ROWS; i++)
		free_row(rows, page->rows[i]);
	pfree(page->rows);
	page->rows = NULL;
}

static void
add_page(Rows *rows)
{
	if (rows->bytes > work_mem * INT64CONST(1024) && rows->end - rows->first >= PAGE_ROWS)
		spill_page(rows, rows_page(rows, rows->end - 1));
	if (rows->end / PAGE_ROWS - rows->first / PAGE_ROWS == rows->capacity)
		enlarge(rows);
	rows_page(rows, rows->end)->rows =
		MemoryContextAlloc(rows->slot->tts_mcxt, PAGE_ROWS * sizeof(Row *));
}

/* Adds a copy of a row.  Call it in a short-lived memory context. */
void
rows_add(Rows *rows, Values columns)
{
	Row *row = row_copy(rows->order, columns, rows->slot->tts_mcxt);
	const Row *last = rows_last(rows);

	row->group = 0;
	if (last != NULL)
		row->group = last->group + (order_compare(rows->order, last->position, row->position) != 0);
	if (rows->end % PAGE_ROWS == 0)
		add_page(rows);
	rows_page(rows, rows->end)->rows[rows->end % PAGE_ROWS] = row;
	rows->bytes += (int64) GetMemoryChunkSpace(row);
	rows->end++;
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
