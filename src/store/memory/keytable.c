/*
 * keytable.c
 *		One store's keys in shared memory.
 *
 * A hash table in partitions, each with its own lock, so that growing it stops only one partition's
 * users.  dshash would resize all at once, take two cache misses and more memory for each key, and
 * call a type's equality under its lock.
 *
 * Entries move, but the images of their keys and states do not.  Only a key's holder frees those,
 * so it may use them without a lock.  At most one partition lock is held at a time, and only the
 * arena's locks are taken under it.
 */
#include "postgres.h"

#include "common/clock.h"
#include "store/memory/keytable.h"

#define PREFETCH_LINES 3
#define CACHE_LINE 64

static inline Partition *
partition_of(KeyTable *table, uint32 hash)
{
	return &table->partitions[keytable_partition_number(hash)];
}

static inline uint32
entry_hash(uint32 hash)
{
	return hash & ((1U << ENTRY_HASH_BITS) - 1);
}

static inline PackedKey
entry_key(const KeyTable *table, const Partition *partition, const Entry *entry)
{
	return (PackedKey){.datum = entry->key,
					   .hash = (uint32) (partition - table->partitions) << ENTRY_HASH_BITS |
							   entry->hash,
					   .isnull = entry->key_isnull};
}

static inline PackedState
entry_state(const Entry *entry)
{
	return (PackedState){.datum = entry->state,
						 .updated_at = entry->updated_at,
						 .exists = entry->exists,
						 .isnull = entry->state_isnull};
}

/* Copies an entry.  The copy still points to the images in the arena. */
static inline void
copy_entry(const KeyTable *table, const Partition *partition, const Entry *entry, EntryCopy *copy)
{
	copy->row.key = entry_key(table, partition, entry);
	copy->row.state = entry_state(entry);
	copy->identity = entry->key;
	copy->writer = entry->writer;
	copy->holder = entry->holder;
	copy->held = entry->held;
}

static inline Size
key_size(const KeyTable *table, Datum key)
{
	return table->key_by_value ? 0 : packed_image_size(key);
}

static inline Size
state_size(const KeyTable *table, const PackedState *state)
{
	return state->exists && !table->state_by_value ? packed_image_size(state->datum) : 0;
}

/* Moves an image, if there is one, into the arena.  Returns false if that is full. */
static inline bool
share_image(Datum *datum, Size size)
{
	void *image;

	if (size == 0)
		return true;
	if ((image = arena_alloc(size)) == NULL)
		return false;
	*datum = PointerGetDatum(memcpy(image, DatumGetPointer(*datum), size));
	return true;
}

static inline void
free_image(Datum datum, Size size)
{
	if (size > 0)
		arena_free(DatumGetPointer(datum), size);
}

/* Moves a state's image into the arena.  Returns false if that is full. */
bool
keytable_share_state(const KeyTable *table, PackedState *state)
{
	return share_image(&state->datum, state_size(table, state));
}

void
keytable_free_state(const KeyTable *table, const PackedState *state)
{
	free_image(state->datum, state_size(table, state));
}

/*
 * Starts fetching a key's home slot, and the next few, where it most likely is.  Takes no lock: in
 * a race with a resize it reads some other part of the arena, and fetches the wrong place.
 */
void
keytable_prefetch(KeyTable *table, uint32 hash)
{
	const volatile Partition *shared = partition_of(table, hash);
	Partition seen;
	const char *home;

	seen.nchunks = shared->nchunks;
	seen.multiplier = shared->multiplier;
	seen.hints = shared->hints;
	if (seen.nchunks == 0 || seen.hints == NULL ||
		!arena_reaches(partition_chunks(&seen) + seen.nchunks))
		return;
	home = (const char *) partition_entry(&seen, partition_home(&seen, hash));
	for (Size offset = 0; offset < (Size) PREFETCH_LINES * CACHE_LINE; offset += CACHE_LINE)
		__builtin_prefetch(home + offset);
}

/* Adds a placeholder.  Returns NULL if the arena is full. */
static Entry *
add_entry(KeyTable *table, Partition *partition, const PackedKey *key)
{
	Size size = key_size(table, key->datum);
	Datum datum = key->datum;
	Entry *entry;

	if (!share_image(&datum, size))
		return NULL;
	if ((entry = partition_add(partition, entry_hash(key->hash))) == NULL)
	{
		free_image(datum, size);
		return NULL;
	}
	entry->key = datum;
	entry->key_isnull = key->isnull;
	partition->image_bytes += size;
	return entry;
}

