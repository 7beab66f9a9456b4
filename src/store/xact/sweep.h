/*
 * sweep.h
 *		Ending the states that are due.
 */
#ifndef STREAM_STATE_SWEEP_H
#define STREAM_STATE_SWEEP_H

#include "store/memory/keytable.h"
#include "store/store.h"

/* A sweep's progress, which may span transactions. */
typedef struct Sweep
{
	SweepRule rule;
	int partition;	 /* the next to look at */
	bool sets_aside; /* leaves delivery to a retry? */
	uint64 expired;	 /* states ended, less any that were set aside */
} Sweep;

extern int64 sweep_wait(KeyTable *table, int64 ttl);
extern int sweep_batch(Store *store, Sweep *sweep, int room);
extern int sweep_cold_batch(Store *store, Sweep *sweep, uint64 *hash, int room);
extern uint64 sweep_store(Store *store, const TimestampTz *as_of);

#endif /* STREAM_STATE_SWEEP_H */
