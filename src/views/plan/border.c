/*
 * border.c
 *		Choosing where the first step of a query ends.
 *
 * The windows are taken in turn, innermost first, and join the step until one has another key, or
 * would be much cheaper in a step of its own.  A GROUP BY always has its own.  The choice depends
 *on the query alone, and not on indexes or statistics, because each backend makes it again.
 */
#include "postgres.h"

#include "views/plan/border.h"
#include "views/plan/keys.h"
#include "views/plan/limit.h"

/* The functions of one level that share a PARTITION BY and an ORDER BY. */
typedef struct Sorting
{
	Query *level;
	const WindowClause *window;
	List *functions;
	bool is_limited; /* do only a key's first rows get past it? */
	bool reads_all;	 /* does every change need all of a key's rows? */
} Sorting;

static Sorting *
find_sorting(List **sortings, Query *level, const WindowClause *window)
{
	Sorting *sorting;
	ListCell *cell;

	foreach(cell, *sortings)
	{
		sorting = lfirst(cell);
		if (equal(sorting->window->partitionClause, window->partitionClause) &&
			equal(sorting->window->orderClause, window->orderClause))
			return sorting;
	}
	sorting = palloc(sizeof(Sorting));
	*sorting = (Sorting){level, window, .reads_all = window->orderClause == NIL};
	*sortings = lappend(*sortings, sorting);
	return sorting;
}

/* Those of one level.  One with a limit goes last, since the others must see the rows past it. */
static List *
sortings_of(Query *level, const Query *reader)
{
	List *sortings = NIL;
	ListCell *cell;

	if (level->groupClause != NIL)
		find_sorting(&sortings, level, analyze_first_window(level));
	foreach(cell, analyze_window_functions(level))
	{
		const WindowClause *window = analyze_window_of(level, lfirst(cell));
		Sorting *sorting = find_sorting(&sortings, level, window);
		Call *call = resume_describe(lfirst(cell), window);

		sorting->functions = lappend(sorting->functions, lfirst(cell));
		sorting->reads_all |= call == NULL;
		sorting->is_limited |= call != NULL && limit_exists(reader, call);
	}
	foreach(cell, list_copy(sortings))
	{
		Sorting *sorting = lfirst(cell);

		if (sorting->is_limited)
			sortings = lappend(list_delete_ptr(sortings, sorting), sorting);
	}
	foreach(cell, sortings)
		((Sorting *) lfirst(cell))->is_limited &= lfirst(cell) == llast(sortings);
	return sortings;
}

static List *
all_sortings(const Analysis *analysis)
{
	List *sortings = NIL;
	ListCell *cell;

	foreach(cell, analysis->window_levels)
	{
		const ListCell *above = lnext(analysis->window_levels, cell);

		sortings = list_concat(
			sortings, sortings_of(lfirst(cell), above != NULL ? lfirst(above) : analysis->query));
	}
	return sortings;
}

/* Can a WHERE take out rows on their way from one level's windows to those of another? */
static bool
is_filtered(const Analysis *analysis, const Query *from, const Query *to)
{
	const Branch *branch = linitial(analysis->branches);

	for (int depth = analyze_depth_of(branch, to); depth < analyze_depth_of(branch, from); depth++)
	{
		if (list_nth_node(Query, branch->levels, depth)->jointree->quals != NULL)
			return true;
	}
	return false;
}

/*
 * Would "next" be much cheaper in a step of its own?  One that reads all of a key's rows gains only
 * if they are fewer than the source's.
 */
static bool
gains_by_border(const Analysis *analysis, const Sorting *first, const Sorting *next)
{
	if (next->reads_all)
		return is_filtered(analysis, first->level, next->level);
	return next->is_limited || keys_count_shared_order(analysis, next->level, next->window) == 0;
}

static bool
has_several_windows(const Analysis *analysis)
{
	List *levels = analysis->window_levels;

	return levels != NIL &&
		   (list_length(levels) > 1 || list_length(linitial_node(Query, levels)->windowClause) > 1);
}

/* The level is NULL if all of the query's windows belong in one step. */
Border
border_find(Analysis *analysis)
{
	List *sortings = has_several_windows(analysis) ? all_sortings(analysis) : NIL;
	Border border = {0};
	const Sorting *first;
	bool can_gain = true;
	ListCell *cell;

	if (sortings == NIL)
		return border;
	first = linitial(sortings);
	keys_choose(analysis, first->window);
	foreach(cell, sortings)
	{
		const Sorting *next = lfirst(cell);

		if (next->level != border.level)
			border = (Border){next->level};
		border.next = next->window;
		if (next != first && (first->level->groupClause != NIL || next->level->groupClause != NIL ||
							  !keys_are_shared(analysis, next->level, next->window) ||
							  (can_gain && gains_by_border(analysis, first, next))))
			return border;
		border.functions = list_concat(border.functions, next->functions);
		can_gain &= !next->is_limited && !next->reads_all;
	}
	return (Border){0};
}
