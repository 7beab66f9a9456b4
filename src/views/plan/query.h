/*
 * query.h
 *		Running query trees, and handing rows from one to the next.
 */
#ifndef STREAM_STATE_VIEWS_QUERY_H
#define STREAM_STATE_VIEWS_QUERY_H

#include "executor/execdesc.h"
#include "executor/tuptable.h"
#include "nodes/params.h"
#include "nodes/plannodes.h"
#include "utils/array.h"
#include "utils/queryenvironment.h"
#include "utils/tuplestore.h"

#include "common/cache.h"

/* The name under which a query reads the rows of the step before it. */
#define QUERY_ROWS "rows"

/* Where a set of queries keep their plans.  A change to "entry" has them planned again. */
typedef struct PlanCache
{
	CacheEntry *entry;	/* of the target whose upkeep they are part of */
	Oid guard_function; /* triggers that call it do not fire for these queries */
} PlanCache;

/* How a query should read its tables, however small they are now. */
typedef enum Access
{
	ACCESS_ANY,
	ACCESS_LOOKUP,	/* through an index */
	ACCESS_IN_ORDER /* through one that gives its ORDER BY, since few rows may be fetched */
} Access;

typedef struct CachedQuery
{
	PlanCache *cache;
	Query *query;

	/* Or else a statement that is parsed only when needed, since that locks its table. */
	const char *statement; /* with %s for the table */
	Oid table;
	TupleDesc rows;

	Access access;
	const char *text; /* for statistics and logs; set with the plan */
	PlannedStmt *plan;
	uint64 planned_at; /* the cache's count of changes then */
} CachedQuery;

typedef void (*RowConsumer)(TupleTableSlot *row, void *arg);

extern Query *query_parse(const char *sql, TupleDesc rows);
extern CachedQuery *query_cache(PlanCache *cache, Query *query, Access access);
extern CachedQuery *query_cache_write(PlanCache *cache, const char *statement, Oid table,
									  TupleDesc rows, Access access);
extern RangeTblEntry *query_rows_entry(const char *name, TupleDesc desc);
extern QueryEnvironment *query_provide(QueryEnvironment *env, const char *name, TupleDesc desc,
									   Tuplestorestate *rows);
extern ParamListInfo query_parameters(int count);
extern QueryDesc *query_start(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters,
							  int flags);
extern void query_run(QueryDesc *desc, RowConsumer consume, void *arg);
extern TupleTableSlot *query_next(QueryDesc *desc);
extern void query_restart(QueryDesc *desc);
extern void query_end(QueryDesc *desc);
extern void query_read(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters,
					   RowConsumer consume, void *arg);
extern void query_write(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters,
						int flags);
extern void query_delete(CachedQuery *query, ArrayBuildState *ctids, int flags);
extern void query_push_latest_snapshot(void);

#endif /* STREAM_STATE_VIEWS_QUERY_H */
