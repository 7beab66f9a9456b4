/*
 * scan.c
 *		Reading one key's rows in order, from some position on.
 *
 * No single condition that an index can use says "after (a, b)" where the columns may be NULL or
 * sort in different directions.  So a scan is a series of ranges, each of them one query:
 *
 *		x = a AND y > b,   x = a AND y IS NULL,   x > a,   x IS NULL
 *
 * A range is written as a string, with one of the letters below for each column of the key and for
 * the first columns of the order.  Its query is planned when it is first needed, and started only
 * when the ranges before it are exhausted.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "views/plan/bucket.h"
#include "views/plan/scan.h"

#define TEST_EQUAL '='
#define TEST_AFTER '>'
#define TEST_FROM '['
#define TEST_NULL 'n'
#define TEST_NOT_NULL 'v'

struct Lookup
{
	PlanCache *cache;
	Query *query;
	List *columns; /* the numbers of its output columns that are the key and then the order */
	List *clauses; /* a SortGroupClause for each */
	int nkeys;
	bool indexed;
	List *ranges; /* of Range */
};

typedef struct Range
{
	char *tests;
	CachedQuery *query;
} Range;

struct KeyScan
{
	Lookup *lookup;
	ParamListInfo parameters; /* one for each of the lookup's columns */
	List *ranges;			  /* of strings: those that are yet to be started */
	QueryDesc *running;
	bool sorted; /* has it had to sort all of a key's rows from some position on? */
};

static TargetEntry *
column_entry(const Query *query, const Lookup *lookup, int n)
{
	return list_nth(query->targetList, list_nth_int(lookup->columns, n) - 1);
}

/*
 * Describes scans of a query, whose output columns "columns" are a key and then the columns of
 * "order".  "indexed" says that an index gives that order.  Call it in the cache's memory context.
 */
Lookup *
scan_prepare(PlanCache *cache, Query *query, List *columns, List *order, bool indexed)
{
	Lookup *lookup = palloc(sizeof(Lookup));
	bool backwards = order != NIL && order_is_descending(linitial(order));

	*lookup =
		(Lookup){cache, query, columns, NIL, list_length(columns) - list_length(order), indexed};
	for (int i = 0; i < lookup->nkeys; i++)
	{
		SortGroupClause *clause =
			order_ascending(exprType((Node *) column_entry(query, lookup, i)->expr));

		lookup->clauses = lappend(lookup->clauses, backwards ? order_reverse(clause) : clause);
	}
	lookup->clauses = list_concat(lookup->clauses, order);
	return lookup;
}

static Node *
make_null_test(Expr *column, char test)
{
	NullTest *result = makeNode(NullTest);

	result->arg = column;
	result->nulltesttype = test == TEST_NULL ? IS_NULL : IS_NOT_NULL;
	return (Node *) result;
}

static Node *
make_comparison(Expr *column, char test, const SortGroupClause *clause, int parameter)
{
	Param *value = makeNode(Param);
	int strategy = test == TEST_EQUAL ? BTEqualStrategyNumber :
				   test == TEST_AFTER ? BTGreaterStrategyNumber :
										BTGreaterEqualStrategyNumber;

	value->paramkind = PARAM_EXTERN;
	value->paramid = parameter + 1;
	value->paramtype = exprType((Node *) column);
	value->paramtypmod = -1;
	value->paramcollid = exprCollation((Node *) column);
	return (Node *) make_opclause(order_operator(clause, strategy), BOOLOID, false, column,
								  (Expr *) value, InvalidOid, value->paramcollid);
}

/*
 * Makes a branch of a UNION ALL give its rows in the order of some of its columns, which are Vars.
 */
