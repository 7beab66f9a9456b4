/*
 * deliver.h
 *		Inserting expired states into a store's expired_to table.
 */
#ifndef STREAM_STATE_DELIVER_H
#define STREAM_STATE_DELIVER_H

#include "store/memory/packed.h"
#include "store/store.h"

extern void deliver_check(Store *store);
extern int deliver_expired(Store *store, const PackedRow *rows, int nrows);
extern uint64 deliver_parked(Store *store, uint64 *found);

#endif /* STREAM_STATE_DELIVER_H */
