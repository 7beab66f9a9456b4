/*
 * block.h
 *		Reading a block: a changelog row that has a few hundred records in order of their hashes.
 */
#ifndef STREAM_STATE_BLOCK_H
#define STREAM_STATE_BLOCK_H

#include "store/disk/changelog.h"
#include "store/disk/record.h"

/* No count of keys or bytes is larger, so sums of a few thousand do not overflow. */
#define MAX_TOTAL (INT64CONST(1) << 50)

/*
 * What a commit's run does to its store.  Each of its blocks repeats this, so that reading one is
 * enough.  The manifest has the same for all the runs that it lists.
 */
typedef struct RunSummary
{
	int64 weight; /* of its records */
	int64 keys_added;
	int64 weight_added; /* to that of the store's live records */
	TimestampTz latest_event;
} RunSummary;

#define EMPTY_SUMMARY ((RunSummary){.latest_event = DT_NOBEGIN})

typedef struct BlockColumn
{
	NumberVector vector;
	int length;	   /* of its type */
	Datum *values; /* if it is an array that has been taken apart */
	bool *isnull;
} BlockColumn;

typedef struct RunBlock
{
	ChangeRow row;
	int nrecords;
	int nstates;
	int64 weight;
	bool moved; /* to another run, by builder_move */
	uint32 fingerprint;
	RunSummary summary;

	/* Private. */
	NumberVector hashes;
	Datum key_mask; /* if they are derived */
	NumberVector written;
	int *states; /* each record's place among the states, or -1; NULL if all have one */
	BlockColumn columns[FLEXIBLE_ARRAY_MEMBER];
} RunBlock;

extern bool block_is_numeric(Form_pg_attribute column);
extern bool block_derives_hashes(const Store *store);
extern void block_put_summary(StringInfo out, const RunSummary *summary);
extern RunSummary block_get_summary(NumberReader *in);

extern RunBlock *block_create(const Store *store);
extern void block_open(RunBlock *block);
extern void block_read_key(RunBlock *block, int position, Datum *values, bool *isnull);
extern void block_read_head(RunBlock *block, int position, Record *record);
extern void block_read_state(RunBlock *block, int position, Record *record);
extern void block_read(RunBlock *block, int position, Record *record);
extern int block_seek(RunBlock *block, uint32 hash);
extern bool block_find(RunBlock *block, const Record *key, Record *record);

static inline uint32
block_hash(const RunBlock *block, int position)
{
	if (block->hashes.data != NULL)
		return (uint32) numbers_element(&block->hashes, position);
	return packed_hash_datum((Datum) numbers_element(&block->columns[0].vector, position) &
							 block->key_mask);
}

/* The weight by which a commit calls for a flush: its own, or that of the records it replaces. */
static inline int64
block_flush_gain(const RunSummary *summary)
{
	return summary->weight - Min(summary->weight_added, 0);
}

/* Adds what a later run does to the store.  Leaves "weight" alone. */
static inline void
block_add_summary(RunSummary *total, const RunSummary *later)
{
	total->keys_added += later->keys_added;
	total->weight_added += later->weight_added;
	total->latest_event = Max(total->latest_event, later->latest_event);
}

#endif /* STREAM_STATE_BLOCK_H */
