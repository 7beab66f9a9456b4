/*
 * step.h
 *		What the background jobs of a store have in common.
 */
#ifndef STREAM_STATE_STORE_STEP_H
#define STREAM_STATE_STORE_STEP_H

#include "store/definition.h"
#include "worker/job.h"

typedef struct StoreJobKind
{
	JobKind kind;									   /* must be first */
	int64 (*check)(Job *job, const Registered *entry); /* for a store that is loaded */
	int64 wait_if_not_loaded;
	int64 (*step)(Job *job, Store *store, KeyTable *table); /* "table" is NULL if not loaded */
} StoreJobKind;

/* For the "check" and "run" of such a kind. */
extern int64 step_check(Job *job);
extern int64 step_run(Job *job);

#endif /* STREAM_STATE_STORE_STEP_H */
