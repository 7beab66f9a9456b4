/*
 * restore.h
 *		Holding back the background work of the objects that are being restored.
 */
#ifndef STREAM_STATE_RESTORE_H
#define STREAM_STATE_RESTORE_H

#include "access/xact.h"
#include "nodes/params.h"
#include "nodes/plannodes.h"

/* For how many seconds a restore can be idle, and still hold back an object. */
#define RESTORE_PAUSE 3
#define RESTORE_TARGET_PAUSE 60 /* a script would fail on the triggers that a repair had made */
#define RESTORE_LONG_PAUSE 3600 /* where the restore has plainly not finished */

extern void restore_begin_statement(const PlannedStmt *plan, ParamListInfo params);
extern void restore_note_ddl(Oid relid);
extern void restore_mark(Oid relid);
extern void restore_end_transaction(XactEvent event);
extern bool restore_holds_back(Oid relid, int pause);

#endif /* STREAM_STATE_RESTORE_H */
