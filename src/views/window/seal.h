/*
 * seal.h
 *		Proving that this cluster wrote a serialized state, and for which aggregate.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_SEAL_H
#define STREAM_STATE_VIEWS_WINDOW_SEAL_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

extern uint32 seal_identity(const List *objects);
extern void seal_write(const List *objects, const bytea *state, StringInfo out);
extern void seal_check(const List *objects, const bytea *state, StringInfo in);

#endif /* STREAM_STATE_VIEWS_WINDOW_SEAL_H */
