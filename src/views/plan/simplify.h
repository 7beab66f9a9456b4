/*
 * simplify.h
 *		Rewriting GROUP BY and DISTINCT into the forms that upkeep knows.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_SIMPLIFY_H
#define STREAM_STATE_VIEWS_PLAN_SIMPLIFY_H

#include "nodes/parsenodes.h"

extern void simplify_level(Query *level);

#endif /* STREAM_STATE_VIEWS_PLAN_SIMPLIFY_H */
