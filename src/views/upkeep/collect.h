/*
 * collect.h
 *		Keeping the changed rows of a target's sources in a batch.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_COLLECT_H
#define STREAM_STATE_VIEWS_UPKEEP_COLLECT_H

#include "commands/trigger.h"
#include "utils/resowner.h"

/* What is going to apply a batch. */
typedef enum Due
{
	DUE_BY_HOOK, /* or by the upkeep that started it */
	DUE_AFTER_TRIGGERS,
	DUE_AT_COMMIT
} Due;

/* The changes that have yet to be applied to one target. */
typedef struct Batch
{
	Oid target;
	MemoryContext context;
	ResourceOwner files; /* of the tuplestores; NULL until there are any */
	uint64 serial;
	SubTransactionId started_in;
	SubTransactionId last_added_in;
	int trigger_depth; /* when it was started */
	Due due;
	CommandId queued_by; /* the current command when its statement's event was last queued */
	bool adding;		 /* is a row being written to a tuplestore? */
	bool applying;
	bool everything; /* may any row have changed? */
	bool doubtful;	 /* may some inserted rows have been rolled back? */
	bool is_exact;	 /* is it for a step that works row by row? */
	bool refresh;	 /* is it a call of refresh, which has no rows? */
	List *leaves;
	int nsources;
	List *inserted; /* a tuplestore for each source, or NIL */
	List *changed;	/* likewise: old versions, and new ones unless it is exact */
} Batch;

extern void collect_note_reading(Oid target);
extern void collect_end_transaction(void);
extern void collect_row(Batch *batch, const TriggerData *call);
extern void collect_discard(Batch *batch);

#endif /* STREAM_STATE_VIEWS_UPKEEP_COLLECT_H */
