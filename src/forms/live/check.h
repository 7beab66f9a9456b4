/*
 * check.h
 *		Refusing a live call that is written where it would not be one event.
 */
#ifndef STREAM_STATE_FORMS_LIVE_CHECK_H
#define STREAM_STATE_FORMS_LIVE_CHECK_H

#include "fmgr.h"
#include "nodes/pathnodes.h"

extern void live_guard_function(PGFunction function);
extern void live_check_statement(PlannerInfo *root);
extern void live_check_inlined(const PlannerInfo *root, bool was_prepared);
extern bool live_statement_has_calls(const PlannerInfo *root);
extern bool live_makes_event(PGFunction address);
extern bool live_contains_call(Node *node);
extern bool live_entry_contains_call(const RangeTblEntry *entry);

#endif /* STREAM_STATE_FORMS_LIVE_CHECK_H */
