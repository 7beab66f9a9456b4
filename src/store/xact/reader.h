/*
 * reader.h
 *		Reading a store as of a snapshot.
 */
#ifndef STREAM_STATE_READER_H
#define STREAM_STATE_READER_H

#include "utils/snapshot.h"

#include "store/disk/record.h"

typedef struct SnapshotReader SnapshotReader;

typedef struct ReaderCounts
{
	int64 hits;	  /* lookups that memory has answered */
	int64 misses; /* and those that went to disk */
	int runs;	  /* that a scan has merged */
} ReaderCounts;

extern SnapshotReader *reader_begin(Store *store, Snapshot snapshot);
extern bool reader_lookup(SnapshotReader *reader, const PackedKey *key, PackedRow *row);
extern bool reader_next(SnapshotReader *reader, bool with_state, Record *record);
extern void reader_rewind(SnapshotReader *reader);
extern const ReaderCounts *reader_counts(const SnapshotReader *reader);
extern void reader_end(SnapshotReader *reader);

#endif /* STREAM_STATE_READER_H */
