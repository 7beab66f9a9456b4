/*
 * costs.h
 *		Saying in words what a change costs at each step of a view.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_COSTS_H
#define STREAM_STATE_VIEWS_PLAN_COSTS_H

#include "views/plan/pipeline.h"

typedef struct StepCost
{
	const char *step;
	const char *append;	  /* completes "An append ..." */
	const char *late_row; /* likewise; it holds for an update or a delete too */
	bool grows;			  /* with the key's history? */
	const char *advice;	  /* or NULL */
} StepCost;

extern List *costs_describe(const Analysis *analysis, const Pipeline *pipeline);
extern List *costs_add_target_index(List *costs, const Pipeline *pipeline, Oid target,
									const char *command);

#endif /* STREAM_STATE_VIEWS_PLAN_COSTS_H */
