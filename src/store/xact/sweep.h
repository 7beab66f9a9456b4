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
	int partition;	/* the next to look at; TABLE_PARTITIONS when done */
	uint64 expired; /* states ended, less any that were parked */
} Sweep;

extern SweepRule sweep_rule(KeyTable *table, int64 ttl);
extern bool sweep_is_due(KeyTable *table, int64 ttl);
extern void sweep_batch(Store *store, Sweep *sweep);
extern uint64 sweep_store(Store *store, const TimestampTz *as_of);

#endif /* STREAM_STATE_SWEEP_H */
