/*
 * cache.c
 *		Keeping what has been read from the catalogs about a relation, until that changes.
 *
 * A cache maps a relation's OID to an entry, which holds a definition and lists the relations and
 * catalog rows that it was read from.  The server's invalidation of one of those outdates the
 * entry.  No other invalidation does, so unrelated DDL costs a comparison and never a reload.
 *
 * Any lock or catalog look-up can take in invalidations, so one may arrive after something was read
 * and before it is listed as a dependency.  The latest invalidations are therefore remembered, and
 * each new dependency is checked against those that have arrived since reading began.  A definition
 * that is outdated from the start still serves the caller that loaded it.
 *
 * An outdated definition may be in use further up the stack, so it lasts at least until the
 * transaction ends.  A cache can have it freed sooner by counting holds: see cache_hold.
 */
#include "postgres.h"

#include "nodes/plannodes.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "common/cache.h"

#define RELATIONS (-1) /* in place of a syscache's number */
#define EVERY_ROW 0	   /* in place of a hash value or an OID, as in the server's callbacks */
#define REMEMBERED 1024

/* What an entry depends on, or what has been invalidated. */
typedef struct Subject
{
	int syscache; /* or RELATIONS */
	uint32 value; /* the hash value of a row's key, a relation's OID, or EVERY_ROW */
} Subject;

typedef struct Slot
{
	Oid relid;
	CacheEntry *entry;
} Slot;

static List *caches;
static Subject recent[REMEMBERED]; /* a ring of the latest invalidations */
static uint64 invalidations;

static bool
overlap(const Subject *a, const Subject *b)
{
	return a->syscache == b->syscache &&
		   (a->value == b->value || a->value == EVERY_ROW || b->value == EVERY_ROW);
}

static bool
depends_on(const CacheEntry *entry, const Subject *subject)
{
	ListCell *cell;

	foreach(cell, entry->dependencies)
	{
		if (overlap(lfirst(cell), subject))
			return true;
	}
	return false;
}

static void
invalidate(Subject subject)
{
	ListCell *cell;
	dlist_iter iter;

	recent[invalidations++ % REMEMBERED] = subject;
	foreach(cell, caches)
	{
		dlist_foreach(iter, &((DefinitionCache *) lfirst(cell))->entries)
		{
			CacheEntry *entry = dlist_container(CacheEntry, node, iter.cur);

			if (depends_on(entry, &subject))
				entry->changes++;
		}
	}
}

static void
relation_changed(Datum unused, Oid relid)
{
	invalidate((Subject){RELATIONS, relid});
}

static void
row_changed(Datum unused, int syscache, uint32 hash)
{
	invalidate((Subject){syscache, hash});
}

/* The catalogs that an entry can depend on. */
static const int watched[] = {AMOPOPID,		AUTHMEMROLEMEM, AUTHOID, DATABASEOID,
							  NAMESPACEOID, PROCOID,		TYPEOID};

/* A backend that loads no definition has no callbacks. */
static void
start_cache(DefinitionCache *cache)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Slot)};
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	HTAB *table = hash_create("stream_state definitions", 16, &control, HASH_ELEM | HASH_BLOBS);

	dlist_init(&cache->entries);
	caches = lappend(caches, cache);
	cache->table = table;
	MemoryContextSwitchTo(previous);
	if (list_length(caches) > 1)
		return;
	CacheRegisterRelcacheCallback(relation_changed, (Datum) 0);
	for (size_t i = 0; i < lengthof(watched); i++)
		CacheRegisterSyscacheCallback(watched[i], row_changed, (Datum) 0);
}

/* Call before reading more of the catalogs for an entry that has been loaded, as planning does. */
void
cache_begin_reading(CacheEntry *entry)
{
	entry->checked_from = invalidations;
}

static bool
changed_since(const Subject *subject, uint64 first)
{
	if (invalidations - first > REMEMBERED)
		return true;
	for (uint64 n = first; n < invalidations; n++)
	{
		if (overlap(&recent[n % REMEMBERED], subject))
			return true;
	}
	return false;
}

static void
depend(CacheEntry *entry, Subject subject)
{
	MemoryContext previous;
	Subject *copy;

	if (subject.value != EVERY_ROW && depends_on(entry, &subject))
		return;
	previous = MemoryContextSwitchTo(entry->context);
	copy = palloc(sizeof(Subject));
	*copy = subject;
	entry->dependencies = lappend(entry->dependencies, copy);
	MemoryContextSwitchTo(previous);
	if (changed_since(&subject, entry->checked_from))
		entry->changes++;
}

/* Does nothing for InvalidOid.  An entry depends on its own relation without this. */
void
cache_depend_on_relation(CacheEntry *entry, Oid relid)
{
	if (OidIsValid(relid))
		depend(entry, (Subject){RELATIONS, relid});
}

