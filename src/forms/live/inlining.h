/*
 * inlining.h
 *		Keeping the planner from inlining SQL functions where that would change the events.
 */
#ifndef STREAM_STATE_FORMS_LIVE_INLINING_H
#define STREAM_STATE_FORMS_LIVE_INLINING_H

#include "nodes/pg_list.h"

extern List *inlining_forbid(List *functions);
extern bool inlining_is_forbidden(Oid function);

#endif /* STREAM_STATE_FORMS_LIVE_INLINING_H */
