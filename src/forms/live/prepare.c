/*
 * prepare.c
 *		Preparing a statement that has live calls for the planner.
 *
 * The planner moves and drops parts of a query long before it asks our support function about a
 * call.  So the planner hook first changes the statement in ways that rule those rewrites out:
 *
 * - a subquery in FROM that makes a call gets OFFSET 0, which keeps outer conditions out of it;
 * - one that join removal could drop is put inside another subquery, which it cannot;
 * - a subquery that joins the rows for a lateral call is not pulled up, lest the call run first;
 * - under ON CONFLICT, rows that are joined still look so if the join is removed;
 * - parameters, and the other operands of an operator on a call, are not folded into constants,
 *   because "NULL + call" would be folded into NULL;
 * - a SQL function that is given a call as an argument is not inlined (see inlining.c);
 * - a store's name is looked up again when the call runs (see naming.c).
 *
 * A statement without our functions costs one walk over its tree, and is left as it is.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "forms/aggregate/step.h"
#include "forms/live/check.h"
#include "forms/live/inlining.h"
#include "forms/live/live.h"
#include "forms/live/naming.h"
#include "forms/live/paths.h"
#include "forms/live/prepare.h"
#include "forms/live/replay.h"
#include "forms/scope.h"

typedef struct Survey
{
	bool in_operator; /* is the walk among the arguments of a call that may own a current()? */
	bool has_calls;
	bool has_on_conflict;
} Survey;

typedef struct Preparation
{
	const char *text;	  /* of the statement, or NULL */
	const Query *query;	  /* the innermost one around the walk */
	bool cte_has_calls;	  /* does a WITH query of that one, or of one around it, make a call? */
	bool has_on_conflict; /* anywhere in the statement */
	List *ctes;			  /* the WITH queries of that query and those around it, innermost first */
	List *not_inlined;	  /* OIDs of functions */
} Preparation;

static bool planning_has_calls; /* does the statement that is being planned have live calls? */

static pg_noinline bool survey_any_node(Node *node, Survey *survey);

/*
 * Finds out whether a statement has live calls.  Every statement that the server plans comes here,
 * so the commonest nodes are spared the cost of expression_tree_walker.
 */
static inline bool
survey_node(Node *node, Survey *survey)
{
	while (node != NULL)
	{
		switch (nodeTag(node))
		{
			case T_Const:
			case T_Param:
			case T_RangeTblRef:
			case T_Var:
				return false;
			case T_TargetEntry:
				node = (Node *) ((TargetEntry *) node)->expr;
				break;
			default:
				return survey_any_node(node, survey);
		}
	}
	return false;
}

static pg_attribute_always_inline void
survey_list(const List *nodes, Survey *survey)
{
	ListCell *cell;

	foreach(cell, nodes)
		survey_node(lfirst(cell), survey);
}

/* Refuses a current() that no call owns, which pulling up its subquery could move into a call. */
static void
survey_function(Oid function, Survey *survey)
{
	PGFunction address = site_function_address(function);

	if ((address == scope_current || address == scope_state_age) && !survey->in_operator)
		scope_refuse_accessor(address == scope_current ? "current" : "state_age");
	survey->has_calls |= live_makes_event(address);
	survey->in_operator |= address == live_call || address == step_misplaced;
}

static pg_noinline bool
survey_any_node(Node *node, Survey *survey)
{
	bool was_in_operator = survey->in_operator;

	if (IsA(node, Query))
	{
		survey->in_operator = false;
		survey->has_on_conflict |= ((Query *) node)->onConflict != NULL;
		query_tree_walker((Query *) node, survey_node, survey, QTW_IGNORE_JOINALIASES);
	}
	else if (IsA(node, FromExpr))
	{
		survey_list(((FromExpr *) node)->fromlist, survey);
		survey_node(((FromExpr *) node)->quals, survey);
	}
	else if (IsA(node, OpExpr))
	{
		check_stack_depth();
		survey_list(((OpExpr *) node)->args, survey);
	}
	else
	{
		if (IsA(node, FuncExpr))
			survey_function(((FuncExpr *) node)->funcid, survey);
		survey->in_operator |= IsA(node, WindowFunc);
		expression_tree_walker(node, survey_node, survey);
	}
	survey->in_operator = was_in_operator;
	return false;
}

