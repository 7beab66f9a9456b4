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

#include "store/memory/partition.h"

#define FULL_PERCENT 85
#define GROWTH_PERCENT 30
#define SPARSE_PERCENT 20

#define CHUNK_BYTES (CHUNK_ENTRIES * sizeof(Entry))
#define DIRECTORY_BYTES (sizeof(SweepHint) + sizeof(ArenaRef)) /* for each chunk */

static inline uint32
capacity(uint32 nchunks)
{
	return (uint32) ((uint64) nchunks * CHUNK_ENTRIES * FULL_PERCENT / 100);
}

/* The sizes form one fixed series, so a store that is loaded again is no larger than it was. */
static uint32
chunks_for(uint32 nentries)
{
	uint32 nchunks = 0;

	while (capacity(nchunks) < nentries)
		nchunks += Max(nchunks * GROWTH_PERCENT / 100, 1);
	return nchunks;
}

uint64
partition_bytes(const Partition *partition)
{
	return partition->nchunks * (CHUNK_BYTES + DIRECTORY_BYTES) + partition->image_bytes;
}

static void
free_chunks(Partition *partition, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		arena_free(arena_deref(partition_chunks(partition)[i]), CHUNK_BYTES);
	if (partition->hints != NULL)
		arena_free(partition->hints, partition->nchunks * DIRECTORY_BYTES);
}

/* Frees the slots, but not the images that their entries point to. */
void
partition_free(Partition *partition)
{
	free_chunks(partition, partition->nchunks);
}

static bool
allocate_chunks(Partition *partition)
{
	if (partition->nchunks > 0 &&
		(partition->hints = arena_alloc(partition->nchunks * DIRECTORY_BYTES)) == NULL)
		return false;
	for (uint32 i = 0; i < partition->nchunks; i++)
	{
		Entry *chunk = arena_alloc(CHUNK_BYTES);

		if (chunk == NULL)
		{
			free_chunks(partition, i);
			return false;
		}
		memset(chunk, 0, CHUNK_BYTES);
		partition_chunks(partition)[i] = arena_ref(chunk);
		partition->hints[i] = EMPTY_HINT;
	}
	return true;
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
resize(Partition *partition, uint32 nchunks)
{
	Partition new = {.nchunks = nchunks, .multiplier = 1, .hint = EMPTY_HINT};

	if (!allocate_chunks(&new))
		return false;
	if (nchunks > 1)
		new.multiplier = pg_prng_uint32(&pg_global_prng_state) | 1;
	for (uint32 slot = 0; slot < partition_slots(partition); slot++)
	{
		const Entry *entry = partition_entry(partition, slot);

		if (entry->used)
			place(&new, first_unused(&new, entry->hash), entry);
	}

	partition_free(partition);
	partition->nchunks = nchunks;
	partition->multiplier = new.multiplier;
	partition->hints = new.hints;
	partition->hint = new.hint;
	return true;
}

/* Returns a new entry with only its hash set, or NULL if the arena is full. */
Entry *
partition_add(Partition *partition, uint32 hash)
{
	Entry *entry;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	if (partition->nentries >= capacity(partition->nchunks) &&
		!resize(partition, chunks_for(partition->nentries + 1)))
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
		resize(partition, chunks_for(partition->nentries * 3 / 2));
}
