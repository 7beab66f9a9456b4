/*
 * load.h
 *		Giving a store its table in shared memory.
 */
#ifndef STREAM_STATE_STORE_LOAD_H
#define STREAM_STATE_STORE_LOAD_H

#include "store/definition.h"

extern KeyTable *load_find_table(Store *store);
extern KeyTable *load_table(Store *store);

#endif /* STREAM_STATE_STORE_LOAD_H */
