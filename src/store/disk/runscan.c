/*
 * runscan.c
 *		Reading several runs as one, in order of hash.
 *
 * Each key comes once, with its record from the newest run that has one.  A scan holds one block of
 * each run in local memory, and nothing else between calls.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "store/disk/runscan.h"

/* A place in one run. */
typedef struct Cursor
{
	const Run *run;
	MemoryContext context; /* of the block */
	RunBlock *block;
	int position;
} Cursor;

typedef struct Member
{
	RunBlock *block;
	int position;
} Member;

struct RunScan
{
	const Store *store;
	Snapshot snapshot;
	MemoryContext context;
	uint64 to;
	bool deletes;
	int64 bytes_deleted;

	/* Its elements are a cursor's hash and then its index, so that newer runs go first. */
	uint64 *heap;
	int nheap;
	Cursor *cursors;
	List *spent; /* cursors at the end of their blocks, to which the group may still point */

	/* The records with one hash, newest first, and each key only once. */
	uint32 hash;
	Member *group;
	int ngroup;
	int group_room;
	int next;
};

/* This is the inner loop of every scan and merge, where binaryheap.c would call a comparator. */
static inline void
sift_down(uint64 *heap, int count, uint64 element)
{
	int parent = 0;

	for (int child = 1; child < count; parent = child, child = 2 * child + 1)
	{
		child += child + 1 < count && heap[child + 1] < heap[child];
		if (element <= heap[child])
			break;
		heap[parent] = heap[child];
	}
	heap[parent] = element;
}

static void
sift_up(uint64 *heap, int child, uint64 element)
{
	for (; child > 0 && heap[(child - 1) / 2] > element; child = (child - 1) / 2)
		heap[child] = heap[(child - 1) / 2];
	heap[child] = element;
}

static inline uint64
heap_element(int index, uint32 hash)
{
	return (uint64) hash << 32 | (uint32) index;
}

/* Moves a cursor to its run's first record from "hash" on, and puts it into the heap if it has one.
 */
static void
place_cursor(RunScan *scan, Changelog *log, Cursor *cursor, uint64 hash)
{
	MemoryContext previous = MemoryContextSwitchTo(cursor->context);

	MemoryContextReset(cursor->context);
	cursor->block = hash < Min(scan->to, cursor->run->to) ?
						runs_read_block(log, cursor->run, (uint32) hash, true) :
						NULL;
	MemoryContextSwitchTo(previous);
	if (cursor->block == NULL)
		return;
	cursor->position = block_seek(cursor->block, (uint32) hash);
	if (cursor->position == cursor->block->nrecords)
		changelog_report_damage(&cursor->block->row, "It ends before its last hash.");
	sift_up(
		scan->heap, scan->nheap++,
		heap_element((int) (cursor - scan->cursors), block_hash(cursor->block, cursor->position)));
}

/*
 * Starts a scan of the hashes from "from" to just before "to", in the current memory context.  The
 * changelog need not stay open, but its snapshot and the runs must last.  With "deletes", each
 * block is deleted once all of it has been read.
 */
RunScan *
runscan_begin(Changelog *log, const Run *runs, int nruns, uint64 from, uint64 to, bool deletes)
{
	RunScan *scan = palloc(sizeof(RunScan));

	*scan =
		(RunScan){log->store, log->snapshot, CurrentMemoryContext, to, deletes, .group_room = 8};
	scan->heap = palloc((nruns + 1) * sizeof(uint64));
	scan->cursors = palloc(nruns * sizeof(Cursor));
	scan->group = palloc(scan->group_room * sizeof(Member));
	for (int i = 0; i < nruns; i++)
	{
		scan->cursors[i] = (Cursor){&runs[i]};
		scan->cursors[i].context =
			AllocSetContextCreate(scan->context, "stream_state run", ALLOCSET_START_SMALL_SIZES);
		place_cursor(scan, log, &scan->cursors[i], Max(from, runs[i].from));
	}
	return scan;
}

static pg_noinline void
advance_spent_cursors(RunScan *scan)
{
	Changelog log;
	ListCell *cell;

	CHECK_FOR_INTERRUPTS();
	changelog_open(&log, scan->store, scan->snapshot, AccessShareLock);
	foreach(cell, scan->spent)
	{
		Cursor *cursor = lfirst(cell);
		const ChangeRow *row = &cursor->block->row;

		if (scan->deletes && !cursor->block->moved)
		{
			changelog_delete(&log, &row->address);
			scan->bytes_deleted += row->bytes;
		}
		place_cursor(scan, &log, cursor, (uint64) row->address.last_hash + 1);
	}
	changelog_close(&log);
	list_free(scan->spent);
	scan->spent = NIL;
}