/* Is this a SELECT from one table, whose only expressions are its select list and its WHERE? */
static inline bool
is_plain_select(const Query *query)
{
	const RangeTblEntry *table;

	if (query->commandType != CMD_SELECT || list_length(query->rtable) != 1 ||
		query->cteList != NIL || query->havingQual != NULL || query->windowClause != NIL ||
		query->limitOffset != NULL || query->limitCount != NULL)
		return false;
	table = linitial(query->rtable);
	return table->rtekind == RTE_RELATION && table->securityQuals == NIL &&
		   table->tablesample == NULL;
}

/* The shortest statements, to which this adds the most, are spared query_tree_walker as well. */
static inline void
survey_statement(Query *query, Survey *survey)
{
	if (is_plain_select(query))
	{
		survey_list(query->targetList, survey);
		survey_node(query->jointree->quals, survey);
	}
	else
		survey_node((Node *) query, survey);
}

static void
add_offset(Query *query)
{
	if (query->limitOffset == NULL)
		query->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
												Int64GetDatum(0), false, FLOAT8PASSBYVAL);
}

/* SELECT * FROM item, to stand where the item stood.  A dropped column becomes a NULL. */
static Query *
select_all(RangeTblEntry *item)
{
	Query *query = makeNode(Query);
	RangeTblRef *reference = makeNode(RangeTblRef);
	List *names;
	List *columns;
	ListCell *name;
	ListCell *column;

	item->lateral = false;
	reference->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->rtable = list_make1(item);
	query->hasSubLinks = checkExprHasSubLink((Node *) item->functions);
	query->jointree = makeFromExpr(list_make1(reference), NULL);
	IncrementVarSublevelsUp_rtable(query->rtable, 1, 0);
	compat_expand_entry(item, &names, &columns);
	forboth(name, names, column, columns)
	{
		AttrNumber position = (AttrNumber) (list_length(query->targetList) + 1);

		query->targetList =
			lappend(query->targetList,
					makeTargetEntry(lfirst(column), position, strVal(lfirst(name)), false));
	}
	return query;
}

/* Puts an entry's subquery inside another, which is not known to have any unique column. */
static void
hide_uniqueness(RangeTblEntry *entry)
{
	RangeTblEntry *inner = makeNode(RangeTblEntry);

	inner->rtekind = RTE_SUBQUERY;
	inner->subquery = entry->subquery;
	inner->eref = copyObject(entry->eref);
	inner->inFromCl = true;
	entry->subquery = select_all(inner);
	add_offset(entry->subquery);
}

static bool
has_outer_join(const Query *query)
{
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_JOIN && entry->jointype != JOIN_INNER)
			return true;
	}
	return false;
}

/* Keeps the planner from filtering the rows of a subquery in FROM early, and from dropping it. */
static void
fence_subquery(RangeTblEntry *entry, const Preparation *preparation)
{
	bool has_calls = live_contains_call((Node *) entry->subquery);

	if (has_calls)
		add_offset(entry->subquery);
	if ((has_calls || preparation->cte_has_calls) && has_outer_join(preparation->query) &&
		query_supports_distinctness(entry->subquery))
		hide_uniqueness(entry);
}

/* Might pulling this query up put more than one item into the FROM of the query around it? */
static bool
may_join(const Query *query)
{
	List *items = query->jointree->fromlist;
	const RangeTblEntry *entry;

	if (query->hasSubLinks || list_length(items) > 1)
		return true;
	if (items == NIL)
		return false;
	if (!IsA(linitial(items), RangeTblRef))
		return true;
	entry = rt_fetch(((RangeTblRef *) linitial(items))->rtindex, query->rtable);
	return entry->rtekind == RTE_SUBQUERY ? may_join(entry->subquery) :
											entry->rtekind != RTE_RELATION;
}

static CommonTableExpr *
find_cte(const char *name, const Preparation *preparation)
{
	ListCell *cell;

	foreach(cell, preparation->ctes)
	{
		if (strcmp(lfirst_node(CommonTableExpr, cell)->ctename, name) == 0)
			return lfirst(cell);
	}
	elog(ERROR, "could not find WITH query \"%s\"", name);
}

