/*
 * record.c
 *		One key's entry in a run, as plain columns.
 *
 * Merges and scans work on records, so that they need not make the images that memory keeps.
 */
#include "postgres.h"

#include "common/compat.h"
#include "store/disk/record.h"

/* By-reference columns point into the row's images.  Leaves "written" alone. */
void
record_from_row(const Store *store, const PackedRow *row, Record *record)
{
	record->hash = row->key.hash;
	record->removed = !row->state.exists;
	if (record->removed)
		packed_read_key(&store->priv->packing, &row->key, record->values, record->isnull);
	else
		packed_read_row(&store->priv->packing, row, record->values, record->isnull);
}

/* Makes images in the current memory context, and spoils the record's state. */
void
record_to_row(const Store *store, Record *record, PackedRow *row)
{
	row->state = (PackedState){0};
	if (record->removed)
		packed_make_key(&store->priv->packing, record->values, record->isnull, &row->key);
	else
		packed_make_row(&store->priv->packing, record->values, record->isnull, row);
}

/*
 * A measure of a record's size that does not depend on how it is packed or compressed.  Merges are
 * planned by it.
 */
int64
record_weight(const Store *store, const Record *record)
{
	TupleDesc desc = store->priv->desc;
	int ncolumns = record_columns(store, record);
	int64 weight = 0;

	for (int i = 0; i < ncolumns; i++)
	{
		int length = TupleDescAttr(desc, i)->attlen;

		if (length > 0)
			weight += length;
		else
			weight +=
				VARHDRSZ + (record->isnull[i] ?
								0 :
								(int64) VARSIZE_ANY_EXHDR(DatumGetPointer(record->values[i])));
	}
	return weight;
}
