/*
 * worker.h
 *		The process that runs jobs, and what a job may ask of it.
 */
#ifndef STREAM_STATE_WORKER_H
#define STREAM_STATE_WORKER_H

#include "worker/job.h"

/* The job that finds a database's other jobs. */
extern const JobKind worker_discovery;

extern PGDLLEXPORT void stream_state_worker_main(Datum slot);

extern void worker_begin_transaction(void);
extern void worker_commit_transaction(void);
extern void worker_abort_transaction(void);
extern void worker_set_local(const char *name, const char *value);
extern void worker_begin_limit(const Job *job);
extern void worker_end_limit(void);

#endif /* STREAM_STATE_WORKER_H */
