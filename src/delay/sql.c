/*
 * sql.c
 *		The statements that read and write a queue and its release_to.
 *
 * All but delivery run with the current user's rights.  Each is planned once for a definition, and
 * made to use the queue's key: statistics say little of a table that fills and drains all the time.
 * Those that a call runs must not depend on the search path.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "commands/sequence.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/run_as.h"
#include "delay/sql.h"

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

/* Takes up to $4 rows that follow ($1, $2), are due by $3, meet "condition" and are not locked. */
static char *
take_batch_sql(const DelayQueue *queue, const char *condition)
{
	return take_sql(queue, psprintf("ctid = ANY (ARRAY(SELECT ctid FROM ONLY %s "
									"WHERE (due_at, id) > ($1, $2) AND due_at <= $3 AND %s "
									"ORDER BY due_at, id LIMIT $4 FOR UPDATE SKIP LOCKED))",
									catalog_relation_sql(queue->relid), condition));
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
		case DELAY_TAKE_NEW:
			return take_batch_sql(queue, "retry_at IS NULL");
		case DELAY_TAKE_REJECTED:
			return take_batch_sql(queue, "retry_at <> $5");
		case DELAY_REJECT:
			return psprintf(
				"UPDATE ONLY %s SET retry_at = $3, error = $4 WHERE due_at = $1 AND id = $2",
				table);
		case DELAY_FIND_NEW:
		case DELAY_FIND_REJECTED:
			return psprintf(
				"SELECT due_at FROM ONLY %s WHERE retry_at IS %s ORDER BY due_at, id LIMIT 1",
				table, statement == DELAY_FIND_NEW ? "NULL" : "NOT NULL");
		default:
			Assert(statement == DELAY_READ_CLOCK);
			return psprintf("SELECT coalesce(value::timestamp with time zone, '-infinity') FROM %s",
							catalog_relation_sql(queue->clock));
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
 * Takes due rows that follow "after" and are not locked: those that have never been rejected or, if
 * "other_than" is given, those that have and whose retry_at is not that.
 */
List *
delay_take_batch(DelayQueue *queue, const DelayItem *after, TimestampTz through, int limit,
				 const TimestampTz *other_than)
{
	Parameter parameters[] = {time_parameter(after->due_at),
							  parameter(INT8OID, Int64GetDatum(after->id)), time_parameter(through),
							  parameter(INT4OID, Int32GetDatum(limit)),
							  time_parameter(other_than != NULL ? *other_than : 0)};

	execute_by_key(queue, other_than != NULL ? DELAY_TAKE_REJECTED : DELAY_TAKE_NEW, parameters,
				   lengthof(parameters));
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
 * Finds the first due time among the rejected rows, or the others.  Returns whether there is one.
 */
bool
delay_find_first(DelayQueue *queue, bool rejected, TimestampTz *due_at)
{
	execute_by_key(queue, rejected ? DELAY_FIND_REJECTED : DELAY_FIND_NEW, NULL, 0);
	if (SPI_processed > 0)
		*due_at = result_time(0, 1);
	return SPI_processed > 0;
}

/* Reads the latest time, or DT_NOBEGIN, with no lock.  Returns whether the clock has a state. */
bool
delay_read_clock(DelayQueue *queue, TimestampTz *latest)
{
	execute(queue, DELAY_READ_CLOCK, NULL, 0);
	*latest = SPI_processed > 0 ? result_time(0, 1) : DT_NOBEGIN;
	return SPI_processed > 0;
}

/* DelayItems on their way to release_to. */
typedef struct Released
{
	DelayQueue *queue;
	List *items;
} Released;

/* A column "value" takes a composite whole only if it has that type, and may else take a field. */
static List *
delivery_columns(const DelayQueue *queue)
{
	Oid column_type = get_atttype(queue->release_to, get_attnum(queue->release_to, "value"));
	List *columns = NIL;
	char *field;

	if (!OidIsValid(queue->value_relid) ||
		(OidIsValid(column_type) && getBaseType(column_type) == getBaseType(queue->value.type)))
		columns = delivery_offer(columns, "value", "$1", true);
	for (AttrNumber i = 1; (field = get_attname(queue->value_relid, i, true)) != NULL; i++)
		columns =
			delivery_offer(columns, field, psprintf("($1).%s", quote_identifier(field)), true);
	columns = delivery_offer(columns, delay_time_column(queue->event_clock), "$2", false);
	columns = delivery_offer(columns, "due_at", "$3", false);
	return delivery_offer(columns, "released_at", "clock_timestamp()", false);
}

static SPIPlanPtr
delivery_plan(void *source)
{
	DelayQueue *queue = ((Released *) source)->queue;
	Oid types[] = {queue->value.type, TIMESTAMPTZOID, TIMESTAMPTZOID};

	if (queue->delivery == NULL)
		queue->delivery = delivery_prepare(queue->release_to, delivery_columns(queue),
										   lengthof(types), types, GetMemoryChunkContext(queue));
	if (queue->delivery == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("\"%s\" has no column for the values of delay queue \"%s\"",
							   get_rel_name(queue->release_to), queue->name),
						errhint("Give it a column \"value\", or columns named as the fields of a "
								"composite value.")));
	return queue->delivery;
}

static void
read_item(void *source, int number, Datum *values, char *nulls)
{
	const DelayItem *item = list_nth(((Released *) source)->items, number);

	values[0] = item->value.value;
	values[1] = TimestampTzGetDatum(item->time);
	values[2] = TimestampTzGetDatum(item->due_at);
	nulls[0] = item->value.isnull ? 'n' : ' ';
	nulls[1] = nulls[2] = ' ';
}

/* Describes the delivery of DelayItems to release_to, which it locks. */
Delivery
delay_delivery(DelayQueue *queue, List *items)
{
	Released *released = palloc(sizeof(Released));

	*released = (Released){queue, items};
	LockRelationOid(queue->release_to, RowExclusiveLock);
	return (Delivery){queue->relid, queue->release_to, list_length(items),
					  released,		delivery_plan,	   read_item};
}

/*
 * Inserts all the DelayItems into release_to, or raises its error.  With none, checks its columns.
 */
void
delay_deliver(DelayQueue *queue, List *items)
{
	Delivery delivery = delay_delivery(queue, items);

	delivery_insert(&delivery);
}
