/*
 * builder.c
 *		Writing a run: cutting records that come in order of their hashes into blocks.
 *
 * block.c describes the format.  Records with the same hash always share a block, so a lookup reads
 * at most one block of a run.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "store/disk/builder.h"

/* Two blocks fill a page.  Smaller ones are quicker to search, and larger ones waste less. */
#define TARGET_BYTES ((int64) (MaxHeapTupleSize - sizeof(ItemIdData)) / 2 - 160)
#define MAX_BLOCK_RECORDS 2048

/* What a column takes besides its elements. */
#define VECTOR_OVERHEAD 10
#define ARRAY_OVERHEAD ((int64) ARR_OVERHEAD_WITHNULLS(1, 64))

/* The vectors that a block has before those of its columns. */
enum
{
	HASHES,
	REMOVED,
	WRITTEN,
	NUM_OWN_VECTORS
};

/* One column of the block that is being built.  An element is a number, or else a Datum. */
typedef struct Column
{
	int64 *elements;
	bool *isnull;
	int count;
	bool is_numeric;
	int length;		/* of its type */
	bool has_nulls; /* which only an array can hold */
	bool has_large; /* a value that a table would compress */
	NumberRange range;
	int width; /* of each element, for a numeric column */
} Column;

struct RunBuilder
{
	Changelog *log;
	LocalRun *local;
	ChangeKind kind;
	RunId id;
	RunSummary summary;
	RunSize size;
	MemoryContext context; /* for one block */

	int room;
	bool derives_hashes;
	int64 weight; /* of the block */
	int64 bytes;  /* that it would take now */
	int ncolumns;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

static void
start_block(RunBuilder *builder)
{
	builder->weight = builder->bytes = 0;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		Column *column = &builder->columns[i];

		column->count = column->width = 0;
		column->has_nulls = column->has_large = false;
		column->range = EMPTY_RANGE;
		builder->bytes += column->is_numeric ? VECTOR_OVERHEAD : ARRAY_OVERHEAD;
	}
}

/*
 * Starts a run, in the current memory context.  Its blocks go to "local", or to the changelog if
 * that is NULL.  "summary" is NULL unless it is a commit's.
 */
RunBuilder *
builder_begin(Changelog *log, LocalRun *local, RunId id, const RunSummary *summary)
{
	TupleDesc desc = log->store->priv->desc;
	int ncolumns = NUM_OWN_VECTORS + desc->natts;
	RunBuilder *builder = palloc(offsetof(RunBuilder, columns) + ncolumns * sizeof(Column));

	*builder = (RunBuilder){.log = log,
							.local = local,
							.kind = id.number == NUMBER_REJECTED ? CHANGE_REJECTED : CHANGE_BLOCK,
							.id = id,
							.summary = summary != NULL ? *summary : EMPTY_SUMMARY,
							.room = 8,
							.derives_hashes = block_derives_hashes(log->store),
							.ncolumns = ncolumns};
	builder->context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state block", ALLOCSET_DEFAULT_SIZES);
	for (int i = 0; i < ncolumns; i++)
	{
		Column *column = &builder->columns[i];

		column->elements = palloc(builder->room * sizeof(int64));
		column->isnull = palloc(builder->room * sizeof(bool));
		column->is_numeric =
			i < NUM_OWN_VECTORS || block_is_numeric(TupleDescAttr(desc, i - NUM_OWN_VECTORS));
		column->length = i < NUM_OWN_VECTORS ? 0 : TupleDescAttr(desc, i - NUM_OWN_VECTORS)->attlen;
	}
	start_block(builder);
	return builder;
}

