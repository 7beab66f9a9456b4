/*
 * keys.c
 *		Following a view's key from its windows up to its output and down to its sources.
 *
 * Two expressions, at any levels, hold the same value if they have the same origin: that is, if
 * they are equal once each is rewritten over the source's columns, in every branch.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "store/store.h"
#include "views/plan/analyze.h"
#include "views/plan/keys.h"

#define SOURCE_VARNO 1

typedef struct Tracer
{
	const Branch *branch;
	int depth; /* the level that the expression belongs to */
} Tracer;

/* Stands for a value that no source column determines, and equals only itself. */
static Node *
opaque_value(const Tracer *tracer, Var *var)
{
	Var *value = copyObject(var);

	value->varlevelsup = tracer->depth + 1;
	return (Node *) value;
}

static Node *
trace_to_source(Node *node, Tracer *tracer)
{
	const Query *level = list_nth(tracer->branch->levels, tracer->depth);
	int leads_on = list_nth_int(tracer->branch->entries, tracer->depth);
	Tracer below = {tracer->branch, tracer->depth + 1};
	Var *var = (Var *) node;
	RangeTblEntry *entry;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, trace_to_source, tracer);

	/* The columns of a UNION ALL name its first branch, and mean all of them. */
	entry = rt_fetch(level->setOperations != NULL ? leads_on : var->varno, level->rtable);
	if (var->varattno > 0 && entry->rtekind == RTE_JOIN)
		return trace_to_source(list_nth(entry->joinaliasvars, var->varattno - 1), tracer);
	if (var->varattno <= 0 || entry != rt_fetch(leads_on, level->rtable))
		return opaque_value(tracer, var);
	if (entry->rtekind == RTE_RELATION)
		return (Node *) makeVar(SOURCE_VARNO, var->varattno, var->vartype, var->vartypmod,
								var->varcollid, 0);

	node = (Node *) get_tle_by_resno(entry->subquery->targetList, var->varattno)->expr;
	if (expression_returns_set(node))
		return opaque_value(tracer, var);
	return trace_to_source(node, &below);
}

/* An expression's origin in each branch.  "level" is above any UNION ALL. */
static List *
origin_of(const Analysis *analysis, const Query *level, Node *expression)
{
	const Branch *first = linitial(analysis->branches);
	Tracer tracer = {0};
	List *origin = NIL;
	ListCell *cell;

	while (list_nth(first->levels, tracer.depth) != level)
		tracer.depth++;
	foreach(cell, analysis->branches)
	{
		tracer.branch = lfirst(cell);
		origin = lappend(origin, trace_to_source(expression, &tracer));
	}
	return origin;
}

/* Where, among expressions of "level", a column of the key is.  -1 if it is not there. */
static int
find_key_column(const Analysis *analysis, Node *column, const Query *level, List *expressions)
{
	List *origin = origin_of(analysis, linitial(analysis->window_levels), column);
	ListCell *cell;

	foreach(cell, expressions)
	{
		Node *candidate = lfirst(cell);

		if (exprType(candidate) == exprType(column) &&
			exprCollation(candidate) == exprCollation(column) &&
			equal(origin, origin_of(analysis, level, candidate)))
			return foreach_current_index(cell);
	}
	return -1;
}

static void
check_window_columns(Oid view, const Query *level, const WindowClause *window)
{
	List *columns = list_concat_copy(window->partitionClause, window->orderClause);
	ListCell *cell;

	if (expression_returns_set((Node *) get_sortgrouplist_exprs(columns, level->targetList)))
		analyze_refuse(view, "A window's PARTITION BY or ORDER BY calls a set-returning function.",
					   "Call the function in FROM.");
	if (list_length(window->partitionClause) > STORE_MAX_KEY_COLUMNS)
		analyze_refuse(view, psprintf("Its key has more than %d columns.", STORE_MAX_KEY_COLUMNS),
					   "Use fewer in PARTITION BY.");
	foreach(cell, window->partitionClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Oid type = exprType(get_sortgroupclause_expr(clause, level->targetList));

		if (!clause->hashable || !OidIsValid(clause->sortop) ||
			get_typtype(type) == TYPTYPE_PSEUDO ||
			clause->eqop != lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr)
			analyze_refuse(view,
						   psprintf("Its key has type %s, which cannot be both hashed and sorted.",
									format_type_be(type)),
						   "Cast the key to another type.");
	}
}

