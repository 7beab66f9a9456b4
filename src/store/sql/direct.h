/*
 * direct.h
 *		Writes to a changelog that do not go through its store.
 */
#ifndef STREAM_STATE_DIRECT_H
#define STREAM_STATE_DIRECT_H

#include "nodes/parsenodes.h"

extern bool direct_is_guarded(Oid changelog);
extern void direct_before_truncate(const TruncateStmt *statement);
extern bool direct_is_restoring(Oid relid);

#endif /* STREAM_STATE_DIRECT_H */
