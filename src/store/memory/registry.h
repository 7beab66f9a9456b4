/*
 * registry.h
 *		The shared list of stores and databases.
 */
#ifndef STREAM_STATE_REGISTRY_H
#define STREAM_STATE_REGISTRY_H

#include "store/memory/keytable.h"

#define MAX_WORKERS 4

typedef enum Counter
{
	COUNTER_EVENTS,
	COUNTER_SKIPPED,
	COUNTER_LATE,
	COUNTER_EXPIRED,
	COUNTER_WAITS,
	COUNTER_COMPACTIONS,
	COUNTER_AHEAD,
	NUM_COUNTERS
} Counter;

/* Separate workers do these, so that a long compaction delays no expiry. */
typedef enum Job
{
	JOB_SWEEP,	/* also visits, and the prompt chore */
	JOB_UPKEEP, /* compaction, retrying parked states, and the slow chore */
	NUM_JOBS
} Job;

/*
 * A store or, where relid is InvalidOid, a database.  A lock on the store's relation keeps the
 * entry and its table alive; so does the registry's lock, which also protects the plain fields.
 */
typedef struct Registered
{
	dlist_node node;
	Oid dbid;
	Oid relid;
	KeyTable *table;					/* NULL until loaded */
	uint64 too_little;					/* free memory that a load has found not to be enough */
	bool restored;						/* by a restore that may not have finished */
	int64 ttl;							/* as of the last visit */
	bool delivers;						/* had it an expired_to then? */
	bool discovered;					/* has a worker seen the extension in the database? */
	TimestampTz requested_at[NUM_JOBS]; /* when to read a store's definition, or run a chore */
	bool unfinished[NUM_JOBS];			/* begun, and to be done again if its worker fails */
	int sweep_from;						/* the partition at which the last sweep was cut short */
	bool assigned[NUM_JOBS];			/* to a worker that has yet to take it up */
	int attempts[NUM_JOBS];				/* since the job last succeeded */
	TimestampTz not_before[NUM_JOBS];

	/* Only the upkeep worker changes these. */
	uint64 parked_tried; /* the table's count at the last retry of parked states */
	int parked_attempts; /* since one was last delivered */
	TimestampTz parked_not_before;
	int shrink_attempts; /* since the last compaction, plus one; 0 if none is wanted */
	TimestampTz shrink_not_before;

	pg_atomic_uint64 counters[NUM_COUNTERS];
} Registered;

typedef struct WorkerSlot
{
	Oid dbid;
	Job job;
	pid_t pid;			 /* 0 unless the worker is running */
	Registered *in_hand; /* is not forgotten meanwhile, nor given to another for this job */
	TimestampTz taken_at;
} WorkerSlot;

typedef struct Registry
{
	LWLock lock;
	dlist_head entries;
	bool databases_changed;
	WorkerSlot workers[MAX_WORKERS];
} Registry;

extern Registry *registry;

extern void registry_startup(void);
extern Registered *registry_find(Oid dbid, Oid relid);
extern Registered *registry_enter(Oid dbid, Oid relid);
extern void registry_forget(Registered *entry, const WorkerSlot *caller);
extern void registry_forget_database(Oid dbid);
extern KeyTable *registry_swap_table(Registered *entry, KeyTable *table);
extern void registry_free_table(KeyTable *table);
extern bool registry_evict_workers(Oid dbid);
extern void registry_request_job(Registered *entry, Job job, TimestampTz when);

#endif /* STREAM_STATE_REGISTRY_H */
