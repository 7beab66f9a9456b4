/*
 * pool.h
 *		The launcher's workers: starting and ending them, and giving them jobs.
 */
#ifndef STREAM_STATE_WORKER_POOL_H
#define STREAM_STATE_WORKER_POOL_H

#include "postmaster/bgworker.h"
#include "storage/lock.h"

extern BackgroundWorker pool_describe_process(const char *name, const char *function);
extern bool pool_lock_is_taken(const LOCKTAG *tag, LOCKMODE mode);

extern void pool_create(void);
extern bool pool_collect(void);
extern bool pool_dispatch(void);
extern void pool_retire_all(void);

#endif /* STREAM_STATE_WORKER_POOL_H */
