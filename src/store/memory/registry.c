/*
 * registry.c
 *		The shared list of stores and databases.
 *
 * An entry appears when a store is first used or the worker finds it, and goes when the worker sees
 * that the store is gone.  Backends remember their stores' entries, so a list is fast enough.
 */
#include "postgres.h"

#include <signal.h>

#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/shmem.h"

#include "common/clock.h"
#include "store/memory/prepared.h"
#include "store/memory/registry.h"

Registry *registry;

void
registry_startup(void)
{
	bool found;

	registry = ShmemInitStruct("stream_state registry", sizeof(Registry), &found);
	if (found)
		return;
	memset(registry, 0, sizeof(Registry));
	LWLockInitialize(&registry->lock, arena_tranche());
	dlist_init(&registry->entries);
}

static Registered *
find_locked(Oid dbid, Oid relid)
{
	dlist_iter iter;

	dlist_foreach(iter, &registry->entries)
	{
		Registered *entry = dlist_container(Registered, node, iter.cur);

		if (entry->dbid == dbid && entry->relid == relid)
			return entry;
	}
	return NULL;
}

Registered *
registry_find(Oid dbid, Oid relid)
{
	Registered *entry;

	arena_attach();
	LWLockAcquire(&registry->lock, LW_SHARED);
	entry = find_locked(dbid, relid);
	LWLockRelease(&registry->lock);
	return entry;
}

/* Finds an entry, or makes one that is due for a visit.  Returns NULL if the arena is full. */
Registered *
registry_enter(Oid dbid, Oid relid)
{
	Registered *entry;

	arena_attach();
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	entry = find_locked(dbid, relid);
	if (entry == NULL && (entry = arena_alloc(sizeof(Registered))) != NULL)
	{
		*entry = (Registered){.dbid = dbid,
							  .relid = relid,
							  .ttl = SPAN_FOREVER,
							  .requested_at = {[JOB_SWEEP] = DT_NOBEGIN, [JOB_UPKEEP] = DT_NOEND}};
		for (int i = 0; i < NUM_COUNTERS; i++)
			pg_atomic_init_u64(&entry->counters[i], 0);
		dlist_push_tail(&registry->entries, &entry->node);
	}
	LWLockRelease(&registry->lock);
	return entry;
}

/* Frees a table that has left the registry, or NULL.  Cannot fail. */
void
registry_free_table(KeyTable *table)
{
	if (table == NULL)
		return;
	prepared_discard(table);
	keytable_destroy(table);
}

static void
free_entry(Registered *entry)
{
	registry_free_table(entry->table);
	arena_free(entry, sizeof(Registered));
}

/* Frees all that belongs to a store that no longer exists, unless another worker has it in hand. */
void
registry_forget(Registered *entry, const WorkerSlot *caller)
{
	bool in_use = false;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	for (int i = 0; i < MAX_WORKERS; i++)
		in_use |= &registry->workers[i] != caller && registry->workers[i].in_hand == entry;
	if (!in_use)
		dlist_delete(&entry->node);
	LWLockRelease(&registry->lock);

	if (!in_use)
		free_entry(entry);
}

/* Likewise for a database, which therefore has no workers.  Cannot fail. */
void
registry_forget_database(Oid dbid)
{
	dlist_head gone;
	dlist_mutable_iter iter;

	dlist_init(&gone);
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	dlist_foreach_modify(iter, &registry->entries)
	{
		if (dlist_container(Registered, node, iter.cur)->dbid == dbid)
		{
			dlist_delete(iter.cur);
			dlist_push_tail(&gone, iter.cur);
		}
	}
	LWLockRelease(&registry->lock);

	dlist_foreach_modify(iter, &gone)
		free_entry(dlist_container(Registered, node, iter.cur));
}

/* Sets a store's table, which may be NULL, and returns the old one. */
KeyTable *
registry_swap_table(Registered *entry, KeyTable *table)
{
	KeyTable *old;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	old = entry->table;
	pg_write_barrier(); /* holders of the relation's lock read the pointer without ours */
	entry->table = table;
	entry->too_little = 0;
	entry->requested_at[JOB_SWEEP] = DT_NOBEGIN;
	entry->not_before[JOB_SWEEP] = 0; /* what made the last one fail may have gone */
	entry->parked_not_before = 0;
	LWLockRelease(&registry->lock);
	return old;
}

/* Tells the workers that are connected to a database to exit.  Returns whether there are any. */
bool
registry_evict_workers(Oid dbid)
{
	bool any = false;

	for (int i = 0; i < MAX_WORKERS; i++)
	{
		pid_t pid = registry->workers[i].pid;
		const PGPROC *proc = BackendPidGetProc(pid);

		if (proc != NULL && proc->databaseId == dbid)
			any |= kill(pid, SIGTERM) == 0;
	}
	return any;
}

void
registry_request_job(Registered *entry, Job job, TimestampTz when)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	entry->requested_at[job] = Min(entry->requested_at[job], when);
	LWLockRelease(&registry->lock);
}
