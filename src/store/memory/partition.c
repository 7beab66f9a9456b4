/*
 * partition.c
 *		One partition of a store's hash table: where its entries lie.
 *
 * In a large store, an event's cost is mostly cache misses.  So the entries lie in the table
 * itself, with linear probing, and finding one takes a single miss.  To keep the memory for a key
 * low, the table grows by small steps and stays between 65% and 85% full.  Its slots are in chunks
 * of one size, so that growing leaves no holes in the arena.
 *
 * Each resize picks a new multiplier.  Otherwise keys that arrive in the order of a scan, as they
 * do in a load or a mass delete, would all crowd into one end of the table.
 *
 * Adding or removing an entry needs the partition's lock exclusively.  Nothing here raises an
 * error.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "utils/memutils.h"

#include "store/memory/partition.h"

#define FULL_PERCENT 85
#define CHURNING_FULL_PERCENT 75
#define GROWTH_PERCENT 30
#define SPARSE_PERCENT 20

#define DIRECTORY_BYTES (sizeof(SweepHint) + sizeof(ArenaRef)) /* for each chunk */

/* A partition that evicts stays full, and its searches mostly fail, which is slow in full slots. */
static inline uint32
capacity(const Partition *partition, uint32 nchunks)
{
	bool churns = partition->cold.any && partition->cold.evictions > 0;

	return (uint32) ((uint64) nchunks * CHUNK_ENTRIES *
					 (churns ? CHURNING_FULL_PERCENT : FULL_PERCENT) / 100);
}

/* The sizes form one fixed series, so a store that is loaded again is no larger than it was. */
static uint32
chunks_for(const Partition *partition, uint32 nentries)
{
	uint32 nchunks = 0;

	while (capacity(partition, nchunks) < nentries)
		nchunks += Max(nchunks * GROWTH_PERCENT / 100, 1);
	return nchunks;
}

uint64
partition_bytes(const Partition *partition)
{
	return (uint64) partition->nchunks * ARENA_CHUNK_BYTES +
		   partition->directory_chunks * DIRECTORY_BYTES + partition->image_bytes +
		   partition->cold.filter_bytes;
}

/* About how much of that no transaction holds.  Neither of the two needs the lock. */
uint64
partition_evictable_bytes(const Partition *partition)
{
	uint32 nentries = partition->nentries;
	uint32 nheld = partition->nheld;

	if (nheld >= nentries)
		return partition->cold.filter_bytes;
	return partition_bytes(partition) / nentries * (nentries - nheld);
}

static void
free_chunks(Partition *partition, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		arena_free(arena_deref(partition_chunks(partition)[i]), ARENA_CHUNK_BYTES);
	if (partition->hints != NULL)
		arena_free(partition->hints, partition->directory_chunks * DIRECTORY_BYTES);
}

/* Frees the slots, but not the images that their entries point to. */
void
partition_free(Partition *partition)
{
	free_chunks(partition, partition->nchunks);
}

static void
clear_chunk(Partition *partition, uint32 chunk)
{
	memset(arena_deref(partition_chunks(partition)[chunk]), 0, ARENA_CHUNK_BYTES);
	partition->hints[chunk] = EMPTY_HINT;
}

static bool
allocate_chunks(Partition *partition)
{
	if (!arena_may_fit((uint64) partition->nchunks * ARENA_CHUNK_BYTES) ||
		(partition->hints = arena_alloc_rare(partition->nchunks * DIRECTORY_BYTES)) == NULL)
		return false;
	partition->directory_chunks = partition->nchunks;
	for (uint32 i = 0; i < partition->nchunks; i++)
	{
		Entry *chunk = arena_alloc(ARENA_CHUNK_BYTES);

		if (chunk == NULL)
		{
			arena_note_full();
			free_chunks(partition, i);
			return false;
		}
		partition_chunks(partition)[i] = arena_ref(chunk);
		clear_chunk(partition, i);
	}
	return true;
}

static uint32
new_multiplier(uint32 nchunks)
{
	return nchunks > 1 ? pg_prng_uint32(&pg_global_prng_state) | 1 : 1;
}

static inline uint32
first_unused(const Partition *partition, uint32 hash)
{
	uint32 slot = partition_home(partition, hash);

	while (partition_entry(partition, slot)->used)
		slot = partition_next(partition, slot);
	return slot;
}

