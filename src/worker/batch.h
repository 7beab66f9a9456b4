/*
 * batch.h
 *		Pacing the jobs that deliver rows.
 */
#ifndef STREAM_STATE_BATCH_H
#define STREAM_STATE_BATCH_H

#include "worker/job.h"

#define BATCH_MAX_ROWS 4096

extern int batch_size(const Job *job);
extern void batch_begin(Job *job);
extern void batch_end(Job *job, int nrows, bool any_rejected);
extern bool batch_gives_up(Job *job, int64 patience);

extern bool batch_begin_pass(Job *job);
extern int64 batch_end_pass(Job *job, bool rows_remain);

#endif /* STREAM_STATE_BATCH_H */
