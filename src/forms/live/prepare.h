/*
 * prepare.h
 *		Preparing a statement that has live calls for the planner.
 */
#ifndef STREAM_STATE_FORMS_LIVE_PREPARE_H
#define STREAM_STATE_FORMS_LIVE_PREPARE_H

#include "optimizer/planner.h"

extern PlannedStmt *live_plan_statement(planner_hook_type planner, Query *query, const char *text,
										int options, ParamListInfo params);
extern void live_finish_query(PlannerInfo *root);

#endif /* STREAM_STATE_FORMS_LIVE_PREPARE_H */
