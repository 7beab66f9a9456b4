/*
 * borders.c
 *		Finding which parts of an INSERT's plan compute the row that is about to be inserted.
 *
 * conflict.c undoes the calls that were made for a discarded row.  A call can hide in any function,
 * so the plan is not searched for calls.  It is divided into regions instead, from the top down:
 *
 * - A node that hands each row on as it gets it belongs to the row, and so does the projection of
 *   the node below the last such one.
 * - In a filter or a join, and below one, calls belong to rows of their own, and are kept.
 * - Below a node that reads ahead or combines rows, such as a sort, calls cannot be tied to a
 *   single row.  Nor can those of a plan that runs once for many rows, or of a WITH query that
 *   others read too.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "forms/live/borders.h"
#include "forms/live/conflict.h"

typedef struct Survey
{
	Execution *execution;
	List *cte_scans;	  /* all of the statement's */
	List *run_once;		  /* the plans of WITH queries, and of subqueries that read no outer row */
	List *subqueries;	  /* the plans of those in expressions */
	List *shared_plans;	  /* of the WITH queries that have several readers */
	List *shared_regions; /* one for each of those */
} Survey;

/* What mark_input needs to know about the node above. */
typedef struct Parent
{
	Survey *survey;
	PlanState *node;
	Region *region;
	Region *rows; /* for its input */
} Parent;

static Region *mark_node(Survey *survey, PlanState *node, Region *rows);

static bool
survey_node(PlanState *node, Survey *survey)
{
	ListCell *cell;

	if (IsA(node, CteScanState))
		survey->cte_scans = lappend(survey->cte_scans, node);
	foreach(cell, list_concat_copy(node->initPlan, node->subPlan))
	{
		SubPlanState *subquery = lfirst(cell);

		if (subquery->subplan->parParam == NIL)
			survey->run_once = lappend(survey->run_once, subquery->planstate);
		if (subquery->subplan->subLinkType != CTE_SUBLINK)
			survey->subqueries = list_append_unique_ptr(survey->subqueries, subquery->planstate);
	}
	return planstate_tree_walker(node, survey_node, survey);
}

static bool
has_several_readers(const Survey *survey, const PlanState *cte)
{
	int readers = 0;
	ListCell *cell;

	foreach(cell, survey->cte_scans)
		readers += lfirst_node(CteScanState, cell)->cteplanstate == cte;
	return readers > 1;
}

/* The region of a WITH query that has several readers. */
static Region *
shared_region(Survey *survey, PlanState *cte)
{
	ListCell *plan;
	ListCell *known;
	Region *region;

	forboth(plan, survey->shared_plans, known, survey->shared_regions)
	{
		if (lfirst(plan) == cte)
			return lfirst(known);
	}
	region = palloc(sizeof(Region));
	*region = (Region){.scope = {UNDO_UNTIED}, .untied = region, .one_row = region};
	survey->shared_plans = lappend(survey->shared_plans, cte);
	survey->shared_regions = lappend(survey->shared_regions, region);
	conflict_wrap_node(survey->execution, cte, mark_node(survey, cte, region));
	conflict_mark_shared(survey->execution, cte, region);
	return region;
}

/* Is this a function in FROM that gives one row, which nothing filters? */
static bool
is_plain_function(const PlanState *node)
{
	ListCell *cell;

	if (!IsA(node, FunctionScanState) || node->qual != NULL)
		return false;
	foreach(cell, ((const FunctionScan *) node->plan)->functions)
	{
		if (expression_returns_set(lfirst_node(RangeTblFunction, cell)->funcexpr))
			return false;
	}
	return true;
}

/* Is this a join that only adds a lateral function's result to each row, as a select list would? */
static bool
only_adds_columns(const PlanState *node)
{
	return IsA(node, NestLoopState) && ((const NestLoop *) node->plan)->nestParams != NIL &&
		   node->qual == NULL && ((const JoinState *) node)->joinqual == NULL &&
		   is_plain_function(innerPlanState(node));
}

/* Does this node filter or join its input, whose calls then belong to rows of their own? */
static bool
filters_input(const PlanState *node)
{
	if (IsA(node, NestLoopState))
		return !only_adds_columns(node);
	return node->qual != NULL || IsA(node, HashJoinState) || IsA(node, MergeJoinState);
}

/* The region for a node's input, given that for its output.  NULL where calls are kept. */
static Region *
input_region(const PlanState *node, Region *rows)
{
	if (filters_input(node) || IsA(node, ModifyTableState))
		return NULL;
	switch (nodeTag(node))
	{
		case T_FunctionScanState:
			return is_plain_function(node) ? rows : rows->untied;
		case T_AppendState: /* reads ahead in the foreign tables that it scans asynchronously */
			return ((const AppendState *) node)->as_nasyncplans == 0 ? rows : rows->untied;
		case T_CteScanState:
		case T_LimitState:
		case T_LockRowsState:
		case T_NestLoopState:
		case T_ResultState:
		case T_SeqScanState:
		case T_SubqueryScanState:
		case T_ValuesScanState:
			return rows;
		default:
			return rows->untied;
	}
}

static bool
is_one_row(const PlanState *node)
{
	return IsA(node, ResultState) && outerPlanState(node) == NULL;
}

