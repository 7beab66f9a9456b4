/*
 * partition.h
 *		One partition of a store's hash table: where its entries lie.
 */
#ifndef STREAM_STATE_PARTITION_H
#define STREAM_STATE_PARTITION_H

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "storage/lwlock.h"

#include "store/memory/filter.h"

/* A key's hash is its partition's number followed by its entry's hash. */
#define PARTITION_BITS 6
#define ENTRY_HASH_BITS (32 - PARTITION_BITS)
#define CHUNK_ENTRIES ((uint32) (ARENA_CHUNK_BYTES / sizeof(Entry)))

/* A time of clock_monotonic, in quarter seconds. */
typedef uint32 Tick;

#define TICK_USECS (USECS_PER_SEC / 4)

#define MAX_TICK ((1U << 30) - 1)

/*
 * A count that a table advances whenever it needs to tell earlier releases of keys from later ones.
 * A transaction reads it after it has committed.  So a snapshot that is taken after the count has
 * been advanced sees the last write of every key that was released in an earlier epoch.
 */
typedef uint64 Epoch;

#define ENTRY_EPOCH_MASK ((1U << 30) - 1)

/*
 * A key and its last committed state, which may be that it has none.  A key is "held" while a
 * transaction, its holder, has locked it.
 *
 * An entry with no writer and no state is a placeholder, which only serves as the key's lock.
 */
typedef struct Entry
{
	uint32 hash : ENTRY_HASH_BITS;
	uint32 used : 1;
	uint32 hinted : 1; /* do its chunk's hint and its partition's cover it? */
	uint32 exists : 1;
	uint32 key_isnull : 1;
	uint32 state_isnull : 1;
	uint32 is_held : 1;
	union
	{
		TransactionId holder; /* while held: the (sub)transaction that has locked the key */
		struct
		{
			uint32 epoch : 30;	 /* otherwise: the low bits of the one in which it was released */
			uint32 due_soon : 1; /* was it read ahead for a sweep? */
			uint32 reused : 1;	 /* did it have its state before it was last held? */
		};
	};

	/* While held: the index in its holder's Writer.held.  Otherwise: the Tick when it last was. */
	uint32 index_or_tick : 30;
	uint32 known : 1; /* false for a placeholder whose key may have a state on disk */
	uint32 exact : 1; /* did "writer" write the state, rather than only merge it? */

	TransactionId writer; /* a snapshot that sees this transaction sees the state */
	TimestampTz updated_at;
	Datum state;
	Datum key;
} Entry;

/*
 * The earliest times among a group of entries, leaving out those that are held.  If even these are
 * not due, a sweep skips the group.  They may be too early, but never too late.
 */
typedef struct SweepHint
{
	TimestampTz updated_at;
	Tick touched;
} SweepHint;

#define EMPTY_HINT ((SweepHint){DT_NOEND, PG_UINT32_MAX})

/* The hint for entries of which nothing is known. */
#define UNKNOWN_HINT ((SweepHint){DT_NOBEGIN, 0})

/* What is known of a partition's cold keys, which have a state on disk but no entry. */
typedef struct ColdKeys
{
	bool any;		/* may there be some?  If not, the rest of this group is empty */
	Filter *filter; /* has them all; NULL if any key could be one */
	uint64 filter_bytes;
	SweepHint hint;

	/* The latest epoch and writer among the entries that have gone, evicted or removed. */
	Epoch gone_epoch;
	uint64 gone_xid;

	/* For cold.c. */
	uint64 evictions;
	SweepHint evicted;		 /* since the last survey began */
	bool filter_is_outgrown; /* only in a copy */
	bool overdue;			 /* did that survey leave some that were due? */
	int64 survey_after;		 /* by clock_monotonic */
} ColdKeys;

typedef struct Partition
{
	LWLock lock; /* needed for any change, and for any read that must be exact */
	uint32 nchunks;
	uint32 multiplier; /* scatters hashes over the slots */
	uint32 nentries;
	uint32 nkeys; /* entries that have a state */
	uint32 nheld;
	uint32 directory_chunks; /* for how many chunks "hints" was allocated */
	uint64 image_bytes;		 /* of their keys and states */
	SweepHint *hints;		 /* one for each chunk, and then an ArenaRef to each */
	SweepHint hint;
	ColdKeys cold;
} Partition;

/* Returns whether to take an entry out. */
typedef bool (*EntryChooser)(void *arg, Entry *entry);

extern Entry *partition_add(Partition *partition, uint32 hash);
extern void partition_remove(Partition *partition, uint32 gap);
extern bool partition_shrink(Partition *partition, EntryChooser choose, void *arg);
extern void partition_free(Partition *partition);
extern uint64 partition_bytes(const Partition *partition);
extern uint64 partition_evictable_bytes(const Partition *partition);

static inline uint32
partition_slots(const Partition *partition)
{
	return partition->nchunks * CHUNK_ENTRIES;
}

static inline ArenaRef *
partition_chunks(const Partition *partition)
{
	return (ArenaRef *) (partition->hints + partition->nchunks);
}

/* Entries move whenever one is added or removed. */
static inline Entry *
partition_entry(const Partition *partition, uint32 slot)
{
	return (Entry *) arena_deref(partition_chunks(partition)[slot / CHUNK_ENTRIES]) +
		   slot % CHUNK_ENTRIES;
}

/* An entry is at its hash's home slot or after it, with no unused slot between. */
static inline uint32
partition_home(const Partition *partition, uint32 hash)
{
	return (uint32) ((uint64) ((hash << PARTITION_BITS) * partition->multiplier) *
						 partition_slots(partition) >>
					 32);
}

static inline uint32
partition_next(const Partition *partition, uint32 slot)
{
	return slot + 1 == partition_slots(partition) ? 0 : slot + 1;
}

static inline void
partition_lower_hint(SweepHint *hint, TimestampTz updated_at, Tick touched)
{
	if (updated_at < hint->updated_at)
		hint->updated_at = updated_at;
	if (touched < hint->touched)
		hint->touched = touched;
}

/* Lowers the hints of an entry's chunk and partition to its times, unless it is held or empty. */
static inline void
partition_note(Partition *partition, uint32 slot, Entry *entry)
{
	entry->hinted = !entry->is_held && entry->exists;
	if (!entry->hinted)
		return;
	partition_lower_hint(&partition->hints[slot / CHUNK_ENTRIES], entry->updated_at,
						 entry->index_or_tick);
	partition_lower_hint(&partition->hint, entry->updated_at, entry->index_or_tick);
}

#endif /* STREAM_STATE_PARTITION_H */
