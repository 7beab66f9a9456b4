/*
 * call.c
 *		delay(), flush_delay() and the trigger on a queue.
 *
 * A call does all its work before it returns its first value.  It writes the clock even where the
 * time stands still: a transaction whose snapshot misses the row that it holds then fails to
 * serialize, and cannot move the clock past that row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/supportnodes.h"
#include "parser/parse_coerce.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "common/convert.h"
#include "common/run_as.h"
#include "common/undo.h"
#include "delay/call.h"
#include "delay/release.h"
#include "delay/sql.h"
#include "forms/live/check.h"
#include "forms/live/replay.h"
#include "forms/site.h"
#include "forms/skip.h"
#include "objects/dump.h"
#include "store/store.h"

/* The arguments of delay(); flush_delay() has the first two. */
enum
{
	ARG_QUEUE,
	ARG_VALUE,
	ARG_EVENT_TIME,
	ARG_DELAY
};

/* A queue's clock, locked until the transaction ends.  A time not yet set is DT_NOBEGIN. */
typedef struct Clock
{
	StoreSlot slot;
	Datum values[DELAY_CLOCK_COLUMNS];
	bool isnull[DELAY_CLOCK_COLUMNS];
	int64 max_ahead;
	TimestampTz latest;
	TimestampTz released_through;
} Clock;

static TimestampTz
clock_column(const Clock *clock, DelayClockColumn column)
{
	return clock->slot.exists && !clock->isnull[column] ?
			   DatumGetTimestampTz(clock->values[column]) :
			   DT_NOBEGIN;
}

static bool
is_clock(const Store *store)
{
	return store->key_desc->natts == 0 && store->state_desc->natts == DELAY_CLOCK_COLUMNS &&
		   TupleDescAttr(store->state_desc, 0)->atttypid == TIMESTAMPTZOID &&
		   TupleDescAttr(store->state_desc, 1)->atttypid == TIMESTAMPTZOID;
}

/* The clock is opened for the queue's owner, so that rights on the queue are all a caller needs. */
static void
lock_clock(const DelayQueue *queue, Clock *clock)
{
	Store *store;
	Oid user;
	int context;

	GetUserIdAndSecContext(&user, &context);
	SetUserIdAndSecContext(queue->owner, context | SECURITY_LOCAL_USERID_CHANGE);
	store = store_open(queue->clock);
	SetUserIdAndSecContext(user, context);
	if (!is_clock(store))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("store \"%s\" is not the clock of a delay queue", store->name)));

	clock->slot = (StoreSlot){.values = clock->values, .isnull = clock->isnull};
	store_lock_key(store, NULL, NULL, &clock->slot);
	clock->slot.is_call = true;
	clock->max_ahead = store->max_ahead;
	clock->latest = clock_column(clock, DELAY_CLOCK_LATEST);
	clock->released_through = clock_column(clock, DELAY_CLOCK_RELEASED_THROUGH);
}

static void
write_clock(Clock *clock, TimestampTz latest, TimestampTz released_through)
{
	Datum values[] = {TimestampTzGetDatum(latest), TimestampTzGetDatum(released_through)};
	bool isnull[] = {TIMESTAMP_IS_NOBEGIN(latest), TIMESTAMP_IS_NOBEGIN(released_through)};

	store_put(&clock->slot, values, isnull,
			  TIMESTAMP_NOT_FINITE(latest) ? STORE_TIMER_UNSET : latest);
}

/* A value that is due at once never reaches the table, whose own checks are so not enough. */
static void
require_privileges(const DelayQueue *queue)
{
	AclMode needed = ACL_INSERT | (OidIsValid(queue->release_to) ? 0 : ACL_SELECT | ACL_DELETE);

	if (pg_class_aclmask(queue->relid, GetUserId(), needed, ACLMASK_ALL) != needed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, queue->name);
}

static void
refuse_type(const DelayQueue *queue, Oid type)
{
	ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("delay queue \"%s\" holds values of type %s, not %s", queue->name,
						   format_type_be(queue->value.type), format_type_be(type)),
					errhint("Cast the value to %s.", format_type_be(queue->value.type))));
}

