/*
 * unsorted.c
 *		Making one run of a changelog whose order cannot be relied on.
 *
 * That is one of format 1, one that a restore has written, or one whose keys hash differently now.
 * Every record is read, hashed afresh and sorted, and each key's newest is kept.
 *
 * The newest is the one with the highest sequence.  A manifest gives the order of its runs,
 *whatever their own sequences are, so they all count as having one: the last that it has flushed,
 *or that of the oldest commit in its tail if that is lower.  Where a store's own dump has been
 *restored into it after later writes, this lets those win.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "store/disk/manifest.h"
#include "store/disk/unsorted.h"

/* The columns that a sorted tuple has before the store's. */
enum
{
	SORTED_HASH,
	SORTED_AGE,		 /* the sequence, negated */
	SORTED_POSITION, /* in its manifest, from 1 */
	NUM_SORT_KEYS,
	SORTED_WRITTEN = NUM_SORT_KEYS, /* NULL for a tombstone */
	NUM_SORTED_LEADING
};

typedef struct Sorter
{
	Changelog *log;
	Unsorted *result;
	List *manifests;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	MemoryContext context;
} Sorter;

typedef void (*RowVisitor)(Sorter *sorter, RunBlock *block);

/* What a visit allocates is freed after it. */
static void
visit_rows(Sorter *sorter, RowVisitor visit)
{
	const Store *store = sorter->log->store;
	TableScanDesc scan = table_beginscan(sorter->log->heap, sorter->log->snapshot, 0, NULL);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state row", ALLOCSET_DEFAULT_SIZES);
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = heap_getnext(scan, ForwardScanDirection)))
	{
		MemoryContext previous = MemoryContextSwitchTo(scratch);
		RunBlock *block = block_create(store);

		changelog_read_tuple(store, tuple, &block->row);
		visit(sorter, block);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
	}
	MemoryContextDelete(scratch);
	table_endscan(scan);
}

static void
collect_manifest(Sorter *sorter, RunBlock *block)
{
	RunSummary *summary = &sorter->result->summary;
	MemoryContext previous;
	Manifest *manifest;

	if (block->row.kind != CHANGE_MANIFEST)
		return;
	previous = MemoryContextSwitchTo(sorter->context);
	manifest = palloc(sizeof(Manifest));
	manifest_parse(&block->row, manifest);
	sorter->manifests = lappend(sorter->manifests, manifest);
	summary->latest_event = Max(summary->latest_event, manifest->summary.latest_event);
	sorter->result->last_sequence = Max(sorter->result->last_sequence, manifest->last_sequence);
	MemoryContextSwitchTo(previous);
}

/* Lowers each manifest's last sequence to that of a commit which may be in its tail. */
static void
note_commit(Sorter *sorter, RunBlock *block)
{
	RunId id = block->row.address.run;
	ListCell *cell;

	foreach(cell, sorter->manifests)
	{
		Manifest *manifest = lfirst(cell);
		int next = 0;

		if (block->row.kind == CHANGE_BLOCK &&
			manifest_next_in_tail(manifest, id.number, &next) == id.number &&
			manifest_find_run(manifest, id) == NULL)
			manifest->last_sequence = Min(manifest->last_sequence, id.sequence);
	}
}

/* Sets a block's place in the order.  Returns the hash below which its records no longer count. */
static uint64
rank_block(const Sorter *sorter, const ChangeRow *row, int64 *sequence, int64 *position)
{
	ListCell *cell;

	*sequence = row->address.run.sequence;
	*position = 0;
	foreach(cell, sorter->manifests)
	{
		const Manifest *manifest = lfirst(cell);
		const Run *run = manifest_find_run(manifest, row->address.run);

		if (run == NULL)
			continue;
		*sequence = manifest->last_sequence;
		*position = run - manifest->runs + 1;
		return run->from;
	}
	return 0;
}

static void
sort_record(Sorter *sorter, const Record *record, int64 sequence, int64 position)
{
	const Store *store = sorter->log->store;
	TupleTableSlot *slot = ExecClearTuple(sorter->slot);
	int ncolumns = record_columns(store, record);

	memset(slot->tts_isnull, true, slot->tts_tupleDescriptor->natts * sizeof(bool));
	memset(slot->tts_isnull, false, NUM_SORT_KEYS * sizeof(bool));
	slot->tts_values[SORTED_HASH] =
		Int64GetDatum(packed_hash_key(&store->priv->packing, record->values, record->isnull));
	slot->tts_values[SORTED_AGE] = Int64GetDatum(-sequence);
	slot->tts_values[SORTED_POSITION] = Int64GetDatum(position);
	slot->tts_values[SORTED_WRITTEN] = Int64GetDatum(record->written);
	slot->tts_isnull[SORTED_WRITTEN] = record->removed;
	memcpy(&slot->tts_values[NUM_SORTED_LEADING], record->values, ncolumns * sizeof(Datum));
	memcpy(&slot->tts_isnull[NUM_SORTED_LEADING], record->isnull, ncolumns * sizeof(bool));
	tuplesort_puttupleslot(sorter->sort, ExecStoreVirtualTuple(slot));
}

