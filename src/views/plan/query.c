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
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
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
query_cache(PlanCache *cache, Query *query, Access access)
{
	MemoryContext previous = MemoryContextSwitchTo(cache->entry->context);
	CachedQuery *cached = palloc0(sizeof(CachedQuery));

	cached->cache = cache;
	cached->query = copyObject(query);
	cached->access = access;
	MemoryContextSwitchTo(previous);
	return cached;
}

/* The same for a statement that writes "table".  The arguments must last as long as the cache. */
CachedQuery *
query_cache_write(PlanCache *cache, const char *statement, Oid table, TupleDesc rows, Access access)
{
	CachedQuery *cached = query_cache(cache, NULL, access);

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

/*
 * Gives a query the text and the identifier by which pg_stat_statements and auto_explain know it.
 * A piece of a view would otherwise pass for the view.  The pieces of one view share an entry.
 */
static void
name_query(CachedQuery *cached, Query *query, const char *sql)
{
	char *text =
		psprintf("upkeep of %s: %s", catalog_relation_sql(cached->cache->entry->relid), sql);

	cached->text = MemoryContextStrdup(cached->cache->entry->context, text);
	query->queryId = hash_bytes_extended((unsigned char *) text, (int) strlen(text), 0);
	query->stmt_location = -1;
	query->stmt_len = 0;
}

static void
set_for_planning(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/*
 * One plan serves every key.  With pages free of cost, the planner takes the index that yields the
 * fewest rows, and not one that follows the table's order and passes over the other keys' rows.
 */
static void
steer_planner(Access access)
{
	if (access == ACCESS_ANY)
		return;
	set_for_planning("enable_seqscan", "off");
	set_for_planning("enable_indexscan", "on");
	set_for_planning("random_page_cost", "0");
	set_for_planning("seq_page_cost", "0");
	if (access == ACCESS_IN_ORDER)
		set_for_planning("enable_sort", "off");
}

static PlannedStmt *
make_plan(CachedQuery *cached)
{
	Query *query = copyObject(cached->query);
	const char *sql = "reading and computing rows";
	int guc_level = NewGUCNestLevel();
	PlannedStmt *plan;

	if (query == NULL)
	{
		sql = psprintf(cached->statement, catalog_relation_sql(cached->table));
		query = query_parse(sql, cached->rows);
	}
	name_query(cached, query, sql);
	steer_planner(cached->access);
	AcquireRewriteLocks(query, true, false);
	plan = pg_plan_query(query, cached->text,
						 cached->access == ACCESS_IN_ORDER ? CURSOR_OPT_FAST_PLAN : 0, NULL);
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

/*
 * Changes the executor's own copy of a table's triggers.  The guards are switched off, and so are
 * BEFORE UPDATE row triggers, which could change or skip rows.  Constraints are not deferred, which
 * a security-restricted operation would refuse.
 */
static void
adjust_triggers(TriggerDesc *triggers, Oid guard_function)
{
	bool only_guards = true;

	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == guard_function)
			trigger->tgenabled = TRIGGER_DISABLED;
		else
			only_guards = false;
		if (trigger->tgisinternal)
			trigger->tgdeferrable = trigger->tginitdeferred = false;
	}
	triggers->trig_update_before_row = false;

	/* Even a disabled trigger has a cost for each row. */
	if (only_guards)
		triggers->trig_insert_after_row = triggers->trig_update_after_row =
			triggers->trig_delete_after_row = false;
}

static bool
receive_row(TupleTableSlot *row, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;

	slot_getallattrs(row);
	receiver->consume(row, receiver->arg);
	return true;
}

/*
 * Starts the executor, with "flags", under the active snapshot.  The caller goes on to query_run
 * or query_next, and then to query_end.
 */
QueryDesc *
query_start(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters, int flags)
{
	PlannedStmt *plan = get_plan(query);
	QueryDesc *desc = CreateQueryDesc(plan, query->text, GetActiveSnapshot(), InvalidSnapshot,
									  None_Receiver, parameters, env, 0);
	ListCell *cell;

	ExecutorStart(desc, flags);
	foreach(cell, desc->estate->es_opened_result_relations)
	{
		TriggerDesc *triggers = ((ResultRelInfo *) lfirst(cell))->ri_TrigDesc;

		if (triggers != NULL)
			adjust_triggers(triggers, query->cache->guard_function);
	}
	return desc;
}

/* Gives the rows to "consume", unless that is NULL.  Its memory lasts until query_end. */
void
query_run(QueryDesc *desc, RowConsumer consume, void *arg)
{
	Receiver receiver = {*None_Receiver, consume, arg};

	if (consume != NULL)
		receiver.base.receiveSlot = receive_row;
	desc->dest = &receiver.base;
	compat_executor_run(desc);
	desc->dest = None_Receiver;
}

/* The next row of a SELECT, deformed, or NULL.  It lasts until the next call. */
TupleTableSlot *
query_next(QueryDesc *desc)
{
	MemoryContext previous = MemoryContextSwitchTo(desc->estate->es_query_cxt);
	TupleTableSlot *row;

	ResetPerTupleExprContext(desc->estate);
	row = ExecProcNode(desc->planstate);
	MemoryContextSwitchTo(previous);
	if (TupIsNull(row))
		return NULL;
	slot_getallattrs(row);
	return row;
}

/* A node keeps the rows that it has sorted or hashed unless a parameter below it has changed. */
static bool
invent_change(PlanState *node, void *unused)
{
	node->chgParam =
		bms_add_member(node->chgParam, list_length(node->state->es_plannedstmt->paramExecTypes));
	return planstate_tree_walker(node, invent_change, NULL);
}

/* Has query_next begin again, after the rows that were provided to the query have been replaced. */
void
query_restart(QueryDesc *desc)
{
	MemoryContext previous = MemoryContextSwitchTo(desc->estate->es_query_cxt);

	invent_change(desc->planstate, NULL);
	MemoryContextSwitchTo(previous);
}

void
query_end(QueryDesc *desc)
{
	ExecutorFinish(desc);
	ExecutorEnd(desc);
	FreeQueryDesc(desc);
}

/* Runs a query from start to end. */
void
query_read(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters, RowConsumer consume,
		   void *arg)
{
	QueryDesc *desc = query_start(query, env, parameters, 0);

	query_run(desc, consume, arg);
	query_end(desc);
}

/* Runs a statement that writes a table, as a command of its own. */
void
query_write(CachedQuery *query, QueryEnvironment *env, ParamListInfo parameters, int flags)
{
	QueryDesc *desc;

	query_push_latest_snapshot();
	desc = query_start(query, env, parameters, flags);
	query_run(desc, NULL, NULL);
	query_end(desc);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

/* Runs a DELETE whose parameter is an array of ctids, and frees those. */
void
query_delete(CachedQuery *query, ArrayBuildState *ctids, int flags)
{
	ParamListInfo parameters = query_parameters(1);

	parameters->params[0].ptype = TIDARRAYOID;
	parameters->params[0].value = makeArrayResult(ctids, CurrentMemoryContext);
	query_write(query, NULL, parameters, flags);
	pfree(DatumGetPointer(parameters->params[0].value));
}

/*
 * Pushes a snapshot that sees all that has committed, and all of this transaction's work, at any
 * isolation level.  Invalidations are read too, so that plans know of every partition that it sees.
 * Locking a table that is already locked would not read them.
 */
void
query_push_latest_snapshot(void)
{
	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	AcceptInvalidationMessages();
}
