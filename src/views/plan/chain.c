/*
 * chain.c
 *		Splitting a view into a chain of steps, each of which is simple to keep up to date.
 *
 * A step has one key, and its output has that key and the order, by which upkeep finds rows in its
 * target.  Or else it has no windows or groups, and works row by row.  Every step but the last
 *fills a hidden target, which is the only source of the next.
 *
 * So a view is split where border.c says that its windows and groups part.  A step whose output
 *lacks the key or the order has them added, and if it was the last, one more step takes them away
 *again.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "common/catalog.h"
#include "views/plan/border.h"
#include "views/plan/chain.h"
#include "views/plan/cut.h"
#include "views/plan/keys.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"

static Analysis *
trace_step(const Analysis *whole, Query *query)
{
	Analysis *step = analyze_step(whole, query);

	keys_trace(step);
	return step;
}

/* A constant in PARTITION BY divides nothing. */
static void
drop_constant_keys(const Query *level, WindowClause *window)
{
	List *key = NIL;
	ListCell *cell;

	foreach(cell, window->partitionClause)
	{
		if (!IsA(get_sortgroupclause_expr(lfirst(cell), level->targetList), Const))
			key = lappend(key, lfirst(cell));
	}
	window->partitionClause = key;
}

static List *
window_columns(const Query *level, const WindowClause *window)
{
	return get_sortgrouplist_exprs(list_concat_copy(window->partitionClause, window->orderClause),
								   level->targetList);
}

/* Gives a lower half one of its level's windows, and the columns that this sorts by. */
static void
copy_window(Query *lower, const Query *level, const WindowClause *window)
{
	lfirst(list_nth_cell(lower->windowClause, (int) window->winref - 1)) = copyObjectImpl(window);
	lower->hasWindowFuncs = true;
	cut_copy_references(lower, level,
						list_concat_copy(window->partitionClause, window->orderClause));
}

/* The planner numbers windows by their place, so those that a half does not use stay as blanks. */
static List *
blank_windows(int count)
{
	List *windows = NIL;

	for (int i = 0; i < count; i++)
	{
		WindowClause *window = makeNode(WindowClause);

		window->frameOptions = FRAMEOPTION_DEFAULTS;
		window->winref = i + 1;
		windows = lappend(windows, window);
	}
	return windows;
}

/* The query up to a border.  It selects all that the rest needs, and what the rest is indexed by.
 */
static Query *
query_below(Border border)
{
	Query *level = border.level;
	List *columns = border.next != NULL ? list_union(NIL, window_columns(level, border.next)) : NIL;
	Query *lower;
	ListCell *cell;

	foreach(cell, border.functions)
		columns = list_concat_unique(columns,
									 window_columns(level, analyze_window_of(level, lfirst(cell))));
	columns = list_concat(columns, border.functions);
	lower = cut_lower_half(level, cut_add_needed_columns(columns, (Node *) level->targetList));
	if (border.functions != NIL)
		lower->windowClause = blank_windows(list_length(level->windowClause));
	foreach(cell, border.functions)
		copy_window(lower, level, analyze_window_of(level, lfirst(cell)));
	return lower;
}

/* Makes sure that a level selects an expression, and returns the entry. */
static TargetEntry *
select_column(Query *level, Expr *column)
{
	TargetEntry *entry = tlist_member(column, level->targetList);
	int number = list_length(level->targetList) + 1;

	if (entry != NULL)
		return entry;
	entry = makeTargetEntry(column, (AttrNumber) number, psprintf("column_%d", number), false);
	level->targetList = lappend(level->targetList, entry);
	return entry;
}

/* Lets a level see all entries of a subquery's select list, unless that would change a whole row.
 */
static bool
widen_subquery(Query *level, int index)
{
	RangeTblEntry *subquery = rt_fetch(index, level->rtable);
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) level, 0))
	{
		if (lfirst_node(Var, cell)->varno == index && lfirst_node(Var, cell)->varattno == 0)
			return false;
	}
	foreach(cell, subquery->subquery->targetList)
	{
		TargetEntry *entry = lfirst(cell);

		entry->resjunk = false;
		if (entry->resno <= list_length(subquery->eref->colnames))
			continue;
		entry->resname = psprintf("column_%d", entry->resno);
		subquery->eref->colnames = lappend(subquery->eref->colnames, makeString(entry->resname));
	}
	return true;
}

