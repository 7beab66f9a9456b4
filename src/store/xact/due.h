/*
 * due.h
 *		When the worker may end a state.
 */
#ifndef STREAM_STATE_DUE_H
#define STREAM_STATE_DUE_H

#include "store/memory/keytable.h"
#include "store/store.h"

/* As a rule's "touched_before": it does not ask for idle keys. */
#define ANY_TICK PG_UINT32_MAX

typedef struct GraceSchedule
{
	TimestampTz marked_event; /* once the latest event time is past this, */
	int64 until_mark;		  /* a mark is due, but not before so long */
	int64 until_graced;		  /* how long until the next mark is "grace" old */
} GraceSchedule;

extern SweepRule due_rule(KeyTable *table, int64 ttl);
extern int64 due_wait(const KeyTable *table, const SweepRule *rule, SweepHint hint);
extern int64 due_tick_offset(void);
extern TimestampTz due_read_graced_event(const Store *store, KeyTable *table);
extern GraceSchedule due_advance_grace(const Store *store, KeyTable *table);

/*
 * When a cold key was last touched, given when its record was written.  The time before the store
 * was loaded does not count as idle, so that an outage ends no state.
 */
static inline Tick
due_touched(const KeyTable *table, int64 offset, int64 written)
{
	int64 tick = Min(written, PG_INT32_MAX * INT64CONST(4)) * (USECS_PER_SEC / TICK_USECS) + offset;

	return written <= 0 ? table->loaded_at : (Tick) Min(Max(tick, table->loaded_at), MAX_TICK);
}

#endif /* STREAM_STATE_DUE_H */
