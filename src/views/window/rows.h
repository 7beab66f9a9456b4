/*
 * rows.h
 *		The rows of one key that window functions can still see.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_ROWS_H
#define STREAM_STATE_VIEWS_WINDOW_ROWS_H

#include "nodes/execnodes.h"

#include "views/window/order.h"

typedef struct Row
{
	Values columns;
	Values position; /* those of the columns that the window is ordered by */
	int64 group;	 /* the same in peers, which are rows with equal positions */
} Row;

typedef struct Rows
{
	Order *order;
	int64 first;   /* the oldest that is kept */
	int64 current; /* the first that has no results yet */
	int64 end;	   /* the next to be added */

	/* The rest is private. */
	ExprContext *econtext;
	TupleTableSlot *slot;
	Row **ring;
	int64 capacity; /* a power of two */
} Rows;

extern Rows *rows_create(Order *order, ExprContext *econtext);
extern void rows_reset(Rows *rows);
extern void rows_add(Rows *rows, Values columns);
extern void rows_forget(Rows *rows, int64 number);
extern Row *rows_copy(const Rows *rows, Values columns, MemoryContext context);
extern ExprContext *rows_focus(Rows *rows, int64 number);

static inline Row *
rows_get(const Rows *rows, int64 number)
{
	Assert(number >= rows->first && number < rows->end);
	return rows->ring[number & (rows->capacity - 1)];
}

/* NULL if there is none. */
static inline Row *
rows_last(const Rows *rows)
{
	return rows->end > rows->first ? rows_get(rows, rows->end - 1) : NULL;
}

#endif /* STREAM_STATE_VIEWS_WINDOW_ROWS_H */
