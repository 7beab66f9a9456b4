/*
 * index.h
 *		A queue's indexes besides its key, and finding a held value through them.
 */
#ifndef STREAM_STATE_DELAY_INDEX_H
#define STREAM_STATE_DELAY_INDEX_H

#include "nodes/pathnodes.h"

extern void index_queue(Oid relid);
extern void index_follow_type(Oid type);
extern void index_add_paths(PlannerInfo *root, RelOptInfo *rel);

#endif /* STREAM_STATE_DELAY_INDEX_H */
