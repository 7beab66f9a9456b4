/*
 * keys.h
 *		Following a view's key from its windows up to its output and down to its sources.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_KEYS_H
#define STREAM_STATE_VIEWS_PLAN_KEYS_H

#include "views/plan/analyze.h"

extern void keys_trace(Analysis *analysis);
extern void keys_require_source_indexes(const Analysis *analysis, Oid ignored);
extern void keys_require_target_index(const Analysis *analysis, Oid target, Oid ignored);

#endif /* STREAM_STATE_VIEWS_PLAN_KEYS_H */
