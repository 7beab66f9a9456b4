/*
 * registry.c
 *		The shared list of the stores that are in use.
 *
 * An entry appears when a store is first used, and goes with its database, or when one of the
 * store's jobs finds that it is gone.  Entries are in the arena, on chains by their hash.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/shmem.h"

#include "store/memory/notify.h"
#include "store/memory/prepared.h"
#include "store/memory/registry.h"

#define CHAINS 1024

typedef struct Registry
{
	LWLock lock;
	dlist_head chains[CHAINS];
} Registry;

static Registry *registry;
static Oid dropped_database; /* by this transaction */

void
registry_request(void)
{
	RequestAddinShmemSpace(sizeof(Registry));
}

void
registry_startup(void)
{
	bool found;

	registry = ShmemInitStruct("stream_state registry", sizeof(Registry), &found);
	if (found)
		return;
	LWLockInitialize(&registry->lock, arena_tranche(TRANCHE_REGISTRY));
	for (int i = 0; i < CHAINS; i++)
		dlist_init(&registry->chains[i]);
}

static dlist_head *
chain_of(Oid dbid, Oid relid)
{
	Assert(LWLockHeldByMe(&registry->lock));
	return &registry->chains[hash_combine(murmurhash32(dbid), murmurhash32(relid)) % CHAINS];
}

/* Takes the registry's lock, and returns the entry or NULL. */
static Registered *
lock_and_find(Oid dbid, Oid relid, LWLockMode mode)
{
	dlist_iter iter;

	arena_attach();
	LWLockAcquire(&registry->lock, mode);
	dlist_foreach(iter, chain_of(dbid, relid))
	{
		Registered *entry = dlist_container(Registered, node, iter.cur);

		if (entry->dbid == dbid && entry->relid == relid)
			return entry;
	}
	return NULL;
}

/*
 * Returns a store's entry, or NULL, with the registry's lock held either way; call registry_unlock
 * next.  This is for the launcher, which cannot lock the store itself.
 */
Registered *
registry_lock_entry(Oid dbid, Oid relid)
{
	return lock_and_find(dbid, relid, LW_SHARED);
}

/* Calls "visit" for each table of every database.  Call registry_unlock when done with them. */
void
registry_lock_tables(void (*visit)(void *arg, KeyTable *table), void *arg)
{
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	for (int i = 0; i < CHAINS; i++)
	{
		dlist_foreach(iter, &registry->chains[i])
		{
			KeyTable *table = dlist_container(Registered, node, iter.cur)->table;

			if (table != NULL)
				visit(arg, table);
		}
	}
}

void
registry_unlock(void)
{
	LWLockRelease(&registry->lock);
}

Registered *
registry_find(Oid dbid, Oid relid)
{
	Registered *entry = registry_lock_entry(dbid, relid);

	registry_unlock();
	return entry;
}

/* Finds or makes an entry.  Returns NULL if the arena is full. */
Registered *
registry_enter(Oid dbid, Oid relid)
{
	Registered *entry = lock_and_find(dbid, relid, LW_EXCLUSIVE);

	if (entry == NULL && (entry = arena_alloc_rare(sizeof(Registered))) != NULL)
	{
		*entry = (Registered){.dbid = dbid, .relid = relid};
		pg_atomic_init_u64(&entry->blocked_at, 0);
		for (int i = 0; i < NUM_COUNTERS; i++)
			pg_atomic_init_u64(&entry->counters[i], 0);
		dlist_push_tail(chain_of(dbid, relid), &entry->node);
		notify_store(relid);
	}
	registry_unlock();
	return entry;
}

/* The relations of this database's entries. */
List *
registry_list_stores(void)
{
	List *stores = NIL;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_SHARED);
	for (int i = 0; i < CHAINS; i++)
	{
		dlist_foreach(iter, &registry->chains[i])
		{
			const Registered *entry = dlist_container(Registered, node, iter.cur);

			if (entry->dbid == MyDatabaseId)
				stores = lappend_oid(stores, entry->relid);
		}
	}
	registry_unlock();
	return stores;
}

/*
 * Copies a locked store's settings for the launcher, if its copy is stale, and tells the jobs.
 * Returns whether it was.
 */
bool
registry_describe(Oid relid, int64 ttl, bool delivers)
{
	Registered *entry = lock_and_find(MyDatabaseId, relid, LW_EXCLUSIVE);
	bool is_stale = entry != NULL && !entry->described;

	Assert(CheckRelationOidLockedByMe(relid, AccessShareLock, true));
	if (is_stale)
	{
		entry->described = true;
		entry->ttl = ttl;
		entry->delivers = delivers;
		notify_store(relid);
	}
	registry_unlock();
	return is_stale;
}

void
registry_forget_description(Oid relid)
{
	Registered *entry = lock_and_find(MyDatabaseId, relid, LW_EXCLUSIVE);

	if (entry != NULL)
		entry->described = false;
	registry_unlock();
}

/* Sets a store's table, which may be NULL, and returns the old one.  Cannot fail. */
KeyTable *
registry_swap_table(Registered *entry, KeyTable *table)
{
	KeyTable *old;

	if (table != NULL)
		table->relid = entry->relid;
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	old = entry->table;
	pg_write_barrier(); /* holders of the relation's lock read the pointer without ours */
	entry->table = table;
	entry->described = false;
	registry_unlock();
	notify_store(entry->relid);
	return old;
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

/* Frees all that belongs to a store that no longer exists. */
void
registry_forget(Oid dbid, Oid relid)
{
	Registered *entry = lock_and_find(dbid, relid, LW_EXCLUSIVE);

	Assert(dbid != MyDatabaseId || CheckRelationOidLockedByMe(relid, AccessShareLock, true));
	if (entry != NULL)
		dlist_delete(&entry->node);
	registry_unlock();
	if (entry != NULL)
		free_entry(entry);
}

/* Likewise for all the stores of a database.  Cannot fail. */
static pg_noinline void
forget_database(Oid dbid)
{
	dlist_head gone;
	dlist_mutable_iter iter;

	dlist_init(&gone);
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	for (int i = 0; i < CHAINS; i++)
	{
		dlist_foreach_modify(iter, &registry->chains[i])
		{
			if (dlist_container(Registered, node, iter.cur)->dbid != dbid)
				continue;
			dlist_delete(iter.cur);
			dlist_push_tail(&gone, iter.cur);
		}
	}
	registry_unlock();

	dlist_foreach_modify(iter, &gone)
		free_entry(dlist_container(Registered, node, iter.cur));
}

void
registry_note_access(ObjectAccessType access, Oid classid, Oid objectid)
{
	if (classid != DatabaseRelationId || access != OAT_DROP)
		return;
	arena_attach();
	dropped_database = objectid;
}

/* Call once the transaction has ended. */
void
registry_end_transaction(XactEvent event)
{
	Oid dbid = dropped_database;

	dropped_database = InvalidOid;
	if (OidIsValid(dbid) && event == XACT_EVENT_COMMIT)
		forget_database(dbid);
}
