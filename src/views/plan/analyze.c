/*
 * analyze.c
 *		Checking the form of a view, and finding its sources and windows.
 *
 * A view can be kept key by key if each of its rows comes from one source row and from the rows
 * that share that row's key.  So each query level must read exactly one thing that leads to a
 * table, beside any number of table-free ones such as functions, and may only filter, compute,
 * group and apply windows.  Below the last window the levels may fork into a UNION ALL.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "views/plan/analyze.h"
#include "views/plan/query.h"
#include "views/plan/simplify.h"

#define FILTER_LATER "Leave it out, and apply it when you read the target."

static void check_level(Analysis *analysis, Query *level, const Branch *above, bool forked);

void
analyze_refuse(Oid view, const char *reason, const char *remedy)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("view \"%s\" cannot be kept up to date", get_rel_name(view)),
					errdetail("%s", reason), errhint("%s", remedy)));
}

typedef struct Inliner
{
	Oid view;
	List *levels; /* innermost first */
} Inliner;

static void
inline_with_query(RangeTblEntry *entry, const Query *owner)
{
	ListCell *cell;

	foreach(cell, owner->cteList)
	{
		CommonTableExpr *with = lfirst(cell);

		if (strcmp(with->ctename, entry->ctename) == 0)
			entry->subquery = castNode(Query, copyObject(with->ctequery));
	}
	IncrementVarSublevelsUp((Node *) entry->subquery, (int) entry->ctelevelsup, 1);
	entry->rtekind = RTE_SUBQUERY;
	entry->ctename = NULL;
	entry->ctelevelsup = 0;
	entry->coltypes = entry->coltypmods = entry->colcollations = NIL;
}

/* Turns each use of a WITH query into a subquery. */
static bool
inline_with_queries(Node *node, Inliner *inliner)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Query *level = (Query *) node;
		Inliner inner = {inliner->view, lcons(level, list_copy(inliner->levels))};

		if (level->hasRecursive)
			analyze_refuse(inliner->view, "It has a recursive WITH query.",
						   "Carry state from row to row with state_transform instead.");
		query_tree_walker(level, inline_with_queries, &inner,
						  QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
		level->cteList = NIL;
		return false;
	}
	if (IsA(node, RangeTblEntry))
	{
		RangeTblEntry *entry = (RangeTblEntry *) node;

		if (entry->rtekind == RTE_CTE)
			inline_with_query(entry, list_nth(inliner->levels, (int) entry->ctelevelsup));
		return false;
	}
	return expression_tree_walker(node, inline_with_queries, inliner);
}

static bool
reads_table(Node *node, void *unused)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->rtekind == RTE_RELATION ||
			   ((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_table, NULL, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, reads_table, NULL);
}

static void
refuse_join(Oid view)
{
	analyze_refuse(
		view, "It has a join.",
		"Join when you read the target. For an as-of join, put both tables in a UNION ALL, and carry the latest value forward with a window: "
		"state_transform(value, coalesce(value, current(value)), allow_null => true) OVER (PARTITION BY key ORDER BY time).");
}

/* Appends the range table indexes, in a FROM item, of the entries that lead to a table. */
static List *
table_entries(Oid view, const Query *level, Node *item, List *entries)
{
	ListCell *cell;

	if (IsA(item, RangeTblRef))
	{
		int index = ((RangeTblRef *) item)->rtindex;

		if (range_table_entry_walker(rt_fetch(index, level->rtable), reads_table, NULL,
									 QTW_EXAMINE_RTES_BEFORE))
			entries = lappend_int(entries, index);
	}
	else if (IsA(item, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) item;
		List *left = table_entries(view, level, join->larg, NIL);
		List *right = table_entries(view, level, join->rarg, NIL);

		if (join->jointype != JOIN_INNER && (join->jointype != JOIN_LEFT || right != NIL) &&
			(left != NIL || right != NIL))
			refuse_join(view);
		entries = list_concat(list_concat(entries, left), right);
	}
	else
	{
		foreach(cell, castNode(FromExpr, item)->fromlist)
			entries = table_entries(view, level, lfirst(cell), entries);
	}
	return entries;
}

