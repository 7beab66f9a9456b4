/*
 * keytable.c
 *		One store's keys in shared memory.
 *
 * A hash table in partitions, each with its own lock, so that growing it stops only one partition's
 * users.  dshash would resize all at once, take two cache misses and more memory for each key, and
 * call a type's equality under its lock.
 *
 * The table is a cache: an entry that is not held can go at any time.  Its partition then notes
 * enough about it to tell later which missing keys have to be looked for on disk, and where.
 *
 * Entries move, but the images of their keys and states do not.  Those of a held key are changed
 * only by its holder, so it may use them without a lock.  At most one partition lock is held at a
 * time, and only the arena's locks and XidGenLock are taken under it.
 */
#include "postgres.h"

#include "store/memory/keytable.h"
#include "store/memory/visibility.h"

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
	copy->holder = entry->is_held ? entry->holder : InvalidTransactionId;
	copy->index_or_tick = entry->index_or_tick;
	copy->known = entry->known;
	copy->exact = entry->exact;
	copy->gone_epoch = partition->cold.gone_epoch;
	copy->gone_xid = partition->cold.gone_xid;
}

/* May a key that has no entry have a state on disk? */
static inline bool
may_be_cold(const Partition *partition, uint32 hash)
{
	const ColdKeys *cold = &partition->cold;

	return cold->any && (cold->filter == NULL || filter_may_have(cold->filter, hash));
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
	entry->known = !may_be_cold(partition, key->hash);
	partition->image_bytes += size;
	return entry;
}

/*
 * The entry takes over the state's image if that is in the arena.  Otherwise it must have the size
 * of the entry's own, and is copied over that.
 */
static inline void
set_state(KeyTable *table, Partition *partition, Entry *entry, const PackedState *state,
		  const Stamp *stamp)
{
	PackedState old = entry_state(entry);
	Size size = state_size(table, state);

	partition->nkeys += (int) state->exists - (int) old.exists;
	if (size > 0 && !arena_contains(DatumGetPointer(state->datum)))
	{
		Assert(size == state_size(table, &old));
		memcpy(DatumGetPointer(old.datum), DatumGetPointer(state->datum), size);
	}
	else
	{
		partition->image_bytes += size - state_size(table, &old);
		keytable_free_state(table, &old);
		entry->state = state->datum;
	}
	if (state->updated_at < old.updated_at || !old.exists)
		entry->hinted = false;
	entry->updated_at = state->updated_at;
	entry->exists = state->exists;
	entry->state_isnull = state->isnull;
	entry->known = true;
	entry->writer = stamp->writer;
	entry->exact = stamp->exact;
}

static void
note_cold_key(ColdKeys *cold, uint32 hash, TimestampTz updated_at, Tick touched)
{
	cold->any = true;
	cold->evictions++;
	if (cold->filter != NULL)
		filter_add(cold->filter, hash);
	partition_lower_hint(&cold->hint, updated_at, touched);
	partition_lower_hint(&cold->evicted, updated_at, touched);
}

/* Notes that memory no longer shows a write of "writer", which was released in "epoch". */
static void
note_gone(ColdKeys *cold, Epoch epoch, TransactionId writer)
{
	cold->gone_epoch = Max(cold->gone_epoch, epoch);

	/* A transaction often removes many keys, and widening its ID takes a lock. */
	if (writer != (TransactionId) cold->gone_xid)
	{
		uint64 xid = visibility_full_xid(writer);

		cold->gone_xid = Max(cold->gone_xid, xid);
	}
}

/* Does all that is needed before an entry that is not held is taken out of its partition. */
void
keytable_forget_entry(KeyTable *table, Partition *partition, Entry *entry)
{
	PackedState state = entry_state(entry);
	Size size = key_size(table, entry->key);

	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE) && !entry->is_held);
	if (entry->exists)
		note_cold_key(&partition->cold, entry_key(table, partition, entry).hash, entry->updated_at,
					  entry->index_or_tick);
	if (TransactionIdIsValid(entry->writer))
	{
		uint32 age = keytable_age(table, entry);

		note_gone(&partition->cold, pg_atomic_read_u64(&table->epoch) - age, entry->writer);
	}
	partition->nkeys -= entry->exists;
	partition->image_bytes -= size + state_size(table, &state);
	keytable_free_state(table, &state);
	free_image(entry->key, size);
}

