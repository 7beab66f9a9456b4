/*
 * keytable.h
 *		One store's keys in shared memory.
 */
#ifndef STREAM_STATE_KEYTABLE_H
#define STREAM_STATE_KEYTABLE_H

#include "lib/ilist.h"
#include "port/atomics.h"

#include "common/clock.h"
#include "store/memory/packed.h"
#include "store/memory/partition.h"

#define TABLE_PARTITIONS (1 << PARTITION_BITS)
#define PREFETCH_DISTANCE 8 /* how many keys ahead a loop over keys prefetches */

/* A loaded store: the hash table of its keys, and what its users share besides. */
typedef struct KeyTable
{
	Partition partitions[TABLE_PARTITIONS];
	PackingTypes types;
	bool key_by_value;
	bool state_by_value;
	bool event_clock;
	bool converted; /* is its changelog known to need no conversion?  Set without a lock */
	Tick loaded_at;

	pg_atomic_uint64 nkeys; /* that have a committed state, cold ones too */
	pg_atomic_uint64 last_sequence;
	pg_atomic_uint64 epoch;
	pg_atomic_uint64 flushed_epoch; /* what was released in earlier epochs is in the runs */
	pg_atomic_uint64 rejected;		/* commits that have set a rejected state aside */
	pg_atomic_uint64 retried;		/* "rejected" when the changelog last held no rejected state */

	/* Estimates, by which background work is planned. */
	pg_atomic_uint64 tail_commits;
	pg_atomic_uint64 tail_weight;
	pg_atomic_uint64 dead_bytes; /* since the changelog was last vacuumed */
	pg_atomic_uint64 run_bytes;
	pg_atomic_uint32 nruns;
	bool merge_is_due; /* these four change under the store's lock for merging */
	bool merges_eagerly;
	bool merges_copy;
	uint64 misses_at_flush;

	/* For reclaim.c.  These are only advice, and are read and written without a lock. */
	Tick used_at;
	Tick over_share_at; /* when it was last found to be the table to evict from */
	uint64 bytes_then;

	/* For notify.c. */
	Oid relid;
	pg_atomic_uint32 notified;

	/* On event time: the latest deadline of a state that the worker has ended. */
	pg_atomic_uint64 ended_through;

	LWLock lock; /* protects the rest, once the table has been loaded */
	TimestampTz latest_event;
	TimestampTz graced_event; /* the latest event time as it was "grace" ago, or earlier */
	dlist_head prepared;	  /* see prepared.c */
} KeyTable;

/* A copy of an Entry, taken under its partition's lock. */
typedef struct EntryCopy
{
	PackedRow row;
	Datum identity; /* the key's Datum in the arena, for comparison only */
	TransactionId writer;
	TransactionId holder; /* invalid if it is not held */
	uint32 index_or_tick;
	bool known;
	bool exact;

	/* Those of its partition's ColdKeys. */
	Epoch gone_epoch;
	uint64 gone_xid;
} EntryCopy;

/* What an entry records when it is released or admitted. */
typedef struct Stamp
{
	Epoch epoch;
	Tick now;
	TransactionId writer; /* of a new state */
	bool exact;
} Stamp;

/* Which states a sweep takes. */
typedef struct SweepRule
{
	int64 ttl;
	TimestampTz now;
	Tick touched_before;
} SweepRule;

typedef enum Admission
{
	ADMITTED, /* or it had an entry with its state already */
	ADMISSION_STALE,
	ADMISSION_FULL
} Admission;

typedef struct TableSize
{
	uint64 keys; /* that have a state in memory */
	uint64 bytes;
	uint64 evictable_bytes;
	uint64 evictions;
} TableSize;

extern KeyTable *keytable_create(const Packing *packing, bool event_clock);
extern void keytable_destroy(KeyTable *table);
extern TableSize keytable_measure(const KeyTable *table);
extern TimestampTz keytable_latest_event(KeyTable *table);
extern Tick keytable_tick(int64 ago);
extern Stamp keytable_stamp(KeyTable *table, TransactionId writer);

extern bool keytable_share_state(const KeyTable *table, PackedState *state);
extern void keytable_free_state(const KeyTable *table, const PackedState *state);

extern void keytable_prefetch(KeyTable *table, uint32 hash);
extern bool keytable_claim(KeyTable *table, const Packing *packing, const PackedKey *key,
						   TransactionId xid, uint32 held, EntryCopy *before);
extern void keytable_release(KeyTable *table, const PackedKey *key, const PackedState *state,
							 const Stamp *stamp);
extern void keytable_release_to_disk(KeyTable *table, const PackedKey *key,
									 const PackedState *state, const Stamp *stamp);
extern Admission keytable_admit(KeyTable *table, const Packing *packing, const PackedRow *row,
								const Stamp *stamp, bool due_soon);
extern void keytable_forget_entry(KeyTable *table, Partition *partition, Entry *entry);
extern void keytable_copy_key(KeyTable *table, const Packing *packing, const PackedKey *key,
							  EntryCopy *copy);

extern SweepHint keytable_hint(KeyTable *table, int number);
extern uint32 keytable_claim_due(KeyTable *table, int number, const SweepRule *rule,
								 TransactionId xid, uint32 first_held, EntryCopy *claimed,
								 uint32 room);

/* Starts a new epoch, and returns it.  Call before taking a snapshot that is to go with it. */
static inline Epoch
keytable_advance_epoch(KeyTable *table)
{
	return pg_atomic_add_fetch_u64(&table->epoch, 1);
}

/* How many epochs ago an entry that is not held was released, or fewer if that is very many. */
static inline uint32
keytable_age(KeyTable *table, const Entry *entry)
{
	return (uint32) (pg_atomic_read_u64(&table->epoch) - entry->epoch) & ENTRY_EPOCH_MASK;
}

static inline bool
keytable_is_due(const SweepRule *rule, TimestampTz updated_at, Tick touched)
{
	return clock_expired(updated_at, rule->ttl, rule->now) && touched < rule->touched_before;
}

/* The lowest hash of a partition, or for TABLE_PARTITIONS one past the highest of all. */
static inline uint64
keytable_first_hash(int number)
{
	return (uint64) number << ENTRY_HASH_BITS;
}

static inline int
keytable_partition_number(uint32 hash)
{
	return (int) (hash >> ENTRY_HASH_BITS);
}

#endif /* STREAM_STATE_KEYTABLE_H */
