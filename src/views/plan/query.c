/*
 * query.c
 *		Running query trees, and handing rows from one to the next.
 *
 * Upkeep runs pieces cut from a view's query tree.  They have no text, so neither SPI nor the
 * server's plan cache can take them.  They are not rewritten either: rules and policies that users
 * put on a target do not apply to upkeep.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "views/plan/query.h"

#define QUERY_TEXT "upkeep of an incremental view"

typedef struct Receiver
{
	DestReceiver base;
	RowConsumer consume;
	void *arg;
} Receiver;

/*
 * Parses generated SQL.  It may take a tid[] as $1, and read QUERY_ROWS if "rows" describes
 * them.
 */
Query *
query_parse(const char *sql, TupleDesc rows)
{
	RawStmt *statement = linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT));
	Oid parameter = TIDARRAYOID;

	return parse_analyze_fixedparams(statement, sql, &parameter, 1,
									 rows ? query_provide(NULL, QUERY_ROWS, rows, NULL) : NULL);
}

/* Copies a query into the cache.  It is planned when it first runs. */
CachedQuery *
query_cache(PlanCache *cache, Query *query, bool is_lookup)
{
	MemoryContext previous = MemoryContextSwitchTo(cache->entry->context);
	CachedQuery *cached = palloc0(sizeof(CachedQuery));

	cached->cache = cache;
	cached->query = copyObject(query);
	cached->is_lookup = is_lookup;
	MemoryContextSwitchTo(previous);
	return cached;
}

/* The same for a statement that writes "table".  The arguments must last as long as the cache. */
CachedQuery *
query_cache_write(PlanCache *cache, const char *statement, Oid table, TupleDesc rows,
				  bool is_lookup)
{
	CachedQuery *cached = query_cache(cache, NULL, is_lookup);

	cached->statement = statement;
	cached->table = table;
	cached->rows = rows;
	return cached;
}

/* A range table entry for rows that query_provide will supply. */
RangeTblEntry *
query_rows_entry(const char *name, TupleDesc desc)
{
	ParseState *parser = make_parsestate(NULL);

	parser->p_queryEnv = query_provide(NULL, name, desc, NULL);
	return addRangeTableEntryForENR(parser, makeRangeVar(NULL, pstrdup(name), -1), true)->p_rte;
}

/* Adds rows to an environment, or to a new one if "env" is NULL. */
QueryEnvironment *
query_provide(QueryEnvironment *env, const char *name, TupleDesc desc, Tuplestorestate *rows)
{
	EphemeralNamedRelation relation = palloc0(sizeof(EphemeralNamedRelationData));

	relation->md.name = pstrdup(name);
	relation->md.tupdesc = desc;
	relation->md.enrtype = ENR_NAMED_TUPLESTORE;
	relation->md.enrtuples = 100;
	relation->reldata = rows;
	if (env == NULL)
		env = create_queryEnv();
	register_ENR(env, relation);
	return env;
}

/* Parameters for the caller to fill in. */
ParamListInfo
query_parameters(int count)
{
	ParamListInfo parameters = makeParamList(count);

	memset(parameters->params, 0, count * sizeof(ParamExternData));
	return parameters;
}

static PlannedStmt *
make_plan(const CachedQuery *cached)
{
	Query *query = copyObject(cached->query);
	int guc_level = NewGUCNestLevel();
	PlannedStmt *plan;

	if (query == NULL)
		query = query_parse(psprintf(cached->statement, catalog_relation_sql(cached->table)),
							cached->rows);
	if (cached->is_lookup)
		set_config_option("enable_seqscan", "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, 0, false);
	AcquireRewriteLocks(query, true, false);
	plan = pg_plan_query(query, QUERY_TEXT, 0, NULL);
	plan->jitFlags = 0;
	AtEOXact_GUC(false, guc_level);
	return plan;
}

static void
lock_relations(const PlannedStmt *plan)
{
	ListCell *cell;

	foreach(cell, plan->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (OidIsValid(entry->relid) && entry->rellockmode != NoLock)
			LockRelationOid(entry->relid, entry->rellockmode);
	}
}

/* A plan that is current, with its relations locked. */
static PlannedStmt *
get_plan(CachedQuery *query)
{
	PlanCache *cache = query->cache;
	MemoryContext previous;
	PlannedStmt *plan;

	if (query->plan != NULL)
	{
		lock_relations(query->plan);
		if (query->planned_at == cache->entry->changes)
			return query->plan;
	}
	cache_begin_reading(cache->entry);
	plan = make_plan(query);
	previous = MemoryContextSwitchTo(cache->entry->context);
	query->plan = copyObject(plan);
	query->planned_at = cache->entry->changes;
	cache_depend_on_plan(cache->entry, plan->relationOids, plan->invalItems);
	MemoryContextSwitchTo(previous);
	return query->plan;
}

/* Switches the guards off in the executor's own copy of the triggers. */
static void
disable_guards(const EState *estate, Oid guard_function)
{
	ListCell *cell;

	foreach(cell, estate->es_opened_result_relations)
	{
		TriggerDesc *triggers = ((ResultRelInfo *) lfirst(cell))->ri_TrigDesc;
		bool only_guards = triggers != NULL;

		for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		{
			if (triggers->triggers[i].tgfoid == guard_function)
				triggers->triggers[i].tgenabled = TRIGGER_DISABLED;
			else
				only_guards = false;
		}

		/* Even a disabled trigger has a cost for each row. */
		if (only_guards)
			triggers->trig_insert_after_row = triggers->trig_delete_after_row = false;
	}
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;

	slot_getallattrs(row);
	receiver->consume(row, receiver->arg);
	return true;
}

/* Runs a query under the active snapshot.  The consumer's memory lasts until the query ends. */
void
query_read(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters, RowConsumer consume,
		   void *arg)
{
	Receiver receiver = {*None_Receiver, consume, arg};
	QueryDesc *desc;

	receiver.base.receiveSlot = receive_row;
	desc = CreateQueryDesc(get_plan(query), QUERY_TEXT, GetActiveSnapshot(), InvalidSnapshot,
						   &receiver.base, parameters, env, 0);
	ExecutorStart(desc, 0);
	disable_guards(desc->estate, query->cache->guard_function);
	compat_executor_run(desc);
	ExecutorFinish(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
}

/* Runs an INSERT or DELETE that returns nothing, as a command of its own. */
void
query_write(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters)
{
	query_push_latest_snapshot();
	query_read(query, env, parameters, NULL, NULL);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/*
 * Sees all that has committed, and all of this transaction's work, at any isolation level.  Plans
 * catch up too, which locking a table for the second time would not make them do.
 */
void
query_push_latest_snapshot(void)
{
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	AcceptInvalidationMessages();
}
