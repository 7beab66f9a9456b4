/*
 * block.c
 *		Reading a block: a changelog row that has a few hundred records in order of their hashes.
 *
 * A block keeps its records column by column.  A column of plain numbers or times is a vector in
 * the row's "numbers".  Any other is an array in its own column of the row, so that it dumps as
 * typed text.  The key's columns have an element for each record, and the others one for each
 * record that has a state.  "numbers" has, in this order:
 *
 *		the number of records, the number of states, and their weight
 *		the store's fingerprint, and the run's summary
 *		the headers of its vectors, which are together so that a lookup reads few cache lines
 *		their elements
 *
 * The vectors are: the hashes, unless block_derives_hashes and the key is a vector; 1 for each
 * tombstone; the times at which the states were written; and each column that is not an array.
 *
 * A row of format 1 reads as a block that has only arrays, in no order.  Rows may come from a dump,
 * or be forged, so each is checked as it is read.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "store/disk/block.h"

/* Far more than a block is given, unless that many keys have one hash. */
#define MAX_RECORDS (1 << 24)

#define PREFETCHED_COLUMNS 4

/* Can a column be a vector?  Its Datums must be numbers that mean the same in any database. */
bool
block_is_numeric(Form_pg_attribute column)
{
	switch (column->atttypid)
	{
		case DATEOID:
		case FLOAT4OID:
		case FLOAT8OID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return true;
		default:
			return false;
	}
}

/* Is a key's hash cheap to compute, and the same in any database, so that it need not be kept? */
bool
block_derives_hashes(const Store *store)
{
	const Packing *packing = &store->priv->packing;

	return packing->key_by_value && packing->bitwise &&
		   block_is_numeric(TupleDescAttr(store->key_desc, 0));
}

void
block_put_summary(StringInfo out, const RunSummary *summary)
{
	numbers_put(out, summary->weight);
	numbers_put(out, summary->keys_added);
	numbers_put(out, summary->weight_added);
	numbers_put(out, TIMESTAMP_IS_NOBEGIN(summary->latest_event) ? 0 : 1);
	if (!TIMESTAMP_IS_NOBEGIN(summary->latest_event))
		numbers_put(out, summary->latest_event);
}

RunSummary
block_get_summary(NumberReader *in)
{
	RunSummary summary = EMPTY_SUMMARY;

	summary.weight = numbers_get(in, 0, MAX_TOTAL);
	summary.keys_added = numbers_get(in, -MAX_TOTAL, MAX_TOTAL);
	summary.weight_added = numbers_get(in, -MAX_TOTAL, MAX_TOTAL);
	if (numbers_get(in, 0, 1) == 1)
		summary.latest_event = numbers_get(in, MIN_TIMESTAMP, END_TIMESTAMP - 1);
	return summary;
}

static int
column_length(const RunBlock *block, int column)
{
	return column < block->row.store->key_desc->natts ? block->nrecords : block->nstates;
}

/* Takes a column's array apart, when it is first needed.  Returns its length. */
static int
unpack_array(RunBlock *block, int index)
{
	const StorePrivate *priv = block->row.store->priv;
	Form_pg_attribute attribute = TupleDescAttr(priv->desc, index);
	BlockColumn *column = &block->columns[index];
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(block));
	ArrayType *array = block->row.isnull[NUM_LEADING_COLUMNS + index] ?
						   NULL :
						   DatumGetArrayTypeP(block->row.values[NUM_LEADING_COLUMNS + index]);
	int length;

	if (array == NULL || ARR_NDIM(array) > 1 || ARR_ELEMTYPE(array) != priv->element_types[index])
		changelog_report_damage(&block->row, "One of its arrays is missing or misshapen.");
	deconstruct_array(array, ARR_ELEMTYPE(array), attribute->attlen, attribute->attbyval,
					  attribute->attalign, &column->values, &column->isnull, &length);
	MemoryContextSwitchTo(previous);
	return length;
}

