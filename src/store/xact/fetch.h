/*
 * fetch.h
 *		Reading from disk what a writer needs to know about a key that it holds.
 */
#ifndef STREAM_STATE_FETCH_H
#define STREAM_STATE_FETCH_H

#include "store/disk/runs.h"
#include "store/xact/writer.h"

extern void fetch_state(Writer *writer, uint32 index, const EntryCopy *claimed, Found *found);
extern bool fetch_earlier_state(Writer *writer, uint32 index, Snapshot snapshot,
								PackedState *state);
extern void fetch_forget_runs(Writer *writer);

#endif /* STREAM_STATE_FETCH_H */
