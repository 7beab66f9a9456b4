/*
 * revert.h
 *		Recording how to put a store back as it was before a row's calls.
 */
#ifndef STREAM_STATE_REVERT_H
#define STREAM_STATE_REVERT_H

#include "store/xact/writer.h"

extern void revert_record_count(Writer *writer, Counter counter);
extern void revert_record_latest_event(Writer *writer, TimestampTz time);
extern void revert_record_key(Writer *writer, uint32 index, bool is_call);

#endif /* STREAM_STATE_REVERT_H */