/* The slot of the entry that has exactly this key Datum. */
static inline uint32
slot_of(const Partition *partition, const PackedKey *key)
{
	uint32 slot = partition_home(partition, key->hash);
	const Entry *entry;

	while ((entry = partition_entry(partition, slot))->key != key->datum ||
		   entry->key_isnull != key->isnull)
		slot = partition_next(partition, slot);
	Assert(entry->used);
	return slot;
}

static void
remove_entry(KeyTable *table, Partition *partition, uint32 slot)
{
	keytable_forget_entry(table, partition, partition_entry(partition, slot));
	partition_remove(partition, slot);
}

static inline void
hold_entry(Partition *partition, Entry *entry, TransactionId xid, uint32 index)
{
	entry->is_held = true;
	entry->holder = xid;
	entry->index_or_tick = index;
	partition->nheld++;
}

static inline void
stamp_entry(Entry *entry, Epoch epoch, Tick now)
{
	entry->is_held = false;
	entry->epoch = epoch & ENTRY_EPOCH_MASK;
	entry->due_soon = entry->reused = false;
	entry->index_or_tick = now;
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
		Partition *partition = &table->partitions[i];

		LWLockInitialize(&partition->lock, arena_tranche(TRANCHE_PARTITION));
		partition->hint = partition->cold.hint = partition->cold.evicted = EMPTY_HINT;
	}
	table->types = packing->types;
	table->key_by_value = packing->key_by_value;
	table->state_by_value = packing->state_by_value;
	table->event_clock = event_clock;
	table->loaded_at = table->used_at = keytable_tick(0);
	pg_atomic_init_u64(&table->nkeys, 0);
	pg_atomic_init_u64(&table->last_sequence, 0);
	pg_atomic_init_u64(&table->epoch, 1);
	pg_atomic_init_u64(&table->flushed_epoch, 0);
	pg_atomic_init_u64(&table->rejected, 1); /* until the changelog is found to have none */
	pg_atomic_init_u64(&table->retried, 0);
	pg_atomic_init_u64(&table->tail_commits, 0);
	pg_atomic_init_u64(&table->tail_weight, 0);
	pg_atomic_init_u64(&table->dead_bytes, 0);
	pg_atomic_init_u64(&table->run_bytes, 0);
	pg_atomic_init_u32(&table->nruns, 0);
	pg_atomic_init_u32(&table->notified, 0);
	pg_atomic_init_u64(&table->ended_through, (uint64) DT_NOBEGIN);
	LWLockInitialize(&table->lock, arena_tranche(TRANCHE_STORE));
	table->latest_event = table->graced_event = DT_NOBEGIN;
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
		filter_free(partition->cold.filter);
	}
	arena_free(table, sizeof(KeyTable));
}

/* Takes no lock, so under concurrent writes the figures are approximate. */
TableSize
keytable_measure(const KeyTable *table)
{
	TableSize size = {.bytes = sizeof(KeyTable)};

	for (int i = 0; i < TABLE_PARTITIONS; i++)
	{
		const Partition *partition = &table->partitions[i];

		size.keys += partition->nkeys;
		size.bytes += partition_bytes(partition);
		size.evictions += partition->cold.evictions;
		size.evictable_bytes += partition_evictable_bytes(partition);
	}
	return size;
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

	return (Tick) Min(Max(ticks, 0), (int64) MAX_TICK);
}

/* The stamp for releasing keys.  A transaction that has new states for them has committed. */
Stamp
keytable_stamp(KeyTable *table, TransactionId writer)
{
	Stamp stamp = {pg_atomic_read_u64(&table->epoch), keytable_tick(0), writer, true};

	if (table->used_at != stamp.now)
		table->used_at = stamp.now;
	return stamp;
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

	/* A key that has no state takes its spelling from its next write. */
	if (!packing->bitwise && entry != NULL && !entry->exists && !entry->is_held)
	{
		PackedKey former = entry_key(table, partition, entry);

		remove_entry(table, partition, slot_of(partition, &former));
		entry = NULL;
	}
	if (entry == NULL)
		entry = add_entry(table, partition, key);
	if (entry != NULL)
	{
		copy_entry(table, partition, entry, before);
		if (!entry->is_held)
			hold_entry(partition, entry, xid, held);
	}
	LWLockRelease(&partition->lock);
	return entry != NULL;
}

/* Locks a held key's partition, and returns the slot of its entry, which is then no longer held. */
static inline uint32
lock_and_let_go(Partition *partition, const PackedKey *key, const Stamp *stamp)
{
	uint32 slot;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	slot = slot_of(partition, key);
	Assert(partition_entry(partition, slot)->is_held);
	stamp_entry(partition_entry(partition, slot), stamp->epoch, stamp->now);
	partition->nheld--;
	return slot;
}