static pg_attribute_always_inline Datum
read_value(RunBlock *block, int index, int position, bool *isnull)
{
	BlockColumn *column = &block->columns[index];

	if (column->vector.data != NULL)
	{
		int64 number = numbers_element(&column->vector, position);

		*isnull = false;
		if (column->length == sizeof(int64))
			return Int64GetDatum(number);
		return column->length == sizeof(int32) ? Int32GetDatum((int32) number) :
												 Int16GetDatum((int16) number);
	}
	if (unlikely(column->values == NULL) &&
		unpack_array(block, index) != column_length(block, index))
		changelog_report_damage(&block->row, "Its arrays differ in length.");
	*isnull = column->isnull[position];
	return column->values[position];
}

/* Numbers the records that have a state, if some have none.  Returns how many have one. */
static int
number_states(RunBlock *block, const NumberVector *removed)
{
	int count = 0;

	if (removed->width == 0 && removed->base == 0)
		return block->nrecords;
	block->states = palloc(block->nrecords * sizeof(int));
	for (int i = 0; i < block->nrecords; i++)
		block->states[i] = numbers_element(removed, i) != 0 ? -1 : count++;
	return count;
}

static inline void
read_vectors(RunBlock *block, NumberReader *in, NumberVector *removed)
{
	TupleDesc desc = block->row.store->priv->desc;

	numbers_get_header(in, &block->hashes);
	numbers_get_header(in, removed);
	numbers_get_header(in, &block->written);
	for (int i = 0; i < desc->natts; i++)
		numbers_get_header(in, &block->columns[i].vector);

	numbers_get_elements(in, &block->hashes, block->nrecords);
	numbers_get_elements(in, removed, block->nrecords);
	numbers_get_elements(in, &block->written, block->nstates);
	for (int i = 0; i < desc->natts; i++)
	{
		BlockColumn *column = &block->columns[i];

		numbers_get_elements(in, &column->vector, column_length(block, i));
		column->length = TupleDescAttr(desc, i)->attlen;
		column->values = NULL;
		in->damaged |= column->vector.data != NULL && !block_is_numeric(TupleDescAttr(desc, i));
	}
}

static void
read_numbers(RunBlock *block)
{
	const Store *store = block->row.store;
	NumberReader in = numbers_open(block->row.numbers);
	NumberVector removed;

	block->nrecords = (int) numbers_get(&in, 1, MAX_RECORDS);
	block->nstates = (int) numbers_get(&in, 0, block->nrecords);
	block->weight = numbers_get(&in, 0, MAX_TOTAL);
	block->fingerprint = (uint32) numbers_get(&in, 0, PG_UINT32_MAX);
	block->summary = block_get_summary(&in);
	read_vectors(block, &in, &removed);
	if (in.damaged || removed.data == NULL || block->written.data == NULL ||
		number_states(block, &removed) != block->nstates)
		changelog_report_damage(&block->row, "Its numbers do not fit together.");
	if (block->hashes.data != NULL)
		return;
	if (!block_derives_hashes(store) || block->columns[0].vector.data == NULL)
		changelog_report_damage(&block->row, "Its hashes are missing.");
	block->key_mask = packed_canonical_datum(~(Datum) 0, block->columns[0].length);
}

static void
read_format_1(RunBlock *block)
{
	const Store *store = block->row.store;
	bool removes = block->row.kind == CHANGE_REMOVE;

	memset(block->columns, 0, store->priv->desc->natts * sizeof(BlockColumn));
	block->weight = block->fingerprint = 0;
	block->summary = EMPTY_SUMMARY;
	block->hashes = block->written = (NumberVector){0};

	/* A store with no key columns has one key. */
	block->nrecords = removes && store->key_desc->natts == 0 ? 1 : unpack_array(block, 0);
	block->nstates = removes ? 0 : block->nrecords;
}

/* Room for a block, whose "row" the caller fills in before block_open.  In the current context. */
RunBlock *
block_create(const Store *store)
{
	return palloc(offsetof(RunBlock, columns) + store->priv->desc->natts * sizeof(BlockColumn));
}

