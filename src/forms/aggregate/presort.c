/*
 * presort.c
 *		Sparing our aggregates their sort where an index has already put the rows in order.
 *
 * PostgreSQL does this itself from 16 on.  On 15, sorting each group is most of the aggregate's
 * cost, so the finished plan is searched for an Agg directly over a B-tree scan whose columns are
 * the GROUP BY's and then the aggregate's ORDER BY.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "forms/aggregate/aggregate.h"
#include "forms/aggregate/presort.h"
#include "forms/site.h"

typedef struct OrderedInput
{
	const Agg *agg;
	Relation index;
} OrderedInput;

/* Is output column "attno" of the scan the index's key column "column", under that collation? */
static bool
is_index_column(const OrderedInput *input, AttrNumber attno, int column, Oid collation)
{
	const Plan *scan = outerPlan(input->agg);
	const Var *var = (const Var *) list_nth_node(TargetEntry, scan->targetlist, attno - 1)->expr;
	Relation index = input->index;

	return column < IndexRelationGetNumberOfKeyAttributes(index) && IsA(var, Var) &&
		   var->varattno > 0 &&
		   var->varattno ==
			   (IsA(scan, IndexOnlyScan) ? column + 1 : index->rd_index->indkey.values[column]) &&
		   collation == index->rd_indcollation[column];
}

static bool
leads_with_groups(const OrderedInput *input)
{
	const Agg *agg = input->agg;

	for (int i = 0; i < agg->numCols; i++)
	{
		if (!is_index_column(input, agg->grpColIdx[i], i, agg->grpCollations[i]) ||
			!op_in_opfamily(agg->grpOperators[i], input->index->rd_opfamily[i]))
			return false;
	}
	return true;
}

static bool
follows_order(const OrderedInput *input, const Aggref *aggregate)
{
	ListCell *cell;

	foreach(cell, aggregate->aggorder)
	{
		SortGroupClause *clause = lfirst(cell);
		const Var *var = (const Var *) get_sortgroupclause_expr(clause, aggregate->args);
		int column = input->agg->numCols + foreach_current_index(cell);
		int16 options;

		if (!IsA(var, Var) || !is_index_column(input, var->varattno, column, var->varcollid))
			return false;
		options = input->index->rd_indoption[column];
		if (clause->nulls_first != ((options & INDOPTION_NULLS_FIRST) != 0) ||
			get_op_opfamily_strategy(clause->sortop, input->index->rd_opfamily[column]) !=
				((options & INDOPTION_DESC) ? BTGreaterStrategyNumber : BTLessStrategyNumber))
			return false;
	}
	return true;
}

static bool
is_ours(const Aggref *aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	PGFunction final = NULL;

	if (OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn))
		final = site_function_address(((Form_pg_aggregate) GETSTRUCT(tuple))->aggfinalfn);
	ReleaseSysCache(tuple);
	return final == aggregate_last_value || final == aggregate_periods;
}

/* Collects the calls of our aggregates that sort their input, and do nothing else to it. */
static bool
find_sorted(Node *node, List **aggregates)
{
	Aggref *aggregate = (Aggref *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, Aggref))
		return expression_tree_walker(node, find_sorted, aggregates);
	if (aggregate->aggorder != NIL && aggregate->aggdistinct == NIL && is_ours(aggregate))
		*aggregates = lappend(*aggregates, aggregate);
	return false;
}

static void
drop_sorts(List *aggregates, const OrderedInput *input)
{
	ListCell *cell;

	foreach(cell, aggregates)
	{
		Aggref *aggregate = lfirst(cell);

		if (!follows_order(input, aggregate))
			continue;
		aggregate->aggorder = NIL;
		aggregate->args = list_copy_head(aggregate->args, list_length(aggregate->aggargtypes));
	}
}

/*
 * The index in whose order a scan gives its rows, if any.  A scan for a list of values may start
 * again for each, and so does not count.
 */
static Oid
ordering_index(const Plan *plan)
{
	const IndexOnlyScan *covered = (const IndexOnlyScan *) plan;
	const IndexScan *plain = (const IndexScan *) plan;
	bool is_covered = IsA(plan, IndexOnlyScan);
	ListCell *cell;

	if ((!is_covered && !IsA(plan, IndexScan)) ||
		ScanDirectionIsBackward(is_covered ? covered->indexorderdir : plain->indexorderdir))
		return InvalidOid;
	foreach(cell, is_covered ? covered->indexqual : plain->indexqual)
	{
		if (IsA(lfirst(cell), ScalarArrayOpExpr))
			return InvalidOid;
	}
	return is_covered ? covered->indexid : plain->indexid;
}

static void
presort_agg(Agg *agg)
{
	Oid index = ordering_index(outerPlan(agg));
	OrderedInput input = {.agg = agg};
	List *aggregates = NIL;

	if (!OidIsValid(index) || agg->groupingSets != NIL || agg->aggstrategy == AGG_HASHED)
		return;
	find_sorted((Node *) agg->plan.targetlist, &aggregates);
	find_sorted((Node *) agg->plan.qual, &aggregates);

	/* An index adviser can show the planner an index that is not in the catalogs. */
	if (aggregates == NIL || get_rel_relkind(index) != RELKIND_INDEX)
		return;
	input.index = index_open(index, AccessShareLock);
	if (input.index->rd_rel->relam == BTREE_AM_OID && leads_with_groups(&input))
		drop_sorts(aggregates, &input);
	index_close(input.index, NoLock);
}

/* This leaves out the inputs of some nodes, such as Append.  An Agg there just keeps its sort. */
static void
presort_tree(Plan *plan)
{
	if (plan == NULL)
		return;
	check_stack_depth();
	if (IsA(plan, Agg))
		presort_agg((Agg *) plan);
	presort_tree(IsA(plan, SubqueryScan) ? ((SubqueryScan *) plan)->subplan : outerPlan(plan));
	presort_tree(innerPlan(plan));
}

void
presort_plan(PlannedStmt *statement)
{
	ListCell *cell;

	if (COMPAT_PRESORTS_AGGREGATES || !site_plan_may_call(statement))
		return;
	presort_tree(statement->planTree);
	foreach(cell, statement->subplans)
		presort_tree(lfirst(cell));
}
