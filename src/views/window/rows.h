/*
 * rows.h
 *		The rows of one key that window functions can still see.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_ROWS_H
#define STREAM_STATE_VIEWS_WINDOW_ROWS_H

#include "nodes/execnodes.h"

#include "views/window/spill.h"

/* PAGE_ROWS rows, from a multiple of that on. */
typedef struct RowPage
{
	Row **rows; /* NULL if it is in the file */
	FilePlace place;
} RowPage;

typedef struct Rows
{
	Order *order;
	int64 first;   /* the oldest that is kept */
	int64 current; /* the first that has no results yet */
	int64 end;	   /* the next to be added */

	/* The rest is private. */
	ExprContext *econtext;
	TupleTableSlot *slot;
	RowPage *ring;
	int64 capacity; /* a power of two */
	int64 bytes;	/* of the rows in memory */
	Spill *spill;	/* NULL if no page of this key has gone to the file */
} Rows;

extern Rows *rows_create(Order *order, ExprContext *econtext);
extern void rows_reset(Rows *rows);
extern void rows_add(Rows *rows, Values columns);
extern void rows_forget(Rows *rows, int64 number);
extern ExprContext *rows_focus(Rows *rows, int64 number);

static inline RowPage *
rows_page(const Rows *rows, int64 number)
{
	return &rows->ring[((uint64) number / PAGE_ROWS) & (rows->capacity - 1)];
}

/* If rows_are_spilled, the row lasts only until two others have been asked for. */
static inline Row *
rows_get(const Rows *rows, int64 number)
{
	const RowPage *page = rows_page(rows, number);
	Row **found = page->rows;

	Assert(number >= rows->first && number < rows->end);
	if (unlikely(found == NULL))
		found = spill_read(rows->spill, rows->order, page->place);
	return found[(uint64) number % PAGE_ROWS];
}

static inline bool
rows_are_spilled(const Rows *rows)
{
	return rows->spill != NULL;
}

/* NULL if there is none. */
static inline Row *
rows_last(const Rows *rows)
{
	return rows->end > rows->first ? rows_get(rows, rows->end - 1) : NULL;
}

#endif /* STREAM_STATE_VIEWS_WINDOW_ROWS_H */