static bool
calls_grouping(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, GroupingFunc) || expression_tree_walker(node, calls_grouping, NULL));
}

static void
check_clauses(Oid view, const Query *level)
{
	if (level->groupingSets != NIL ||
		calls_grouping((Node *) list_make2(level->targetList, level->havingQual), NULL))
		analyze_refuse(
			view, "It has GROUPING, GROUPING SETS, ROLLUP or CUBE.",
			"Group by all of the columns, and add up the groups when you read the target.");
	if ((level->hasAggs || level->havingQual != NULL) && level->groupClause == NIL)
		analyze_refuse(view, "It has an aggregate without GROUP BY.",
					   "Group by a column, and add up the groups when you read the target.");
	if (level->limitCount != NULL || level->limitOffset != NULL)
		analyze_refuse(view, "It has LIMIT or OFFSET.", FILTER_LATER);
	if (level->rowMarks != NIL)
		analyze_refuse(view, "It has FOR UPDATE or FOR SHARE.", FILTER_LATER);
}

/* Refuses a table, or a partition, whose rows can change without a trigger firing. */
void
analyze_check_leaf(Oid view, Oid leaf)
{
	char kind = get_rel_relkind(leaf);

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		IsCatalogRelationOid(leaf))
		analyze_refuse(
			view,
			psprintf("Its source \"%s\" is not a plain or partitioned table.", get_rel_name(leaf)),
			"Use a materialized view, or copy the rows into a table.");
	if (get_rel_persistence(leaf) != RELPERSISTENCE_PERMANENT)
		analyze_refuse(view,
					   psprintf("Its source \"%s\" is temporary or unlogged, and can lose its rows "
								"without notice.",
								get_rel_name(leaf)),
					   "Use a logged table.");
}

static void
check_table(Oid view, const RangeTblEntry *entry)
{
	const char *name = get_rel_name(entry->relid);

	analyze_check_leaf(view, entry->relid);
	if (entry->securityQuals != NIL)
		analyze_refuse(view, psprintf("Row-level security applies to its source \"%s\".", name),
					   "Let a role that is exempt from it own the view, and put policies on the "
					   "target.");
	if (entry->tablesample != NULL)
		analyze_refuse(view, "It has TABLESAMPLE.", FILTER_LATER);
	if (entry->relkind == RELKIND_PARTITIONED_TABLE && !entry->inh)
		analyze_refuse(view, psprintf("It reads ONLY the partitioned table \"%s\".", name),
					   "Remove ONLY.");
	if (entry->relkind == RELKIND_RELATION && entry->inh &&
		find_inheritance_children(entry->relid, NoLock) != NIL)
		analyze_refuse(view, psprintf("Other tables inherit from its source \"%s\".", name),
					   "Use partitions, or a UNION ALL of the tables with ONLY.");
}

