/*
 * registry.h
 *		The shared list of the stores that are in use.
 */
#ifndef STREAM_STATE_REGISTRY_H
#define STREAM_STATE_REGISTRY_H

#include "access/xact.h"
#include "catalog/objectaccess.h"

#include "store/memory/keytable.h"

typedef enum Counter
{
	COUNTER_EVENTS,
	COUNTER_SKIPPED,
	COUNTER_LATE,
	COUNTER_EXPIRED,
	COUNTER_WAITS,
	COUNTER_COMPACTIONS,
	COUNTER_AHEAD,
	COUNTER_HITS,
	COUNTER_MISSES,
	NUM_COUNTERS
} Counter;

/*
 * A store.  A lock on its relation keeps the entry and its table alive, and so does the registry's
 * lock.
 */
typedef struct Registered
{
	dlist_node node;
	Oid dbid;
	Oid relid;

	/* These change only under the registry's lock. */
	KeyTable *table; /* NULL until loaded */
	bool described;	 /* are the next two up to date?  The launcher cannot read the catalogs. */
	int64 ttl;
	bool delivers; /* has it an expired_to? */

	pg_atomic_uint64
		blocked_at; /* when a job last found the changelog locked, by clock_monotonic */
	pg_atomic_uint64 counters[NUM_COUNTERS];
} Registered;

extern void registry_request(void);
extern void registry_startup(void);
extern Registered *registry_lock_entry(Oid dbid, Oid relid);
extern void registry_lock_tables(void (*visit)(void *arg, KeyTable *table), void *arg);
extern void registry_unlock(void);
extern Registered *registry_find(Oid dbid, Oid relid);
extern Registered *registry_enter(Oid dbid, Oid relid);
extern List *registry_list_stores(void);
extern bool registry_describe(Oid relid, int64 ttl, bool delivers);
extern void registry_forget_description(Oid relid);
extern KeyTable *registry_swap_table(Registered *entry, KeyTable *table);
extern void registry_free_table(KeyTable *table);
extern void registry_forget(Oid dbid, Oid relid);
extern void registry_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void registry_end_transaction(XactEvent event);

#endif /* STREAM_STATE_REGISTRY_H */
