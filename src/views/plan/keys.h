/*
 * keys.h
 *		Following a view's key and order from its windows up to its output and down to its sources.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_KEYS_H
#define STREAM_STATE_VIEWS_PLAN_KEYS_H

#include "views/plan/analyze.h"

/* The number that a branch's key and order give to its source. */
#define SOURCE_VARNO 1

extern void keys_choose(Analysis *analysis, const WindowClause *first);
extern bool keys_are_shared(const Analysis *analysis, const Query *level,
							const WindowClause *window);
extern int keys_count_shared_order(const Analysis *analysis, const Query *level,
								   const WindowClause *window);

extern void keys_trace(Analysis *analysis);
extern int keys_find_in_output(const Analysis *analysis, Node *column);
extern int keys_longest_position(const Analysis *analysis);
extern char *keys_source_sql(const Branch *branch, Node *expression);
extern int keys_leading_column(const Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_PLAN_KEYS_H */
