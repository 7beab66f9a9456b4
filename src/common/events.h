/*
 * events.h
 *		Asking the server's queue of AFTER triggers to call us.
 */
#ifndef STREAM_STATE_COMMON_EVENTS_H
#define STREAM_STATE_COMMON_EVENTS_H

#include "commands/trigger.h"

extern int events_trigger_depth(void);
extern void events_queue_for_statement(const TriggerData *call);
extern bool events_end_statement(const TriggerData *call);
extern void events_queue_for_commit(void);

#endif /* STREAM_STATE_COMMON_EVENTS_H */
