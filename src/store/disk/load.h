/*
 * load.h
 *		Rebuilding a store's shared memory from its changelog.
 */
#ifndef STREAM_STATE_LOAD_H
#define STREAM_STATE_LOAD_H

#include "store/definition.h"

extern KeyTable *load_table(Store *store, bool required);

#endif /* STREAM_STATE_LOAD_H */
