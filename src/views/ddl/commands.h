/*
 * commands.h
 *		Commands whose harm to a target does not show in the catalogs afterwards.
 */
#ifndef STREAM_STATE_VIEWS_DDL_COMMANDS_H
#define STREAM_STATE_VIEWS_DDL_COMMANDS_H

#include "catalog/objectaccess.h"
#include "nodes/plannodes.h"

extern void commands_init(void);
extern void commands_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void commands_check(const Node *command);
extern PlannedStmt *commands_adapt(PlannedStmt *plan);

#endif /* STREAM_STATE_VIEWS_DDL_COMMANDS_H */
