/*
 * reclaim.h
 *		Making room in the arena, at the expense of the store that can best spare it.
 */
#ifndef STREAM_STATE_RECLAIM_H
#define STREAM_STATE_RECLAIM_H

#include "store/memory/keytable.h"

extern bool reclaim_any(void);
extern bool reclaim_for_key(KeyTable *table, uint32 hash, int attempt);
extern bool reclaim_share_state(KeyTable *table, uint32 hash, PackedState *state);
extern uint64 reclaim_held_bytes(void);

#endif /* STREAM_STATE_RECLAIM_H */