static pg_noinline bool
is_in_group(const RunScan *scan, Member member)
{
	Datum values[2][STORE_MAX_KEY_COLUMNS];
	bool isnull[2][STORE_MAX_KEY_COLUMNS];

	block_read_key(member.block, member.position, values[0], isnull[0]);
	for (int i = 0; i < scan->ngroup; i++)
	{
		block_read_key(scan->group[i].block, scan->group[i].position, values[1], isnull[1]);
		if (packed_columns_equal(&scan->store->priv->packing, values[0], isnull[0], values[1],
								 isnull[1]))
			return true;
	}
	CHECK_FOR_INTERRUPTS();
	return false;
}

static pg_noinline void
note_spent(RunScan *scan, Cursor *cursor)
{
	MemoryContext previous = MemoryContextSwitchTo(scan->context);

	scan->spent = lappend(scan->spent, cursor);
	MemoryContextSwitchTo(previous);
	scan->nheap--;
	sift_down(scan->heap, scan->nheap, scan->heap[scan->nheap]);
}

/* Adds the first record of the heap to the group, unless a newer one has its key. */
static inline void
take_record(RunScan *scan)
{
	int index = (int) (uint32) scan->heap[0];
	Cursor *cursor = &scan->cursors[index];
	Member member = {cursor->block, cursor->position++};

	if (scan->ngroup == 0 || !is_in_group(scan, member))
	{
		if (unlikely(scan->ngroup == scan->group_room))
			scan->group = repalloc(scan->group, (scan->group_room *= 2) * sizeof(Member));
		scan->group[scan->ngroup++] = member;
	}
	if (unlikely(cursor->position == cursor->block->nrecords))
		note_spent(scan, cursor);
	else
	{
		uint32 hash = block_hash(cursor->block, cursor->position);

		if (unlikely(hash < scan->hash))
			changelog_report_damage(&cursor->block->row, "Its keys are out of order.");
		sift_down(scan->heap, scan->nheap, heap_element(index, hash));
	}
}

/* The hash of the next group, or the end of the scan's range. */
static inline uint64
next_hash(RunScan *scan)
{
	if (unlikely(scan->spent != NIL))
		advance_spent_cursors(scan);
	return scan->nheap > 0 ? Min(scan->heap[0] >> 32, scan->to) : scan->to;
}

/* Reads the next record, but for its state.  It may be a tombstone, and lasts until the next call.
 */
bool
runscan_next(RunScan *scan, Record *record)
{
	const Member *member;

	if (scan->next == scan->ngroup)
	{
		uint64 hash = next_hash(scan);

		if (hash == scan->to)
			return false;
		scan->hash = (uint32) hash;
		scan->next = scan->ngroup = 0;
		while (scan->nheap > 0 && scan->heap[0] >> 32 == hash)
			take_record(scan);
	}
	member = &scan->group[scan->next++];
	block_read_head(member->block, member->position, record);
	record->hash = scan->hash;
	return true;
}

/* Completes the last record. */
void
runscan_read_state(const RunScan *scan, Record *record)
{
	const Member *member = &scan->group[scan->next - 1];

	block_read_state(member->block, member->position, record);
}

/* The block that the last record came from. */
RunBlock *
runscan_block(const RunScan *scan)
{
	return scan->group[scan->next - 1].block;
}

/* Is the last record the only one in its block, and the only one with its hash? */
bool
runscan_is_alone(const RunScan *scan)
{
	return scan->ngroup == 1 && scan->group[0].block->nrecords == 1;
}

/* Have all the records with the last hash been read?  Only then can a scan pause. */
bool
runscan_can_pause(const RunScan *scan)
{
	return scan->next == scan->ngroup;
}

/* Returns the hash from which another scan would go on.  Adds what it has deleted to "bytes". */
uint64
runscan_pause(RunScan *scan, int64 *bytes)
{
	uint64 hash = next_hash(scan);

	Assert(runscan_can_pause(scan));
	if (bytes != NULL)
		*bytes += scan->bytes_deleted;
	return hash;
}
