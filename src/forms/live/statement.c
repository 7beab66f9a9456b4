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

#include "forms/live/check.h"
#include "forms/live/replay.h"
#include "forms/live/statement.h"
#include "store/store.h"

/* Call before a statement begins.  statement_leave must follow. */
void
statement_enter(LiveStatement *statement)
{
	statement->outer_scope = undo_scope;
	statement->outer_depth = store_query_depth;
	statement->was_filling = live_filling_materialized_view;
}

static inline void
begin(LiveStatement *statement, bool is_query, bool writes)
{
	store_query_depth += is_query;
	if (undo_scope != NULL && writes && undo_scope->mode != UNDO_COVERED)
	{
		statement->scope = (UndoScope){UNDO_KEEP, undo_scope->log};
		undo_scope = &statement->scope;
	}
}

/* The same, before the executor runs or finishes a query. */
void
statement_enter_query(LiveStatement *statement, const QueryDesc *query)
{
	statement_enter(statement);
	begin(statement, true, query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE);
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

/* Does this statement fill a materialized view?  Refuses one that plainly has a live call. */
static bool
fills_materialized_view(Node *statement)
{
	CreateTableAsStmt *create;

	if (IsA(statement, ExplainStmt) && IsA(((ExplainStmt *) statement)->query, Query))
		statement = ((Query *) ((ExplainStmt *) statement)->query)->utilityStmt;
	if (statement == NULL || !IsA(statement, CreateTableAsStmt))
		return statement != NULL && IsA(statement, RefreshMatViewStmt);

	create = (CreateTableAsStmt *) statement;
	if (create->objtype != OBJECT_MATVIEW)
		return false;
	if (IsA(create->query, Query) && live_contains_call(create->query))
		live_refuse_materialized_view();
	return true;
}

/*
 * Call after statement_enter, before a utility statement runs, which this may refuse.  COPY counts
 * as a query, for the sake of its triggers.  Most others run queries of their own, and some commit.
 */
void
statement_begin_utility(LiveStatement *statement, Node *command)
{
	bool writes = undo_scope != NULL && GetCommandLogLevel(command) != LOGSTMT_ALL;

	if (writes)
		undo_note_table_write();
	begin(statement, IsA(command, CopyStmt), writes);
	live_filling_materialized_view |= fills_materialized_view(command);
}

/* Call also after an error. */
void
statement_leave(const LiveStatement *statement)
{
	undo_scope = statement->outer_scope;
	store_query_depth = statement->outer_depth;
	live_filling_materialized_view = statement->was_filling;
}

/* Call after statement_leave, if there was no error. */
void
statement_end(void)
{
	if (store_query_depth == 0)
		store_deliver_if_due();
}