/* The entry takes over the state's image, and frees its old one. */
static inline void
set_state(KeyTable *table, Partition *partition, Entry *entry, const PackedState *state,
		  TransactionId writer)
{
	PackedState old = entry_state(entry);

	partition->nkeys += (int) state->exists - (int) old.exists;
	partition->image_bytes += state_size(table, state) - state_size(table, &old);
	keytable_free_state(table, &old);
	if (state->updated_at < old.updated_at)
		entry->hinted = false;
	entry->state = state->datum;
	entry->updated_at = state->updated_at;
	entry->exists = state->exists;
	entry->state_isnull = state->isnull;
	entry->writer = writer;
}

/*
 * Unlocks the entry that has exactly this key Datum, after giving it "state" unless that is NULL.
 * An entry that is left with no state is removed.
 */
static inline void
release_entry(KeyTable *table, Partition *partition, const PackedKey *key, const PackedState *state,
			  TransactionId writer, Tick now)
{
	uint32 slot = partition_home(partition, key->hash);
	Entry *entry;

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	while ((entry = partition_entry(partition, slot))->key != key->datum ||
		   entry->key_isnull != key->isnull)
		slot = partition_next(partition, slot);
	Assert(entry->used);

	if (state != NULL)
		set_state(table, partition, entry, state, writer);
	entry->holder = InvalidTransactionId;
	entry->touched = now;
	if (!entry->exists)
	{
		Size size = key_size(table, entry->key);

		partition->image_bytes -= size;
		free_image(entry->key, size);
		partition_remove(partition, slot);
	}
	else if (!entry->hinted)
		partition_note(partition, slot, entry);
}

static bool
is_listed(const KeyTable *table, List *keys, const PackedKey *key)
{
	ListCell *cell;

	foreach(cell, keys)
	{
		if (packed_keys_identical(table->key_by_value, lfirst(cell), key))
			return true;
	}
	return false;
}

/*
 * Returns the entry whose key has the same bytes, or NULL.  In that case "candidate" is an entry
 * with the same hash whose key is not in the list "different", if there is one.
 */
static inline Entry *
find_identical(const KeyTable *table, const Partition *partition, const PackedKey *key,
			   List *different, Entry **candidate)
{
	Entry *entry;

	Assert(LWLockHeldByMe(unconstify(LWLock *, &partition->lock)));
	*candidate = NULL;
	if (partition->nchunks == 0)
		return NULL;
	for (uint32 slot = partition_home(partition, key->hash);
		 (entry = partition_entry(partition, slot))->used; slot = partition_next(partition, slot))
	{
		PackedKey its;

		if (entry->hash != entry_hash(key->hash))
			continue;
		if (!table->state_by_value)
			__builtin_prefetch(DatumGetPointer(entry->state));
		its = entry_key(table, partition, entry);
		if (packed_keys_identical(table->key_by_value, &its, key))
			return entry;
		if (!is_listed(table, different, &its))
			*candidate = entry;
	}
	return NULL;
}

/*
 * Locks the key's partition and returns the key's entry, or NULL.
 *
 * Keys such as 1.0 and 1.00 are equal but not identical, and only their type can say so.  Each
 * candidate is copied out and compared with the lock released; if it is equal, the search starts
 * again for the candidate's bytes.
 */
static inline Entry *
lock_and_find(KeyTable *table, const Packing *packing, const PackedKey *key, LWLockMode mode)
{
	Partition *partition = partition_of(table, key->hash);
	List *different = NIL;

	for (;;)
	{
		Entry *candidate;
		Entry *entry;
		PackedKey *other;

		LWLockAcquire(&partition->lock, mode);
		entry = find_identical(table, partition, key, different, &candidate);
		if (entry != NULL || candidate == NULL || packing->bitwise)
			return entry;

		other = palloc(sizeof(PackedKey));
		*other = entry_key(table, partition, candidate);
		if (!table->key_by_value)
			other->datum = packed_copy_image(other->datum);
		LWLockRelease(&partition->lock);

		if (packed_keys_equal(packing, other, key))
			key = other;
		else
			different = lappend(different, other);
	}
}

