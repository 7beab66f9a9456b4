/*
 * scan.h
 *		Reading one key's rows in order, from some position on.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_SCAN_H
#define STREAM_STATE_VIEWS_PLAN_SCAN_H

#include "views/plan/query.h"
#include "views/window/order.h"

/*
 * A place between two rows of a key: just before all rows at a position, or else just after them.
 */
typedef struct Cut
{
	int count; /* of the position's columns; 0 stands for the key's start or end */
	Values position;
	bool before;
} Cut;

#define CUT_NONE ((Cut){0})

typedef struct Lookup Lookup;
typedef struct KeyScan KeyScan;

extern Lookup *scan_prepare(PlanCache *cache, Query *query, List *columns, List *order,
							bool indexed);
extern KeyScan *scan_begin(Lookup *lookup, Values key, Cut from);
extern TupleTableSlot *scan_next(KeyScan *scan);
extern bool scan_is_frugal(const KeyScan *scan);
extern void scan_end(KeyScan *scan);

#endif /* STREAM_STATE_VIEWS_PLAN_SCAN_H */
