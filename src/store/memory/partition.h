/*
 * partition.h
 *		One partition of a store's hash table: where its entries lie.
 */
#ifndef STREAM_STATE_PARTITION_H
#define STREAM_STATE_PARTITION_H

#include "access/transam.h"
#include "datatype/timestamp.h"
#include "storage/lwlock.h"

#include "store/memory/arena.h"

/* A key's hash is its partition's number followed by its entry's hash. */
#define PARTITION_BITS 6
#define ENTRY_HASH_BITS (32 - PARTITION_BITS)
#define CHUNK_ENTRIES 32

/* A time of clock_monotonic, in quarter seconds. */
typedef uint32 Tick;

#define TICK_USECS (USECS_PER_SEC / 4)

/*
 * A key and its last committed state.  A key is "held" while a transaction, its holder, has locked
 * it.  An entry with no state is a placeholder for a first write, and is always held.
 */
typedef struct Entry
{
	uint32 hash : ENTRY_HASH_BITS;
	uint32 used : 1;
	uint32 hinted : 1; /* do its chunk's hint and its partition's cover it? */
	uint32 exists : 1;
	uint32 key_isnull : 1;
	uint32 state_isnull : 1;
	TransactionId holder; /* the (sub)transaction that has locked the key, if any */
	union
	{
		uint32 held;  /* while held: the index in its holder's Writer.held */
		Tick touched; /* otherwise: when it was last held */
	};
	TransactionId writer; /* the transaction that wrote the state */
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

typedef struct Partition
{
	LWLock lock; /* needed for any change, and for any read that must be exact */
	uint32 nchunks;
	uint32 multiplier; /* scatters hashes over the slots */
	uint32 nentries;
	uint32 nkeys;		/* entries less placeholders */
	uint64 image_bytes; /* of their keys and states */
	SweepHint *hints;	/* one for each chunk, and then an ArenaRef to each */
	SweepHint hint;
} Partition;

extern Entry *partition_add(Partition *partition, uint32 hash);
extern void partition_remove(Partition *partition, uint32 gap);
extern void partition_free(Partition *partition);
extern uint64 partition_bytes(const Partition *partition);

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

/* Lowers the hints of an entry's chunk and partition to its times, unless it is held. */
static inline void
partition_note(Partition *partition, uint32 slot, Entry *entry)
{
	entry->hinted = !TransactionIdIsValid(entry->holder);
	if (!entry->hinted)
		return;
	partition_lower_hint(&partition->hints[slot / CHUNK_ENTRIES], entry->updated_at,
						 entry->touched);
	partition_lower_hint(&partition->hint, entry->updated_at, entry->touched);
}

#endif /* STREAM_STATE_PARTITION_H */
