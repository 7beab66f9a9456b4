/*
 * replay.c
 *		A store's contents as of a snapshot, worked out from its changelog.
 *
 * This is the slow way to read, for when shared memory has moved past the snapshot or is not there.
 * The first lookup keeps only its own key; any further use builds the whole in local memory.
 */
#include "postgres.h"

#include "store/disk/changelog.h"
#include "store/disk/replay.h"

typedef struct ReplayedKey
{
	PackedRow row;
	char status;
} ReplayedKey;

#define SH_PREFIX replayed
#define SH_ELEMENT_TYPE ReplayedKey
#define SH_KEY_TYPE PackedKey
#define SH_KEY row.key
#define SH_HASH_KEY(table, key) ((key).hash)
#define SH_EQUAL(table, a, b) packed_keys_equal((table)->private_data, &(a), &(b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Replay
{
	const Store *store;
	Snapshot snapshot;
	MemoryContext context;
	replayed_hash *rows;
	const PackedKey *only; /* during a replay for one key */
	bool whole;
};

/* Reads nothing yet.  The replay and all its results live in "context". */
Replay *
replay_begin(const Store *store, Snapshot snapshot, MemoryContext context)
{
	Replay *replay = MemoryContextAllocZero(context, sizeof(Replay));

	replay->store = store;
	replay->snapshot = snapshot;
	replay->context = context;
	return replay;
}

/* Sets a key's state.  A removed key stays in the hash table, with no state. */
static void
apply(Replay *replay, const PackedRow *row)
{
	const Packing *packing = &replay->store->priv->packing;
	bool found;
	ReplayedKey *replayed = replayed_insert(replay->rows, row->key, &found);
	MemoryContext previous = MemoryContextSwitchTo(replay->context);

	if (found)
		packed_free_row(packing, &replayed->row);
	replayed->row = *row;
	packed_detach_row(packing, &replayed->row);
	MemoryContextSwitchTo(previous);
}

static bool
apply_change(void *arg, const ChangeHeader *header, const PackedRow *rows, int nrows)
{
	Replay *replay = arg;

	for (int i = 0; header->kind != CHANGE_REJECTED && i < nrows; i++)
	{
		if (replay->only == NULL || replay->only->hash == rows[i].key.hash)
			apply(replay, &rows[i]);
	}
	return true;
}

static void
run(Replay *replay, const PackedKey *only)
{
	if (replay->rows != NULL && replay->whole)
		return;
	replay->rows = replayed_create(replay->context, 16, (void *) &replay->store->priv->packing);
	replay->only = only;
	changelog_replay(replay->store, replay->snapshot, apply_change, replay);
	replay->whole = only == NULL;
}

/* Returns whether the key has a state. */
bool
replay_lookup(Replay *replay, const PackedKey *key, PackedRow *row)
{
	const ReplayedKey *replayed;

	run(replay, replay->rows == NULL ? key : NULL);
	replayed = replayed_lookup(replay->rows, *key);
	if (replayed == NULL)
		return false;
	*row = replayed->row;
	return row->state.exists;
}

/* Applies one of this transaction's own writes, which the changelog does not have yet. */
void
replay_override(Replay *replay, const PackedRow *row)
{
	run(replay, NULL);
	apply(replay, row);
}

/* Every key that has a state. */
PackedRow *
replay_rows(Replay *replay, Size *count)
{
	replayed_iterator iterator;
	const ReplayedKey *replayed;
	PackedRow *rows;

	run(replay, NULL);
	rows = MemoryContextAllocHuge(replay->context, replay->rows->members * sizeof(PackedRow));
	*count = 0;
	replayed_start_iterate(replay->rows, &iterator);
	while ((replayed = replayed_iterate(replay->rows, &iterator)) != NULL)
	{
		if (replayed->row.state.exists)
			rows[(*count)++] = replayed->row;
	}
	return rows;
}
