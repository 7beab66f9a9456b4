/*
 * merging.h
 *		The jobs that keep a changelog in proportion to its store: merging, and vacuuming.
 */
#ifndef STREAM_STATE_MERGING_H
#define STREAM_STATE_MERGING_H

#include "store/jobs/step.h"

extern const StoreJobKind merging_job;
extern const StoreJobKind merging_vacuum_job;

#endif /* STREAM_STATE_MERGING_H */
