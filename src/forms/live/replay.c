/*
 * replay.c
 *		Refusing a live call that PostgreSQL is running over again.
 *
 * A materialized view replays its whole query at each refresh, a scrollable cursor computes a row
 * each time that it is fetched, and READ COMMITTED computes a row again after a concurrent update.
 * None of these shows in the plan, so they are caught as they happen.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "forms/live/replay.h"
#include "forms/scope.h"

/* One call in one execution, of a function that is no operator. */
typedef struct OtherCall
{
	Scope scope; /* must be first */
	LiveCursor cursor;
} OtherCall;

static const QueryDesc *fetched_backward; /* may be gone, so it is only compared */

bool live_filling_materialized_view = false;
bool live_planning = false;

void
live_refuse_materialized_view(void)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("live calls are not allowed in a materialized view"),
					errdetail("Each refresh would apply the same events again."),
					errhint("Use the window form, with OVER (...), or read the store.")));
}

/*
 * Call before the executor runs a query.  The direction in its EState would not tell a call that it
 * is being fetched backward, because a subquery always runs forward.
 */
void
live_note_direction(const QueryDesc *query, ScanDirection direction)
{
	if (ScanDirectionIsBackward(direction))
		fetched_backward = query;
	else if (fetched_backward == query)
		fetched_backward = NULL;
}

/*
 * Call before a call's first event in an execution, in that execution's memory context.  Refuses a
 * refresh or a recheck, and fills "cursor" if the execution is that of a scrollable cursor.
 */
void
live_check_execution(int64 id, const char *name, LiveCursor *cursor)
{
	Portal portal = ActivePortal;

	if (live_filling_materialized_view)
		live_refuse_materialized_view();

	/* The execution that computes a row again is a child of the one that first did. */
	if (scope_find(MemoryContextGetParent(CurrentMemoryContext), id) != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent update"),
			 errdetail("The live call of %s would be repeated for the row's new version.", name),
			 errhint("Retry, or make the call in RETURNING or an AFTER trigger.")));

	if (portal != NULL && (portal->cursorOptions & CURSOR_OPT_SCROLL) &&
		portal->queryDesc != NULL &&
		portal->queryDesc->estate->es_query_cxt == CurrentMemoryContext)
		cursor->portal = portal;
}

/* Call before each event of a call in a scrollable cursor.  Refuses a row fetched before. */
void
live_check_cursor(const char *name, LiveCursor *cursor)
{
	Portal portal = cursor->portal;
	uint64 position = portal->portalPos + portal->queryDesc->estate->es_processed;
	TimestampTz statement = GetCurrentStatementStartTimestamp();
	bool restarted = portal->atStart ? cursor->statement != 0 && cursor->statement != statement :
									   portal->holdStore != NULL;

	if (restarted || position < cursor->position || fetched_backward == portal->queryDesc)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cursor would repeat a live call of %s", name),
				 errhint("Declare the cursor NO SCROLL, or make the call in a WITH query.")));
	cursor->position = position;
	cursor->statement = statement;
}

/*
 * Makes all these checks for an event of a function that is not an operator, such as delay().  It
 * has no id, so it uses the address of its node in the plan, negated to differ from any id.
 */
void
live_check_replay(FmgrInfo *function, const char *name)
{
	int64 id = -(int64) (uintptr_t) function->fn_expr;
	OtherCall *call = (OtherCall *) scope_find(function->fn_mcxt, id);

	if (live_planning)
		live_refuse_planning(name);
	if (call == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(function->fn_mcxt);

		call = palloc0(sizeof(OtherCall));
		live_check_execution(id, name, &call->cursor);
		scope_open(&call->scope, InvalidOid, id, NIL);
		MemoryContextSwitchTo(caller);
	}
	if (call->cursor.portal != NULL)
		live_check_cursor(name, &call->cursor);
}

/*
 * For an event while live_planning is set.  The planner runs a function that is not volatile, to
 * fold it into a constant or to estimate rows, and it may be run again or never when the plan is
 * executed.
 */
void
live_refuse_planning(const char *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("live call of %s is not allowed while a statement is being planned", name),
			 errdetail("The planner runs functions that are declared STABLE or IMMUTABLE."),
			 errhint("Declare the function that makes the call VOLATILE.")));
}