static bool
interchangeable(Oid type, Oid other)
{
	TYPCATEGORY category = TypeCategory(type);

	return (category == TYPCATEGORY_NUMERIC || category == TYPCATEGORY_STRING) &&
		   TypeCategory(other) == category &&
		   can_coerce_type(1, &type, &other, COERCION_ASSIGNMENT) &&
		   can_coerce_type(1, &other, &type, COERCION_ASSIGNMENT);
}

/*
 * The type that the call passes and returns.  So that literals need no cast, it may be text, or
 * another type of number or string than the queue's.
 */
static Oid
call_type(FunctionCallInfo fcinfo, const DelayQueue *queue)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, ARG_VALUE);

	if (type != queue->value.type && type != TEXTOID &&
		getBaseType(type) != getBaseType(queue->value.type) &&
		!interchangeable(type, queue->value.type))
		refuse_type(queue, type);
	return type;
}

/* Checks event_time against the queue's clock.  Returns false if the event is to be skipped. */
static bool
check_event_time(FunctionCallInfo fcinfo, const DelayQueue *queue)
{
	const FuncExpr *call = castNode(FuncExpr, fcinfo->flinfo->fn_expr);

	if (!queue->event_clock && !PG_ARGISNULL(ARG_EVENT_TIME))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("delay queue \"%s\" runs on the server's clock", queue->name),
				 errhint("Leave event_time out, or create the queue with clock => 'event'.")));
	if (!queue->event_clock)
		return true;
	if (!PG_ARGISNULL(ARG_EVENT_TIME))
	{
		clock_check_finite(PG_GETARG_TIMESTAMPTZ(ARG_EVENT_TIME), "event_time");
		return true;
	}
	if (site_is_call_of(list_nth(call->args, ARG_EVENT_TIME), site_no_event_time))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("delay queue \"%s\" runs on event time", queue->name),
						errhint("Pass event_time, or create the queue with clock => 'server'.")));
	if (skip_is_first())
		ereport(WARNING, (errcode(ERRCODE_WARNING),
						  errmsg("delay skipped an event because event_time is null"),
						  errdetail("The queue is \"%s\".", queue->name)));
	return false;
}

/* The latest event time after an event.  One far in the future would release all values early. */
static TimestampTz
advanced_time(const DelayQueue *queue, const Clock *clock, TimestampTz time)
{
	if (time <= clock->latest)
		return clock->latest;
	if (clock_elapsed(GetCurrentTimestamp(), time) <= clock->max_ahead)
		return time;
	if (skip_is_first_ahead())
		ereport(
			WARNING,
			(errcode(ERRCODE_WARNING),
			 errmsg("an event more than max_ahead in the future did not move the clock of "
					"delay queue \"%s\"",
					queue->name),
			 errhint("To allow it, set max_ahead of store \"%s\" with stream_state.alter_store.",
					 get_rel_name(queue->clock))));
	return clock->latest;
}

static TimestampTz
due_time(TimestampTz time, int64 span)
{
	TimestampTz due_at;

	if (span == SPAN_FOREVER || pg_add_s64_overflow(time, span, &due_at) ||
		!IS_VALID_TIMESTAMP(due_at))
		ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
						errmsg("due time is out of range"), errhint("Use a shorter delay.")));
	return due_at;
}

/* Adds the newest item to those released, after all that were due no later. */
static List *
insert_in_order(List *items, DelayItem *item)
{
	int position = list_length(items);

	while (position > 0 && ((DelayItem *) list_nth(items, position - 1))->due_at > item->due_at)
		position--;
	return list_insert_nth(items, position, item);
}

/* A row that is to be deleted again if ON CONFLICT discards the row that it was held for. */
typedef struct HeldRow
{
	Oid queue;
	DelayItem item; /* only its key is used */
} HeldRow;

static void
cancel_held_row(void *data)
{
	const HeldRow *held = data;

	SPI_connect();
	delay_cancel(delay_queue_open(held->queue), &held->item);
	SPI_finish();
}

static bool
has_users_triggers(const DelayQueue *queue)
{
	Relation rel = table_open(queue->relid, NoLock);
	bool found = rel->trigdesc != NULL && rel->trigdesc->numtriggers > 1;

	table_close(rel, NoLock);
	return found;
}

