/*
 * compact.h
 *		Keeping a changelog in proportion to the live keys.
 */
#ifndef STREAM_STATE_COMPACT_H
#define STREAM_STATE_COMPACT_H

#include "store/memory/keytable.h"
#include "store/store.h"

extern uint64 compact_threshold(const KeyTable *table);
extern bool compact_is_due(KeyTable *table);
extern void compact_store(Store *store);

#endif /* STREAM_STATE_COMPACT_H */
