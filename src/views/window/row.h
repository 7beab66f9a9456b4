/*
 * row.h
 *		A deformed row in one piece of memory.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_ROW_H
#define STREAM_STATE_VIEWS_WINDOW_ROW_H

#include "views/window/order.h"

typedef struct Row
{
	Values columns;
	Values position; /* those of the columns that the window is ordered by */
	int64 group;	 /* the same in peers, which are rows with equal positions */
	Size length;	 /* of its body */
} Row;

extern Row *row_allocate(const Order *order, Size length, MemoryContext context);
extern void row_relocate(Row *row, TupleDesc desc);
extern Row *row_copy(const Order *order, Values columns, MemoryContext context);

static inline void *
row_body(const Row *row)
{
	return row->columns.values;
}

#endif /* STREAM_STATE_VIEWS_WINDOW_ROW_H */
