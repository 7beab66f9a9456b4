/*
 * task.h
 *		A background worker's transaction on one store.
 */
#ifndef STREAM_STATE_TASK_H
#define STREAM_STATE_TASK_H

#include "common/run_as.h"
#include "store/definition.h"

/* The store in hand, during one transaction. */
typedef struct Task
{
	Registered *entry;
	Store *store;
	RunAs saved;
} Task;

extern void task_begin_transaction(void);
extern void task_commit_transaction(void);
extern TimestampTz task_from_now(int milliseconds);
extern void task_set_local(const char *name, const char *value);
extern void task_recover_from_error(void);

extern bool task_begin(Task *task);
extern void task_end(Task *task);
extern bool task_try_lock(const Store *store, StoreLock which);

#endif /* STREAM_STATE_TASK_H */
