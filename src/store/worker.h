/*
 * worker.h
 *		The background worker: one launcher, and short-lived workers for each database.
 */
#ifndef STREAM_STATE_WORKER_H
#define STREAM_STATE_WORKER_H

#include "postmaster/bgworker.h"

#include "store/memory/registry.h"

extern void launcher_init(void);
extern PGDLLEXPORT void stream_state_launcher_main(Datum arg);
extern PGDLLEXPORT void stream_state_worker_main(Datum slot);
extern int64 housekeeping_run(Registered *entry);

/* How long to wait after so many attempts in vain: a second, doubling to half a minute. */
static inline int64
worker_backoff(int attempts)
{
	return USECS_PER_SEC << Min(Max(attempts - 1, 0), 5);
}

/* Has a loaded store parked states that it is time to retry?  New ones are tried at once. */
static inline bool
worker_should_unpark(const Registered *entry, TimestampTz now)
{
	uint64 parked = pg_atomic_read_u64(&entry->table->parked);

	return entry->delivers && parked != pg_atomic_read_u64(&entry->table->unparked) &&
		   (parked != entry->parked_tried || now >= entry->parked_not_before);
}

/* Is it time to see whether a changelog's file can be cut short? */
static inline bool
worker_should_shrink(const Registered *entry, TimestampTz now)
{
	return entry->shrink_attempts > 0 && now >= entry->shrink_not_before;
}

#endif /* STREAM_STATE_WORKER_H */
