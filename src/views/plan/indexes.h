/*
 * indexes.h
 *		The indexes through which upkeep finds a key's rows, in a source and in a target.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_INDEXES_H
#define STREAM_STATE_VIEWS_PLAN_INDEXES_H

#include "lib/stringinfo.h"

#include "views/plan/analyze.h"

extern bool indexes_source_has_key(const Analysis *analysis, const Branch *branch, Oid ignored);
extern bool indexes_source_has_whole_key(const Analysis *analysis, const Branch *branch);
extern void indexes_require_on_sources(const Analysis *analysis, Oid ignored);
extern void indexes_require_on_target(const Analysis *analysis, Oid target, Oid ignored);

extern bool indexes_source_can_have_order(const Analysis *analysis, const Branch *branch);
extern bool indexes_source_has_order(const Analysis *analysis, const Branch *branch);
extern bool indexes_sources_have_order(const Analysis *analysis);
extern bool indexes_target_has_order(const Analysis *analysis, Oid target);

extern void indexes_append_column(StringInfo columns, const Analysis *analysis, const char *sql,
								  int nth);
extern char *indexes_source_sql(const Analysis *analysis, const Branch *branch);
extern char *indexes_row_hash_sql(Oid target);
extern int indexes_target_order_length(const Analysis *analysis);
extern bool indexes_is_plain_on_key(const Analysis *analysis, Oid target, Oid relid);

#endif /* STREAM_STATE_VIEWS_PLAN_INDEXES_H */
