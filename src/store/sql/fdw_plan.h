/*
 * fdw_plan.h
 *		Planning a read of a store.
 */
#ifndef STREAM_STATE_FDW_PLAN_H
#define STREAM_STATE_FDW_PLAN_H

#include "foreign/fdwapi.h"

/*
 * How a lookup finds one key column.  A plan's fdw_private holds a boolean, true for a lookup, and
 * an integer list of these; its fdw_exprs holds their expressions.
 */
typedef enum KeyMatch
{
	MATCH_EQUAL,   /* column = expression */
	MATCH_ANY,	   /* column = ANY (expression); at most one column */
	MATCH_IS_NULL, /* the expression is a placeholder */
} KeyMatch;

extern void fdw_set_plan_routines(FdwRoutine *routine);

#endif /* STREAM_STATE_FDW_PLAN_H */