static Datum
make_array(const RunBuilder *builder, int index)
{
	const StorePrivate *priv = builder->log->store->priv;
	Form_pg_attribute attribute = TupleDescAttr(priv->desc, index);
	const Column *column = &builder->columns[NUM_OWN_VECTORS + index];
	Datum *values = palloc(column->count * sizeof(Datum));
	int length = column->count;
	int lower = 1;
	Datum array;
	Datum compressed = 0;

	for (int i = 0; i < length; i++)
		values[i] = column->is_numeric && column->length == sizeof(int64) ?
						Int64GetDatum(column->elements[i]) :
						(Datum) column->elements[i];
	array = PointerGetDatum(construct_md_array(values, column->isnull, 1, &length, &lower,
											   priv->element_types[index], attribute->attlen,
											   attribute->attbyval, attribute->attalign));
	if (column->has_large && builder->local == NULL)
		compressed = toast_compress_datum(array, InvalidCompressionMethod);
	return compressed != 0 ? compressed : array;
}

static bool
is_vector(const RunBuilder *builder, int index)
{
	const Column *column = &builder->columns[index];

	if (index == HASHES && builder->derives_hashes)
		return builder->columns[NUM_OWN_VECTORS].has_nulls;
	return column->is_numeric && !column->has_nulls;
}

static HeapTuple
form_block(RunBuilder *builder, const RowAddress *address)
{
	const Store *store = builder->log->store;
	Datum arrays[STORE_MAX_COLUMNS];
	StringInfoData numbers;

	numbers_begin(&numbers);
	numbers_put(&numbers, builder->columns[REMOVED].count);
	numbers_put(&numbers, builder->columns[WRITTEN].count);
	numbers_put(&numbers, builder->weight);
	numbers_put(&numbers, store->priv->fingerprint);
	block_put_summary(&numbers, &builder->summary);
	builder->columns[HASHES].range = (NumberRange){address->first_hash, address->last_hash};
	for (int i = 0; i < builder->ncolumns; i++)
		numbers_put_header(&numbers, is_vector(builder, i) ? &builder->columns[i].range : NULL);
	for (int i = 0; i < builder->ncolumns; i++)
	{
		const Column *column = &builder->columns[i];

		if (is_vector(builder, i))
			numbers_put_elements(&numbers, column->elements, column->count, column->range);
		if (i >= NUM_OWN_VECTORS)
			arrays[i - NUM_OWN_VECTORS] = is_vector(builder, i) || column->count == 0 ?
											  0 :
											  make_array(builder, i - NUM_OWN_VECTORS);
	}
	return changelog_form_tuple(store, builder->kind, address, arrays, numbers_end(&numbers));
}

static void
end_block(RunBuilder *builder)
{
	MemoryContext previous = MemoryContextSwitchTo(builder->context);
	const Column *hashes = &builder->columns[HASHES];
	RowAddress address = {builder->id, (uint32) hashes->elements[0],
						  (uint32) hashes->elements[hashes->count - 1]};
	HeapTuple tuple = form_block(builder, &address);

	builder->size.bytes += tuple->t_len;
	if (builder->local != NULL)
		local_add(builder->local, &address, tuple);
	else
		changelog_insert(builder->log, &address, tuple);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(builder->context);
	start_block(builder);
}

static void
set_width(RunBuilder *builder, Column *column, int width)
{
	builder->bytes += (int64) (width - column->width) * column->count;
	column->width = width;
}

static inline void
add_number(RunBuilder *builder, Column *column, int64 number)
{
	if (unlikely(number < column->range.min || number > column->range.max))
	{
		column->range.min = Min(column->range.min, number);
		column->range.max = Max(column->range.max, number);
		set_width(builder, column, Max(column->width, numbers_width(column->range)));
	}
	builder->bytes += column->width;
	column->isnull[column->count] = false;
	column->elements[column->count++] = number;
}

static void
add_null(RunBuilder *builder, Column *column)
{
	if (column->is_numeric)
		set_width(builder, column, column->length);
	builder->bytes += column->width + 1;
	column->has_nulls = column->isnull[column->count] = true;
	column->elements[column->count++] = 0;
}

