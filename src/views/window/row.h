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
	Values position;	   /* those of the columns that the window is ordered by */
	int64 group;		   /* the same in peers, which are rows with equal positions */
	HeapTupleHeader tuple; /* what the columns point into */
	uint32 length;		   /* of that */
} Row;

extern Row *row_allocate(const Order *order, uint32 length, MemoryContext context);
extern void row_deform(Row *row, const Order *order);
extern Row *row_copy(const Order *order, Values columns, MemoryContext context);

#endif /* STREAM_STATE_VIEWS_WINDOW_ROW_H */