/* Checks that a window has the view's key, and lists it in the same order. */
static void
align_window(const Analysis *analysis, const Query *level, WindowClause *window)
{
	List *own = get_sortgrouplist_exprs(window->partitionClause, level->targetList);
	List *aligned = NIL;
	ListCell *cell;

	check_window_columns(analysis->view, level, window);
	foreach(cell, analysis->key)
	{
		int position = find_key_column(analysis, lfirst(cell), level, own);

		if (position >= 0)
			aligned = lappend(aligned, list_nth(window->partitionClause, position));
	}
	if (list_length(aligned) != list_length(analysis->key) ||
		list_length(aligned) != list_length(own))
		analyze_refuse(analysis->view, "Its windows have different keys.",
					   "Give every window the same PARTITION BY, or materialize one view for each "
					   "key; a target can be the source of another.");
	window->partitionClause = aligned;
}

/*
 * An expression over a branch's source, as SQL.  NULL if it needs more than that source, or
 * none.
 */
static char *
source_expression_sql(const Branch *branch, Node *expression)
{
	Oid relid = branch->source->relid;

	if (!contain_var_clause(expression) || contain_window_function(expression))
		return NULL;
	for (int depth = 0; depth < list_length(branch->levels); depth++)
	{
		if (contain_vars_of_level(expression, depth + 1))
			return NULL;
	}
	return deparse_expression(expression, deparse_context_for(get_rel_name(relid), relid), false,
							  false);
}

static void
find_output_key(Analysis *analysis)
{
	List *output = get_tlist_exprs(analysis->query->targetList, false);
	const Branch *branch = linitial(analysis->branches);
	ListCell *cell;

	foreach(cell, analysis->key)
	{
		int position = find_key_column(analysis, lfirst(cell), analysis->query, output);

		if (position < 0)
		{
			char *name =
				source_expression_sql(branch, list_nth(branch->key, foreach_current_index(cell)));

			analyze_refuse(analysis->view, "Its output lacks a column of the windows' key.",
						   psprintf("Add %s to the select list, unchanged.",
									name != NULL ? name : "all of PARTITION BY"));
		}
		analysis->output_key = lappend_int(analysis->output_key, position + 1);
	}
}

/* Fills in all that "analysis" says of the key, or refuses the view. */
void
keys_trace(Analysis *analysis)
{
	Query *innermost = linitial(analysis->window_levels);
	WindowClause *first =
		analyze_window_of(innermost, linitial(analyze_window_functions(innermost)));
	ListCell *cell;
	ListCell *inner;

	analysis->key = get_sortgrouplist_exprs(first->partitionClause, innermost->targetList);
	foreach(cell, analysis->key)
	{
		foreach(inner, origin_of(analysis, innermost, lfirst(cell)))
		{
			Branch *branch = list_nth(analysis->branches, foreach_current_index(inner));

			branch->key = lappend(branch->key, lfirst(inner));
		}
	}
	foreach(cell, analysis->window_levels)
	{
		foreach(inner, analyze_window_functions(lfirst(cell)))
			align_window(analysis, lfirst(cell), analyze_window_of(lfirst(cell), lfirst(inner)));
	}
	find_output_key(analysis);
}

static Node *
without_relabeling(Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	return expression;
}

