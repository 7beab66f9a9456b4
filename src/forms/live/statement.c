/*
 * statement.c
 *		What the start and the end of any statement mean for live calls.
 *
 * A statement that writes can run in a trigger or a function of an INSERT ... ON CONFLICT.  Its
 * calls are then its own, and stay, and what it writes may depend on calls that would be undone;
 * see common/undo.c.  And when the outermost query ends, the expired states that its calls have met
 * are delivered; see store/xact/expiry.c.
 */
#include "postgres.h"

#include "tcop/utility.h"

#include "forms/live/statement.h"
#include "store/store.h"

static inline void
enter(LiveStatement *statement, bool is_query, bool writes)
{
	statement->outer_scope = undo_scope;
	statement->outer_depth = store_query_depth;
	store_query_depth += is_query;
	if (undo_scope != NULL && writes && undo_scope->mode != UNDO_COVERED)
	{
		statement->scope = (UndoScope){UNDO_KEEP, undo_scope->log};
		undo_scope = &statement->scope;
	}
}

/* Call before the executor runs or finishes a query.  statement_leave must follow. */
void
statement_enter_query(LiveStatement *statement, const QueryDesc *query)
{
	enter(statement, true, query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE);
}

/* Call when a query has been finished.  Only a statement's main part counts its rows. */
void
statement_note_writes(const QueryDesc *query)
{
	const PlannedStmt *plan = query->plannedstmt;

	if (undo_scope != NULL &&
		(plan->hasModifyingCTE ||
		 (query->operation != CMD_SELECT && (query->estate->es_processed > 0 || !plan->canSetTag))))
		undo_note_table_write();
}

/*
 * Call before a utility statement.  statement_leave must follow.  COPY counts as a query, for the
 * sake of its triggers.  Most others run queries of their own, and some commit.
 */
void
statement_enter_utility(LiveStatement *statement, Node *command)
{
	bool writes = undo_scope != NULL && GetCommandLogLevel(command) != LOGSTMT_ALL;

	if (writes)
		undo_note_table_write();
	enter(statement, IsA(command, CopyStmt), writes);
}

/* Call also after an error. */
void
statement_leave(const LiveStatement *statement)
{
	undo_scope = statement->outer_scope;
	store_query_depth = statement->outer_depth;
}

/* Call after statement_leave, if there was no error. */
void
statement_end(void)
{
	if (store_query_depth == 0)
		store_deliver_if_due();
}