static void
sort_branch(Query *branch, List *columns, List *clauses)
{
	List *sort = copyObject(clauses);
	ListCell *column;
	ListCell *cell;

	foreach(cell, branch->targetList)
		lfirst_node(TargetEntry, cell)->ressortgroupref = lfirst_node(TargetEntry, cell)->resno;
	forboth(column, columns, cell, sort)
	{
		const Var *var = lfirst(column);

		if (exprType((Node *) get_tle_by_resno(branch->targetList, var->varattno)->expr) !=
			var->vartype)
			return;
		lfirst_node(SortGroupClause, cell)->tleSortGroupRef = var->varattno;
	}
	branch->sortClause = sort;
}

/*
 * Passes an order of a level's rows down to the branches of a UNION ALL.  The planner does not ask
 * a branch that has a WHERE for any order, but does merge branches that come with one.
 */
static void
push_order_down(const Query *level, List *columns, List *clauses)
{
	const RangeTblEntry *entry = NULL;
	List *below = NIL;
	ListCell *cell;

	foreach(cell, columns)
	{
		const Var *var = lfirst(cell);

		if (!IsA(var, Var) || var->varlevelsup > 0 || var->varattno <= 0 ||
			var->varno != linitial_node(Var, columns)->varno)
			return;
		entry = rt_fetch(var->varno, level->rtable);
		if (entry->rtekind != RTE_SUBQUERY)
			return;
		below = lappend(below, get_tle_by_resno(entry->subquery->targetList, var->varattno)->expr);
	}
	if (entry == NULL)
		return;
	if (entry->subquery->setOperations == NULL)
		push_order_down(entry->subquery, below, clauses);
	foreach(cell, entry->subquery->setOperations != NULL ? entry->subquery->rtable : NIL)
	{
		Query *branch = lfirst_node(RangeTblEntry, cell)->subquery;

		if (branch != NULL && branch->setOperations == NULL)
			sort_branch(branch, columns, clauses);
	}
}

/* Repeats the test of a key's column that is a time bucket, in a form that an index on the time
 * serves. */
static void
add_bucket_test(Query *query, Node *column, const Node *test)
{
	if (bucket_time(column) == NULL)
		return;
	if (IsA(test, NullTest))
		AddQual(query, make_null_test(bucket_time(column), TEST_NULL));
	else
		AddQual(query, bucket_range(column, lsecond(((const OpExpr *) test)->args)));
}

/* The planner does not know that IS NULL fixes a column, so an index's order needs it sorted by. */
static Query *
make_query(const Lookup *lookup, const char *tests)
{
	Query *query = copyObject(lookup->query);
	int ntests = (int) strlen(tests);

	for (int i = 0; i < list_length(lookup->columns); i++)
	{
		TargetEntry *entry = column_entry(query, lookup, i);
		SortGroupClause *clause = copyObject(list_nth_node(SortGroupClause, lookup->clauses, i));
		Node *test = NULL;

		if (i < ntests && (tests[i] == TEST_NULL || tests[i] == TEST_NOT_NULL))
			test = make_null_test(entry->expr, tests[i]);
		else if (i < ntests)
			test = make_comparison(entry->expr, tests[i], clause, i);
		AddQual(query, test);
		if (list_length(lookup->columns) == lookup->nkeys)
			add_bucket_test(query, (Node *) entry->expr, test);
		if (list_length(lookup->columns) > lookup->nkeys && (i >= ntests || tests[i] != TEST_EQUAL))
		{
			clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
			query->sortClause = lappend(query->sortClause, clause);
		}
	}
	if (lookup->indexed)
		push_order_down(query, get_sortgrouplist_exprs(query->sortClause, query->targetList),
						query->sortClause);
	return query;
}

/* The index is known to have only the order's first column, so a narrower range may be sorted. */
static Access
choose_access(const Lookup *lookup, const char *tests)
{
	if (lookup->indexed && (int) strlen(tests) <= lookup->nkeys + 1)
		return ACCESS_IN_ORDER;
	return tests[0] == '\0' ? ACCESS_ANY : ACCESS_LOOKUP;
}

