/*
 * sql.c
 *		The statements that read and write a queue and its release_to.
 *
 * All but delivery run with the current user's rights.  Each is planned once for a definition, and
 * made to use the queue's key: statistics say little of a table that fills and drains all the time.
 * Those that a call runs must not depend on the search path.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "common/run_as.h"
#include "delay/delay.h"

#define MAX_PARAMETERS 5

typedef struct Parameter
{
	Datum value;
	Oid type;
	bool isnull;
} Parameter;

static Parameter
parameter(Oid type, Datum value)
{
	return (Parameter){.type = type, .value = value};
}

static Parameter
time_parameter(TimestampTz time)
{
	return parameter(TIMESTAMPTZOID, TimestampTzGetDatum(time));
}

static Parameter
value_parameter(const DelayQueue *queue, const DelayItem *item)
{
	return (Parameter){item->value.value, queue->value.type, item->value.isnull};
}

/* Deletes the rows that meet "condition", and returns them in the order of release. */
static char *
take_sql(const DelayQueue *queue, const char *condition)
{
	return psprintf("WITH taken AS (DELETE FROM ONLY %s WHERE %s RETURNING value, %s, due_at, id) "
					"SELECT * FROM taken ORDER BY due_at, id",
					catalog_relation_sql(queue->relid), condition,
					delay_time_column(queue->event_clock));
}

/* The part of the value that goes into a column of release_to, or NULL. */
static const char *
value_source(const DelayQueue *queue, Form_pg_attribute column)
{
	const char *name = NameStr(column->attname);
	bool composite = OidIsValid(queue->value_relid);

	if (strcmp(name, "value") == 0 &&
		(!composite || getBaseType(column->atttypid) == getBaseType(queue->value.type)))
		return "$1";
	if (composite && get_attnum(queue->value_relid, name) > 0)
		return psprintf("($1).%s", quote_identifier(name));
	return NULL;
}

/* The time that goes into a column of release_to, or NULL. */
static const char *
time_source(const DelayQueue *queue, const char *name)
{
	if (strcmp(name, delay_time_column(queue->event_clock)) == 0)
		return "$2";
	if (strcmp(name, "due_at") == 0)
		return "$3";
	return strcmp(name, "released_at") == 0 ? "clock_timestamp()" : NULL;
}

static char *
delivery_sql(const DelayQueue *queue)
{
	Relation target = table_open(queue->release_to, RowExclusiveLock);
	StringInfo columns = makeStringInfo();
	StringInfo sources = makeStringInfo();
	bool takes_value = false;

	for (int i = 0; i < RelationGetNumberOfAttributes(target); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(target), i);
		const char *separator = columns->len > 0 ? ", " : "";
		const char *source;

		if (column->attisdropped || column->attgenerated)
			continue;
		if ((source = value_source(queue, column)) != NULL)
			takes_value = true;
		else if ((source = time_source(queue, NameStr(column->attname))) == NULL)
			continue;
		appendStringInfo(columns, "%s%s", separator, quote_identifier(NameStr(column->attname)));
		appendStringInfo(sources, "%s%s", separator, source);
	}
	if (!takes_value)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("\"%s\" has no column for the values of delay queue \"%s\"",
							   RelationGetRelationName(target), queue->name),
						errhint("Give it a column \"value\", or columns named as the fields of a "
								"composite value.")));
	table_close(target, NoLock);
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
					catalog_relation_sql(queue->release_to), columns->data, sources->data);
}

