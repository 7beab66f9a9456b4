/*
 * deliver.h
 *		Inserting expired states into a store's expired_to table.
 */
#ifndef STREAM_STATE_DELIVER_H
#define STREAM_STATE_DELIVER_H

#include "store/memory/packed.h"
#include "store/store.h"
#include "worker/job.h"

extern void deliver_check(Store *store);
extern int deliver_expired(Store *store, const PackedRow *rows, int nrows);
extern void deliver_set_aside(Store *store, const PackedRow *row);
extern uint64 deliver_retry_all(Store *store);
extern bool deliver_retry_batch(Store *store, Job *job, int64 *next);
extern bool deliver_any_rejected(Store *store);

#endif /* STREAM_STATE_DELIVER_H */
