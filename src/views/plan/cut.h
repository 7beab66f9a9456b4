/*
 * cut.h
 *		Cutting a query level in two, so that its upper half reads the rows of its lower half.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_CUT_H
#define STREAM_STATE_VIEWS_PLAN_CUT_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

extern List *cut_select_list(List *expressions);
extern List *cut_add_needed_columns(List *columns, Node *expression);
extern Node *cut_read_from_row(Node *node, List *row);
extern Query *cut_lower_half(Query *level, List *columns);
extern void cut_copy_references(Query *lower, const Query *level, List *clauses);
extern void cut_read_subquery(Query *level, Query *subquery);
extern void cut_leave_upper_half(Query *level, TupleDesc desc, List *row);

#endif /* STREAM_STATE_VIEWS_PLAN_CUT_H */