static char *
statement_sql(const DelayQueue *queue, DelayStatement statement)
{
	const char *table = catalog_relation_sql(queue->relid);

	switch (statement)
	{
		case DELAY_HOLD:
			return psprintf("INSERT INTO %s (value, %s, due_at, delay, id) OVERRIDING SYSTEM VALUE "
							"VALUES ($1, $2, $3, $4, $5)",
							table, delay_time_column(queue->event_clock));
		case DELAY_CANCEL:
			return psprintf("DELETE FROM ONLY %s WHERE due_at = $1 AND id = $2", table);
		case DELAY_TAKE_RANGE:
			return take_sql(queue, "due_at OPERATOR(pg_catalog.>=) $1 AND "
								   "due_at OPERATOR(pg_catalog.<=) $2");
		case DELAY_TAKE_BATCH:
			return take_sql(
				queue, psprintf("ctid = ANY (ARRAY(SELECT ctid FROM ONLY %s "
								"WHERE (due_at, id) > ($1, $2) AND due_at <= $3 "
								"AND CASE WHEN $5 THEN retry_at <= now() ELSE retry_at IS NULL END "
								"ORDER BY due_at, id LIMIT $4 FOR UPDATE SKIP LOCKED))",
								table));
		case DELAY_REJECT:
			return psprintf(
				"UPDATE ONLY %s SET retry_at = $3, error = $4 WHERE due_at = $1 AND id = $2",
				table);
		case DELAY_FIND_NEXT:
			return psprintf("SELECT (SELECT due_at FROM ONLY %s WHERE retry_at IS NULL OR "
							"due_at > $1 ORDER BY due_at, id LIMIT 1), min(retry_at) "
							"FROM ONLY %s WHERE due_at <= $1",
							table, table);
		case DELAY_READ_CLOCK:
			return psprintf("SELECT coalesce(value::timestamp with time zone, '-infinity') FROM %s",
							catalog_relation_sql(queue->clock));
		default:
			Assert(statement == DELAY_DELIVER);
			return delivery_sql(queue);
	}
}

static SPIPlanPtr
find_plan(DelayQueue *queue, DelayStatement statement, const Parameter *parameters, int count)
{
	Oid types[MAX_PARAMETERS];
	SPIPlanPtr plan = queue->plans[statement];

	if (plan != NULL)
		return plan;
	for (int i = 0; i < count; i++)
		types[i] = parameters[i].type;
	plan =
		SPI_prepare_cursor(statement_sql(queue, statement), count, types, CURSOR_OPT_GENERIC_PLAN);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "could not prepare a statement of delay queue \"%s\"", queue->name);
	return queue->plans[statement] = plan;
}

static void
execute(DelayQueue *queue, DelayStatement statement, const Parameter *parameters, int count)
{
	SPIPlanPtr plan = find_plan(queue, statement, parameters, count);
	Datum values[MAX_PARAMETERS];
	char nulls[MAX_PARAMETERS];

	for (int i = 0; i < count; i++)
	{
		values[i] = parameters[i].value;
		nulls[i] = parameters[i].isnull ? 'n' : ' ';
	}
	if (SPI_execute_plan(plan, values, nulls, false, 0) < 0)
		elog(ERROR, "could not run a statement of delay queue \"%s\"", queue->name);
}

/* The settings are needed at every run, since any run may have to plan again. */
static void
execute_by_key(DelayQueue *queue, DelayStatement statement, const Parameter *parameters, int count)
{
	static const char *const settings[][2] = {
		{"enable_seqscan", "off"},
		{"enable_indexscan", "on"},
		{"enable_bitmapscan", "off"},
		{"jit", "off"},
	};
	int level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	execute(queue, statement, parameters, count);
	AtEOXact_GUC(true, level);
}

/* A time in the last statement's result; DT_NOEND for NULL. */
static TimestampTz
result_time(uint64 row, int column)
{
	bool isnull;
	Datum time = SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, column, &isnull);

	return isnull ? DT_NOEND : DatumGetTimestampTz(time);
}

/* The rows that the last statement took, as DelayItems that last until SPI_finish. */
static List *
taken_items(void)
{
	List *items = NIL;

	for (uint64 row = 0; row < SPI_processed; row++)
	{
		HeapTuple tuple = SPI_tuptable->vals[row];
		DelayItem *item = palloc(sizeof(DelayItem));
		bool isnull;

		item->value.value = SPI_getbinval(tuple, SPI_tuptable->tupdesc, 1, &item->value.isnull);
		item->time = result_time(row, 2);
		item->due_at = result_time(row, 3);
		item->id = DatumGetInt64(SPI_getbinval(tuple, SPI_tuptable->tupdesc, 4, &isnull));
		items = lappend(items, item);
	}
	return items;
}

/* Inserts a row, and sets the item's id.  RETURNING would need a right that the caller may lack. */
void
delay_hold(DelayQueue *queue, DelayItem *item, const Interval *delay)
{
	int64 id = nextval_internal(queue->id_sequence, false);
	Parameter parameters[] = {
		value_parameter(queue, item), time_parameter(item->time), time_parameter(item->due_at),
		parameter(INTERVALOID, PointerGetDatum(delay)), parameter(INT8OID, Int64GetDatum(id))};

	execute(queue, DELAY_HOLD, parameters, lengthof(parameters));
	item->id = id;
}

