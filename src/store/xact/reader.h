/*
 * reader.h
 *		Reading a store as of a snapshot.
 */
#ifndef STREAM_STATE_READER_H
#define STREAM_STATE_READER_H

#include "utils/snapshot.h"

#include "store/definition.h"

typedef struct SnapshotReader SnapshotReader;

extern SnapshotReader *reader_begin(Store *store, Snapshot snapshot);
extern bool reader_lookup(SnapshotReader *reader, const PackedKey *key, PackedRow *row);
extern const PackedRow *reader_next(SnapshotReader *reader);
extern void reader_rewind(SnapshotReader *reader);

extern EntryCopy *reader_copy_partition(const Store *store, KeyTable *table, int number,
										Snapshot snapshot, uint32 *count);

#endif /* STREAM_STATE_READER_H */
