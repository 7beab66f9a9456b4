/*
 * cut.c
 *		Cutting a query level in two, so that its upper half reads the rows of its lower half.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"

#include "views/plan/cut.h"
#include "views/plan/query.h"

/* A select list of copies of the expressions. */
List *
cut_select_list(List *expressions)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, expressions)
	{
		int number = list_length(entries) + 1;

		entries = lappend(entries, makeTargetEntry(copyObject(lfirst(cell)), (AttrNumber) number,
												   psprintf("column_%d", number), false));
	}
	return entries;
}

static bool
add_needed_columns(Node *node, List **columns)
{
	if (node == NULL || list_member(*columns, node))
		return false;
	if (!IsA(node, Var))
		return expression_tree_walker(node, add_needed_columns, columns);
	*columns = lappend(*columns, node);
	return false;
}

/* Adds to "columns" the Vars of an expression that are not within one of those columns. */
List *
cut_add_needed_columns(List *columns, Node *expression)
{
	add_needed_columns(expression, &columns);
	return columns;
}

/* Makes an expression read from "row", a select list, all that it can but constants. */
Node *
cut_read_from_row(Node *node, List *row)
{
	ListCell *cell;

	foreach(cell, node != NULL && !IsA(node, Const) ? row : NIL)
	{
		if (equal(node, ((TargetEntry *) lfirst(cell))->expr))
			return (Node *) makeVarFromTargetEntry(1, lfirst(cell));
	}
	return expression_tree_mutator(node, cut_read_from_row, row);
}

/* The lower half: the FROM and WHERE of a level, under another select list. */
Query *
cut_lower_half(Query *level, List *columns)
{
	Query *lower = copyObject(level);

	lower->targetList = cut_select_list(columns);
	lower->groupClause = lower->windowClause = lower->distinctClause = lower->sortClause = NIL;
	lower->havingQual = NULL;
	lower->hasAggs = lower->hasWindowFuncs = lower->hasDistinctOn = false;
	lower->hasTargetSRFs = false;
	lower->canSetTag = true;
	return lower;
}

/* Lets a level's SortGroupClauses be used in its lower half, which selects their expressions. */
void
cut_copy_references(Query *lower, const Query *level, List *clauses)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		const TargetEntry *old = get_sortgroupclause_tle(lfirst(cell), level->targetList);

		tlist_member(old->expr, lower->targetList)->ressortgroupref = old->ressortgroupref;
	}
}

static void
read_only(Query *level, RangeTblEntry *entry)
{
	RangeTblRef *from = makeNode(RangeTblRef);

	from->rtindex = 1;
	level->rtable = list_make1(entry);
	level->jointree = makeFromExpr(list_make1(from), NULL);
}

/* Replaces a level's FROM and WHERE with a subquery. */
void
cut_read_subquery(Query *level, Query *subquery)
{
	read_only(level, addRangeTableEntryForSubquery(make_parsestate(NULL), subquery,
												   makeAlias("lower", NIL), false, true)
						 ->p_rte);
}

/* Makes a level its upper half, which reads QUERY_ROWS.  Those start with the columns of "row". */
void
cut_leave_upper_half(Query *level, TupleDesc desc, List *row)
{
	read_only(level, query_rows_entry(QUERY_ROWS, desc));
	level->targetList = (List *) cut_read_from_row((Node *) level->targetList, row);
	level->hasWindowFuncs = contain_window_function((Node *) level->targetList);
	if (!level->hasWindowFuncs)
		level->windowClause = NIL;
}
