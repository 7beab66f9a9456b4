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

#define VICTIMS_AT_ONCE 8
#define SLOTS_PER_VICTIM 12
#define SAMPLE_SIZE 63

/* If the victims are younger than this many epochs, then epochs are too long to tell them apart. */
#define MIN_VICTIM_AGE 8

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
	return age + 2;
}

/* Evicts the oldest entry in a few slots from "start" on.  Returns false if there is none. */
static bool
evict_one(KeyTable *table, Partition *partition, uint32 start)
{
	uint32 best_slot = 0;
	uint32 best_rank = 0;
	uint32 slot = start;

	for (int n = 0; n < SLOTS_PER_VICTIM; n++, slot = partition_next(partition, slot))
	{
		uint32 rank = rank_entry(table, partition_entry(partition, slot));

		if (rank > best_rank)
		{
			best_rank = rank;
			best_slot = slot;
		}
	}
	if (best_rank == 0)
		return false;
	if (best_rank > 1 && best_rank < MIN_VICTIM_AGE)
		keytable_advance_epoch(table);
	keytable_forget_entry(table, partition, partition_entry(partition, best_slot));
	partition_remove(partition, best_slot);
	return true;
}

/*
 * Evicts a few entries near the home of "hash", which makes room for as many like them.  Returns
 * false if it found none.
 */
bool
evict_near(KeyTable *table, uint32 hash)
{
	Partition *partition = &table->partitions[keytable_partition_number(hash)];
	bool any = false;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	for (uint32 n = 0; n < VICTIMS_AT_ONCE && n * CHUNK_ENTRIES < partition_slots(partition); n++)
		any |= evict_one(table, partition,
						 (partition_home(partition, hash) + n * SLOTS_PER_VICTIM) %
							 partition_slots(partition));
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
