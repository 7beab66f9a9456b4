/*
 * border.h
 *		Choosing where the first step of a query ends.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_BORDER_H
#define STREAM_STATE_VIEWS_PLAN_BORDER_H

#include "views/plan/analyze.h"

/* A step ends within a level: after its FROM and WHERE, and after some of its window functions. */
typedef struct Border
{
	Query *level;
	List *functions;
	const WindowClause *next; /* the window that the next step starts with, or NULL */
} Border;

extern Border border_find(Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_PLAN_BORDER_H */
