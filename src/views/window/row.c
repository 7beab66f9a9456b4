/*
 * row.c
 *		A deformed row in one piece of memory.
 *
 * Its body is the Datums, their null flags, and then what the Datums point to, in their order.
 */
#include "postgres.h"

#include "access/tupmacs.h"
#include "utils/expandeddatum.h"

#include "common/compat.h"
#include "views/window/row.h"

static Size
arrays_length(TupleDesc desc)
{
	return MAXALIGN(desc->natts * (sizeof(Datum) + sizeof(bool)));
}

/* The caller fills in the body, which has this many bytes, and calls row_relocate. */
Row *
row_allocate(const Order *order, Size length, MemoryContext context)
{
	Row *row = MemoryContextAllocZero(context, MAXALIGN(sizeof(Row)) + length);

	row->columns.values = (Datum *) ((char *) row + MAXALIGN(sizeof(Row)));
	row->columns.isnull = (bool *) (row->columns.values + order->desc->natts);
	row->position =
		(Values){row->columns.values + order->first, row->columns.isnull + order->first};
	row->length = length;
	return row;
}

static bool
is_pointer(TupleDesc desc, Values columns, int column)
{
	return !TupleDescAttr(desc, column)->attbyval && !columns.isnull[column];
}

static bool
is_expanded(TupleDesc desc, int column, Datum value)
{
	return TupleDescAttr(desc, column)->attlen == -1 &&
		   VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value));
}

static Size
flat_length(TupleDesc desc, int column, Datum value)
{
	if (is_expanded(desc, column, value))
		return EOH_get_flat_size(DatumGetEOHP(value));
	return att_addlength_datum(0, TupleDescAttr(desc, column)->attlen, value);
}

/* Makes the Datums point into the row's own body. */
void
row_relocate(Row *row, TupleDesc desc)
{
	char *next = (char *) row_body(row) + arrays_length(desc);

	for (int i = 0; i < desc->natts; i++)
	{
		if (!is_pointer(desc, row->columns, i))
			continue;
		row->columns.values[i] = PointerGetDatum(next);
		next += MAXALIGN(flat_length(desc, i, row->columns.values[i]));
	}
}

Row *
row_copy(const Order *order, Values columns, MemoryContext context)
{
	TupleDesc desc = order->desc;
	Size length = arrays_length(desc);
	char *next;
	Row *row;

	for (int i = 0; i < desc->natts; i++)
	{
		if (is_pointer(desc, columns, i))
			length += MAXALIGN(flat_length(desc, i, columns.values[i]));
	}
	row = row_allocate(order, length, context);
	next = (char *) row_body(row) + arrays_length(desc);
	for (int i = 0; i < desc->natts; i++)
	{
		Datum value = columns.values[i];

		row->columns.isnull[i] = columns.isnull[i];
		row->columns.values[i] = value;
		if (!is_pointer(desc, columns, i))
			continue;
		length = flat_length(desc, i, value);
		if (is_expanded(desc, i, value))
			EOH_flatten_into(DatumGetEOHP(value), next, length);
		else
			memcpy(next, DatumGetPointer(value), length);
		row->columns.values[i] = PointerGetDatum(next);
		next += MAXALIGN(length);
	}
	return row;
}
