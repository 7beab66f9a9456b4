/*
 * replay.h
 *		A store's contents as of a snapshot, worked out from its changelog.
 */
#ifndef STREAM_STATE_STORE_DISK_REPLAY_H
#define STREAM_STATE_STORE_DISK_REPLAY_H

#include "utils/snapshot.h"

#include "store/memory/packed.h"
#include "store/store.h"

typedef struct Replay Replay;

extern Replay *replay_begin(const Store *store, Snapshot snapshot, MemoryContext context);
extern bool replay_lookup(Replay *replay, const PackedKey *key, PackedRow *row);
extern void replay_override(Replay *replay, const PackedRow *row);
extern PackedRow *replay_rows(Replay *replay, Size *count);

#endif /* STREAM_STATE_STORE_DISK_REPLAY_H */