static void
add_datum(RunBuilder *builder, Column *column, Form_pg_attribute attribute, Datum value)
{
	Size size = att_addlength_datum(0, attribute->attlen, value);

	if (!attribute->attbyval)
		value = PointerGetDatum(
			memcpy(MemoryContextAlloc(builder->context, size), DatumGetPointer(value), size));

	/* An array has no short headers. */
	if (attribute->attlen == -1 && VARATT_IS_SHORT(DatumGetPointer(value)))
		size += VARHDRSZ - VARHDRSZ_SHORT;
	builder->bytes += (int64) att_align_nominal(size, attribute->attalign);
	column->has_large |= size > TOAST_TUPLE_THRESHOLD;
	column->isnull[column->count] = false;
	column->elements[column->count++] = (int64) value;
}

static inline void
add_value(RunBuilder *builder, int index, Datum value, bool isnull)
{
	Column *column = &builder->columns[NUM_OWN_VECTORS + index];

	if (isnull)
		add_null(builder, column);
	else if (!column->is_numeric)
		add_datum(builder, column, TupleDescAttr(builder->log->store->priv->desc, index), value);
	else if (column->length == sizeof(int64))
		add_number(builder, column, DatumGetInt64(value));
	else
		add_number(builder, column,
				   column->length == sizeof(int32) ? DatumGetInt32(value) : DatumGetInt16(value));
}

static void
make_room(RunBuilder *builder)
{
	builder->room *= 4;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		Column *column = &builder->columns[i];

		column->elements = repalloc(column->elements, builder->room * sizeof(int64));
		column->isnull = repalloc(column->isnull, builder->room * sizeof(bool));
	}
}

/* Copies a record, whose values are not toasted.  Returns its weight. */
int64
builder_add(RunBuilder *builder, const Record *record)
{
	const Store *store = builder->log->store;
	Column *hashes = &builder->columns[HASHES];
	int ncolumns = record_columns(store, record);
	int64 weight = record_weight(store, record);

	Assert(hashes->count == 0 || record->hash >= hashes->elements[hashes->count - 1]);
	if (hashes->count > 0 &&
		(builder->bytes + weight > TARGET_BYTES || hashes->count >= MAX_BLOCK_RECORDS) &&
		record->hash != hashes->elements[hashes->count - 1])
		end_block(builder);
	if (hashes->count == builder->room)
		make_room(builder);

	if (builder->derives_hashes)
		hashes->elements[hashes->count++] = record->hash;
	else
		add_number(builder, hashes, record->hash);
	add_number(builder, &builder->columns[REMOVED], record->removed);
	if (!record->removed)
		add_number(builder, &builder->columns[WRITTEN], record->written);
	for (int i = 0; i < ncolumns; i++)
		add_value(builder, i, record->values[i], record->isnull[i]);
	builder->weight += weight;
	builder->size.weight += weight;
	return weight;
}

/*
 * Makes another run's block the next of this one, in place of deleting it.  Its toasted arrays stay
 * where they are, so a large state is compressed and logged only once.
 */
void
builder_move(RunBuilder *builder, RunBlock *block)
{
	MemoryContext previous;

	if (builder->columns[HASHES].count > 0)
		end_block(builder);
	previous = MemoryContextSwitchTo(builder->context);
	changelog_move(builder->log, &block->row, builder->id);
	MemoryContextSwitchTo(previous);
	block->moved = true;
	builder->size.weight += block->weight;
}

/* Writes what is left, frees the builder, and returns the size of all that it wrote. */
RunSize
builder_end(RunBuilder *builder)
{
	RunSize size;

	if (builder->columns[HASHES].count > 0)
		end_block(builder);
	size = builder->size;
	for (int i = 0; i < builder->ncolumns; i++)
	{
		pfree(builder->columns[i].elements);
		pfree(builder->columns[i].isnull);
	}
	MemoryContextDelete(builder->context);
	pfree(builder);
	return size;
}
