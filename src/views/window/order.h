/*
 * order.h
 *		Comparing and sorting rows by some of their columns.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_ORDER_H
#define STREAM_STATE_VIEWS_WINDOW_ORDER_H

#include "executor/tuptable.h"
#include "nodes/parsenodes.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

/* Adjacent columns of a row, such as its key or its position.  It owns nothing. */
typedef struct Values
{
	Datum *values;
	bool *isnull;
} Values;

typedef struct Order
{
	TupleDesc desc;
	int first; /* where its columns start in such a row, from 0 */
	int count;
	SortSupportData columns[FLEXIBLE_ARRAY_MEMBER];
} Order;

extern Order *order_create(TupleDesc desc, int first, List *clauses);
extern int order_compare(Order *order, Values a, Values b);
extern Values order_copy(const Order *order, Values from);
extern Tuplesortstate *order_begin_sort(TupleDesc desc, List *numbers, List *clauses,
										int kilobytes);

extern SortGroupClause *order_ascending(Oid type);
extern bool order_is_descending(const SortGroupClause *clause);
extern SortGroupClause *order_reverse(const SortGroupClause *clause);
extern Oid order_operator(const SortGroupClause *clause, int strategy);
extern Oid order_family(const SortGroupClause *clause, Oid *type);

/* The columns of a deformed row, from "first" on. */
static inline Values
order_values(const TupleTableSlot *row, int first)
{
	return (Values){row->tts_values + first, row->tts_isnull + first};
}

#endif /* STREAM_STATE_VIEWS_WINDOW_ORDER_H */