static inline void
place(Partition *partition, uint32 slot, const Entry *entry)
{
	Entry *placed = partition_entry(partition, slot);

	*placed = *entry;
	partition_note(partition, slot, placed);
}

/* Returns false, having changed nothing, if the arena is full. */
static bool
grow(Partition *partition, uint32 nchunks)
{
	Partition new = {.nchunks = nchunks, .multiplier = new_multiplier(nchunks), .hint = EMPTY_HINT};

	if (!allocate_chunks(&new))
		return false;
	for (uint32 slot = 0; slot < partition_slots(partition); slot++)
	{
		const Entry *entry = partition_entry(partition, slot);

		if (entry->used)
			place(&new, first_unused(&new, entry->hash), entry);
	}

	partition_free(partition);
	partition->nchunks = nchunks;
	partition->multiplier = new.multiplier;
	partition->directory_chunks = nchunks;
	partition->hints = new.hints;
	partition->hint = new.hint;
	return true;
}

/* Frees all but the first "nchunks" chunks, and empties those. */
static void
keep_chunks(Partition *partition, uint32 nchunks)
{
	ArenaRef *chunks = partition_chunks(partition);

	for (uint32 i = nchunks; i < partition->nchunks; i++)
		arena_free(arena_deref(chunks[i]), ARENA_CHUNK_BYTES);
	partition->nchunks = nchunks;
	partition->multiplier = new_multiplier(nchunks);
	partition->hint = EMPTY_HINT;
	memmove(partition_chunks(partition), chunks, nchunks * sizeof(ArenaRef));
	for (uint32 i = 0; i < nchunks; i++)
		clear_chunk(partition, i);
	if (nchunks > 0)
		return;
	free_chunks(partition, 0);
	partition->hints = NULL;
	partition->directory_chunks = 0;
}

/*
 * Takes out the entries that "choose" picks, unless that is NULL, and frees the chunks that the
 * rest do not need.  The rest wait in local memory meanwhile, so this works in a full arena.
 * Returns false, having changed nothing, if local memory is full.
 */
bool
partition_shrink(Partition *partition, EntryChooser choose, void *arg)
{
	Entry *kept = MemoryContextAllocExtended(TopMemoryContext, partition->nentries * sizeof(Entry),
											 MCXT_ALLOC_HUGE | MCXT_ALLOC_NO_OOM);
	uint32 count = 0;
	uint32 nchunks;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (kept == NULL)
		return false;
	for (uint32 slot = 0; slot < partition_slots(partition); slot++)
	{
		Entry *entry = partition_entry(partition, slot);

		if (entry->used && (choose == NULL || !choose(arg, entry)))
			kept[count++] = *entry;
	}

	nchunks = chunks_for(partition, choose == NULL ? count * 3 / 2 : count);
	if (partition->nchunks > 0)
		keep_chunks(partition, Min(nchunks, partition->nchunks));
	partition->nentries = count;
	for (uint32 i = 0; i < count; i++)
		place(partition, first_unused(partition, kept[i].hash), &kept[i]);
	pfree(kept);
	return true;
}

/* Returns a new entry with only its hash set, or NULL if the arena is full. */
Entry *
partition_add(Partition *partition, uint32 hash)
{
	Entry *entry;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (partition->nentries >= capacity(partition, partition->nchunks) &&
		!grow(partition, chunks_for(partition, partition->nentries + 1)))
		return NULL;
	entry = partition_entry(partition, first_unused(partition, hash));
	*entry = (Entry){.hash = hash, .used = true};
	partition->nentries++;
	return entry;
}

/*
 * Removes the entry in slot "gap".  A search stops at an unused slot, so each later entry that a
 * search would then miss moves back into the gap, and leaves a new one.
 */
void
partition_remove(Partition *partition, uint32 gap)
{
	const Entry *entry;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	for (uint32 slot = partition_next(partition, gap);
		 (entry = partition_entry(partition, slot))->used; slot = partition_next(partition, slot))
	{
		uint32 home = partition_home(partition, entry->hash);

		if (gap < slot ? home <= gap || home > slot : home <= gap && home > slot)
		{
			place(partition, gap, entry);
			gap = slot;
		}
	}
	partition_entry(partition, gap)->used = false;
	partition->nentries--;

	if (partition->nentries == 0 ||
		(partition->nchunks > 1 &&
		 (uint64) partition->nentries * 100 < (uint64) partition_slots(partition) * SPARSE_PERCENT))
		partition_shrink(partition, NULL, NULL);
}
