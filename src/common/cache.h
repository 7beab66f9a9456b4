/*
 * cache.h
 *		Keeping what has been read from the catalogs about a relation, until that changes.
 */
#ifndef STREAM_STATE_COMMON_CACHE_H
#define STREAM_STATE_COMMON_CACHE_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"
#include "utils/hsearch.h"

typedef struct CacheEntry
{
	Oid relid;
	void *definition;
	MemoryContext context; /* holds the entry and its definition */
	uint64 changes;		   /* to what it depends on; the entry is outdated unless this is 0 */

	/* The rest is private. */
	List *dependencies;
	uint64 checked_from; /* the first invalidation that a new dependency is checked against */
	uint64 held_since;	 /* the cache's count of holds when it was taken, or 0 */
	bool retired;		 /* has it left the hash table? */
	dlist_node node;
	MemoryContextCallback on_free;
} CacheEntry;

/* Define one as a static variable, with the public fields filled in. */
typedef struct DefinitionCache
{
	const char *name; /* for memory contexts */

	/* Returns the definition of entry->relid.  It is called in the entry's memory context. */
	void *(*load)(CacheEntry *entry);

	/* Do all who use a definition call cache_hold? */
	bool counts_holds;

	/* The rest is private. */
	HTAB *table;
	dlist_head entries;
	CacheEntry *last_found;
	uint64 holds;
} DefinitionCache;

extern CacheEntry *cache_search(DefinitionCache *cache, Oid relid);
extern CacheEntry *cache_load(DefinitionCache *cache, Oid relid);

extern void cache_begin_reading(CacheEntry *entry);
extern void cache_depend_on_relation(CacheEntry *entry, Oid relid);
extern void cache_depend_on_object(CacheEntry *entry, int syscache, Oid object);
extern void cache_depend_on_catalog(CacheEntry *entry, int syscache);
extern void cache_depend_on_plan(CacheEntry *entry, List *relations, List *items);

extern void cache_hold(DefinitionCache *cache, CacheEntry *entry);
extern void cache_release(DefinitionCache *cache, uint64 since);

/* A relation's current entry, or NULL.  Without a lock on the relation, it may be out of date. */
static inline CacheEntry *
cache_find(DefinitionCache *cache, Oid relid)
{
	CacheEntry *entry = cache->last_found;

	if (entry == NULL || entry->relid != relid)
		entry = cache_search(cache, relid);
	return entry != NULL && entry->changes == 0 ? entry : NULL;
}

/* What to pass to cache_release, to end the holds that are taken from now on. */
static inline uint64
cache_position(const DefinitionCache *cache)
{
	return cache->holds;
}

#endif /* STREAM_STATE_COMMON_CACHE_H */
