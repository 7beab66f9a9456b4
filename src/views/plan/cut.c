/*
 * cut.c
 *		Cutting a query level in two, so that its upper half reads the rows of its lower half.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "views/plan/analyze.h"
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
	lower->windowClause = NIL;
	lower->hasWindowFuncs = false;
	lower->hasTargetSRFs = false;
	lower->canSetTag = true;
	return lower;
}

/* Makes a level its upper half, which reads QUERY_ROWS.  Those start with the columns of "row". */
void
cut_leave_upper_half(Query *level, TupleDesc desc, List *row)
{
	RangeTblRef *from = makeNode(RangeTblRef);

	from->rtindex = 1;
	level->rtable = list_make1(query_rows_entry(QUERY_ROWS, desc));
	level->jointree = makeFromExpr(list_make1(from), NULL);
	level->targetList = (List *) cut_read_from_row((Node *) level->targetList, row);
	level->hasWindowFuncs = analyze_window_functions(level) != NIL;
	if (!level->hasWindowFuncs)
		level->windowClause = NIL;
}