static CachedQuery *
find_query(Lookup *lookup, const char *tests)
{
	MemoryContext previous;
	CachedQuery *query;
	Range *range;
	ListCell *cell;

	foreach(cell, lookup->ranges)
	{
		if (strcmp(((Range *) lfirst(cell))->tests, tests) == 0)
			return ((Range *) lfirst(cell))->query;
	}
	query = query_cache(lookup->cache, make_query(lookup, tests), choose_access(lookup, tests));
	previous = MemoryContextSwitchTo(lookup->cache->entry->context);
	range = palloc(sizeof(Range));
	*range = (Range){pstrdup(tests), query};
	lookup->ranges = lappend(lookup->ranges, range);
	MemoryContextSwitchTo(previous);
	return query;
}

/*
 * Adds the range where the columns before the nth equal their parameters, and that passes a test.
 */
static void
add_range(KeyScan *scan, int n, char test)
{
	char *tests = palloc0(n + 2);

	for (int i = 0; i < n; i++)
		tests[i] = scan->parameters->params[i].isnull ? TEST_NULL : TEST_EQUAL;
	tests[n] = test;
	scan->ranges = lappend(scan->ranges, tests);
}

/* Adds the ranges where the nth column is the first to be later, or also equal if "inclusive". */
static void
add_ranges(KeyScan *scan, int n, bool inclusive)
{
	bool nulls_first = list_nth_node(SortGroupClause, scan->lookup->clauses, n)->nulls_first;
	bool isnull = scan->parameters->params[n].isnull;

	if (!isnull)
		add_range(scan, n, inclusive ? TEST_FROM : TEST_AFTER);
	if (isnull ? inclusive : !nulls_first)
		add_range(scan, n, TEST_NULL);
	if (isnull && nulls_first)
		add_range(scan, n, TEST_NOT_NULL);
}

static void
set_parameters(KeyScan *scan, int first, int count, Values from)
{
	for (int i = 0; i < count; i++)
	{
		const TargetEntry *column = column_entry(scan->lookup->query, scan->lookup, first + i);

		scan->parameters->params[first + i] =
			(ParamExternData){from.values[i], from.isnull[i], 0, exprType((Node *) column->expr)};
	}
}

/* Begins a scan, under the active snapshot.  The key and the position must outlast it. */
KeyScan *
scan_begin(Lookup *lookup, Values key, Cut from)
{
	KeyScan *scan = palloc0(sizeof(KeyScan));
	int last = lookup->nkeys + from.count - 1;

	scan->lookup = lookup;
	scan->parameters = query_parameters(last + 1);
	set_parameters(scan, 0, lookup->nkeys, key);
	set_parameters(scan, lookup->nkeys, from.count, from.position);
	if (from.count == 0)
		add_range(scan, lookup->nkeys, '\0');
	for (int n = last; n >= lookup->nkeys; n--)
		add_ranges(scan, n, n == last && from.before);
	return scan;
}

static bool
has_sort(PlanState *node, void *unused)
{
	return IsA(node, SortState) || planstate_tree_walker(node, has_sort, NULL);
}

static void
start_range(KeyScan *scan)
{
	CachedQuery *query = find_query(scan->lookup, linitial(scan->ranges));

	scan->ranges = list_delete_first(scan->ranges);
	scan->running = query_start(query, NULL, scan->parameters, 0);
	scan->sorted |= query->access == ACCESS_IN_ORDER && has_sort(scan->running->planstate, NULL);
}

/* The next row, deformed, or NULL.  It lasts until the next call. */
TupleTableSlot *
scan_next(KeyScan *scan)
{
	TupleTableSlot *row = NULL;

	while (scan->running == NULL || (row = query_next(scan->running)) == NULL)
	{
		scan_end(scan);
		if (scan->ranges == NIL)
			break;
		start_range(scan);
	}
	return row;
}

/* Has it read little more than the rows that it has given? */
bool
scan_is_frugal(const KeyScan *scan)
{
	return scan->lookup->indexed && !scan->sorted;
}

void
scan_end(KeyScan *scan)
{
	if (scan->running != NULL)
		query_end(scan->running);
	scan->running = NULL;
}