/* Deleting the row again undoes all that its insertion does, unless users have added triggers. */
static void
hold_item(DelayQueue *queue, DelayItem *item, const Interval *delay)
{
	UndoScope covered;
	UndoScope *scope = undo_cover(&covered);

	delay_hold(queue, item, delay);
	undo_scope = scope;
	undo_note_change(undo_is_recording());
	if (undo_is_recording())
		*(HeldRow *) undo_record(cancel_held_row, sizeof(HeldRow)) = (HeldRow){queue->relid, *item};
	if (undo_may_happen() && has_users_triggers(queue))
		undo_note_table_write();
}

/* Deletes the rows that are due between two times.  The caller notes any as released. */
static List *
take_items(DelayQueue *queue, TimestampTz from, TimestampTz through)
{
	UndoScope covered;
	UndoScope *scope = undo_cover(&covered);
	List *items = delay_take_range(queue, from, through);

	undo_scope = scope;
	return items;
}

/* One event.  Returns the DelayItems that the call releases. */
static List *
hold_event(FunctionCallInfo fcinfo, DelayQueue *queue, Oid type)
{
	const Interval *delay =
		PG_ARGISNULL(ARG_DELAY) ? &queue->delay : PG_GETARG_INTERVAL_P(ARG_DELAY);
	DelayItem *item = palloc0(sizeof(DelayItem));
	Clock clock = {0};
	TimestampTz now;
	List *released = NIL;

	require_privileges(queue);
	if (!check_event_time(fcinfo, queue))
		return NIL;
	item->value =
		convert_value(convert_for_assignment(type, queue->value.type, queue->value.typmod),
					  fcinfo->args[ARG_VALUE]);

	if (OidIsValid(queue->clock))
		lock_clock(queue, &clock);
	item->time = queue->event_clock ? PG_GETARG_TIMESTAMPTZ(ARG_EVENT_TIME) : GetCurrentTimestamp();
	item->due_at = due_time(item->time, clock_span(delay));
	now = queue->event_clock ? advanced_time(queue, &clock, item->time) : item->time;
	if (OidIsValid(queue->clock))
		write_clock(&clock, now, now);

	if (OidIsValid(queue->release_to))
	{
		release_note_row(queue, item->due_at);
		now = DT_NOBEGIN; /* what is due is the worker's to release */
	}
	else if (now > clock.released_through)
		released = take_items(
			queue, clock.released_through + !TIMESTAMP_IS_NOBEGIN(clock.released_through), now);

	if (item->due_at <= Max(item->time, now))
		return insert_in_order(released, item);
	hold_item(queue, item, delay);
	return released;
}

static List *
take_all(FunctionCallInfo fcinfo, DelayQueue *queue, Oid type)
{
	return take_items(queue, DT_NOBEGIN, DT_NOEND);
}

/* Gives held values the call's type.  One that would change is an error, and so stays held. */
static Converter *
release_converter(const DelayQueue *queue, Oid type)
{
	if (!interchangeable(type, queue->value.type))
		return convert_for_assignment(queue->value.type, type, -1);
	return convert_without_loss(queue->value.type, type, "Cast the value to %s.",
								queue->value.type);
}

/* Keeps the released values, in the call's type, for the call to return one by one. */
static void
keep_results(FuncCallContext *call, const DelayQueue *queue, List *items, Oid type)
{
	NullableDatum *results = MemoryContextAllocHuge(call->multi_call_memory_ctx,
													list_length(items) * sizeof(NullableDatum));
	Converter *converter = items != NIL ? release_converter(queue, type) : NULL;
	ListCell *cell;
	int16 length;
	bool by_value;

	get_typlenbyval(type, &length, &by_value);
	foreach(cell, items)
	{
		NullableDatum result = convert_value(converter, ((DelayItem *) lfirst(cell))->value);
		MemoryContext previous = MemoryContextSwitchTo(call->multi_call_memory_ctx);

		/* Its row is deleted, so a toasted value must not outlive this snapshot. */
		if (!result.isnull)
			result.value = length == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(result.value)) :
										  datumCopy(result.value, by_value, length);
		MemoryContextSwitchTo(previous);
		results[call->max_calls++] = result;
	}
	call->user_fctx = results;
}