/* What it reads lasts as long as the block's memory context, and its row. */
void
block_open(RunBlock *block)
{
	block->states = NULL;
	block->moved = false;
	if (block->row.format == 1)
		read_format_1(block);
	else if (block->row.kind == CHANGE_BLOCK || block->row.kind == CHANGE_REJECTED)
		read_numbers(block);
	else
		changelog_report_damage(&block->row, "It is in a run, and is not a block.");
}

/* Reads only the key's columns. */
void
block_read_key(RunBlock *block, int position, Datum *values, bool *isnull)
{
	for (int i = 0; i < block->row.store->key_desc->natts; i++)
		values[i] = read_value(block, i, position, &isnull[i]);
}

/*
 * Fills in a record's key and times, but not its hash or its state, which may be costly to unpack.
 * By-reference columns point into the block.
 */
void
block_read_head(RunBlock *block, int position, Record *record)
{
	int nkeys = block->row.store->key_desc->natts;
	int state = block->states != NULL ? block->states[position] : position;

	for (int i = 0; i < nkeys; i++)
		record->values[i] = read_value(block, i, position, &record->isnull[i]);
	record->removed = state < 0 || block->nstates == 0;
	record->written = 0;
	if (record->removed)
		return;
	if (block->written.data != NULL)
		record->written = numbers_element(&block->written, state);
	record->values[nkeys + 1] = read_value(block, nkeys + 1, state, &record->isnull[nkeys + 1]);
}

/* Adds the state, if the record has one. */
void
block_read_state(RunBlock *block, int position, Record *record)
{
	const Store *store = block->row.store;
	int nkeys = store->key_desc->natts;
	int state = block->states != NULL ? block->states[position] : position;

	if (record->removed)
		return;
	record->values[nkeys] = read_value(block, nkeys, state, &record->isnull[nkeys]);
	for (int i = nkeys + 2; i < store->priv->desc->natts; i++)
		record->values[i] = read_value(block, i, state, &record->isnull[i]);
}

void
block_read(RunBlock *block, int position, Record *record)
{
	block_read_head(block, position, record);
	block_read_state(block, position, record);
}

/*
 * The position of the first record whose hash is at least "hash", or the number of records.  Hashes
 * are spread evenly, so the search starts where that puts it, and gallops from there.
 */
int
block_seek(RunBlock *block, uint32 hash)
{
	const RowAddress *address = &block->row.address;
	int low = 0;
	int high = block->nrecords;
	int probe;

	if (hash <= address->first_hash || hash > address->last_hash)
		return hash <= address->first_hash ? 0 : block->nrecords;
	probe = (int) ((uint64) (hash - address->first_hash) * (block->nrecords - 1) /
				   (address->last_hash - address->first_hash));
	for (int i = 0; i < Min(block->row.store->priv->desc->natts, PREFETCHED_COLUMNS); i++)
		numbers_prefetch(&block->columns[i].vector, Min(probe, column_length(block, i)));
	for (int step = 4; low < high; step = Min(step * 2, MAX_RECORDS))
	{
		bool is_below = block_hash(block, probe) < hash;

		if (is_below)
			low = probe + 1;
		else
			high = probe;
		probe += is_below ? step : -step;
		if (probe < low || probe >= high)
			probe = low + (high - low) / 2;
	}
	return low;
}

/* Finds a key's record, whose hash and key are given in "key". */
bool
block_find(RunBlock *block, const Record *key, Record *record)
{
	const Packing *packing = &block->row.store->priv->packing;

	for (int i = block_seek(block, key->hash);
		 i < block->nrecords && block_hash(block, i) == key->hash; i++)
	{
		block_read_key(block, i, record->values, record->isnull);
		if (packed_columns_equal(packing, key->values, key->isnull, record->values, record->isnull))
		{
			block_read(block, i, record);
			record->hash = key->hash;
			return true;
		}
	}
	return false;
}
