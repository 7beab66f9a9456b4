/*
 * prepared.c
 *		Publishing a transaction's writes, at once or after PREPARE TRANSACTION.
 *
 * No callback runs at COMMIT PREPARED.  So a transaction that prepares leaves its keys held and
 * puts its new states on a list in the table.  Whoever next finds that it has ended (a waiter, a
 * reader or the worker) resolves it: publishes or drops the states, and releases the keys.  After a
 * restart, the load makes the list again from the changelog.
 */
#include "postgres.h"

#include "storage/procarray.h"

#include "store/memory/notify.h"
#include "store/memory/prepared.h"

static void
raise_to(pg_atomic_uint64 *variable, int64 value)
{
	uint64 old = pg_atomic_read_u64(variable);

	while ((int64) old < value && !pg_atomic_compare_exchange_u64(variable, &old, (uint64) value))
		continue;
}

/* Called after a commit, before its keys are released.  Cannot fail. */
void
prepared_publish_effects(KeyTable *table, const CommitEffects *effects)
{
	pg_atomic_fetch_add_u64(&table->nkeys, effects->keys_added);
	pg_atomic_fetch_add_u64(&table->tail_commits, effects->tail_commits);
	pg_atomic_fetch_add_u64(&table->tail_weight, effects->tail_weight);
	raise_to(&table->flushed_epoch, (int64) effects->flushed_epoch);
	if (effects->rejects)
		pg_atomic_fetch_add_u64(&table->rejected, 1);
	if (table->event_clock)
	{
		raise_to(&table->ended_through, effects->ended_through);
		LWLockAcquire(&table->lock, LW_EXCLUSIVE);
		table->latest_event = Max(table->latest_event, effects->latest_event);
		LWLockRelease(&table->lock);
	}
}

static Size
prepared_size(uint32 nkeys)
{
	return offsetof(Prepared, keys) + nkeys * sizeof(PreparedKey);
}

/* Returns an empty list with room for "room" keys, or NULL if the arena is full. */
Prepared *
prepared_alloc(uint32 room)
{
	Prepared *prepared = arena_alloc_rare(prepared_size(room));

	if (prepared != NULL)
		*prepared = (Prepared){.room = room};
	return prepared;
}

/* Frees the list, but not the states in it. */
void
prepared_free(Prepared *prepared)
{
	arena_free(prepared, prepared_size(prepared->room));
}

/* From here on, the keys and states belong to the table. */
void
prepared_hand_over(KeyTable *table, Prepared *prepared)
{
	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	dlist_push_tail(&table->prepared, &prepared->node);
	LWLockRelease(&table->lock);
}

static void
finish(KeyTable *table, Prepared *prepared, bool committed)
{
	Stamp stamp = keytable_stamp(table, prepared->effects.xid);

	if (committed)
		prepared_publish_effects(table, &prepared->effects);
	for (uint32 i = 0; i < prepared->nkeys; i++)
	{
		PreparedKey *key = &prepared->keys[i];

		if (key->written && key->shared && !committed)
			keytable_free_state(table, &key->state);
		if (!key->written || !committed)
			keytable_release(table, &key->key, NULL, &stamp);
		else if (key->shared)
			keytable_release(table, &key->key, &key->state, &stamp);
		else
			keytable_release_to_disk(table, &key->key, &key->state, &stamp);
	}
	prepared_free(prepared);
}

/* A listed transaction that has committed or rolled back, if there is one. */
static Prepared *
find_finished(KeyTable *table)
{
	dlist_iter iter;

	Assert(LWLockHeldByMe(&table->lock));
	dlist_foreach(iter, &table->prepared)
	{
		Prepared *prepared = dlist_container(Prepared, node, iter.cur);

		if (!TransactionIdIsInProgress(prepared->effects.xid))
			return prepared;
	}
	return NULL;
}

/* Is any prepared transaction yet to be resolved? */
bool
prepared_any(KeyTable *table)
{
	bool any;

	LWLockAcquire(&table->lock, LW_SHARED);
	any = !dlist_is_empty(&table->prepared);
	LWLockRelease(&table->lock);
	return any;
}

/* Is there anything for prepared_resolve to do? */
bool
prepared_any_finished(KeyTable *table)
{
	bool any;

	LWLockAcquire(&table->lock, LW_SHARED);
	any = find_finished(table) != NULL;
	LWLockRelease(&table->lock);
	return any;
}

/* Takes one finished transaction off the list.  An error leaves the list as it was. */
static Prepared *
take_finished(KeyTable *table, bool *committed)
{
	Prepared *finished;

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	if ((finished = find_finished(table)) != NULL)
	{
		*committed = TransactionIdDidCommit(finished->effects.xid);
		dlist_delete(&finished->node);
	}
	LWLockRelease(&table->lock);
	return finished;
}

/* Releases the keys of every prepared transaction that has committed or rolled back, if any. */
bool
prepared_resolve(KeyTable *table)
{
	Prepared *prepared;
	bool committed;
	bool any = false;

	while ((prepared = take_finished(table, &committed)) != NULL)
	{
		finish(table, prepared, committed);
		any = true;
	}
	if (any)
		notify_table(table);
	return any;
}

/* Empties the list of a table that is about to be destroyed. */
void
prepared_discard(KeyTable *table)
{
	while (!dlist_is_empty(&table->prepared))
		finish(table, dlist_container(Prepared, node, dlist_pop_head_node(&table->prepared)),
			   false);
}