/* Deletes a held row, as the queue's owner. */
void
delay_cancel(DelayQueue *queue, const DelayItem *item)
{
	Parameter parameters[] = {time_parameter(item->due_at),
							  parameter(INT8OID, Int64GetDatum(item->id))};
	RunAs saved;

	run_as_begin(&saved, queue->owner, InvalidOid);
	execute_by_key(queue, DELAY_CANCEL, parameters, lengthof(parameters));
	run_as_end(&saved);
}

/* Takes the rows that are due between two times, both included. */
List *
delay_take_range(DelayQueue *queue, TimestampTz from, TimestampTz through)
{
	Parameter parameters[] = {time_parameter(from), time_parameter(through)};

	execute_by_key(queue, DELAY_TAKE_RANGE, parameters, lengthof(parameters));
	return taken_items();
}

/*
 * Takes due rows that follow "after" and are not locked: either those that were rejected and are to
 * be retried, or those that never were.
 */
List *
delay_take_batch(DelayQueue *queue, const DelayItem *after, TimestampTz through, int limit,
				 bool rejected)
{
	Parameter parameters[] = {time_parameter(after->due_at),
							  parameter(INT8OID, Int64GetDatum(after->id)), time_parameter(through),
							  parameter(INT4OID, Int32GetDatum(limit)),
							  parameter(BOOLOID, BoolGetDatum(rejected))};

	execute_by_key(queue, DELAY_TAKE_BATCH, parameters, lengthof(parameters));
	return taken_items();
}

/* Notes on a held row that release_to rejected it. */
void
delay_reject(DelayQueue *queue, const DelayItem *item, TimestampTz retry_at, const char *error)
{
	Parameter parameters[] = {time_parameter(item->due_at),
							  parameter(INT8OID, Int64GetDatum(item->id)), time_parameter(retry_at),
							  parameter(TEXTOID, CStringGetTextDatum(error))};

	execute_by_key(queue, DELAY_REJECT, parameters, lengthof(parameters));
}

/*
 * Finds the first retry of rejected rows that are due by "through", and the first due time of all
 * other rows.  Each is DT_NOEND where there is none.
 */
void
delay_find_next(DelayQueue *queue, TimestampTz through, TimestampTz *due_at, TimestampTz *retry_at)
{
	Parameter parameters[] = {time_parameter(through)};

	execute_by_key(queue, DELAY_FIND_NEXT, parameters, lengthof(parameters));
	*due_at = result_time(0, 1);
	*retry_at = result_time(0, 2);
}

/* Reads the latest time, or DT_NOBEGIN, with no lock.  Returns whether the clock has a state. */
bool
delay_read_clock(DelayQueue *queue, TimestampTz *latest)
{
	execute(queue, DELAY_READ_CLOCK, NULL, 0);
	*latest = SPI_processed > 0 ? result_time(0, 1) : DT_NOBEGIN;
	return SPI_processed > 0;
}

/* Refuses a release_to whose columns cannot take the queue's values. */
void
delay_check_delivery(DelayQueue *queue)
{
	Parameter parameters[] = {parameter(queue->value.type, 0), time_parameter(0),
							  time_parameter(0)};
	RunAs saved;

	run_as_begin_delivery(&saved, queue->owner, queue->release_to);
	find_plan(queue, DELAY_DELIVER, parameters, lengthof(parameters));
	run_as_end(&saved);
}

/*
 * Inserts DelayItems into release_to, for the queue's owner.  Its constraints must not be deferred.
 * Each item is first copied to "current", so that after an error the caller knows which one failed.
 */
void
delay_deliver(DelayQueue *queue, List *items, DelayItem *current)
{
	ListCell *cell;
	RunAs saved;

	if (items == NIL)
		return;
	LockRelationOid(queue->release_to, RowExclusiveLock);
	run_as_begin_delivery(&saved, queue->owner, queue->release_to);
	foreach(cell, items)
	{
		const DelayItem *item = lfirst(cell);
		Parameter parameters[] = {value_parameter(queue, item), time_parameter(item->time),
								  time_parameter(item->due_at)};

		*current = *item;
		execute(queue, DELAY_DELIVER, parameters, lengthof(parameters));
	}
	run_as_end(&saved);
}
