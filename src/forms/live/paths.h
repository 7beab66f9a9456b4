/*
 * paths.h
 *		Keeping the planner from joining live calls in a way that loses, repeats or reorders events.
 */
#ifndef STREAM_STATE_FORMS_LIVE_PATHS_H
#define STREAM_STATE_FORMS_LIVE_PATHS_H

#include "nodes/params.h"
#include "nodes/pathnodes.h"

extern void live_restrict_paths(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry);
extern void live_check_joins(PlannerInfo *root);

#endif /* STREAM_STATE_FORMS_LIVE_PATHS_H */
