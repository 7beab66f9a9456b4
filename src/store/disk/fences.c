/*
 * fences.c
 *		Remembering where a run's blocks lie, to spare lookups the index.
 *
 * A committed block stays where it is for as long as any snapshot needs it, and a run's ID is never
 * used again.  So nothing here is ever wrong for a run that a snapshot lists, and nothing has to be
 * invalidated.  The cache belongs to the process, and is emptied when it is full.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "store/disk/fences.h"

/* A run's hashes are cut into equal ranges, each of which usually meets no more blocks than this.
 */
#define RANGE_BLOCKS 3
#define RANGE_WEIGHT 4096

#define MAX_RANGES 24000 /* which take 3 MB */

typedef struct RangeKey
{
	RunId run;
	Oid file; /* a rewrite of the changelog moves its rows */
	uint32 range;
} RangeKey;

typedef struct Fence
{
	uint32 first_hash;
	uint32 last_hash;
	ItemPointerData tid;
} Fence;

typedef struct Range
{
	RangeKey key;
	Fence fences[RANGE_BLOCKS];
	uint8 count;
	char status;
} Range;

#define SH_PREFIX ranges
#define SH_ELEMENT_TYPE Range
#define SH_KEY_TYPE RangeKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((key).range + murmurhash32((uint32) (key).run.number))
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(RangeKey)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static ranges_hash *ranges;

static RangeKey
range_key(const Changelog *log, const Run *run, uint32 hash)
{
	uint64 nranges = Min(run->weight / RANGE_WEIGHT + 1, PG_INT32_MAX);

	return (RangeKey){run->id, log->heap->rd_rel->relfilenode, (uint32) (hash * nranges >> 32)};
}

/* The address of the block that covers "hash", or NULL.  It lasts until the next call. */
const RowAddress *
fences_find(const Changelog *log, const Run *run, uint32 hash)
{
	static RowAddress address;
	const Range *range = ranges != NULL ? ranges_lookup(ranges, range_key(log, run, hash)) : NULL;

	for (int i = 0; range != NULL && i < range->count; i++)
	{
		const Fence *fence = &range->fences[i];

		if (fence->first_hash <= hash && hash <= fence->last_hash)
		{
			address = (RowAddress){run->id, fence->first_hash, fence->last_hash, fence->tid};
			return &address;
		}
	}
	return NULL;
}

/* Call with the row that the index has given for "hash". */
void
fences_learn(const Changelog *log, const Run *run, uint32 hash, const ChangeRow *row)
{
	Range *range;
	bool found;

	if (row->address.first_hash > hash || TransactionIdIsCurrentTransactionId(row->xmin))
		return;
	if (ranges == NULL)
		ranges = ranges_create(TopMemoryContext, 64, NULL);
	if (ranges->members >= MAX_RANGES)
		ranges_reset(ranges);
	range = ranges_insert(ranges, range_key(log, run, hash), &found);
	if (!found)
		range->count = 0;
	if (range->count < RANGE_BLOCKS)
		range->fences[range->count++] =
			(Fence){row->address.first_hash, row->address.last_hash, row->address.tid};
}
