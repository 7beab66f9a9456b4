/*
 * fold.c
 *		A store's contents as of a snapshot, worked out from its changelog.
 *
 * This is the slow way to read, for when shared memory has moved past the snapshot or is not there.
 * The first lookup keeps only its own key; any further use builds the whole in local memory.
 */
#include "postgres.h"

#include "store/disk/changelog.h"
#include "store/disk/fold.h"

typedef struct Folded
{
	PackedKey key;
	PackedState state;
	char status;
} Folded;

#define SH_PREFIX folded
#define SH_ELEMENT_TYPE Folded
#define SH_KEY_TYPE PackedKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((key).hash)
#define SH_EQUAL(table, a, b) packed_keys_equal((table)->private_data, &(a), &(b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct Fold
{
	const Store *store;
	Snapshot snapshot;
	MemoryContext context;
	folded_hash *rows;
	const PackedKey *only; /* during a replay for one key */
	bool whole;
};

/* Reads nothing yet.  The fold and all its results live in "context". */
Fold *
fold_begin(const Store *store, Snapshot snapshot, MemoryContext context)
{
	Fold *fold = MemoryContextAllocZero(context, sizeof(Fold));

	fold->store = store;
	fold->snapshot = snapshot;
	fold->context = context;
	return fold;
}

/* A removed key stays, with no state. */
static void
apply(Fold *fold, const PackedRow *row)
{
	const Packing *packing = &fold->store->priv->packing;
	bool found;
	Folded *folded = folded_insert(fold->rows, row->key, &found);
	MemoryContext previous = MemoryContextSwitchTo(fold->context);
	PackedRow copy = *row;

	if (found && !packing->key_by_value)
		pfree(DatumGetPointer(folded->key.datum));
	if (found && !packing->state_by_value && folded->state.exists)
		pfree(DatumGetPointer(folded->state.datum));
	packed_detach_row(packing, &copy);
	folded->key = copy.key;
	folded->state = copy.state;
	MemoryContextSwitchTo(previous);
}

static bool
apply_change(void *arg, const ChangeHeader *header, const PackedRow *rows, int nrows)
{
	Fold *fold = arg;

	for (int i = 0; header->kind != CHANGE_REJECTED && i < nrows; i++)
	{
		if (fold->only == NULL || fold->only->hash == rows[i].key.hash)
			apply(fold, &rows[i]);
	}
	return true;
}

static void
replay(Fold *fold, const PackedKey *only)
{
	if (fold->rows != NULL && fold->whole)
		return;
	fold->rows = folded_create(fold->context, 16, (void *) &fold->store->priv->packing);
	fold->only = only;
	changelog_replay(fold->store, fold->snapshot, apply_change, fold);
	fold->whole = only == NULL;
}

/* Returns whether the key has a state. */
bool
fold_lookup(Fold *fold, const PackedKey *key, PackedRow *row)
{
	const Folded *folded;

	replay(fold, fold->rows == NULL ? key : NULL);
	folded = folded_lookup(fold->rows, *key);
	if (folded == NULL)
		return false;
	*row = (PackedRow){folded->key, folded->state};
	return row->state.exists;
}

/* Lays one of this transaction's own writes over the changelog's. */
void
fold_override(Fold *fold, const PackedRow *row)
{
	replay(fold, NULL);
	apply(fold, row);
}

/* Every key that has a state. */
PackedRow *
fold_rows(Fold *fold, Size *count)
{
	folded_iterator iterator;
	const Folded *folded;
	PackedRow *rows;

	replay(fold, NULL);
	rows = MemoryContextAllocHuge(fold->context, fold->rows->members * sizeof(PackedRow));
	*count = 0;
	folded_start_iterate(fold->rows, &iterator);
	while ((folded = folded_iterate(fold->rows, &iterator)) != NULL)
	{
		if (folded->state.exists)
			rows[(*count)++] = (PackedRow){folded->key, folded->state};
	}
	return rows;
}