/*
 * Unlocks a key, which must be the PackedKey that keytable_claim copied out.  Unless "state" is
 * NULL, it becomes the committed state; see set_state about its image.  Cannot fail.
 *
 * A removed key keeps its entry where some keys are cold, so that nobody looks for it on disk.
 */
void
keytable_release(KeyTable *table, const PackedKey *key, const PackedState *state,
				 const Stamp *stamp)
{
	Partition *partition = partition_of(table, key->hash);
	uint32 slot = lock_and_let_go(partition, key, stamp);
	Entry *entry = partition_entry(partition, slot);

	entry->reused = entry->exists;
	if (state != NULL)
		set_state(table, partition, entry, state, stamp);
	if (!entry->exists && (!partition->cold.any || !TransactionIdIsValid(entry->writer)))
		remove_entry(table, partition, slot);
	else if (!entry->hinted)
		partition_note(partition, slot, entry);
	LWLockRelease(&partition->lock);
}

/* Likewise, but leaves the new state to the changelog, and removes the entry.  Cannot fail. */
void
keytable_release_to_disk(KeyTable *table, const PackedKey *key, const PackedState *state,
						 const Stamp *stamp)
{
	Partition *partition = partition_of(table, key->hash);
	uint32 slot = lock_and_let_go(partition, key, stamp);
	Entry *entry = partition_entry(partition, slot);

	set_state(table, partition, entry, &(PackedState){0}, stamp);
	if (state->exists)
		note_cold_key(&partition->cold, key->hash, state->updated_at, stamp->now);
	remove_entry(table, partition, slot);
	LWLockRelease(&partition->lock);
}

static Admission
admit_entry(KeyTable *table, Partition *partition, const PackedRow *row, const Stamp *stamp,
			bool due_soon)
{
	PackedState state = row->state;
	Entry *entry;
	PackedKey key;

	if (!keytable_share_state(table, &state))
		return ADMISSION_FULL;
	if ((entry = add_entry(table, partition, &row->key)) == NULL)
	{
		keytable_free_state(table, &state);
		return ADMISSION_FULL;
	}
	key = entry_key(table, partition, entry);
	set_state(table, partition, entry, &state, stamp);
	stamp_entry(entry, partition->cold.gone_epoch, stamp->now);
	entry->due_soon = due_soon;
	partition_note(partition, slot_of(partition, &key), entry);
	return ADMITTED;
}

/*
 * Gives a key an entry with the state that was read from disk, under a snapshot that was taken
 * after the stamp's epoch began.  That may be stale if an entry has gone that was released since.
 */
Admission
keytable_admit(KeyTable *table, const Packing *packing, const PackedRow *row, const Stamp *stamp,
			   bool due_soon)
{
	Partition *partition = partition_of(table, row->key.hash);
	const Entry *entry = lock_and_find(table, packing, &row->key, LW_EXCLUSIVE);
	Admission admission = ADMISSION_STALE;

	if (entry != NULL && entry->known)
		admission = ADMITTED;
	else if (entry == NULL && partition->cold.gone_epoch < stamp->epoch)
		admission = admit_entry(table, partition, row, stamp, due_soon);
	LWLockRelease(&partition->lock);
	return admission;
}

/* Copies a key's entry, with its images.  For a key that has none, describes a placeholder. */
void
keytable_copy_key(KeyTable *table, const Packing *packing, const PackedKey *key, EntryCopy *copy)
{
	Partition *partition = partition_of(table, key->hash);
	const Entry *entry = lock_and_find(table, packing, key, LW_SHARED);

	if (entry != NULL)
	{
		copy_entry(table, partition, entry, copy);
		packed_detach_row(packing, &copy->row);
	}
	else
		copy_entry(table, partition, &(Entry){.known = !may_be_cold(partition, key->hash)}, copy);
	LWLockRelease(&partition->lock);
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

		if (count == room || !keytable_is_due(rule, hint->updated_at, hint->touched))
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
			if (count < room && !entry->is_held && entry->exists &&
				keytable_is_due(rule, entry->updated_at, entry->index_or_tick))
			{
				hold_entry(partition, entry, xid, first_held + count);
				copy_entry(table, partition, entry, &claimed[count++]);
			}
			partition_note(partition, slot, entry);
		}
	}
	LWLockRelease(&partition->lock);
	return count;
}
