/*
 * dump.h
 *		Recognizing the statements of a dump.
 */
#ifndef STREAM_STATE_DUMP_H
#define STREAM_STATE_DUMP_H

#include "nodes/params.h"
#include "nodes/plannodes.h"
#include "tcop/cmdtag.h"

typedef enum DumpStep
{
	DUMP_NO_STEP, /* no dump has such a statement */
	DUMP_CONTROL, /* SET, BEGIN or COMMIT */
	DUMP_DDL,
	DUMP_DATA /* rows, sequence values or large objects */
} DumpStep;

extern bool dump_has_settings(void);
extern void dump_note_header(const Node *command);
extern DumpStep dump_begin_statement(const PlannedStmt *plan, ParamListInfo params, Oid *table);
extern bool dump_is_running(void);
extern bool dump_sent(CommandTag command);
extern bool dump_is_loading(Oid relid);
extern PlannedStmt *dump_adapt_statement(PlannedStmt *plan);

#endif /* STREAM_STATE_DUMP_H */