/* Returns NULL if the arena is full. */
KeyTable *
keytable_create(const Packing *packing, bool event_clock)
{
	KeyTable *table = arena_alloc(sizeof(KeyTable));

	if (table == NULL)
		return NULL;
	memset(table, 0, sizeof(KeyTable));
	for (int i = 0; i < TABLE_PARTITIONS; i++)
	{
		LWLockInitialize(&table->partitions[i].lock, arena_tranche());
		table->partitions[i].hint = EMPTY_HINT;
	}
	table->types = packing->types;
	table->key_by_value = packing->key_by_value;
	table->state_by_value = packing->state_by_value;
	table->event_clock = event_clock;
	pg_atomic_init_u64(&table->last_sequence, 0);
	pg_atomic_init_u64(&table->changelog_bytes, 0);
	pg_atomic_init_u64(&table->rejected, 0);
	pg_atomic_init_u64(&table->retried, 0);
	pg_atomic_init_u32(&table->notified, 0);
	LWLockInitialize(&table->lock, arena_tranche());
	table->latest_event = DT_NOBEGIN;
	dlist_init(&table->prepared);
	return table;
}

/* Frees a table that nobody can reach, and that has no prepared transactions.  Cannot fail. */
void
keytable_destroy(KeyTable *table)
{
	Assert(dlist_is_empty(&table->prepared));
	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		Partition *partition = &table->partitions[number];

		for (uint32 slot = 0; partition->image_bytes > 0 && slot < partition_slots(partition);
			 slot++)
		{
			const Entry *entry = partition_entry(partition, slot);
			PackedState state = entry_state(entry);

			if (!entry->used)
				continue;
			keytable_free_state(table, &state);
			free_image(entry->key, key_size(table, entry->key));
		}
		partition_free(partition);
	}
	arena_free(table, sizeof(KeyTable));
}

/* Takes no lock, so under concurrent writes the figures are approximate. */
void
keytable_measure(const KeyTable *table, uint64 *keys, uint64 *bytes)
{
	*keys = 0;
	*bytes = sizeof(KeyTable);
	for (int i = 0; i < TABLE_PARTITIONS; i++)
	{
		*keys += table->partitions[i].nkeys;
		*bytes += partition_bytes(&table->partitions[i]);
	}
}

/* The latest event time that has been committed, or DT_NOBEGIN. */
TimestampTz
keytable_latest_event(KeyTable *table)
{
	TimestampTz latest;

	LWLockAcquire(&table->lock, LW_SHARED);
	latest = table->latest_event;
	LWLockRelease(&table->lock);
	return latest;
}

/* The tick of the moment that was "ago" microseconds before now. */
Tick
keytable_tick(int64 ago)
{
	int64 ticks = clock_elapsed(ago, clock_monotonic()) / TICK_USECS;

	return (Tick) Min(Max(ticks, 0), (int64) PG_UINT32_MAX - 1);
}

/*
 * Finds or makes the key's entry and copies it to "before".  If nobody holds it, "xid" now does,
 * with the index "held".  Only the holder may use the images in "before".  Returns false if the
 * arena is full.
 */
bool
keytable_claim(KeyTable *table, const Packing *packing, const PackedKey *key, TransactionId xid,
			   uint32 held, EntryCopy *before)
{
	Partition *partition = partition_of(table, key->hash);
	Entry *entry = lock_and_find(table, packing, key, LW_EXCLUSIVE);

	if (entry == NULL)
		entry = add_entry(table, partition, key);
	if (entry != NULL)
	{
		copy_entry(table, partition, entry, before);
		if (!TransactionIdIsValid(entry->holder))
		{
			entry->holder = xid;
			entry->held = held;
		}
	}
	LWLockRelease(&partition->lock);
	return entry != NULL;
}

/*
 * Unlocks a key, which must be the PackedKey that keytable_claim copied out.  Unless "state" is
 * NULL, it becomes the committed state; its image must be in the arena.  Cannot fail.
 */
void
keytable_release(KeyTable *table, const PackedKey *key, const PackedState *state,
				 TransactionId writer, Tick now)
{
	Partition *partition = partition_of(table, key->hash);

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	release_entry(table, partition, key, state, writer, now);
	LWLockRelease(&partition->lock);
}

static bool
load_row(KeyTable *table, const Packing *packing, const PackedRow *row, TransactionId writer,
		 Tick now)
{
	Partition *partition = partition_of(table, row->key.hash);
	Entry *entry = lock_and_find(table, packing, &row->key, LW_EXCLUSIVE);
	PackedState state = row->state;
	bool fits;

	if (entry == NULL)
		entry = add_entry(table, partition, &row->key);
	fits = entry != NULL && keytable_share_state(table, &state);
	if (fits)
	{
		PackedKey key = entry_key(table, partition, entry);

		release_entry(table, partition, &key, &state, writer, now);
	}
	LWLockRelease(&partition->lock);
	return fits;
}

