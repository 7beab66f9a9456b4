/*
 * evict.c
 *		Choosing which of a table's entries to give up.
 *
 * Entries go roughly in the order of their last release, which is found by sampling.  Any entry
 * that is not held can go, since the changelog has every committed state.  Nothing here raises an
 * error.
 */
#include "postgres.h"

#include "store/memory/cold.h"
#include "store/memory/evict.h"

#define NEAR_SLOTS 128
#define ENTRIES_PER_VICTIM 12
#define SAMPLE_SIZE 63

/* A key that has not been used again since it came into memory ages this much faster. */
#define UNPROVEN_FACTOR 8

/* If the victims are younger than this many epochs, then epochs are too long to tell them apart. */
#define MIN_VICTIM_AGE 4

typedef struct Shrinking
{
	KeyTable *table;
	Partition *partition;
	uint32 min_rank;
	uint32 remaining;
} Shrinking;

/* The higher, the sooner an entry goes.  It is 0 for one that cannot. */
static inline uint32
rank_entry(KeyTable *table, const Entry *entry)
{
	uint32 age;

	if (!entry->used || entry->is_held)
		return 0;
	if (entry->due_soon)
		return 1;
	age = keytable_age(table, entry);

	/* Once its removal is in the runs, an entry with no state is of little use. */
	if (!entry->exists &&
		pg_atomic_read_u64(&table->epoch) - age < pg_atomic_read_u64(&table->flushed_epoch))
		return PG_UINT32_MAX;
	return (entry->reused ? age : Min(age, PG_INT32_MAX / UNPROVEN_FACTOR) * UNPROVEN_FACTOR) + 2;
}

static void
evict_slot(KeyTable *table, Partition *partition, uint32 slot)
{
	Entry *entry = partition_entry(partition, slot);

	if (!entry->due_soon && entry->exists && keytable_age(table, entry) < MIN_VICTIM_AGE)
		keytable_advance_epoch(table);
	keytable_forget_entry(table, partition, entry);
	partition_remove(partition, slot);
}

/*
 * Evicts a few entries near the home of "hash", which makes room for as many like them.  Returns
 * false if it found none.  It takes more where the slots are fuller, or else they would clog.
 */
bool
evict_near(KeyTable *table, uint32 hash)
{
	Partition *partition = &table->partitions[keytable_partition_number(hash)];
	uint32 nchunks;
	uint32 slot;
	uint32 best_slot = 0;
	uint32 best_rank = 0;
	uint32 seen = 0;
	bool any = false;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	nchunks = partition->nchunks;
	slot = partition_home(partition, hash);
	for (uint32 n = 0;
		 partition->nchunks == nchunks && n < Min(NEAR_SLOTS, partition_slots(partition)); n++)
	{
		const Entry *entry = partition_entry(partition, slot);
		uint32 rank = rank_entry(table, entry);

		if (rank > best_rank)
		{
			best_rank = rank;
			best_slot = slot;
		}
		seen += entry->used;
		slot = partition_next(partition, slot);
		if (seen >= ENTRIES_PER_VICTIM && best_rank > 0)
		{
			evict_slot(table, partition, best_slot);
			seen = best_rank = 0;
			any = true;
		}
	}
	LWLockRelease(&partition->lock);
	return any;
}

static int
compare_ranks(const void *a, const void *b)
{
	return (*(const uint32 *) a > *(const uint32 *) b) -
		   (*(const uint32 *) a < *(const uint32 *) b);
}

/* The rank that about a third of the entries that can go reach.  There must be one. */
static uint32
sample_rank(KeyTable *table, const Partition *partition)
{
	uint32 ranks[SAMPLE_SIZE];
	int count = 0;

	for (uint32 slot = 0; count < SAMPLE_SIZE && slot < partition_slots(partition); slot++)
	{
		ranks[count] = rank_entry(table, partition_entry(partition, slot));
		count += ranks[count] > 0;
	}
	Assert(count > 0);
	qsort(ranks, count, sizeof(uint32), compare_ranks);
	return ranks[count * 2 / 3];
}

static bool
choose_victim(void *arg, Entry *entry)
{
	Shrinking *shrinking = arg;

	if (shrinking->remaining == 0 || rank_entry(shrinking->table, entry) < shrinking->min_rank)
		return false;
	keytable_forget_entry(shrinking->table, shrinking->partition, entry);
	shrinking->remaining--;
	return true;
}

/* Evicts the oldest third of a partition, or all of it.  Returns false if it freed nothing. */
static bool
shrink_partition(KeyTable *table, Partition *partition, bool wholly)
{
	Shrinking shrinking = {table, partition, 1};
	bool any;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	shrinking.remaining = partition->nentries - partition->nheld;
	if (shrinking.remaining > 0 && !wholly)
	{
		shrinking.min_rank = sample_rank(table, partition);
		shrinking.remaining = shrinking.remaining / 3 + 1;
	}
	if (shrinking.remaining > 0)
		any = partition_shrink(partition, choose_victim, &shrinking);
	else
		any = cold_drop_filter(partition);
	LWLockRelease(&partition->lock);
	return any;
}

/* Frees some of a table's memory, from its largest partition. */
void
evict_some(KeyTable *table)
{
	Partition *largest = &table->partitions[0];

	for (int number = 1; number < TABLE_PARTITIONS; number++)
	{
		if (partition_evictable_bytes(&table->partitions[number]) >
			partition_evictable_bytes(largest))
			largest = &table->partitions[number];
	}
	shrink_partition(table, largest, false);
}

/* Frees all that it can. */
void
evict_all(KeyTable *table)
{
	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		while (shrink_partition(table, &table->partitions[number], true))
			continue;
	}
}
