/*
 * kinds.h
 *		The kinds of store that users can create, and their columns.
 */
#ifndef STREAM_STATE_KINDS_H
#define STREAM_STATE_KINDS_H

#include "store/store.h"

extern void kinds_fill_spec(StoreSpec *spec, const char *kind, const char *value);

#endif /* STREAM_STATE_KINDS_H */
