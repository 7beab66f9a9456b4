/*
 * live.c
 *		The live form: one event, on a store.
 *
 * An event is a chain of calls that plan.c lays out: live_begin, live_give for each deferred
 * argument but the last, and the operator's own function.  They pass the LiveCall along as their
 * store_key.  Before each deferred argument the event is taken as far as it can go without it,
 * which decides whether the argument is wanted.  So the key is locked after every argument that
 * does not depend on the state, and before any that does.
 *
 * Only the last call writes.  An error before that abandons the event and leaves nothing to undo.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "forms/live/bind.h"
#include "forms/live/live.h"
#include "forms/live/replay.h"
#include "forms/scope.h"
#include "forms/skip.h"

PG_FUNCTION_INFO_V1(live_begin);
PG_FUNCTION_INFO_V1(live_wants);
PG_FUNCTION_INFO_V1(live_give);
PG_FUNCTION_INFO_V1(live_call);

typedef enum LiveStage
{
	STAGE_BEGUN,
	STAGE_ADMITTED, /* its condition holds */
	STAGE_DATED,	/* it has a time, if it needs one */
	STAGE_LOCKED,	/* the operator has the key's state */
	STAGE_DONE		/* ignored or skipped, and the result is set */
} LiveStage;

/* One call in one execution. */
typedef struct LiveCall
{
	Scope scope; /* must be first */
	const LivePlan *plan;
	int condition; /* parameter, or -1 */
	int time;	   /* parameter */
	LiveCursor cursor;
	List *bindings; /* one for each store that the call has named */

	/* The event. */
	Store *store;
	LiveBinding *binding;
	LiveStage stage;
	int next;	 /* in the plan's "deferred" */
	bool wanted; /* is that one? */
	StoreSlot slot;
	Datum values[OPERATOR_MAX_COLUMNS];
	bool isnull[OPERATOR_MAX_COLUMNS];
	bool key_isnull[STORE_MAX_KEY_COLUMNS];
	Datum key[FLEXIBLE_ARRAY_MEMBER];
} LiveCall;

static LiveCall *
make_call(const LivePlan *plan)
{
	LiveCall *live = palloc0(offsetof(LiveCall, key) + sizeof(Datum) * plan->nkeys);

	live->plan = plan;
	live->condition = operator_parameter(plan->op, ROLE_CONDITION);
	live->time = operator_parameter(plan->op, ROLE_TIME);
	live->slot.values = live->values;
	live->slot.isnull = live->isnull;
	live_check_execution(plan->id, plan->op->name, &live->cursor);
	scope_open(&live->scope, plan->value_type, plan->id, NIL);
	return live;
}

/* The planner may copy a call, once for each partition say.  The copies share a LiveCall. */
static pg_noinline LiveCall *
open_call(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	const LivePlan *plan;
	LiveCall *live;

	if (PG_ARGISNULL(0))
		live_refuse_key();
	plan = (const LivePlan *) PG_GETARG_POINTER(0);
	live = (LiveCall *) scope_find(CurrentMemoryContext, plan->id);
	if (live == NULL)
		live = make_call(plan);
	MemoryContextSwitchTo(caller);
	fcinfo->flinfo->fn_extra = live;
	return live;
}

static LiveBinding *
find_binding(LiveCall *live)
{
	MemoryContext caller;
	LiveBinding *binding;
	ListCell *cell;

	foreach(cell, live->bindings)
	{
		if (((LiveBinding *) lfirst(cell))->generation == live->store->generation)
			return lfirst(cell);
	}
	if (live->store->event_clock && !live->plan->has_time)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("store \"%s\" runs on event time, but %s was given no event_time",
							   live->store->name, live->plan->op->name),
						errhint("Add event_time => the time of the event.")));

	caller = MemoryContextSwitchTo(live->scope.context);
	binding = live_bind(live->plan, live->store);
	binding->call.values = live->values;
	binding->call.isnull = live->isnull;
	live->bindings = lappend(live->bindings, binding);
	MemoryContextSwitchTo(caller);
	return binding;
}

