/*
 * order.c
 *		Comparing and sorting rows by some of their columns.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "views/window/order.h"

/* Orders the columns of "desc" from "first" on, one for each SortGroupClause. */
Order *
order_create(TupleDesc desc, int first, List *clauses)
{
	Order *order =
		palloc0(offsetof(Order, columns) + list_length(clauses) * sizeof(SortSupportData));
	ListCell *cell;

	order->desc = desc;
	order->first = first;
	foreach(cell, clauses)
	{
		const SortGroupClause *clause = lfirst(cell);
		SortSupport column = &order->columns[order->count];

		column->ssup_cxt = CurrentMemoryContext;
		column->ssup_collation = TupleDescAttr(desc, first + order->count++)->attcollation;
		column->ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, column);
	}
	return order;
}

int
order_compare(Order *order, Values a, Values b)
{
	int result = 0;

	for (int i = 0; i < order->count && result == 0; i++)
		result = ApplySortComparator(a.values[i], a.isnull[i], b.values[i], b.isnull[i],
									 &order->columns[i]);
	return result;
}

/* A copy of the order's columns, in the current memory context. */
Values
order_copy(const Order *order, Values from)
{
	Values to = {palloc0(order->count * (sizeof(Datum) + sizeof(bool)))};

	to.isnull = (bool *) (to.values + order->count);
	for (int i = 0; i < order->count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(order->desc, order->first + i);

		to.isnull[i] = from.isnull[i];
		if (!to.isnull[i])
			to.values[i] = datumCopy(from.values[i], column->attbyval, column->attlen);
	}
	return to;
}

/* Begins a sort by the columns that these numbers, from 1, and SortGroupClauses describe. */
Tuplesortstate *
order_begin_sort(TupleDesc desc, List *numbers, List *clauses, int kilobytes)
{
	int count = list_length(clauses);
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));
	bool *nulls_first = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		const SortGroupClause *clause = list_nth(clauses, i);

		columns[i] = (AttrNumber) list_nth_int(numbers, i);
		operators[i] = clause->sortop;
		collations[i] = TupleDescAttr(desc, columns[i] - 1)->attcollation;
		nulls_first[i] = clause->nulls_first;
	}
	return tuplesort_begin_heap(desc, count, columns, operators, collations, nulls_first, kilobytes,
								NULL, TUPLESORT_NONE);
}

/* An ascending order of a type's values, as its default operator class has it. */
SortGroupClause *
order_ascending(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_EQ_OPR);
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->sortop = entry->lt_opr;
	clause->eqop = entry->eq_opr;
	return clause;
}

bool
order_is_descending(const SortGroupClause *clause)
{
	bool descending = false;

	get_equality_op_for_ordering_op(clause->sortop, &descending);
	return descending;
}

/* The same order, backwards. */
SortGroupClause *
order_reverse(const SortGroupClause *clause)
{
	SortGroupClause *reverse = copyObject(unconstify(SortGroupClause *, clause));

	reverse->sortop = order_operator(clause, BTGreaterStrategyNumber);
	reverse->nulls_first = !clause->nulls_first;
	compat_set_sort_direction(reverse, !order_is_descending(clause));
	return reverse;
}

/* The operator for a B-tree strategy, where "greater" stands for "later in this order". */
Oid
order_operator(const SortGroupClause *clause, int strategy)
{
	Oid type;
	Oid family = order_family(clause, &type);

	if (order_is_descending(clause))
		strategy = BTCommuteStrategyNumber(strategy);
	return get_opfamily_member(family, type, type, (int16) strategy);
}

/* The B-tree operator family that an order belongs to, and the type that its operators take. */
Oid
order_family(const SortGroupClause *clause, Oid *type)
{
	CompatStrategy strategy;
	Oid family;

	if (!get_ordering_op_properties(clause->sortop, &family, type, &strategy))
		elog(ERROR, "operator %u is not an ordering operator", clause->sortop);
	return family;
}
