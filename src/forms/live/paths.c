/*
 * paths.c
 *		Keeping the planner from joining live calls in a way that loses, repeats or reorders events.
 *
 * The planner takes an item of FROM to be something that it can run again or remember the result
 * of, volatile or not.  In a statement that has live calls:
 *
 * - parameters are not folded into constants, which could fold a call away with them;
 * - an outer query's conditions stay out of a subquery that makes one, so it sees every row;
 * - a lateral item that makes one is never put under Memoize;
 * - any other subquery that makes one is materialized, so that a nested loop does not run it again;
 * - a table that feeds a lateral one is read in the query's ORDER BY, as for a select list.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"

#include "forms/live/check.h"
#include "forms/live/live.h"
#include "forms/live/paths.h"

/* Adds OFFSET 0 to each subquery in FROM that makes a live call. */
static bool
fence_subqueries(Node *node, void *context)
{
	Query *query = (Query *) node;
	bool has_subqueries;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, fence_subqueries, NULL);

	has_subqueries = query->hasSubLinks || query->cteList != NIL;
	foreach(cell, query->rtable)
	{
		Query *subquery = lfirst_node(RangeTblEntry, cell)->subquery;

		if (subquery == NULL)
			continue;
		has_subqueries = true;
		if (subquery->limitOffset == NULL && live_contains_call((Node *) subquery))
			subquery->limitOffset = (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
													   Int64GetDatum(0), false, FLOAT8PASSBYVAL);
	}
	return has_subqueries && query_tree_walker(query, fence_subqueries, NULL, 0);
}

/*
 * The same values, for estimates only.  A custom plan would otherwise turn "$1 - call" into NULL
 * where $1 is, losing the event, and would compute "$1 / $2" whether or not the call needs it.
 */
static ParamListInfo
as_variables(ParamListInfo params)
{
	ParamListInfo variables = copyParamList(params);

	for (int i = 0; i < variables->numParams; i++)
		variables->params[i].pflags &= ~PARAM_FLAG_CONST;
	return variables;
}

/* Call before a query is planned.  Returns the parameters to plan it with. */
ParamListInfo
live_prepare_query(Query *query, ParamListInfo params)
{
	if (params != NULL && params->numParams > 0 && live_contains_call((Node *) query))
		params = as_variables(params);
	fence_subqueries((Node *) query, NULL);
	return params;
}

/* Memoize needs to hash all of lateral_vars, and json has no hash function. */
static void
forbid_memoize(RelOptInfo *rel)
{
	rel->lateral_vars =
		lappend(list_copy(rel->lateral_vars), makeNullConst(JSONOID, -1, InvalidOid));
}

static void
materialize_paths(RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->pathlist)
	{
		if (((Path *) lfirst(cell))->param_info == NULL)
			lfirst(cell) = create_material_path(rel, lfirst(cell));
	}
}

static bool
feeds_call(PlannerInfo *root, const RelOptInfo *rel)
{
	int index = -1;

	while ((index = bms_next_member(rel->lateral_referencers, index)) >= 0)
	{
		if (live_entry_contains_call(root->simple_rte_array[index]))
			return true;
	}
	return false;
}

/* As much of the query's ORDER BY as this relation can be sorted by. */
static List *
own_sort_keys(PlannerInfo *root, RelOptInfo *rel)
{
	List *keys = NIL;
	ListCell *cell;

	if (root->parse->hasAggs || root->parse->groupClause != NIL)
		return NIL;
	foreach(cell, root->sort_pathkeys)
	{
		if (!relation_can_be_sorted_early(root, rel, lfirst_node(PathKey, cell)->pk_eclass, false))
			break;
		keys = lappend(keys, lfirst(cell));
	}
	return keys;
}

static void
sort_paths(PlannerInfo *root, RelOptInfo *rel, List *keys)
{
	List *paths = rel->pathlist;
	ListCell *cell;

	rel->pathlist = NIL;
	foreach(cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->param_info != NULL)
			continue;
		if (!pathkeys_contained_in(keys, path->pathkeys))
			path = (Path *) create_sort_path(root, rel, path, keys, -1.0);
		rel->pathlist = lappend(rel->pathlist, path);
	}
}

/* Call when the planner has made the paths of an item of FROM. */
void
live_restrict_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	bool is_lateral = !bms_is_empty(rel->lateral_relids);
	bool has_own_order = entry->subquery != NULL && entry->subquery->sortClause != NIL;
	List *keys;

	if (!live_statement_has_calls(root) || bms_membership(root->all_baserels) != BMS_MULTIPLE ||
		IS_DUMMY_REL(rel))
		return;

	if (live_entry_contains_call(entry))
	{
		if (is_lateral)
			forbid_memoize(rel);
		else if (entry->rtekind == RTE_SUBQUERY)
			materialize_paths(rel);
	}
	if (rel->reloptkind == RELOPT_BASEREL && !is_lateral && !has_own_order &&
		feeds_call(root, rel) && (keys = own_sort_keys(root, rel)) != NIL)
		sort_paths(root, rel, keys);
}