/* A window applies an outer query's filter after its projection, which is then under the filter. */
static bool
filters_output(const PlanState *node)
{
	return IsA(node, WindowAggState) &&
		   (node->qual != NULL || ((const WindowAggState *) node)->runcondition != NULL);
}

/* The region for what a node evaluates besides its projection. */
static Region *
own_region(const PlanState *node, Region *input)
{
	if (input == NULL || (IsA(node, ResultState) && ((const ResultState *) node)->resconstantqual))
		return NULL;
	if (IsA(node, ValuesScanState) || is_one_row(node))
		return input->one_row;
	return IsA(node, LimitState) ? input->untied : input;
}

/* Subqueries in expressions are left to mark_subquery. */
static bool
mark_input(PlanState *node, Parent *parent)
{
	Execution *execution = parent->survey->execution;
	bool may_skip = IsA(parent->node, LimitState) || IsA(parent->node, LockRowsState);
	bool is_joined = IsA(parent->node, NestLoopState) && node == outerPlanState(parent->node) &&
					 !only_adds_columns(node);
	Region *region;

	if (list_member_ptr(node->state->es_subplanstates, node))
		return false;
	region = is_joined ? NULL : mark_node(parent->survey, node, parent->rows);
	if (region != parent->region || may_skip)
		conflict_wrap_node(execution, node, region);
	if (may_skip)
		conflict_mark_skippable(execution, node, parent->rows);
	return false;
}

/* A WITH query that writes is a statement of its own, which has been wrapped already. */
static void
mark_cte(Survey *survey, PlanState *cte, Region *rows)
{
	if (IsA(cte, ModifyTableState))
		return;
	if (has_several_readers(survey, cte))
		rows->shared = list_append_unique_ptr(rows->shared, shared_region(survey, cte));
	else
		conflict_wrap_node(survey->execution, cte, mark_node(survey, cte, rows));
}

/* Marks all below a node whose rows belong to "rows".  Returns the region to run the node in. */
static Region *
mark_node(Survey *survey, PlanState *node, Region *rows)
{
	Region *input = input_region(node, rows);
	Parent parent = {survey, node, own_region(node, input), input};
	Region *output = is_one_row(node) ? rows->one_row : rows;

	if (filters_output(node))
		return NULL;
	if (parent.region != output)
		conflict_wrap_output(node, output);
	if (input != NULL && IsA(node, CteScanState))
		mark_cte(survey, ((CteScanState *) node)->cteplanstate, input);
	if (input != NULL)
		planstate_tree_walker(node, mark_input, &parent);
	return parent.region;
}

static void mark_subquery(Survey *survey, PlanState *node);

static bool
mark_subquery_input(PlanState *node, Survey *survey)
{
	if (!list_member_ptr(node->state->es_subplanstates, node))
		mark_subquery(survey, node);
	return false;
}

/* A subquery in an expression runs in the expression's region, down to any filter or join. */
static void
mark_subquery(Survey *survey, PlanState *node)
{
	PlanState *cte = IsA(node, CteScanState) ? ((CteScanState *) node)->cteplanstate : NULL;

	if (filters_input(node))
		conflict_wrap_filter(survey->execution, node);
	else if (cte == NULL)
		planstate_tree_walker(node, mark_subquery_input, survey);
	else if (!IsA(cte, ModifyTableState) && !has_several_readers(survey, cte))
		mark_subquery(survey, cte);
}

static bool
has_on_conflict(const PlanState *node)
{
	return IsA(node, ModifyTableState) &&
		   ((const ModifyTable *) node->plan)->onConflictAction != ONCONFLICT_NONE;
}

static void
mark_writer(Survey *survey, PlanState *node)
{
	PlanState *source = outerPlanState(node);
	Region *rows;

	if (!has_on_conflict(node))
	{
		conflict_wrap_node(survey->execution, node, NULL);
		return;
	}
	rows = conflict_wrap_insert(survey->execution, (ModifyTableState *) node);
	conflict_wrap_node(survey->execution, source, mark_node(survey, source, rows));
	conflict_mark_source(survey->execution, source, rows);
}

static pg_noinline void
mark_statement(EState *estate, PlanState *top)
{
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	Survey survey = {conflict_begin_execution(estate)};
	ListCell *cell;

	if (estate->es_subplanstates != NIL)
		survey_node(top, &survey);
	if (has_on_conflict(top))
		mark_writer(&survey, top);
	foreach(cell, estate->es_auxmodifytables)
	{
		if (lfirst(cell) != top)
			mark_writer(&survey, lfirst(cell));
	}
	foreach(cell, survey.subqueries)
		mark_subquery(&survey, lfirst(cell));
	foreach(cell, survey.run_once)
	{
		PlanState *plan = lfirst(cell);

		if (!IsA(plan, ModifyTableState) && has_several_readers(&survey, plan))
			shared_region(&survey, plan);
		conflict_wrap_once(survey.execution, plan);
	}
	MemoryContextSwitchTo(caller);
}

/* Call when the executor has initialized a query that it is going to run. */
void
borders_mark_query(const QueryDesc *query)
{
	bool is_wanted = has_on_conflict(query->planstate);
	ListCell *cell;

	foreach(cell, query->estate->es_auxmodifytables)
		is_wanted |= has_on_conflict(lfirst(cell));
	if (is_wanted)
		mark_statement(query->estate, query->planstate);
}
