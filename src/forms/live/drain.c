/*
 * drain.c
 *		Finishing the live calls of a subquery that a join stopped reading.
 *
 * A join reads no more of one side than it needs: none if the other is empty, and for a merge only
 * as far as the other's last key.  Which rows of a subquery became events would then depend on the
 * plan.  Such a subquery is under a Material node (see paths.c) or is a WITH query, and
 * neither computes a row twice.  So once the join is over, the rest is read and thrown away.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "common/compat.h"
#include "forms/live/bind.h"
#include "forms/live/check.h"
#include "forms/live/drain.h"
#include "forms/site.h"

typedef struct DrainWalk
{
	bool complete; /* has the query had all the rows of the node that is being visited? */
	List **seen;   /* see unseen_cte */
} DrainWalk;

/* The plan that a CTE scan reads, the first time that a walk asks for it.  Otherwise NULL. */
static PlanState *
unseen_cte(const PlanState *node, List **seen)
{
	PlanState *cte = IsA(node, CteScanState) ? ((const CteScanState *) node)->cteplanstate : NULL;

	if (cte == NULL || list_member_ptr(*seen, cte))
		return NULL;
	*seen = lappend(*seen, cte);
	return cte;
}

static bool
find_call(PlanState *node, List **seen)
{
	Plan *plan = node->plan;
	PlanState *cte = unseen_cte(node, seen);

	return live_contains_call((Node *) plan->targetlist) ||
		   (IsA(plan, FunctionScan) &&
			live_contains_call((Node *) ((FunctionScan *) plan)->functions)) ||
		   (IsA(plan, ValuesScan) &&
			live_contains_call((Node *) ((ValuesScan *) plan)->values_lists)) ||
		   (cte != NULL && find_call(cte, seen)) || planstate_tree_walker(node, find_call, seen);
}

static bool
makes_call(PlanState *node)
{
	List *seen = NIL;
	bool found = find_call(node, &seen);

	list_free(seen);
	return found;
}

/* Does this node remember its input, and has it not seen the end of that? */
static bool
has_unread_input(const PlanState *node)
{
	if (IsA(node, CteScanState))
		return !((const CteScanState *) node)->leader->eof_cte;
	return IsA(node, MaterialState) && !((const MaterialState *) node)->eof_underlying;
}

static void
drain(PlanState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);
	TupleTableSlot *row;

	do
		row = ExecProcNode(node);
	while (!TupIsNull(row));
	MemoryContextSwitchTo(caller);
}

/* Has the query had all the rows of this node's input?  "complete" says that of its output. */
static bool
input_is_complete(const PlanState *node, bool complete)
{
	switch (nodeTag(node))
	{
		case T_SortState:
			return complete || ((const SortState *) node)->sort_Done;
		case T_AggState:
			return complete || ((const AggState *) node)->agg_done ||
				   ((const AggState *) node)->table_filled;
		case T_LimitState:
			return ((const LimitState *) node)->lstate == LIMIT_SUBPLANEOF;
		case T_ResultState: /* whose one-time filter may be false, or not yet tested */
			return complete && !((const ResultState *) node)->rs_done &&
				   !((const ResultState *) node)->rs_checkqual;
		default:
			return complete;
	}
}

static bool drain_child(PlanState *node, DrainWalk *walk);

/*
 * Drains a node and those below it.  "complete" says whether the query has had all of the node's
 * rows.  The inner side of a lateral join is left alone, because it is run anew for each outer row.
 */
static void
drain_tree(PlanState *node, bool complete, List **seen)
{
	DrainWalk input = {input_is_complete(node, complete), seen};
	PlanState *cte = complete ? unseen_cte(node, seen) : NULL;

	if (complete && has_unread_input(node) && makes_call(node))
		drain(node);

	if (cte != NULL)
		drain_tree(cte, true, seen);
	if (IsA(node, NestLoopState) && ((NestLoop *) node->plan)->nestParams != NIL)
		drain_tree(outerPlanState(node), input.complete, seen);
	else if (!IsA(node, RecursiveUnionState))
		planstate_tree_walker(node, drain_child, &input);
}

/* A subquery in an expression may not have been needed at all, so it never counts as complete. */
static bool
drain_child(PlanState *node, DrainWalk *walk)
{
	if (!list_member_ptr(node->state->es_subplanstates, node))
		drain_tree(node, walk->complete, walk->seen);
	else if (bms_is_empty(node->plan->extParam))
		drain_tree(node, false, walk->seen);
	return false;
}

/*
 * The executor finishes a WITH query that changes data only in ExecutorFinish, when it is too late
 * to drain what it reads.  So if any of them makes a call, all are finished here, in order.
 */
static void
drain_modifications(List *nodes, List **seen)
{
	bool has_calls = false;
	ListCell *cell;

	foreach(cell, nodes)
		has_calls |= makes_call(lfirst(cell));
	if (!has_calls)
		return;
	foreach(cell, nodes)
	{
		drain(lfirst(cell));
		drain_tree(lfirst(cell), true, seen);
	}
}

static pg_noinline void
drain_query(QueryDesc *query, bool complete)
{
	List *seen = NIL;

	drain_tree(query->planstate, complete, &seen);
	if (complete)
		drain_modifications(query->estate->es_auxmodifytables, &seen);
	list_free(seen);
}

/* Call when the executor has run a query forward, for "count" rows or, if that is 0, for all. */
void
live_drain(QueryDesc *query, uint64 count)
{
	if (site_plan_may_call(query->plannedstmt))
		drain_query(query, count == 0 || query->estate->es_processed < count);
}

static bool
keep_rows(PlanState *node, void *context)
{
	if (IsA(node, MaterialState) && makes_call(node))
		((MaterialState *) node)->eflags |= EXEC_FLAG_REWIND;
	return planstate_tree_walker(node, keep_rows, context);
}

/*
 * Call when the executor has started a query.  A Material node keeps its rows only if its parent
 * has said that it may ask for them again, and a nested loop that passes parameters does not.
 */
void
live_keep_rows(QueryDesc *query)
{
	if (site_plan_may_call(query->plannedstmt) && query->planstate != NULL)
		keep_rows(query->planstate, NULL);
}
