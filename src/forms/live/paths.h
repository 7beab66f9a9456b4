/*
 * paths.h
 *		Keeping the planner from joining live calls in a way that loses, repeats or reorders events.
 */
#ifndef STREAM_STATE_FORMS_LIVE_PATHS_H
#define STREAM_STATE_FORMS_LIVE_PATHS_H

#include "nodes/params.h"
#include "nodes/pathnodes.h"

extern ParamListInfo live_prepare_query(Query *query, ParamListInfo params);
extern void live_restrict_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry);

#endif /* STREAM_STATE_FORMS_LIVE_PATHS_H */
