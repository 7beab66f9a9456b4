/*
 * row.c
 *		A deformed row in one piece of memory.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "views/window/row.h"

/* The caller fills in the tuple, which has this many bytes, and calls row_deform. */
Row *
row_allocate(const Order *order, uint32 length, MemoryContext context)
{
	int natts = order->desc->natts;
	Size header = MAXALIGN(sizeof(Row) + natts * (sizeof(Datum) + sizeof(bool)));
	Row *row = MemoryContextAlloc(context, header + length);

	row->columns.values = (Datum *) (row + 1);
	row->columns.isnull = (bool *) (row->columns.values + natts);
	row->position =
		(Values){row->columns.values + order->first, row->columns.isnull + order->first};
	row->tuple = (HeapTupleHeader) ((char *) row + header);
	row->length = length;
	return row;
}

void
row_deform(Row *row, const Order *order)
{
	HeapTupleData tuple = {.t_len = row->length, .t_data = row->tuple};

	heap_deform_tuple(&tuple, order->desc, row->columns.values, row->columns.isnull);
}

/* Leaves garbage in the current memory context. */
Row *
row_copy(const Order *order, Values columns, MemoryContext context)
{
	HeapTuple tuple = heap_form_tuple(order->desc, columns.values, columns.isnull);
	Row *row = row_allocate(order, tuple->t_len, context);

	memcpy(row->tuple, tuple->t_data, tuple->t_len);
	row_deform(row, order);
	return row;
}
