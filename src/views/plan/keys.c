/*
 * keys.c
 *		Following a view's key and order from its windows up to its output and down to its sources.
 *
 * Two expressions, at any levels, hold the same value if they have the same origin: that is, if
 * they are equal once each is rewritten over the source's columns, in every branch.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "store/store.h"
#include "views/plan/analyze.h"
#include "views/plan/keys.h"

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
	if (entry->rtekind != RTE_SUBQUERY)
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
	Tracer tracer = {NULL, analyze_depth_of(linitial(analysis->branches), level)};
	List *origin = NIL;
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		tracer.branch = lfirst(cell);
		origin = lappend(origin, trace_to_source(expression, &tracer));
	}
	return origin;
}

/*
 * Where, among expressions of "level", a column of the key or the order is.  -1 if it is not there.
 */
static int
find_column(const Analysis *analysis, Node *column, const Query *level, List *expressions)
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
					   "Use fewer in PARTITION BY, GROUP BY or DISTINCT.");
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

/* A window's PARTITION BY in the order of the analysis's key, as far as it has that. */
static List *
aligned_key(const Analysis *analysis, const Query *level, const WindowClause *window)
{
	List *own = get_sortgrouplist_exprs(window->partitionClause, level->targetList);
	List *aligned = NIL;
	ListCell *cell;

	foreach(cell, analysis->key)
	{
		int position = find_column(analysis, lfirst(cell), level, own);

		if (position >= 0)
			aligned = lappend(aligned, list_nth(window->partitionClause, position));
	}
	return aligned;
}

/* Is an expression of a level one of the columns of the analysis's key? */
static bool
is_in_key(const Analysis *analysis, const Query *level, Node *expression)
{
	ListCell *cell;

	foreach(cell, analysis->key)
	{
		if (find_column(analysis, lfirst(cell), level, list_make1(expression)) >= 0)
			return true;
	}
	return false;
}

/* Has a window the analysis's key?  Counting is not enough, since a key can repeat a column. */
bool
keys_are_shared(const Analysis *analysis, const Query *level, const WindowClause *window)
{
	int count = list_length(aligned_key(analysis, level, window));
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(window->partitionClause, level->targetList))
	{
		if (!is_in_key(analysis, level, lfirst(cell)))
			return false;
	}
	return count == list_length(analysis->key) && count == list_length(window->partitionClause);
}

/* For a view that chain.c could not split. */
static void
refuse_keys(Oid view)
{
	analyze_refuse(
		view,
		"It has several keys, and passes an anonymous record or a whole row from one to the next.",
		NAME_RECORD);
}

/* Checks that a window has the analysis's key, and lists it in the same order. */
static void
align_window(const Analysis *analysis, const Query *level, WindowClause *window)
{
	check_window_columns(analysis->view, level, window);
	if (!keys_are_shared(analysis, level, window))
		refuse_keys(analysis->view);
	window->partitionClause = aligned_key(analysis, level, window);
}

/*
 * An expression over a branch's source, as SQL.  NULL if it needs more than that source, or
 * none.
 */
char *
keys_source_sql(const Branch *branch, Node *expression)
{
	Oid relid = branch->source->relid;

	if (!contain_var_clause(expression) || contain_window_function(expression))
		return NULL;
	for (int depth = 0; depth < list_length(branch->levels); depth++)
	{
		if (contain_vars_of_level(expression, depth + 1))
			return NULL;
	}
	if (!OidIsValid(relid))
		return "a column of the step before";
	return deparse_expression(expression, deparse_context_for(get_rel_name(relid), relid), false,
							  false);
}

/* The number of the output column that holds a column of the key or the order, or 0. */
int
keys_find_in_output(const Analysis *analysis, Node *column)
{
	return 1 + find_column(analysis, column, analysis->query,
						   get_tlist_exprs(analysis->query->targetList, false));
}

static void
find_output_key(Analysis *analysis)
{
	ListCell *cell;

	foreach(cell, analysis->key)
	{
		int number = keys_find_in_output(analysis, lfirst(cell));

		if (number == 0)
			break;
		analysis->output_key = lappend_int(analysis->output_key, number);
	}
}