/* Depends on one row of a watched syscache whose key is an OID. */
void
cache_depend_on_object(CacheEntry *entry, int syscache, Oid object)
{
	depend(entry, (Subject){syscache, GetSysCacheHashValue1(syscache, ObjectIdGetDatum(object))});
}

/* Depends on every row of a watched syscache. */
void
cache_depend_on_catalog(CacheEntry *entry, int syscache)
{
	depend(entry, (Subject){syscache, EVERY_ROW});
}

/* Depends on what the planner has listed: the OIDs of relations, and PlanInvalItems. */
void
cache_depend_on_plan(CacheEntry *entry, List *relations, List *items)
{
	ListCell *cell;

	foreach(cell, relations)
		cache_depend_on_relation(entry, lfirst_oid(cell));
	foreach(cell, items)
	{
		const PlanInvalItem *item = lfirst(cell);

		depend(entry, (Subject){item->cacheId, item->hashValue});
	}
}

/* The slow path of cache_find.  The entry may be outdated. */
CacheEntry *
cache_search(DefinitionCache *cache, Oid relid)
{
	Slot *slot = cache->table != NULL ? hash_search(cache->table, &relid, HASH_FIND, NULL) : NULL;

	return cache->last_found = slot != NULL ? slot->entry : NULL;
}

/* Takes an entry out of the hash table, and frees it as soon as nobody can be using it. */
static void
retire(DefinitionCache *cache, CacheEntry *entry)
{
	if (!entry->retired)
		hash_search(cache->table, &entry->relid, HASH_REMOVE, NULL);
	entry->retired = true;
	cache->last_found = NULL;
	if (cache->counts_holds && entry->held_since == 0)
		MemoryContextDelete(entry->context);
	else
		MemoryContextSetParent(entry->context, TopTransactionContext);
}

/* Retires the outdated entries, and any entry for "relid", which a nested load may have made. */
static void
make_room(DefinitionCache *cache, Oid relid)
{
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &cache->entries)
	{
		CacheEntry *entry = dlist_container(CacheEntry, node, iter.cur);

		if (entry->definition != NULL && !entry->retired &&
			(entry->changes > 0 || entry->relid == relid))
			retire(cache, entry);
	}
}

static void
unlink_entry(void *entry)
{
	dlist_delete(&((CacheEntry *) entry)->node);
}

/* Until it is loaded, an entry belongs to the transaction, so that an error leaks nothing. */
static CacheEntry *
create_entry(DefinitionCache *cache, Oid relid)
{
	MemoryContext context =
		AllocSetContextCreateInternal(CurTransactionContext, cache->name, ALLOCSET_SMALL_MINSIZE,
									  ALLOCSET_SMALL_INITSIZE, ALLOCSET_DEFAULT_MAXSIZE);
	CacheEntry *entry = MemoryContextAllocZero(context, sizeof(CacheEntry));

	entry->relid = relid;
	entry->context = context;
	entry->on_free = (MemoryContextCallback){unlink_entry, entry};
	MemoryContextRegisterResetCallback(context, &entry->on_free);
	dlist_push_tail(&cache->entries, &entry->node);
	cache_begin_reading(entry);
	cache_depend_on_relation(entry, relid);
	return entry;
}

/* Reads a relation's definition and caches it.  The caller has locked the relation. */
CacheEntry *
cache_load(DefinitionCache *cache, Oid relid)
{
	MemoryContext previous;
	CacheEntry *entry;
	void *definition;

	if (cache->table == NULL)
		start_cache(cache);
	entry = create_entry(cache, relid);
	previous = MemoryContextSwitchTo(entry->context);
	definition = cache->load(entry);
	MemoryContextSwitchTo(previous);

	make_room(cache, relid);
	((Slot *) hash_search(cache->table, &relid, HASH_ENTER, NULL))->entry = entry;
	entry->definition = definition;
	MemoryContextSetParent(entry->context, CacheMemoryContext);
	return entry;
}

/*
 * Keeps an entry from being freed until the transaction ends, or until cache_release is given a
 * position from before this call.  Holds nest like the stack, so only the oldest is recorded.
 */
void
cache_hold(DefinitionCache *cache, CacheEntry *entry)
{
	Assert(cache->counts_holds);
	if (entry->held_since == 0)
		entry->held_since = ++cache->holds;
}

/* Ends the holds that were taken after a position, and frees the outdated entries among them. */
void
cache_release(DefinitionCache *cache, uint64 since)
{
	dlist_mutable_iter iter;

	if (cache->holds == since)
		return;
	dlist_foreach_modify(iter, &cache->entries)
	{
		CacheEntry *entry = dlist_container(CacheEntry, node, iter.cur);

		if (entry->held_since <= since)
			continue;
		entry->held_since = 0;
		if (entry->changes > 0 || entry->retired)
			retire(cache, entry);
	}
}