/* clock_timestamp(), which is volatile and does no harm. */
static Expr *
volatile_value(void)
{
	return (Expr *) makeFuncExpr(F_CLOCK_TIMESTAMP, TIMESTAMPTZOID, NIL, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

/*
 * Gives a query that joins rows a hidden volatile column, so that it is not pulled up.  Unlike
 * OFFSET or a security barrier, that lets the outer query's conditions in, to use its indexes.
 */
static void
forbid_pull_up(Query *query)
{
	AttrNumber position = (AttrNumber) (list_length(query->targetList) + 1);

	if (query->commandType == CMD_SELECT && query->setOperations == NULL && may_join(query))
		query->targetList =
			lappend(query->targetList, makeTargetEntry(volatile_value(), position, NULL, true));
}

/* Might the planner replace this item of FROM with a subquery that joins rows? */
static bool
may_inline_join(const RangeTblEntry *entry, const Preparation *preparation)
{
	const FuncExpr *function;

	if (entry->rtekind == RTE_CTE)
	{
		Query *query = castNode(Query, find_cte(entry->ctename, preparation)->ctequery);

		return query->commandType == CMD_SELECT && may_join(query) &&
			   !live_contains_call((Node *) query);
	}
	if (entry->rtekind != RTE_FUNCTION || live_entry_contains_call(entry))
		return false;
	function = (const FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	return IsA(function, FuncExpr) && function->funcretset &&
		   function->funcid >= FirstNormalObjectId &&
		   func_volatile(function->funcid) != PROVOLATILE_VOLATILE;
}

/* Keeps an item of FROM in one piece, so that a lateral call runs for its rows, not a table's. */
static void
keep_whole(RangeTblEntry *entry, const Preparation *preparation)
{
	if (may_inline_join(entry, preparation))
		*entry = (RangeTblEntry){.type = T_RangeTblEntry,
								 .rtekind = RTE_SUBQUERY,
								 .subquery = select_all(copyObject(entry)),
								 .alias = entry->alias,
								 .eref = entry->eref,
								 .lateral = entry->lateral,
								 .inFromCl = true};
	if (entry->rtekind == RTE_SUBQUERY)
		forbid_pull_up(entry->subquery);
}

/* Might the planner reduce this operand to NULL or, if it is a boolean, to any constant? */
static bool
may_decide_result(Node *operand, const Query *query)
{
	const Var *var = (const Var *) operand;

	if (IsA(operand, Const))
		return ((Const *) operand)->constisnull || exprType(operand) == BOOLOID;
	if (IsA(operand, Var))
		return var->varlevelsup > 0 || rt_fetch(var->varno, query->rtable)->rtekind != RTE_RELATION;
	return !IsA(operand, Param) && !IsA(operand, CaseTestExpr) && !IsA(operand, Aggref) &&
		   !expression_returns_set(operand) && !live_contains_call(operand);
}

/* "expression IS NULL" or "expression IS NOT NULL" */
static Expr *
null_test(Expr *expression, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = expression;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

/* CASE WHEN no_event_time() IS NULL THEN operand END.  The test is always true, but no constant. */
static Node *
hide_value(Node *operand)
{
	Expr *nothing = site_helper_call("no_event_time", TIMESTAMPTZOID, NIL);

	return (Node *) site_case(null_test(nothing, IS_NULL), (Expr *) operand);
}

/* Keeps the operands beside a call from making the planner drop it. */
static void
protect_from_folding(List *operands, const Query *query)
{
	ListCell *cell;

	foreach(cell, operands)
	{
		Node **operand = IsA(lfirst(cell), NamedArgExpr) ?
							 (Node **) &((NamedArgExpr *) lfirst(cell))->arg :
							 (Node **) &lfirst(cell);

		if (may_decide_result(*operand, query))
			*operand = hide_value(*operand);
	}
}

/* Prepares a call of any function, which may have live calls among its arguments. */
static void
prepare_function(Oid function, List *args, Preparation *preparation)
{
	if (!live_contains_call((Node *) args))
		return;
	if (function >= FirstNormalObjectId)
		preparation->not_inlined = list_append_unique_oid(preparation->not_inlined, function);
	if (func_strict(function))
		protect_from_folding(args, preparation->query);
}

/*
 * Calls whose rows are joined or filtered stay when ON CONFLICT discards a row, and borders.c sees
 * that in the plan.  The planner may remove an outer join, so this adds a filter that it cannot
 * remove, and that every row passes: clock_timestamp() IS NOT NULL.
 */
static void
keep_joined(Query *query)
{
	query->jointree->quals =
		make_and_qual(query->jointree->quals, (Node *) null_test(volatile_value(), IS_NOT_NULL));
}

/* Prepares the items of a query's FROM, once the queries inside them have been prepared. */
static void
prepare_from(Query *query, const Preparation *preparation)
{
	bool reads_calls = preparation->cte_has_calls;
	bool has_lateral_call = false;
	ListCell *cell;

	foreach(cell, query->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
		bool has_calls = live_entry_contains_call(entry);

		/* A lateral function only adds columns, and its calls are undone with the row. */
		reads_calls |= has_calls && !(entry->lateral && entry->rtekind == RTE_FUNCTION);
		has_lateral_call |= has_calls && entry->lateral;
		if (entry->rtekind == RTE_SUBQUERY)
			fence_subquery(entry, preparation);
	}
	foreach(cell, has_lateral_call ? query->rtable : NIL)
		keep_whole(lfirst(cell), preparation);
	if (reads_calls && preparation->has_on_conflict && has_outer_join(query))
		keep_joined(query);
}

static bool prepare_node(Node *node, Preparation *preparation);

static void
prepare_query(Query *query, Preparation *preparation)
{
	Preparation inner = *preparation;

	inner.query = query;
	inner.ctes = list_concat_copy(query->cteList, preparation->ctes);
	inner.cte_has_calls |= live_contains_call((Node *) query->cteList);
	query_tree_walker(query, prepare_node, &inner, QTW_IGNORE_JOINALIASES);
	prepare_from(query, &inner);
	preparation->not_inlined = inner.not_inlined;
}

static bool
prepare_node(Node *node, Preparation *preparation)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		prepare_query((Query *) node, preparation);
		return false;
	}

	expression_tree_walker(node, prepare_node, preparation);
	if (IsA(node, FuncExpr))
	{
		FuncExpr *call = (FuncExpr *) node;
		PGFunction address = site_function_address(call->funcid);

		if (address == live_keyed || (live_makes_event(address) && address != live_call))
			naming_prepare_call(call, preparation->text);
		prepare_function(call->funcid, call->args, preparation);
	}
	else if (IsA(node, OpExpr))
		prepare_function(get_opcode(((OpExpr *) node)->opno), ((OpExpr *) node)->args, preparation);
	else if (IsA(node, BoolExpr) && live_contains_call(node))
		protect_from_folding(((BoolExpr *) node)->args, preparation->query);
	return false;
}

/*
 * The same values, for estimates only.  A custom plan would otherwise turn "$1 - call" into NULL
 * where $1 is, losing the event, and would compute "$1 / $2" whether or not the call needs it.
 */
static ParamListInfo
as_variables(ParamListInfo params)
{
	ParamListInfo variables = copyParamList(params);

	for (int i = 0; variables != NULL && i < variables->numParams; i++)
		variables->params[i].pflags &= ~PARAM_FLAG_CONST;
	return variables;
}

/* Prepares a statement if it has live calls, and plans it with "planner". */
PlannedStmt *
live_plan_statement(planner_hook_type planner, Query *query, const char *text, int options,
					ParamListInfo params)
{
	bool was_planning = live_planning;
	bool had_calls = planning_has_calls;
	Preparation preparation = {.text = text};
	Survey survey = {0};
	List *outer_not_inlined;
	PlannedStmt *plan;

	survey_statement(query, &survey);
	if (survey.has_calls)
	{
		preparation.has_on_conflict = survey.has_on_conflict;
		prepare_query(query, &preparation);
		params = as_variables(params);
	}

	outer_not_inlined = inlining_forbid(preparation.not_inlined);
	live_planning = true;
	planning_has_calls = survey.has_calls;
	PG_TRY();
	{
		plan = planner(query, text, options, params);
	}
	PG_FINALLY();
	{
		live_planning = was_planning;
		planning_has_calls = had_calls;
		inlining_forbid(outer_not_inlined);
	}
	PG_END_TRY();
	return plan;
}

/* Call when the planner has made the last paths of a query or a subquery. */
void
live_finish_query(PlannerInfo *root)
{
	/* The planner lists each function that it inlines among the dependencies of the plan. */
	if (planning_has_calls || root->glob->invalItems != NIL)
		live_check_inlined(root, planning_has_calls);
	if (planning_has_calls)
		live_check_joins(root);
}
