/*
 * simplify.c
 *		Rewriting GROUP BY and DISTINCT into the forms that upkeep knows.
 *
 * Afterwards a level that groups selects only its key, its aggregates and columns that depend on
 * the key.  HAVING, windows and all other expressions are in a level above it.  DISTINCT becomes
 * such a level with no aggregates, and DISTINCT ON a filter on row_number().
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "views/plan/cut.h"
#include "views/plan/simplify.h"

static bool
add_aggregates(Node *node, List **columns)
{
	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, add_aggregates, columns);
	*columns = list_append_unique(*columns, node);
	return false;
}

/* The GROUP BY of a level, with each expression once. */
static List *
distinct_groups(const Query *level)
{
	List *expressions = NIL;
	List *clauses = NIL;
	ListCell *cell;

	foreach(cell, level->groupClause)
	{
		Node *expression = get_sortgroupclause_expr(lfirst(cell), level->targetList);

		if (!list_member(expressions, expression))
			clauses = lappend(clauses, lfirst(cell));
		expressions = lappend(expressions, expression);
	}
	return clauses;
}

static void
lower_grouping(Query *level)
{
	Node *above;
	List *columns;
	Query *lower;

	compat_flatten_groups(level);
	above = (Node *) list_make2(level->targetList, level->havingQual);
	columns = list_union(NIL, get_sortgrouplist_exprs(level->groupClause, level->targetList));
	add_aggregates(above, &columns);
	lower = cut_lower_half(level, cut_add_needed_columns(columns, above));
	lower->hasAggs = level->hasAggs;
	lower->groupClause = distinct_groups(level);
	cut_copy_references(lower, level, lower->groupClause);

	cut_read_subquery(level, lower);
	level->targetList = (List *) cut_read_from_row((Node *) level->targetList, lower->targetList);
	level->jointree->quals = cut_read_from_row(level->havingQual, lower->targetList);
	level->havingQual = NULL;
	level->groupClause = NIL;
	level->hasAggs = false;
}

/* Moves all of a level into a subquery, and has the level select each of its entries from there. */
static void
push_down(Query *level)
{
	Query *lower = copyObject(level);
	ListCell *cell;

	lower->distinctClause = lower->sortClause = NIL;
	lower->hasDistinctOn = false;
	foreach(cell, lower->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		list_nth_node(TargetEntry, level->targetList, entry->resno - 1)->expr =
			(Expr *) makeVarFromTargetEntry(1, entry);
		entry->resname = psprintf("column_%d", entry->resno);
		entry->resjunk = false;
	}
	cut_read_subquery(level, lower);
	level->windowClause = NIL;
	level->hasWindowFuncs = level->hasTargetSRFs = false;
}

/* Adds row_number() to a level, by its DISTINCT ON and the rest of its ORDER BY. */
static TargetEntry *
number_rows(Query *level)
{
	WindowClause *window = makeNode(WindowClause);
	WindowFunc *call = makeNode(WindowFunc);
	ListCell *cell;

	window->partitionClause = level->distinctClause;
	foreach(cell, level->sortClause)
	{
		if (get_sortgroupref_clause_noerr(lfirst_node(SortGroupClause, cell)->tleSortGroupRef,
										  level->distinctClause) == NULL)
			window->orderClause = lappend(window->orderClause, lfirst(cell));
	}
	window->frameOptions = FRAMEOPTION_DEFAULTS;
	window->winref = call->winref = 1;
	call->winfnoid = F_ROW_NUMBER;
	call->wintype = INT8OID;
	level->windowClause = list_make1(window);
	level->hasWindowFuncs = true;
	level->targetList =
		lappend(level->targetList,
				makeTargetEntry((Expr *) call, (AttrNumber) (list_length(level->targetList) + 1),
								NULL, true));
	return llast(level->targetList);
}

static void
keep_first_rows(Query *level)
{
	Const *one =
		makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(1), false, FLOAT8PASSBYVAL);
	const TargetEntry *number = number_rows(level);
	OpExpr *test;

	push_down(level);
	test = (OpExpr *) make_opclause(get_negator(Int8LessOperator), BOOLOID, false, (Expr *) one,
									number->expr, InvalidOid, InvalidOid);
	set_opfuncid(test);
	level->jointree->quals = (Node *) test;
}

static void
remove_distinct(Query *level)
{
	push_down(level);
	if (level->hasDistinctOn)
		keep_first_rows(level);
	else
		level->groupClause = level->distinctClause;
	level->distinctClause = NIL;
	level->hasDistinctOn = false;
}

/* Rewrites one level of a view, once.  Its columns stay as they are. */
void
simplify_level(Query *level)
{
	if (level->groupClause != NIL)
		lower_grouping(level);
	if (level->distinctClause != NIL)
		remove_distinct(level);
}
