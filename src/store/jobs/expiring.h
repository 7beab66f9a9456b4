/*
 * expiring.h
 *		The jobs that end a store's states when they are due, and retry those that were rejected.
 */
#ifndef STREAM_STATE_EXPIRING_H
#define STREAM_STATE_EXPIRING_H

#include "store/jobs/step.h"

extern const StoreJobKind expiring_job;
extern const StoreJobKind expiring_retry_job;

#endif /* STREAM_STATE_EXPIRING_H */