/* Runs "release" once, and hands the DelayItems that it gives to release_to or to the caller. */
static Datum
return_released(FunctionCallInfo fcinfo, const char *name,
				List *(*release)(FunctionCallInfo fcinfo, DelayQueue *queue, Oid type))
{
	FuncCallContext *call;
	NullableDatum result;

	if (SRF_IS_FIRSTCALL())
	{
		DelayQueue *queue;
		List *items;
		Oid type;

		PreventCommandIfReadOnly(name);
		live_check_replay(fcinfo->flinfo, name);
		if (PG_ARGISNULL(ARG_QUEUE))
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("the queue of %s must not be NULL", name)));
		call = SRF_FIRSTCALL_INIT();
		SPI_connect();
		queue = delay_queue_open(PG_GETARG_OID(ARG_QUEUE));
		type = call_type(fcinfo, queue);
		items = release(fcinfo, queue, type);
		if (items != NIL)
			undo_note_value_released();
		if (!OidIsValid(queue->release_to))
			keep_results(call, queue, items, type);
		else if (items != NIL)
			delay_deliver(queue, items);
		SPI_finish();
	}

	call = SRF_PERCALL_SETUP();
	if (call->call_cntr == call->max_calls)
		SRF_RETURN_DONE(call);
	result = ((NullableDatum *) call->user_fctx)[call->call_cntr];
	if (result.isnull)
		SRF_RETURN_NEXT_NULL(call);
	SRF_RETURN_NEXT(call, result.value);
}

PG_FUNCTION_INFO_V1(delay_event);
Datum
delay_event(PG_FUNCTION_ARGS)
{
	return return_released(fcinfo, "delay()", hold_event);
}

/* One call is one event, so delay() may stand only where a live call may. */
PG_FUNCTION_INFO_V1(delay_support);
Datum
delay_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
		live_check_statement(((SupportRequestSimplify *) request)->root);
	PG_RETURN_POINTER(NULL);
}

PG_FUNCTION_INFO_V1(delay_flush);
Datum
delay_flush(PG_FUNCTION_ARGS)
{
	return return_released(fcinfo, "flush_delay()", take_all);
}

/*
 * Is a dump filling a queue whose clock is yet to follow?  A clock without a state passes over no
 * row, and to write it would clash with the restore of its changelog.
 */
static bool
awaits_restored_clock(DelayQueue *queue)
{
	TimestampTz latest;
	RunAs saved;
	bool has_state;

	if (!dump_is_loading(queue->relid))
		return false;
	SPI_connect();
	run_as_begin(&saved, queue->owner, InvalidOid);
	has_state = delay_read_clock(queue, &latest);
	run_as_end(&saved);
	SPI_finish();
	return !has_state;
}

/* Sees to it that a row gets released, whoever inserted it or changed its times. */
PG_FUNCTION_INFO_V1(delay_row_written);
Datum
delay_row_written(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	DelayQueue *queue;
	HeapTuple row;
	TimestampTz due_at;
	Clock clock;
	bool isnull;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(trigger->tg_event) ||
		!TRIGGER_FIRED_FOR_ROW(trigger->tg_event))
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("delay_row_written must be fired after each row")));
	queue = delay_queue_open(RelationGetRelid(trigger->tg_relation));
	row = TRIGGER_FIRED_BY_UPDATE(trigger->tg_event) ? trigger->tg_newtuple : trigger->tg_trigtuple;
	due_at = DatumGetTimestampTz(
		heap_getattr(row, queue->due_at, RelationGetDescr(trigger->tg_relation), &isnull));

	if (OidIsValid(queue->release_to) && heap_attisnull(row, queue->retry_at, NULL))
		release_note_row(queue, due_at);
	else if (OidIsValid(queue->release_to))
		release_note_rejected(
			queue, DatumGetTimestampTz(
					   heap_getattr(row, queue->retry_at, trigger->tg_relation->rd_att, &isnull)));
	else if (!awaits_restored_clock(queue))
	{
		lock_clock(queue, &clock);
		write_clock(&clock, clock.latest,
					due_at > clock.released_through ? clock.released_through : DT_NOBEGIN);
	}
	return PointerGetDatum(NULL);
}
