/*
 * limit.c
 *		Finding a filter that keeps only the first rows of each key, such as row_number() <= 3.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_opfamily.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "views/plan/limit.h"

typedef struct Search
{
	List *calls;
	int first_result;
	RankLimit found;
} Search;

/* The call whose result an expression of "level" is, or NULL. */
static const Call *
find_call(const Search *search, const Query *level, const Node *expression)
{
	const Var *var = (const Var *) expression;
	const RangeTblEntry *entry;

	if (expression != NULL && IsA(expression, WindowFunc))
		return expression == (Node *) ((Call *) linitial(search->calls))->function ?
				   linitial(search->calls) :
				   NULL;
	if (expression == NULL || !IsA(expression, Var) || var->varlevelsup > 0 || var->varattno <= 0)
		return NULL;
	entry = rt_fetch(var->varno, level->rtable);
	if (entry->rtekind == RTE_JOIN)
		return find_call(search, level, list_nth(entry->joinaliasvars, var->varattno - 1));
	if (entry->rtekind == RTE_SUBQUERY && entry->subquery->setOperations == NULL)
		return find_call(
			search, entry->subquery,
			(Node *) get_tle_by_resno(entry->subquery->targetList, var->varattno)->expr);
	if (entry->rtekind == RTE_NAMEDTUPLESTORE && var->varattno > search->first_result)
		return list_nth(search->calls, var->varattno - 1 - search->first_result);
	return NULL;
}

static int64
integer_value(const Const *constant)
{
	if (constant->constlen == sizeof(int16))
		return DatumGetInt16(constant->constvalue);
	if (constant->constlen == sizeof(int32))
		return DatumGetInt32(constant->constvalue);
	return DatumGetInt64(constant->constvalue);
}

/* Notes the condition "left operator right", if it is a limit and the lowest so far. */
static void
try_comparison(Search *search, const Query *level, Node *left, Oid operator, Node * right)
{
	const Call *call = find_call(search, level, left);
	int strategy = get_op_opfamily_strategy(operator, INTEGER_BTREE_FAM_OID);
	int64 highest;

	if (call == NULL || call->method != METHOD_RANK || !IsA(right, Const) ||
		((Const *) right)->constisnull || strategy == InvalidStrategy ||
		strategy > BTEqualStrategyNumber)
		return;
	highest = Max(integer_value((Const *) right), 0) - (strategy == BTLessStrategyNumber);
	if (search->found.call == NULL || highest < search->found.highest)
		search->found = (RankLimit){call, highest};
}

static void
search_level(Search *search, const Query *level)
{
	ListCell *cell;

	foreach(cell, make_ands_implicit((Expr *) eval_const_expressions(NULL, level->jointree->quals)))
	{
		const OpExpr *test = lfirst(cell);

		if (!IsA(test, OpExpr) || list_length(test->args) != 2)
			continue;
		try_comparison(search, level, linitial(test->args), test->opno, lsecond(test->args));
		try_comparison(search, level, lsecond(test->args), get_commutator(test->opno),
					   linitial(test->args));
	}
	foreach(cell, level->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY)
			search_level(search, entry->subquery);
	}
}

/*
 * Searches a query that reads a stage's output and has no windows.  The results of "calls" are the
 * columns of that output from "first_result" on, counting from 0.
 */
RankLimit
limit_find(const Query *reader, List *calls, int first_result)
{
	Search search = {calls, first_result};

	if (calls != NIL)
		search_level(&search, reader);
	return search.found;
}

/* Is there a limit on a call that is still in a level below "reader", the next that has windows? */
bool
limit_exists(const Query *reader, Call *call)
{
	return limit_find(reader, list_make1(call), INT_MAX).call != NULL;
}