/* Passes a column of a step's key or order up to its output, or returns false. */
static bool
add_to_output(const Analysis *step, Node *column)
{
	const Branch *branch = linitial(step->branches);
	int depth = analyze_depth_of(branch, linitial(step->window_levels));
	TargetEntry *entry;

	if (keys_find_in_output(step, column) > 0)
		return true;
	entry = select_column(linitial(step->window_levels), (Expr *) column);
	while (--depth >= 0)
	{
		Query *level = list_nth(branch->levels, depth);
		int index = list_nth_int(branch->entries, depth);

		if (!widen_subquery(level, index))
			return false;
		entry = select_column(level, (Expr *) makeVarFromTargetEntry(index, entry));
	}
	return true;
}

/*
 * Takes the part below a border out of its query, and returns it as a step.  Returns NULL, with
 * the query unchanged, if no table could hold that step's rows.
 */
static Analysis *
split_off(const Analysis *whole, Border border)
{
	Query *lower = query_below(border);
	List *row = copyObject(lower->targetList);
	Analysis *step = trace_step(whole, lower);
	List *position = list_truncate(list_copy(step->order_columns), keys_longest_position(step));
	ListCell *cell;

	foreach(cell, list_concat_copy(step->key, position))
	{
		if (!add_to_output(step, lfirst(cell)))
			return NULL;
	}
	if (!pipeline_can_store(analyze_output_columns(step)))
		return NULL;
	cut_leave_upper_half(border.level, ExecTypeFromTL(lower->targetList), row);
	return trace_step(whole, lower);
}

static bool
lacks_key(const Analysis *step)
{
	return list_length(step->output_key) < list_length(step->key);
}

/* Is it only for want of the order in the output that a late row would replay all of its key? */
static bool
lacks_position(const Analysis *step)
{
	const Pipeline *pipeline;

	if (step->output_position != NIL || keys_longest_position(step) <= keys_leading_column(step))
		return false;
	pipeline = pipeline_build(step);
	return (pipeline->hindrance == HINDRANCE_NONE || pipeline->hindrance == HINDRANCE_POSITION) &&
		   ((Stage *) linitial(pipeline->stages))->limit.call == NULL;
}

/* Takes the first step out of a query, or returns NULL if what is left is the last. */
static Analysis *
next_hidden_step(const Analysis *whole, Query *query)
{
	Border border = border_find(analyze_step(whole, query));
	Analysis *step = border.level != NULL ? split_off(whole, border) : NULL;
	const Analysis *rest;

	if (step != NULL)
		return step;
	rest = trace_step(whole, query);
	if (lacks_key(rest) || lacks_position(rest))
		step = split_off(whole, (Border){query});
	if (step == NULL && lacks_key(rest))
		analyze_refuse(
			whole->view,
			"Its output lacks a column of its key, and it reads a whole row or returns an anonymous record.",
			"Add the key to the select list, unchanged.");
	return step;
}

/* A view's steps, as Analyses.  Call chain_bind before running any but the first. */
List *
chain_split(const Analysis *whole)
{
	Query *query = copyObject(whole->query);
	List *steps = NIL;
	Analysis *step;
	ListCell *level;
	ListCell *cell;

	if (query->targetList == NIL)
		analyze_refuse(whole->view, "It has no columns.", "Select at least one.");
	foreach(level, analyze_step(whole, query)->window_levels)
	{
		foreach(cell, lfirst_node(Query, level)->windowClause)
			drop_constant_keys(lfirst(level), lfirst(cell));
	}
	while ((step = next_hidden_step(whole, query)) != NULL)
		steps = lappend(steps, step);
	steps = lappend(steps, trace_step(whole, query));
	foreach(cell, steps)
	{
		step = lfirst(cell);
		step->step = foreach_current_index(cell);
		step->is_hidden = step != llast(steps);
	}
	return steps;
}

/* Makes a step read "input", which the caller knows to have the columns of the step before. */
Analysis *
chain_bind(const Analysis *step, Oid input)
{
	const Branch *branch = linitial(step->branches);
	Query *rows = query_parse(psprintf("SELECT * FROM ONLY %s", catalog_relation_sql(input)), NULL);
	Analysis *bound;

	Assert(step->step > 0);
	cut_read_subquery(llast(branch->levels), rows);
	bound = trace_step(step->whole, step->query);
	bound->step = step->step;
	bound->is_hidden = step->is_hidden;
	return bound;
}
