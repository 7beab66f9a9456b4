/*
 * evict.h
 *		Choosing which of a table's entries to give up.
 */
#ifndef STREAM_STATE_EVICT_H
#define STREAM_STATE_EVICT_H

#include "store/memory/keytable.h"

extern bool evict_near(KeyTable *table, uint32 hash);
extern void evict_some(KeyTable *table);
extern void evict_all(KeyTable *table);

#endif /* STREAM_STATE_EVICT_H */