/* How many columns of the analysis's order a window's ORDER BY starts with. */
int
keys_count_shared_order(const Analysis *analysis, const Query *level, const WindowClause *window)
{
	int count = 0;
	ListCell *cell;
	ListCell *other;

	forboth(cell, analysis->order, other, window->orderClause)
	{
		const SortGroupClause *clause = lfirst(cell);
		SortGroupClause *own = lfirst(other);

		if (own->sortop != clause->sortop || own->nulls_first != clause->nulls_first ||
			find_column(analysis, list_nth(analysis->order_columns, count), level,
						list_make1(get_sortgroupclause_expr(own, level->targetList))) < 0)
			break;
		count++;
	}
	return count;
}

/* Which column of the order is the first that varies within a key. */
int
keys_leading_column(const Analysis *analysis)
{
	int n = 0;

	while (n < list_length(analysis->order) &&
		   list_member(analysis->key, list_nth(analysis->order_columns, n)))
		n++;
	return n;
}

/* How much of the shared order an ordinary index can hold, after the key. */
int
keys_longest_position(const Analysis *analysis)
{
	int count = 0;

	for (; count < Min(analysis->nshared, INDEX_MAX_KEYS - list_length(analysis->key)); count++)
	{
		Oid sortop = list_nth_node(SortGroupClause, analysis->order, count)->sortop;
		TypeCacheEntry *type = lookup_type_cache(exprType(list_nth(analysis->order_columns, count)),
												 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (sortop != type->lt_opr && sortop != type->gt_opr)
			break;
	}
	return count;
}

/*
 * The position is as much of that as the output has.  Columns of the key alone make none, since
 * they do not divide its rows.
 */
static void
find_output_position(Analysis *analysis)
{
	for (int i = 0; i < keys_longest_position(analysis); i++)
	{
		int number = keys_find_in_output(analysis, list_nth(analysis->order_columns, i));

		if (number == 0)
			break;
		analysis->output_position = lappend_int(analysis->output_position, number);
	}
	if (list_length(analysis->output_position) <= keys_leading_column(analysis))
		analysis->output_position = NIL;
}

static void
trace_branch(const Analysis *analysis, Branch *branch)
{
	Tracer tracer = {branch, analyze_depth_of(branch, linitial(analysis->window_levels))};

	branch->key = (List *) trace_to_source((Node *) analysis->key, &tracer);
	branch->order = (List *) trace_to_source((Node *) analysis->order_columns, &tracer);
}

/* Takes the key and the order from a window of the innermost level that has any. */
void
keys_choose(Analysis *analysis, const WindowClause *first)
{
	Query *innermost = linitial(analysis->window_levels);
	ListCell *cell;

	analysis->key = get_sortgrouplist_exprs(first->partitionClause, innermost->targetList);
	analysis->order = first->orderClause;
	analysis->order_columns = get_sortgrouplist_exprs(analysis->order, innermost->targetList);
	analysis->nshared = list_length(analysis->order);
	foreach(cell, analysis->branches)
		trace_branch(analysis, lfirst(cell));
}

/* Fills in all that "analysis" says of the key and the order, or refuses the view. */
void
keys_trace(Analysis *analysis)
{
	Query *innermost;
	ListCell *cell;
	ListCell *function;

	if (analyze_is_rowwise(analysis))
		return;
	innermost = linitial(analysis->window_levels);
	keys_choose(analysis, analyze_first_window(innermost));
	check_window_columns(analysis->view, innermost, analyze_first_window(innermost));
	foreach(cell, analysis->window_levels)
	{
		if (lfirst_node(Query, cell)->groupClause != NIL &&
			list_length(analysis->window_levels) > 1)
			refuse_keys(analysis->view);
		foreach(function, analyze_window_functions(lfirst(cell)))
		{
			WindowClause *window = analyze_window_of(lfirst(cell), lfirst(function));
			int shared = keys_count_shared_order(analysis, lfirst(cell), window);

			align_window(analysis, lfirst(cell), window);
			analysis->nshared = Min(analysis->nshared, shared);
		}
	}
	find_output_key(analysis);
	find_output_position(analysis);
}