/* Can the index find the rows where "expression" equals a value of the key's "column"? */
static bool
index_serves(Relation index, Node *expression, Node *column)
{
	AttrNumber leading = index->rd_index->indkey.values[0];
	Oid equality = lookup_type_cache(exprType(column), TYPECACHE_EQ_OPR)->eq_opr;

	if (!index->rd_index->indisvalid || RelationGetIndexPredicate(index) != NIL ||
		(index->rd_rel->relam != BTREE_AM_OID && index->rd_rel->relam != HASH_AM_OID) ||
		exprType(expression) != exprType(column) ||
		index->rd_indcollation[0] != exprCollation(column) ||
		!op_in_opfamily(equality, index->rd_opfamily[0]))
		return false;

	expression = without_relabeling(eval_const_expressions(NULL, expression));
	if (leading == 0)
		return equal(expression, without_relabeling(linitial(RelationGetIndexExpressions(index))));
	return IsA(expression, Var) && ((Var *) expression)->varlevelsup == 0 &&
		   ((Var *) expression)->varattno == leading;
}

/* Has the table an index that starts with one of the expressions, which stand for the key? */
static bool
has_key_index(const Analysis *analysis, Oid relid, List *expressions, Oid ignored)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, list_delete_oid(RelationGetIndexList(table), ignored))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		ListCell *expression;
		ListCell *column;

		forboth(expression, expressions, column, analysis->key)
			found = found || index_serves(index, lfirst(expression), lfirst(column));
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

/* The remedy for a branch without an index.  NULL if none could help: its key is no column's. */
static char *
index_remedy(const Analysis *analysis, const Branch *branch)
{
	StringInfoData columns;
	ListCell *expression;
	ListCell *column;

	initStringInfo(&columns);
	forboth(expression, branch->key, column, analysis->key)
	{
		Node *origin = lfirst(expression);
		char *sql = source_expression_sql(branch, origin);

		if (sql == NULL)
			continue;
		if (exprType(origin) != exprType(lfirst(column)))
			analyze_refuse(
				analysis->view,
				psprintf(
					"Its key has type %s in one branch of UNION ALL and %s in the whole, which keeps an index from finding a key's rows.",
					format_type_be(exprType(origin)), format_type_be(exprType(lfirst(column)))),
				psprintf("Cast %s to %s in that branch.", sql,
						 format_type_be(exprType(lfirst(column)))));
		appendStringInfo(&columns, IsA(origin, Var) ? "%s%s" : "%s(%s)", columns.len ? ", " : "",
						 sql);
	}
	if (columns.len == 0)
		return NULL;
	return psprintf("CREATE INDEX ON %s (%s);", catalog_relation_sql(branch->source->relid),
					columns.data);
}

/*
 * Refuses a view for which recomputing one key would read the rows of all the others.  The index
 * "ignored", if valid, is about to be dropped.
 */
void
keys_require_source_indexes(const Analysis *analysis, Oid ignored)
{
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		const Branch *branch = lfirst(cell);
		char *remedy = index_remedy(analysis, branch);

		if (remedy != NULL && !has_key_index(analysis, branch->source->relid, branch->key, ignored))
			analyze_refuse(analysis->view,
						   psprintf("Its source \"%s\" has no index that starts with the key.",
									get_rel_name(branch->source->relid)),
						   remedy);
	}
}

/* Likewise for the target. */
void
keys_require_target_index(const Analysis *analysis, Oid target, Oid ignored)
{
	List *columns = NIL;
	ListCell *key;
	ListCell *number;

	forboth(key, analysis->key, number, analysis->output_key)
		columns = lappend(columns, makeVar(SOURCE_VARNO, lfirst_int(number), exprType(lfirst(key)),
										   -1, exprCollation(lfirst(key)), 0));
	if (columns != NIL && !has_key_index(analysis, target, columns, ignored))
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop the last index on the key of \"%s\"", get_rel_name(target)),
				 errhint("Create another index that starts with the key first.")));
}
