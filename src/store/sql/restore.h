/*
 * restore.h
 *		Writes to a changelog that do not go through its store.
 */
#ifndef STREAM_STATE_RESTORE_H
#define STREAM_STATE_RESTORE_H

#include "access/xact.h"
#include "nodes/parsenodes.h"

#include "store/definition.h"

extern void restore_end_transaction(XactEvent event);
extern void restore_before_truncate(const TruncateStmt *statement);
extern bool restore_is_under_way(const Store *store, Registered *registered);

#endif /* STREAM_STATE_RESTORE_H */
