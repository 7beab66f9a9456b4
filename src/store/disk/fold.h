/*
 * fold.h
 *		A store's contents as of a snapshot, worked out from its changelog.
 */
#ifndef STREAM_STATE_FOLD_H
#define STREAM_STATE_FOLD_H

#include "utils/snapshot.h"

#include "store/memory/packed.h"
#include "store/store.h"

typedef struct Fold Fold;

extern Fold *fold_begin(const Store *store, Snapshot snapshot, MemoryContext context);
extern bool fold_lookup(Fold *fold, const PackedKey *key, PackedRow *row);
extern void fold_override(Fold *fold, const PackedRow *row);
extern PackedRow *fold_rows(Fold *fold, Size *count);

#endif /* STREAM_STATE_FOLD_H */
