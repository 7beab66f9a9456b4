/*
 * pace.h
 *		How soon a job that has caught up with its work may run again.
 */
#ifndef STREAM_STATE_WORKER_PACE_H
#define STREAM_STATE_WORKER_PACE_H

#include "worker/job.h"

extern int64 pace_rest(const Job *job);
extern int64 pace_next_turn(const Job *job);

#endif /* STREAM_STATE_WORKER_PACE_H */