static inline void
open_store(LiveCall *live, NullableDatum store)
{
	if (unlikely(store.isnull))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("store of keyed() must not be null")));
	live->store = store_open(DatumGetObjectId(store.value));
	if (likely(live->binding != NULL && live->binding->generation == live->store->generation))
		return;
	live->binding = find_binding(live);
	live->scope.call = &live->binding->call;
	live->scope.from_state = live->binding->from_state;
}

/* "reason" is NULL where the argument for "null_parameter" was. */
static pg_noinline void
skip_event(LiveCall *live, const char *reason, int null_parameter)
{
	const Operator *op = live->plan->op;

	store_count_skipped(live->store);
	if (skip_is_first())
		skip_warn(
			op, reason != NULL ? reason : skip_null_reason(op, null_parameter), live->store->name,
			live->plan->nkeys == 0 ? NULL :
									 store_key_text(live->store, live->key, live->key_isnull));
	live->binding->call.result = skip_result(op);
	live->stage = STAGE_DONE;
}

static inline void
admit_event(LiveCall *live)
{
	live->stage = STAGE_ADMITTED;
	if (live->condition >= 0 && !operator_flag(&live->binding->call, live->condition))
	{
		live->binding->call.result = operator_null();
		live->stage = STAGE_DONE;
	}
}

static inline void
date_event(LiveCall *live)
{
	NullableDatum time = live->binding->call.args[live->time];

	live->stage = STAGE_DATED;
	if (!live->store->event_clock)
	{
		if (unlikely(!time.isnull))
			ereport(ERROR,
					(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					 errmsg("store \"%s\" runs on the server's clock, but %s was given event_time",
							live->store->name, live->plan->op->name),
					 errhint("Leave event_time out, or create the store with clock => 'event'.")));
	}
	else if (time.isnull)
		skip_event(live, NULL, live->time);
	else if (unlikely(TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(time.value))))
		clock_check_finite(DatumGetTimestampTz(time.value), "event_time");
}

static pg_noinline void
report_verdict(LiveCall *live, StoreVerdict verdict)
{
	if (verdict == STORE_EVENT_LATE)
		skip_event(live, "it is late", -1);
	else if (verdict == STORE_EVENT_AHEAD)
		skip_event(live, "it is dated more than max_ahead in the future", -1);
	else if (verdict == STORE_EVENT_REFUSED)
	{
		live->binding->call.result = skip_result(live->plan->op);
		live->stage = STAGE_DONE;
	}
	else if (skip_is_first_ahead())
		ereport(
			WARNING,
			(errcode(ERRCODE_WARNING),
			 errmsg(
				 "%s ignored the time of an event because it is more than max_ahead in the future",
				 live->plan->op->name),
			 errdetail(
				 "The event was applied.  Key %s of store \"%s\" had the statement's first such event.",
				 store_key_text(live->store, live->key, live->key_isnull), live->store->name),
			 errhint(
				 "Correct the sender's clock, or raise max_ahead with stream_state.alter_store.")));
}

static inline void
lock_key(LiveCall *live)
{
	OperatorCall *call = &live->binding->call;
	StoreVerdict verdict =
		store_begin_event(live->store, live->key, live->key_isnull,
						  DatumGetTimestampTz(call->args[live->time].value), &live->slot);

	live->stage = STAGE_LOCKED;
	call->exists = live->slot.exists;
	call->updated_at = live->slot.updated_at;
	call->now = live->slot.now;
	if (unlikely(verdict != STORE_EVENT_APPLIES))
		report_verdict(live, verdict);
}

/* Does everything that comes before an argument with this role. */
static void
reach(LiveCall *live, ParameterRole role)
{
	if (live->stage == STAGE_BEGUN && role > ROLE_CONDITION)
		admit_event(live);
	if (live->stage == STAGE_ADMITTED && role > ROLE_TIME)
		date_event(live);
	if (live->stage == STAGE_DATED && role > ROLE_EVENT)
		lock_key(live);
}

