/*
 * columns.c
 *		Describing the columns of a store or a log, and comparing and copying those of rows.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/columns.h"

/* Appends a column that can hold NULL and any value of a type, whatever its domain and typmod. */
List *
columns_add(List *columns, const char *prefix, Oid type, Oid collation)
{
	ColumnSpec *column = palloc(sizeof(ColumnSpec));

	column->name = psprintf("%s_%d", prefix, list_length(columns) + 1);
	column->type = getBaseType(type);
	column->typmod = -1;
	column->collation = type_is_collatable(type) ? collation : InvalidOid;
	if (column->collation == InvalidOid)
		column->collation = get_typcollation(column->type);
	return lappend(columns, column);
}

/* Have two rows the same bytes in a column? */
bool
columns_are_identical(const TupleTableSlot *a, const TupleTableSlot *b, int column)
{
	Form_pg_attribute type = TupleDescAttr(a->tts_tupleDescriptor, column);

	if (a->tts_isnull[column] || b->tts_isnull[column])
		return a->tts_isnull[column] == b->tts_isnull[column];
	return datum_image_eq(a->tts_values[column], b->tts_values[column], type->attbyval,
						  type->attlen);
}

/* Have they in each of their first columns? */
bool
columns_all_identical(const TupleTableSlot *a, const TupleTableSlot *b, int count)
{
	for (int i = 0; i < count; i++)
	{
		if (!columns_are_identical(a, b, i))
			return false;
	}
	return true;
}

/* Makes "to" hold the first columns of "from", and NULL in the rest. */
void
columns_copy(TupleTableSlot *to, const TupleTableSlot *from, int count)
{
	ExecClearTuple(to);
	memset(to->tts_isnull, true, to->tts_tupleDescriptor->natts * sizeof(bool));
	memcpy(to->tts_values, from->tts_values, count * sizeof(Datum));
	memcpy(to->tts_isnull, from->tts_isnull, count * sizeof(bool));
	ExecStoreVirtualTuple(to);
}