/* Sets or removes keys in a table that is being loaded.  Returns false if the arena is full. */
bool
keytable_load(KeyTable *table, const Packing *packing, const PackedRow *rows, int nrows,
			  TransactionId writer, Tick now)
{
	for (int i = 0; i < nrows; i++)
	{
		if (i + PREFETCH_DISTANCE < nrows)
			keytable_prefetch(table, rows[i + PREFETCH_DISTANCE].key.hash);
		if (!load_row(table, packing, &rows[i], writer, now))
			return false;
	}
	return true;
}

/* Copies one key's entry, with its images.  Returns false if it has none. */
bool
keytable_copy_key(KeyTable *table, const Packing *packing, const PackedKey *key, EntryCopy *copy)
{
	Partition *partition = partition_of(table, key->hash);
	Entry *entry = lock_and_find(table, packing, key, LW_SHARED);

	if (entry != NULL)
	{
		copy_entry(table, partition, entry, copy);
		packed_detach_row(packing, &copy->row);
	}
	LWLockRelease(&partition->lock);
	return entry != NULL;
}

/* Copies all the entries of one partition, with their images. */
EntryCopy *
keytable_copy_partition(KeyTable *table, const Packing *packing, int number, uint32 *count)
{
	Partition *partition = &table->partitions[number];
	EntryCopy *entries;
	uint32 taken = 0;

	LWLockAcquire(&partition->lock, LW_SHARED);
	entries = palloc_extended(partition->nentries * sizeof(EntryCopy), MCXT_ALLOC_HUGE);

	/*
	 * The copy of an unused slot is overwritten by the next, which spares a branch that is hard to
	 * predict.
	 */
	for (uint32 slot = 0; taken < partition->nentries; slot++)
	{
		const Entry *entry = partition_entry(partition, slot);

		copy_entry(table, partition, entry, &entries[taken]);
		taken += entry->used;
	}
	for (uint32 i = 0; partition->image_bytes > 0 && i < taken; i++)
		packed_detach_row(packing, &entries[i].row);
	*count = taken;
	LWLockRelease(&partition->lock);
	return entries;
}

static inline bool
is_due(const SweepRule *rule, TimestampTz updated_at, Tick touched)
{
	return clock_expired(updated_at, rule->ttl, rule->now) && touched < rule->touched_before;
}

/* The hint that covers a whole partition. */
SweepHint
keytable_hint(KeyTable *table, int number)
{
	Partition *partition = &table->partitions[number];
	SweepHint hint;

	LWLockAcquire(&partition->lock, LW_SHARED);
	hint = partition->hint;
	LWLockRelease(&partition->lock);
	return hint;
}

/*
 * Locks for "xid" up to "room" entries that are due and not held, with indexes from "first_held"
 * on, and returns how many.  Recomputes the hints of the chunks that it looks into.
 */
uint32
keytable_claim_due(KeyTable *table, int number, const SweepRule *rule, TransactionId xid,
				   uint32 first_held, EntryCopy *claimed, uint32 room)
{
	Partition *partition = &table->partitions[number];
	uint32 count = 0;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	partition->hint = EMPTY_HINT;
	for (uint32 chunk = 0; chunk < partition->nchunks; chunk++)
	{
		SweepHint *hint = &partition->hints[chunk];

		if (count == room || !is_due(rule, hint->updated_at, hint->touched))
		{
			partition_lower_hint(&partition->hint, hint->updated_at, hint->touched);
			continue;
		}
		*hint = EMPTY_HINT;
		for (uint32 slot = chunk * CHUNK_ENTRIES; slot < (chunk + 1) * CHUNK_ENTRIES; slot++)
		{
			Entry *entry = partition_entry(partition, slot);

			if (!entry->used)
				continue;
			if (count < room && !TransactionIdIsValid(entry->holder) &&
				is_due(rule, entry->updated_at, entry->touched))
			{
				entry->holder = xid;
				entry->held = first_held + count;
				copy_entry(table, partition, entry, &claimed[count++]);
			}
			partition_note(partition, slot, entry);
		}
	}
	LWLockRelease(&partition->lock);
	return count;
}