/* Decides whether the next deferred argument is wanted. */
static inline void
look_ahead(LiveCall *live)
{
	int parameter = live->plan->deferred[live->next];

	reach(live, live->plan->op->parameters[parameter].role);
	live->wanted = live->stage != STAGE_DONE && operator_needs(&live->binding->call, parameter);
}

/* live_begin(plan, store, key values..., eager arguments...) */
Datum
live_begin(PG_FUNCTION_ARGS)
{
	LiveCall *live = fcinfo->flinfo->fn_extra;
	const NullableDatum *arg = &fcinfo->args[1];
	const LivePlan *plan;

	if (unlikely(live == NULL))
		live = open_call(fcinfo);
	plan = live->plan;
	if (unlikely(live_planning))
		live_refuse_planning(plan->op->name);
	if (unlikely(live->cursor.portal != NULL))
		live_check_cursor(plan->op->name, &live->cursor);
	open_store(live, *arg++);

	for (int i = 0; i < plan->nkeys; i++)
	{
		NullableDatum key = convert_value(live->binding->to_key[i], *arg++);

		live->key[i] = key.value;
		live->key_isnull[i] = key.isnull;
	}
	for (int i = 0; i < plan->neager; i++)
		live->binding->call.args[plan->eager[i]] = *arg++;

	live->stage = STAGE_BEGUN;
	live->next = 0;
	if (plan->ndeferred > 0)
		look_ahead(live);
	PG_RETURN_POINTER(live);
}

/* live_wants(id): should the next deferred argument be evaluated? */
Datum
live_wants(PG_FUNCTION_ARGS)
{
	FmgrInfo *info = fcinfo->flinfo;

	if (unlikely(info->fn_extra == NULL))
	{
		info->fn_extra = scope_of_helper(fcinfo, 0);
		if (info->fn_extra == NULL)
			live_refuse_key();
	}
	PG_RETURN_BOOL(((LiveCall *) info->fn_extra)->wanted);
}

static inline LiveCall *
chained_call(FunctionCallInfo fcinfo)
{
	if (unlikely(PG_ARGISNULL(0)))
		live_refuse_key();
	return (LiveCall *) PG_GETARG_POINTER(0);
}

static inline void
take_deferred(LiveCall *live, NullableDatum value)
{
	live->binding->call.args[live->plan->deferred[live->next++]] = value;
}

/* live_give(chain, deferred argument) */
Datum
live_give(PG_FUNCTION_ARGS)
{
	LiveCall *live = chained_call(fcinfo);

	take_deferred(live, fcinfo->args[1]);
	look_ahead(live);
	PG_RETURN_POINTER(live);
}

static inline void
apply_event(LiveCall *live)
{
	LiveBinding *binding = live->binding;
	OperatorCall *call = &binding->call;
	OperatorOutcome outcome = call->op->step(call);

	if (unlikely(outcome == OUTCOME_SKIPPED))
	{
		skip_event(live, NULL, call->null_parameter);
		return;
	}
	if (call->op->returns_value && !call->result.isnull)
		call->result = convert_value(binding->from_state, call->result);

	/* The result may be in the workspace, or share an expanded object with the new state. */
	if (!binding->result_by_value && !call->result.isnull)
		call->result.value = datumCopy(call->result.value, false, binding->result_typlen);
	if (outcome == OUTCOME_UPDATED)
		store_put(&live->slot, live->values, live->isnull, call->now);
}

/* Every operator's live function. */
Datum
live_call(PG_FUNCTION_ARGS)
{
	LiveCall *live = chained_call(fcinfo);
	const OperatorCall *call = &live->binding->call;

	if (live->plan->ndeferred > 0)
		take_deferred(live, fcinfo->args[live->plan->last_position]);
	if (live->stage < STAGE_LOCKED)
		reach(live, ROLE_EXPRESSION);
	if (live->stage == STAGE_LOCKED)
		apply_event(live);

	fcinfo->isnull = call->result.isnull;
	return call->result.value;
}

PG_FUNCTION_INFO_V1(live_keyed);

/* keyed() itself, which the rewrite always removes. */
Datum
live_keyed(PG_FUNCTION_ARGS)
{
	live_refuse_key();
	PG_RETURN_NULL();
}