static void
sort_block(Sorter *sorter, RunBlock *block)
{
	const Store *store = sorter->log->store;
	Unsorted *result = sorter->result;
	int64 sequence;
	int64 position;
	uint64 from = rank_block(sorter, &block->row, &sequence, &position);
	TimestampTz latest;
	Record record;

	block_open(block);
	latest = block->summary.latest_event;
	for (int i = 0; i < block->nrecords; i++)
	{
		if (from > 0 && block_hash(block, i) < from)
			continue;
		block_read(block, i, &record);
		if (block->row.format == 1 && !record.removed && store->event_clock &&
			IS_VALID_TIMESTAMP(record_updated_at(store, &record)))
			latest = Max(latest, record_updated_at(store, &record));
		sort_record(sorter, &record, sequence, position);
	}
	result->summary.latest_event = Max(result->summary.latest_event, latest);
	result->first_sequence = Min(result->first_sequence, sequence);
	result->last_sequence = Max(result->last_sequence, block->row.address.run.sequence);
}

static void
sort_row(Sorter *sorter, RunBlock *block)
{
	if (block->row.format == 1 ? block->row.kind != CHANGE_REJECTED :
								 block->row.kind == CHANGE_BLOCK)
		sort_block(sorter, block);
	if (sorter->result->visit != NULL)
		sorter->result->visit(sorter->log, block);
}

static TupleDesc
sorted_desc(const Store *store)
{
	TupleDesc columns = store->priv->desc;
	TupleDesc desc = CreateTemplateTupleDesc(NUM_SORTED_LEADING + columns->natts);

	for (int i = 0; i < NUM_SORTED_LEADING; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, INT8OID, -1, 0);
	for (int i = 0; i < columns->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (NUM_SORTED_LEADING + i + 1), columns,
						   (AttrNumber) (i + 1));
	return desc;
}

/*
 * Sorts the records that the changelog's snapshot sees, in "memory" kilobytes.  "visit" is
 * optional, and is called for each row once it has been read.  Allocates in the current memory
 * context.
 */
Unsorted *
unsorted_sort(Changelog *log, int memory, void (*visit)(Changelog *log, RunBlock *block))
{
	AttrNumber columns[NUM_SORT_KEYS] = {SORTED_HASH + 1, SORTED_AGE + 1, SORTED_POSITION + 1};
	Oid operators[NUM_SORT_KEYS] = {Int8LessOperator, Int8LessOperator, Int8LessOperator};
	Oid collations[NUM_SORT_KEYS] = {0};
	bool nulls_first[NUM_SORT_KEYS] = {0};
	TupleDesc desc = sorted_desc(log->store);
	Sorter sorter = {log, palloc(sizeof(Unsorted)), .context = CurrentMemoryContext};

	sorter.slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sorter.sort = tuplesort_begin_heap(desc, NUM_SORT_KEYS, columns, operators, collations,
									   nulls_first, memory, NULL, TUPLESORT_NONE);
	*sorter.result =
		(Unsorted){EMPTY_SUMMARY, PG_INT64_MAX / 2, 0, log->store, visit, sorter.sort, desc};
	visit_rows(&sorter, collect_manifest);
	if (sorter.manifests != NIL)
		visit_rows(&sorter, note_commit);
	visit_rows(&sorter, sort_row);
	tuplesort_performsort(sorter.sort);
	return sorter.result;
}

static void
read_sorted(const Store *store, TupleTableSlot *slot, Record *record)
{
	int natts = store->priv->desc->natts;

	slot_getallattrs(slot);
	record->hash = (uint32) DatumGetInt64(slot->tts_values[SORTED_HASH]);
	record->removed = slot->tts_isnull[SORTED_WRITTEN];
	record->written = record->removed ? 0 : DatumGetInt64(slot->tts_values[SORTED_WRITTEN]);
	memcpy(record->values, &slot->tts_values[NUM_SORTED_LEADING], natts * sizeof(Datum));
	memcpy(record->isnull, &slot->tts_isnull[NUM_SORTED_LEADING], natts * sizeof(bool));
}

/* Adds a record's key to those that have been seen with its hash, unless it is among them. */
static bool
is_newest(const Store *store, const Record *record, List **seen)
{
	PackedKey key;
	ListCell *cell;

	packed_make_key(&store->priv->packing, record->values, record->isnull, &key);
	foreach(cell, *seen)
	{
		if (!packed_keys_equal(&store->priv->packing, lfirst(cell), &key))
			continue;
		packed_free_row(&store->priv->packing, &(PackedRow){key});
		return false;
	}
	*seen = lappend(*seen, memcpy(palloc(sizeof(PackedKey)), &key, sizeof(PackedKey)));
	return true;
}

/* Gives the builder each key that has a state, completes the summary, and ends the sort. */
void
unsorted_write(Unsorted *unsorted, RunBuilder *builder)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(unsorted->desc, &TTSOpsMinimalTuple);
	MemoryContext group =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state keys", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(group);
	List *seen = NIL;
	Record record;

	while (tuplesort_gettupleslot(unsorted->sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		read_sorted(unsorted->store, slot, &record);
		if (seen != NIL && ((const PackedKey *) linitial(seen))->hash != record.hash)
		{
			MemoryContextReset(group);
			seen = NIL;
		}
		if (!is_newest(unsorted->store, &record, &seen) || record.removed)
			continue;
		unsorted->summary.keys_added++;
		unsorted->summary.weight_added += builder_add(builder, &record);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(group);
	tuplesort_end(unsorted->sort);
}
