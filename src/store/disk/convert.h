/*
 * convert.h
 *		Rewriting a changelog that cannot be read by key as one that can.
 */
#ifndef STREAM_STATE_DISK_CONVERT_H
#define STREAM_STATE_DISK_CONVERT_H

#include "store/definition.h"

extern void convert_add_columns(Oid changelog);
extern void convert_add_index(Oid changelog);
extern void convert_note_direct_write(const Store *store);
extern bool convert_is_needed(const Store *store);
extern void convert_changelog(const Store *store, bool in_steps);

#endif /* STREAM_STATE_DISK_CONVERT_H */
