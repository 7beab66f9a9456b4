/*
 * queue.c
 *		Reading a queue's definition from its table, and caching it.
 *
 * The table says everything: the name of its time column gives the clock, the default of "delay"
 * the usual delay, and links lead to its clock and to release_to.  Its owner can alter any of
 * these, so none is trusted.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "common/cache.h"
#include "common/compat.h"
#include "delay/queue.h"
#include "objects/link.h"
#include "store/store.h"

static void *load_queue(CacheEntry *entry);

static DefinitionCache queues = {"stream_state delay", load_queue};

const char *
delay_time_column(bool event_clock)
{
	return event_clock ? "event_time" : "held_at";
}

/* The trigger that makes a locked table a queue, or NULL. */
const Trigger *
delay_find_trigger(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_RELATION)
		return NULL;
	return catalog_find_trigger(catalog_copy_triggers(relid), DELAY_TRIGGER);
}

void
delay_create_trigger(Oid relid, bool indexed)
{
	catalog_execute("CREATE OR REPLACE TRIGGER " DELAY_TRIGGER
					" AFTER INSERT OR UPDATE OF due_at%s "
					"ON %s FOR EACH ROW EXECUTE FUNCTION stream_state.delay_row_written(%s)",
					get_attnum(relid, "retry_at") != InvalidAttrNumber ? ", retry_at" : "",
					catalog_relation_sql(relid), indexed ? "'indexed'" : "");
}

static void
refuse_damaged(Relation rel, const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("delay queue \"%s\" is incomplete", RelationGetRelationName(rel)),
					errdetail_internal("%s", detail),
					errhint("Undo the change, or copy the held rows to a new queue.")));
}

/* The column called "name", which must be of "type" unless that is InvalidOid. */
static Form_pg_attribute
require_column(Relation rel, const char *name, Oid type)
{
	int attnum = SPI_fnumber(RelationGetDescr(rel), name);

	if (attnum <= 0 || (OidIsValid(type) && SPI_gettypeid(RelationGetDescr(rel), attnum) != type))
		refuse_damaged(rel, psprintf("Column \"%s\" is missing or has another type.", name));
	return TupleDescAttr(RelationGetDescr(rel), attnum - 1);
}

static Oid
require_link(Relation rel, const char *name, const char *detail)
{
	Oid target = link_target(rel, name);

	if (!OidIsValid(target))
		refuse_damaged(rel, detail);
	return target;
}

static Interval
usual_delay(Relation rel)
{
	Node *expr = build_column_default(rel, require_column(rel, "delay", INTERVALOID)->attnum);

	if (expr == NULL || !IsA(expr, Const) || ((Const *) expr)->constisnull)
		refuse_damaged(rel, "The default of column \"delay\" is not a constant.");
	return *DatumGetIntervalP(((Const *) expr)->constvalue);
}

static Oid
id_sequence(Relation rel)
{
	Node *expr = build_column_default(rel, require_column(rel, "id", INT8OID)->attnum);

	if (expr == NULL || !IsA(expr, NextValueExpr))
		refuse_damaged(rel, "Column \"id\" is not an identity column.");
	return ((NextValueExpr *) expr)->seqid;
}

static void
describe_queue(Relation rel, DelayQueue *queue)
{
	Form_pg_attribute value = require_column(rel, "value", InvalidOid);

	queue->relid = RelationGetRelid(rel);
	queue->owner = rel->rd_rel->relowner;
	queue->value = (ColumnSpec){"value", value->atttypid, value->atttypmod, value->attcollation};
	queue->value_relid = get_typ_typrelid(getBaseType(value->atttypid));
	queue->due_at = require_column(rel, "due_at", TIMESTAMPTZOID)->attnum;
	queue->delay = usual_delay(rel);
	queue->event_clock = SPI_fnumber(RelationGetDescr(rel), delay_time_column(true)) > 0;
	require_column(rel, delay_time_column(queue->event_clock), TIMESTAMPTZOID);
	queue->id_sequence = id_sequence(rel);

	/* Callers that expect release_to would discard values if they were returned instead. */
	if (SPI_fnumber(RelationGetDescr(rel), "retry_at") > 0)
	{
		queue->retry_at = require_column(rel, "retry_at", TIMESTAMPTZOID)->attnum;
		queue->release_to = require_link(rel, DELAY_RELEASE_LINK, "Its release_to was dropped.");
	}
	if (queue->event_clock || !OidIsValid(queue->release_to))
		queue->clock = require_link(rel, DELAY_CLOCK_LINK, "Its clock was dropped.");
}

static void
free_plans(void *arg)
{
	DelayQueue *queue = arg;

	for (int i = 0; i < DELAY_STATEMENTS; i++)
	{
		if (queue->plans[i] != NULL)
			SPI_freeplan(queue->plans[i]);
	}
}

static void *
load_queue(CacheEntry *entry)
{
	Relation rel = table_open(entry->relid, NoLock);
	DelayQueue *queue = palloc0(sizeof(DelayQueue));

	if (delay_find_trigger(RelationGetRelid(rel)) == NULL)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a delay queue", RelationGetRelationName(rel)),
						errhint("Create one with stream_state.create_delay.")));
	describe_queue(rel, queue);
	queue->name = pstrdup(RelationGetRelationName(rel));
	queue->on_free = (MemoryContextCallback){free_plans, queue};
	MemoryContextRegisterResetCallback(entry->context, &queue->on_free);
	table_close(rel, NoLock);

	/*
	 * The queue's statements have the names of schemas, and of a composite's fields, in their text.
	 */
	cache_depend_on_relation(entry, queue->release_to);
	cache_depend_on_relation(entry, queue->clock);
	cache_depend_on_relation(entry, queue->value_relid);
	cache_depend_on_catalog(entry, NAMESPACEOID);
	return queue;
}

/* The definition, locked for writing until the transaction ends.  Checks no privilege. */
DelayQueue *
delay_queue_open(Oid relid)
{
	const CacheEntry *entry;
	Relation rel;

	store_require_preload();
	rel = try_table_open(relid, RowExclusiveLock);
	if (rel == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("delay queue with OID %u does not exist", relid)));
	if (rel->rd_rel->relrowsecurity)
		refuse_damaged(rel, "Row-level security would keep values from being released.");
	table_close(rel, NoLock);
	if ((entry = cache_find(&queues, relid)) == NULL)
		entry = cache_load(&queues, relid);
	return entry->definition;
}