static Source *
find_or_add_source(Analysis *analysis, Oid relid)
{
	Relation rel;
	Source *source;
	ListCell *cell;

	foreach(cell, analysis->sources)
	{
		if (((Source *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	}
	rel = table_open(relid, NoLock);
	source = palloc0(sizeof(Source));
	source->relid = relid;
	source->desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	table_close(rel, NoLock);
	analysis->sources = lappend(analysis->sources, source);
	return source;
}

static void
note_columns(Oid view, Source *source, Query *level, int index)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level((Node *) level, 0))
	{
		const Var *var = lfirst(cell);

		if (var->varno != index)
			continue;
		if (var->varattno <= 0)
			analyze_refuse(view,
						   psprintf("It reads a system column or the whole row of \"%s\".",
									get_rel_name(source->relid)),
						   "Name the ordinary columns that it needs.");
		if (TupleDescAttr(source->desc, var->varattno - 1)->attgenerated == 'v')
			analyze_refuse(view, "It reads a virtual generated column.",
						   "Make the column STORED, or write its expression in the view.");
		source->columns = list_append_unique_int(source->columns, var->varattno);
	}
}

/* Follows one range table entry of "level" down to its sources. */
static void
follow_entry(Analysis *analysis, Query *level, int index, const Branch *above, bool forked)
{
	RangeTblEntry *entry = rt_fetch(index, level->rtable);
	Branch *branch = palloc0(sizeof(Branch));

	branch->levels = lappend(list_copy(above->levels), level);
	branch->entries = lappend_int(list_copy(above->entries), index);
	if (entry->rtekind == RTE_RELATION)
	{
		check_table(analysis->view, entry);
		branch->source = find_or_add_source(analysis, entry->relid);
		note_columns(analysis->view, branch->source, level, index);
		analysis->branches = lappend(analysis->branches, branch);
	}
	else if (entry->rtekind == RTE_NAMEDTUPLESTORE)
	{
		branch->source = palloc0(sizeof(Source));
		analysis->sources = list_make1(branch->source);
		analysis->branches = list_make1(branch);
	}
	else if (entry->rtekind == RTE_SUBQUERY && !entry->lateral)
		check_level(analysis, entry->subquery, branch, forked);
	else
		refuse_join(analysis->view);
}

static void
check_set_operation(Analysis *analysis, Query *level, Node *node, const Branch *above)
{
	SetOperationStmt *operation = (SetOperationStmt *) node;

	if (IsA(node, RangeTblRef))
	{
		follow_entry(analysis, level, ((RangeTblRef *) node)->rtindex, above, true);
		return;
	}
	if (operation->op != SETOP_UNION || !operation->all)
		analyze_refuse(analysis->view, "It has UNION, INTERSECT or EXCEPT.",
					   "Only UNION ALL can combine sources.");
	check_set_operation(analysis, level, operation->larg, above);
	check_set_operation(analysis, level, operation->rarg, above);
}

/* "forked" says that the level is under a UNION ALL.  Drops ORDER BY: a table has no order. */
static void
check_level(Analysis *analysis, Query *level, const Branch *above, bool forked)
{
	Oid view = analysis->view;
	bool is_keyed = level->hasWindowFuncs || level->groupClause != NIL;
	List *entries;

	level->sortClause = NIL;
	if (level->setOperations != NULL)
	{
		check_set_operation(analysis, level, level->setOperations, above);
		return;
	}

	entries = table_entries(view, level, (Node *) level->jointree, NIL);
	if (entries == NIL)
		analyze_refuse(view, "It, or a branch of its UNION ALL, reads no table.",
					   "Put the rows in a table.");
	if (list_length(entries) > 1)
		refuse_join(view);
	if (is_keyed && forked)
		analyze_refuse(view, "It has a window, GROUP BY or DISTINCT inside a branch of UNION ALL.",
					   "Apply that to the whole UNION ALL, or materialize each branch.");
	if (is_keyed)
		analysis->window_levels = lcons(level, analysis->window_levels);

	follow_entry(analysis, level, linitial_int(entries), above, forked);
	if (level->hasSubLinks)
		analyze_refuse(view, "It has a subquery in an expression.",
					   "Apply the subquery when you read the target. One that reads no table can "
					   "move to FROM, with LATERAL.");
}

/* Is there an aggregate with no ORDER BY, other than a built-in one that sums up or picks a number
 * or a time? */
static bool
may_follow_input_order(Node *node, void *unused)
{
	const Aggref *call = (const Aggref *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, may_follow_input_order, NULL);
	return call->aggorder == NIL && call->aggdistinct == NIL &&
		   (call->aggfnoid >= FirstNormalObjectId ||
			strchr("BDNT", TypeCategory(call->aggtype)) == NULL);
}

/* SQL does not promise that a subquery's order reaches the query around it, but people rely on it.
 */
static void
check_sorted_input(Oid view, const Query *level)
{
	if ((level->hasDistinctOn &&
		 list_length(level->sortClause) <= list_length(level->distinctClause)) ||
		may_follow_input_order((Node *) list_make2(level->targetList, level->havingQual), NULL))
		analyze_refuse(view,
					   "Its DISTINCT ON or an aggregate relies on the ORDER BY of a subquery.",
					   "Move the ORDER BY beside the DISTINCT ON, or into the aggregate's call.");
}

/*
 * Simplifies the levels that lead to a table, innermost first, unless they are to be refused.
 * Returns whether an ORDER BY sorts the level's rows.
 */
static bool
simplify_levels(Oid view, Query *level)
{
	bool is_sorted = false;
	ListCell *cell;

	check_stack_depth();
	foreach(cell, level->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY && !entry->lateral &&
			reads_table((Node *) entry->subquery, NULL))
			is_sorted |= simplify_levels(view, entry->subquery);
	}
	check_clauses(view, level);
	if (is_sorted)
		check_sorted_input(view, level);
	is_sorted = level->distinctClause == NIL &&
				(level->sortClause != NIL || (is_sorted && level->groupClause == NIL));
	if (!level->hasSubLinks)
		simplify_level(level);
	return is_sorted;
}

