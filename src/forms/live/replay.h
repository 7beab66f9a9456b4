/*
 * replay.h
 *		Refusing a live call that PostgreSQL is running over again.
 */
#ifndef STREAM_STATE_FORMS_LIVE_REPLAY_H
#define STREAM_STATE_FORMS_LIVE_REPLAY_H

#include "executor/execdesc.h"
#include "fmgr.h"
#include "utils/portal.h"

#include "common/compat.h"

/* How far a scrollable cursor had got at a call's last event. */
typedef struct LiveCursor
{
	Portal portal; /* NULL if the call is not in one */
	uint64 position;
	TimestampTz statement;
} LiveCursor;

extern bool live_filling_materialized_view;
extern bool live_planning; /* is the planner running? */

extern void live_note_direction(const QueryDesc *query, ScanDirection direction);
extern void live_check_replay(FmgrInfo *function, const char *name);
extern void live_check_execution(int64 id, const char *name, LiveCursor *cursor);
extern void live_check_cursor(const char *name, LiveCursor *cursor);
extern compat_noreturn void live_refuse_planning(const char *name);
extern compat_noreturn void live_refuse_materialized_view(void);

#endif /* STREAM_STATE_FORMS_LIVE_REPLAY_H */
