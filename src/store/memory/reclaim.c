/*
 * reclaim.c
 *		Making room in the arena, at the expense of the store that can best spare it.
 *
 * That is the store that has the most memory, so one that is flooded with new keys soon evicts only
 * its own.  A store that nobody has used for a while counts as larger than it is.
 *
 * Whoever fails to allocate calls one of these and tries again.  Fragmentation only makes that take
 * more rounds, since in the end all is freed that no transaction holds.  The caller has no LWLock.
 * Nothing here raises an error.
 */
#include "postgres.h"

#include "store/memory/evict.h"
#include "store/memory/reclaim.h"
#include "store/memory/registry.h"

/* Each such time without use adds a store's size to its claim to be evicted from. */
#define IDLE_TICKS ((double) USECS_PER_MINUTE / TICK_USECS)

/* The store that needs room goes first unless another is this much larger, so that two settle. */
#define SHARE_TOLERANCE 1.25

/* So many attempts of one allocation evict single entries.  Later ones shrink partitions. */
#define NEAR_ATTEMPTS 2

/* A state is left on disk if it is a larger part of the arena, or takes more attempts. */
#define MAX_STATE_FRACTION 8
#define MAX_STATE_ATTEMPTS 6

typedef struct Choice
{
	const KeyTable *in_need;
	Tick now;
	KeyTable *victim;
	double score;
} Choice;

static void
consider_table(void *arg, KeyTable *table)
{
	Choice *choice = arg;
	double idle = Max((double) choice->now - table->used_at, 0);
	double score = (double) keytable_measure(table).evictable_bytes *
				   (table == choice->in_need ? SHARE_TOLERANCE : 1 + idle / IDLE_TICKS);

	if (score > choice->score)
	{
		choice->victim = table;
		choice->score = score;
	}
}

/*
 * Replaces entries within a key's partition, if its table has lately been the one to evict from.  A
 * partition that is well below the others grows at their expense instead.
 */
static bool
replace_own_entries(KeyTable *table, uint32 hash)
{
	const Partition *partition = &table->partitions[keytable_partition_number(hash)];

	return table->over_share_at == keytable_tick(0) &&
		   partition_bytes(partition) >= table->bytes_then / TABLE_PARTITIONS * 2 / 3 &&
		   evict_near(table, hash);
}

/* Shrinks the best victim, unless that is "in_need" and "near" allows it a cheaper way. */
static bool
reclaim_from_largest(KeyTable *in_need, uint32 hash, bool near)
{
	Choice choice = {in_need, keytable_tick(0)};
	bool any;

	arena_forget_full();
	registry_lock_tables(consider_table, &choice);
	any = choice.victim != NULL;
	if (any && choice.victim == in_need)
	{
		in_need->over_share_at = choice.now;
		in_need->bytes_then = keytable_measure(in_need).bytes - sizeof(KeyTable);
	}

	/* If this frees nothing, another process has just done it, and the caller can look again. */
	if (any && !(near && choice.victim == in_need && replace_own_entries(in_need, hash)))
		evict_some(choice.victim);
	registry_unlock();
	return any;
}

/* Frees some memory.  Returns false if there is none to free. */
bool
reclaim_any(void)
{
	return reclaim_from_largest(NULL, 0, false);
}

/* Likewise, for a key or a state that has not fitted.  "attempt" counts from 0. */
bool
reclaim_for_key(KeyTable *table, uint32 hash, int attempt)
{
	bool near = attempt < NEAR_ATTEMPTS;

	if (near && replace_own_entries(table, hash))
		return true;

	/* The memory may be there already, if another process has just freed the last of it. */
	return reclaim_from_largest(table, hash, near) || near;
}

/* Moves a state's image into the arena, if that can be done at a fair price. */
bool
reclaim_share_state(KeyTable *table, uint32 hash, PackedState *state)
{
	if (state->exists && !table->state_by_value &&
		packed_image_size(state->datum) > arena_size() / MAX_STATE_FRACTION)
		return false;
	for (int attempt = 0; !keytable_share_state(table, state); attempt++)
	{
		if (attempt == MAX_STATE_ATTEMPTS || !reclaim_for_key(table, hash, attempt))
			return false;
	}
	return true;
}

static void
add_evictable(void *total, KeyTable *table)
{
	*(uint64 *) total += keytable_measure(table).evictable_bytes;
}

/* About how much of the arena cannot be reclaimed. */
uint64
reclaim_held_bytes(void)
{
	uint64 evictable = 0;
	uint64 used;

	registry_lock_tables(add_evictable, &evictable);
	registry_unlock();
	used = arena_used();
	return used - Min(used, evictable);
}
