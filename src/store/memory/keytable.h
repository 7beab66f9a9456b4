/*
 * keytable.h
 *		One store's keys in shared memory.
 */
#ifndef STREAM_STATE_KEYTABLE_H
#define STREAM_STATE_KEYTABLE_H

#include "lib/ilist.h"
#include "port/atomics.h"

#include "store/memory/packed.h"
#include "store/memory/partition.h"

#define TABLE_PARTITIONS (1 << PARTITION_BITS)
#define TABLE_REMOVERS 16
#define PREFETCH_DISTANCE 8 /* how many keys ahead a loop over keys prefetches */

/*
 * A removed key leaves no entry, so a reader needs another way to know that its snapshot sees the
 * removal.  It sees every removal if it sees each transaction in "recent" and all whose IDs are at
 * most "floor".  visibility.c explains how the list is kept short.
 */
typedef struct Removers
{
	uint64 floor;
	uint64 tickets; /* how many removers have been added to "recent" */
	int nrecent;
	struct
	{
		uint64 xid;
		uint64 ticket; /* the value of "tickets" once this one was added */
	} recent[TABLE_REMOVERS];
} Removers;

/* A loaded store: the hash table of its keys, and what its users share besides. */
typedef struct KeyTable
{
	Partition partitions[TABLE_PARTITIONS];
	PackingTypes types;
	bool key_by_value;
	bool state_by_value;
	bool event_clock;

	pg_atomic_uint64 last_sequence;
	pg_atomic_uint64 changelog_bytes;
	pg_atomic_uint64 rejected; /* commits that have set a rejected state aside */
	pg_atomic_uint64 retried;  /* "rejected" when the changelog last held no rejected state */

	/* For notify.c. */
	Oid relid;
	pg_atomic_uint32 notified;

	LWLock lock; /* protects the rest, once the table has been loaded */
	TimestampTz latest_event;
	Removers removers;
	dlist_head prepared; /* see prepared.c */
} KeyTable;

/* A copy of an Entry, taken under its partition's lock. */
typedef struct EntryCopy
{
	PackedRow row;
	Datum identity; /* the key's Datum in the arena, for comparison only */
	TransactionId writer;
	TransactionId holder;
	uint32 held;
} EntryCopy;

/* Which states a sweep takes. */
typedef struct SweepRule
{
	int64 ttl;
	TimestampTz now;
	Tick touched_before;
} SweepRule;

extern KeyTable *keytable_create(const Packing *packing, bool event_clock);
extern void keytable_destroy(KeyTable *table);
extern void keytable_measure(const KeyTable *table, uint64 *keys, uint64 *bytes);
extern TimestampTz keytable_latest_event(KeyTable *table);
extern Tick keytable_tick(int64 ago);

extern bool keytable_share_state(const KeyTable *table, PackedState *state);
extern void keytable_free_state(const KeyTable *table, const PackedState *state);

extern void keytable_prefetch(KeyTable *table, uint32 hash);
extern bool keytable_claim(KeyTable *table, const Packing *packing, const PackedKey *key,
						   TransactionId xid, uint32 held, EntryCopy *before);
extern void keytable_release(KeyTable *table, const PackedKey *key, const PackedState *state,
							 TransactionId writer, Tick now);
extern bool keytable_load(KeyTable *table, const Packing *packing, const PackedRow *rows, int nrows,
						  TransactionId writer, Tick now);

extern bool keytable_copy_key(KeyTable *table, const Packing *packing, const PackedKey *key,
							  EntryCopy *copy);
extern EntryCopy *keytable_copy_partition(KeyTable *table, const Packing *packing, int number,
										  uint32 *count);

extern SweepHint keytable_hint(KeyTable *table, int number);
extern uint32 keytable_claim_due(KeyTable *table, int number, const SweepRule *rule,
								 TransactionId xid, uint32 first_held, EntryCopy *claimed,
								 uint32 room);

static inline int
keytable_partition_number(uint32 hash)
{
	return (int) (hash >> ENTRY_HASH_BITS);
}

#endif /* STREAM_STATE_KEYTABLE_H */
