/*
 * statement.h
 *		What the start and the end of any statement mean for live calls.
 */
#ifndef STREAM_STATE_FORMS_LIVE_STATEMENT_H
#define STREAM_STATE_FORMS_LIVE_STATEMENT_H

#include "executor/execdesc.h"

#include "common/undo.h"

/* A statement that is running.  The fields are private. */
typedef struct LiveStatement
{
	UndoScope *outer_scope;
	int outer_depth;
	bool was_filling;
	UndoScope scope;
} LiveStatement;

extern void statement_enter(LiveStatement *statement);
extern void statement_enter_query(LiveStatement *statement, const QueryDesc *query);
extern void statement_note_writes(const QueryDesc *query);
extern void statement_begin_utility(LiveStatement *statement, Node *command);
extern void statement_leave(const LiveStatement *statement);
extern void statement_end(void);

#endif /* STREAM_STATE_FORMS_LIVE_STATEMENT_H */
