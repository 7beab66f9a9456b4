/*
 * restore.h
 *		Writes to a changelog that do not go through its store.
 */
#ifndef STREAM_STATE_RESTORE_H
#define STREAM_STATE_RESTORE_H

#include "access/xact.h"
#include "nodes/parsenodes.h"

/* Deliveries go on once a session that has run a restore has been idle for this long. */
#define RESTORE_QUIET_SECONDS 3

extern void restore_end_transaction(XactEvent event);
extern void restore_before_truncate(const TruncateStmt *statement);
extern bool restore_holds_back(Oid relid, int quiet_seconds);

#endif /* STREAM_STATE_RESTORE_H */
