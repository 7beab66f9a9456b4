/*
 * access.h
 *		Reading and writing one key under its lock.
 */
#ifndef STREAM_STATE_ACCESS_H
#define STREAM_STATE_ACCESS_H

#include "nodes/lockoptions.h"

#include "store/memory/packed.h"
#include "store/store.h"

extern bool access_lock(Store *store, const PackedKey *key, LockWaitPolicy policy, bool needs_now,
						StoreSlot *slot);
extern PackedRow access_row(StoreSlot *slot);
extern bool access_is_too_far_ahead(const Store *store, TimestampTz time);

#endif /* STREAM_STATE_ACCESS_H */