/*
 * Analyzes a view as the current user, or refuses it.  Locks it and its sources.  The caller goes
 * on to chain_split.  Indexes and partitions are the caller's to check, because a restore brings
 * them one by one.  So is purity, which only DDL can change.
 */
Analysis *
analyze_view(Oid view)
{
	Analysis *analysis = palloc0(sizeof(Analysis));
	Inliner inliner = {view, NIL};
	Branch top = {0};

	analysis->view = view;
	analysis->whole = analysis;
	analysis->query = linitial(
		QueryRewrite(query_parse(psprintf("SELECT * FROM %s", catalog_relation_sql(view)), NULL)));
	inline_with_queries((Node *) analysis->query, &inliner);
	simplify_levels(view, analysis->query);
	check_level(analysis, analysis->query, &top, false);
	analysis->uses = uses_collect(analysis->query);
	return analysis;
}

/* Analyzes a piece of a view.  It may read QUERY_ROWS in place of a hidden target. */
Analysis *
analyze_step(const Analysis *whole, Query *query)
{
	Analysis *analysis = palloc(sizeof(Analysis));
	Branch top = {0};

	*analysis =
		(Analysis){.view = whole->view, .whole = whole, .query = query, .uses = whole->uses};
	check_level(analysis, query, &top, false);
	return analysis;
}

static bool
collect_window_functions(Node *node, List **functions)
{
	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, collect_window_functions, functions);
	*functions = list_append_unique(*functions, node);
	return false;
}

/* The distinct WindowFuncs of one query level. */
List *
analyze_window_functions(const Query *level)
{
	List *functions = NIL;

	collect_window_functions((Node *) level->targetList, &functions);
	return functions;
}

WindowClause *
analyze_window_of(const Query *level, const WindowFunc *function)
{
	ListCell *cell;

	foreach(cell, level->windowClause)
	{
		if (lfirst_node(WindowClause, cell)->winref == function->winref)
			return lfirst(cell);
	}
	elog(ERROR, "window %u not found", function->winref);
}

/* The first window of a level.  A GROUP BY counts as one that has no order. */
WindowClause *
analyze_first_window(const Query *level)
{
	WindowClause *window;

	if (level->groupClause == NIL)
		return analyze_window_of(level, linitial(analyze_window_functions(level)));
	window = makeNode(WindowClause);
	window->partitionClause = level->groupClause;
	return window;
}

/* The view's columns, as ColumnSpecs. */
List *
analyze_output_columns(const Analysis *analysis)
{
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, analysis->query->targetList)
	{
		const TargetEntry *entry = lfirst(cell);
		ColumnSpec *column = palloc(sizeof(ColumnSpec));

		column->name = entry->resname;
		column->type = exprType((Node *) entry->expr);
		column->typmod = exprTypmod((Node *) entry->expr);
		column->collation = exprCollation((Node *) entry->expr);
		columns = lappend(columns, column);
	}
	return columns;
}

/* How far down a branch one of its levels is. */
int
analyze_depth_of(const Branch *branch, const Query *level)
{
	int depth = 0;

	while (list_nth(branch->levels, depth) != level)
		depth++;
	return depth;
}
