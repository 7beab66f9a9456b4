/*
 * compact.h
 *		Running flushes and merges in a transaction.
 */
#ifndef STREAM_STATE_COMPACT_H
#define STREAM_STATE_COMPACT_H

#include "store/disk/manifest.h"
#include "store/xact/writer.h"

extern int64 compact_tail_pressure(KeyTable *table);
extern void compact_note_manifest(KeyTable *table, const Manifest *manifest);
extern bool compact_step(Writer *writer, bool flushes, bool all);
extern void compact_if_overdue(Writer *writer);
extern void compact_after_spill(Writer *writer);
extern void compact_store(Writer *writer);

#endif /* STREAM_STATE_COMPACT_H */
