/*
 * paths.c
 *		Keeping the planner from joining live calls in a way that loses, repeats or reorders events.
 *
 * The planner takes an item of FROM to be something that it can run again, remember the result of
 * or leave out, volatile or not.  So its paths are restricted:
 *
 * - a lateral item that makes a call is never put under Memoize;
 * - any other subquery that makes one is materialized, so that a nested loop does not run it again;
 * - a table that feeds a lateral call is read in the query's ORDER BY, as for a select list;
 * - a join that the planner has proved empty, and so would not run, is refused.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "forms/live/check.h"
#include "forms/live/paths.h"

/*
 * The planner has no switch for this, but it uses Memoize only if it can hash all of lateral_vars.
 * So this adds a value of type json, which has no hash function.
 */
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

/* Does a lateral item that makes a live call refer to this relation? */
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

static pg_noinline void
restrict_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	bool is_lateral = !bms_is_empty(rel->lateral_relids);
	bool has_own_order = entry->subquery != NULL && entry->subquery->sortClause != NIL;
	List *keys;

	if (bms_membership(root->all_baserels) != BMS_MULTIPLE || IS_DUMMY_REL(rel))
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

/* Call when the planner has made the paths of an item of FROM. */
void
live_restrict_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry)
{
	if (live_statement_has_calls(root))
		restrict_paths(root, rel, entry);
}

/* Is the query's WHERE a constant that no row passes?  Such a query asks for no rows at all. */
static bool
asks_for_nothing(const Query *query)
{
	ListCell *cell;

	foreach(cell, (List *) query->jointree->quals)
	{
		const Const *condition = lfirst(cell);

		if (IsA(condition, Const) &&
			(condition->constisnull || !DatumGetBool(condition->constvalue)))
			return true;
	}
	return false;
}

/* Has the planner proved this item of FROM, or a join that includes it, to give no rows? */
static bool
is_proved_unneeded(const PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	/* A subquery that is empty in itself has no events to lose. */
	if (rel->subroot != NULL && IS_DUMMY_REL(fetch_upper_rel(rel->subroot, UPPERREL_FINAL, NULL)))
		return false;
	foreach(cell, root->join_rel_list)
	{
		RelOptInfo *join = lfirst(cell);

		if (bms_is_subset(rel->relids, join->relids) && IS_DUMMY_REL(join))
			return true;
	}
	return IS_DUMMY_REL(rel);
}

/* Does this item of FROM have events that would be lost if it were not run? */
static bool
has_own_events(const PlannerInfo *root, const RangeTblEntry *entry)
{
	ListCell *cell;

	if (entry->rtekind != RTE_CTE)
		return live_entry_contains_call(entry);
	for (Index level = 0; level < entry->ctelevelsup; level++)
		root = root->parent_root;
	foreach(cell, root->parse->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, entry->ctename) == 0)
			return cte->cterefcount == 1 &&
				   castNode(Query, cte->ctequery)->commandType == CMD_SELECT &&
				   live_contains_call(cte->ctequery);
	}
	return false;
}

/* Call when the planner has made a query's last paths, in a statement that has live calls. */
void
live_check_joins(PlannerInfo *root)
{
	if (bms_membership(root->all_baserels) != BMS_MULTIPLE || asks_for_nothing(root->parse))
		return;
	for (int index = 1; index < root->simple_rel_array_size; index++)
	{
		RelOptInfo *rel = root->simple_rel_array[index];

		if (rel != NULL && rel->reloptkind == RELOPT_BASEREL && bms_is_empty(rel->lateral_relids) &&
			is_proved_unneeded(root, rel) && has_own_events(root, root->simple_rte_array[index]))
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("live call is not allowed in a join that can match no rows"),
				 errdetail("The planner would leave the join out, and its events would be lost."),
				 errhint("Make the calls in a statement of their own.")));
	}
}
