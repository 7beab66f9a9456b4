/*
 * transition.c
 *		transition, transition_elapsed and transition_value: watching a value for changes.
 *
 * The state holds the debounced value and the current run of equal values.  A run that is long
 * enough is confirmed, and a confirmed run of another value is a transition.  A key that has had
 * events but has no confirmed_at is warming up: its value follows the input, and first_value
 * remembers where it started.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/clock.h"
#include "operators/builtin.h"
#include "operators/transition.h"

enum
{
	CONDITION,
	TTL,
	EVENT_TIME,
	INPUT,
	THRESHOLD_COUNT,
	THRESHOLD_TIME,
	INITIAL
};

static const OperatorParameter parameters[] = {
	[CONDITION] = {"condition", 4, ROLE_CONDITION},
	[TTL] = {"ttl", 5, ROLE_TTL},
	[EVENT_TIME] = {"event_time", 1, ROLE_TIME},
	[INPUT] = {"value", 0, ROLE_EVENT},
	[THRESHOLD_COUNT] = {"threshold_count", 2, ROLE_EVENT},
	[THRESHOLD_TIME] = {"threshold_time", 3, ROLE_EVENT},
	[INITIAL] = {"initial", 6, ROLE_INITIAL},
};

enum
{
	VALUE,
	CHANGED_AT,
	PREVIOUS_VALUE,
	PREVIOUS_ELAPSED,
	CONFIRMED_AT,
	CONFIRMED_COUNT,
	RUN_VALUE,
	RUN_STARTED_AT,
	RUN_COUNT,
	FIRST_VALUE
};

static const OperatorColumn columns[] = {
	[VALUE] = {"value", InvalidOid},
	[CHANGED_AT] = {"changed_at", TIMESTAMPTZOID},
	[PREVIOUS_VALUE] = {"previous_value", InvalidOid},
	[PREVIOUS_ELAPSED] = {"previous_elapsed", INTERVALOID},
	[CONFIRMED_AT] = {"confirmed_at", TIMESTAMPTZOID},
	[CONFIRMED_COUNT] = {"confirmed_count", INT4OID},
	[RUN_VALUE] = {"run_value", InvalidOid},
	[RUN_STARTED_AT] = {"run_started_at", TIMESTAMPTZOID},
	[RUN_COUNT] = {"run_count", INT4OID},
	[FIRST_VALUE] = {"first_value", InvalidOid},
};

/* The fields of the type transition_result. */
#define RESULT_FIELDS 8

/* A column's last value and its text, kept because the next result usually has the same value. */
typedef struct LastText
{
	Datum value;
	Size size; /* 0 at first */
	char text[32];
} LastText;

typedef struct Watcher
{
	FmgrInfo *equal; /* NULL where equal values are identical Datums */
	Interval elapsed;
	Interval previous_elapsed;

	/* For the operators that give the value as text. */
	CoercionPathType to_text;
	FmgrInfo to_text_function;
	bool reuses_text; /* does a Datum always have the same text? */
	LastText last_value;
	LastText last_previous;
	TupleDesc result_desc;
} Watcher;

static inline bool
values_equal(const OperatorCall *call, NullableDatum a, NullableDatum b)
{
	const Watcher *watcher = call->workspace;

	if (a.isnull || b.isnull)
		return a.isnull && b.isnull;
	if (a.value == b.value)
		return true;
	return watcher->equal != NULL &&
		   DatumGetBool(FunctionCall2Coll(watcher->equal, call->collation, a.value, b.value));
}

static inline TimestampTz
get_time(const OperatorCall *call, int column)
{
	return DatumGetTimestampTz(call->values[column]);
}

static inline bool
has_time(const OperatorCall *call, int column)
{
	return !call->isnull[column] && !TIMESTAMP_NOT_FINITE(get_time(call, column));
}

static inline void
set_now(OperatorCall *call, int column)
{
	operator_set(call, column, operator_datum(TimestampTzGetDatum(call->now)));
}

static inline bool
has_run(const OperatorCall *call)
{
	return has_time(call, RUN_STARTED_AT) && !call->isnull[RUN_COUNT] &&
		   DatumGetInt32(call->values[RUN_COUNT]) > 0;
}

/* Completes the state of a key that has had no event: a new one, or one seeded through SQL. */
static void
start_watching(OperatorCall *call, NullableDatum input)
{
	if (!call->exists)
	{
		memset(call->isnull, true, lengthof(columns));
		if (!call->args[INITIAL].isnull)
			operator_set(call, VALUE, operator_new_value(call, INITIAL));
	}
	if (!has_time(call, CHANGED_AT))
		set_now(call, CHANGED_AT);
	if (!call->isnull[CONFIRMED_AT] || has_run(call))
		return;

	if (call->isnull[VALUE])
		operator_set(call, FIRST_VALUE, input);
	else
	{
		operator_set(call, CONFIRMED_AT, operator_get(call, CHANGED_AT));
		operator_set(call, CONFIRMED_COUNT, operator_datum(Int32GetDatum(0)));
	}
}

static inline void
extend_run(OperatorCall *call, NullableDatum input)
{
	int32 count = 0;

	if (has_run(call) && values_equal(call, input, operator_get(call, RUN_VALUE)))
		count = Min(DatumGetInt32(call->values[RUN_COUNT]), PG_INT32_MAX - 1);
	else
	{
		operator_set(call, RUN_VALUE, input);
		set_now(call, RUN_STARTED_AT);
	}
	operator_set(call, RUN_COUNT, operator_datum(Int32GetDatum(count + 1)));
}

static inline bool
run_is_confirmed(const OperatorCall *call)
{
	NullableDatum count_arg = call->args[THRESHOLD_COUNT];
	NullableDatum time_arg = call->args[THRESHOLD_TIME];
	int32 count = count_arg.isnull ? 1 : DatumGetInt32(count_arg.value);
	int64 span = time_arg.isnull ? 0 : clock_span(DatumGetIntervalP(time_arg.value));

	if (unlikely(count < 1))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("threshold_count must be positive, not %d", count)));
	if (unlikely(span < 0))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("threshold_time must not be negative")));

	return DatumGetInt32(call->values[RUN_COUNT]) >= count &&
		   (span == 0 || clock_elapsed(get_time(call, RUN_STARTED_AT), call->now) >= span);
}

/* Records that the current run takes over from "previous". */
static inline void
record_previous(OperatorCall *call, NullableDatum previous)
{
	Watcher *watcher = call->workspace;

	operator_interval(get_time(call, CHANGED_AT), get_time(call, RUN_STARTED_AT),
					  &watcher->previous_elapsed);
	operator_set(call, PREVIOUS_VALUE, previous);
	operator_set(call, PREVIOUS_ELAPSED,
				 operator_datum(IntervalPGetDatum(&watcher->previous_elapsed)));
}

/* Applies the event to the state.  Returns whether it confirmed a transition. */
static bool
watch(OperatorCall *call)
{
	NullableDatum input = operator_new_value(call, INPUT);
	NullableDatum debounced;
	bool warming_up;
	bool changed;

	if (unlikely(!call->exists || !has_time(call, CHANGED_AT) || !has_run(call)))
		start_watching(call, input);
	extend_run(call, input);

	warming_up = call->isnull[CONFIRMED_AT];
	debounced = operator_get(call, warming_up ? FIRST_VALUE : VALUE);
	if (warming_up)
		operator_set(call, VALUE, input);
	if (!run_is_confirmed(call))
		return false;

	changed = !values_equal(call, input, debounced);
	if (changed)
		record_previous(call, debounced);
	if (warming_up)
		operator_set(call, FIRST_VALUE, operator_null());
	else if (changed)
	{
		operator_set(call, VALUE, input);
		operator_set(call, CHANGED_AT, operator_get(call, RUN_STARTED_AT));
	}
	else
		return false;

	set_now(call, CONFIRMED_AT);
	operator_set(call, CONFIRMED_COUNT, operator_get(call, RUN_COUNT));
	return changed;
}

static NullableDatum
get_elapsed(OperatorCall *call)
{
	Watcher *watcher = call->workspace;

	operator_interval(get_time(call, CHANGED_AT), call->now, &watcher->elapsed);
	return operator_datum(IntervalPGetDatum(&watcher->elapsed));
}

/* A user's cast may give NULL. */
static NullableDatum
call_cast(FmgrInfo *cast, NullableDatum value)
{
	LOCAL_FCINFO(fcinfo, 1);

	InitFunctionCallInfoData(*fcinfo, cast, 1, InvalidOid, NULL, NULL);
	fcinfo->args[0] = value;
	value.value = FunctionCallInvoke(fcinfo);
	value.isnull = fcinfo->isnull;
	return value;
}

static NullableDatum
cast_to_text(Watcher *watcher, NullableDatum value)
{
	if (watcher->to_text == COERCION_PATH_FUNC)
		return call_cast(&watcher->to_text_function, value);
	return operator_datum(
		CStringGetTextDatum(OutputFunctionCall(&watcher->to_text_function, value.value)));
}

/* VALUE or PREVIOUS_VALUE, cast to text. */
static NullableDatum
get_text(OperatorCall *call, int column)
{
	Watcher *watcher = call->workspace;
	LastText *last = column == VALUE ? &watcher->last_value : &watcher->last_previous;
	NullableDatum value = operator_get(call, column);
	NullableDatum result;

	if (value.isnull || watcher->to_text == COERCION_PATH_RELABELTYPE)
		return value;
	if (last->size > 0 && last->value == value.value)
		return operator_datum(PointerGetDatum(last->text));

	result = cast_to_text(watcher, value);
	if (watcher->reuses_text && !result.isnull &&
		VARSIZE_ANY(DatumGetPointer(result.value)) <= sizeof(last->text))
	{
		last->value = value.value;
		last->size = VARSIZE_ANY(DatumGetPointer(result.value));
		memcpy(last->text, DatumGetPointer(result.value), last->size);
	}
	return result;
}

static OperatorOutcome
transition_step(OperatorCall *call)
{
	bool changed = watch(call);
	const NullableDatum fields[RESULT_FIELDS] = {
		operator_datum(BoolGetDatum(changed)),
		get_text(call, VALUE),
		get_elapsed(call),
		operator_get(call, CHANGED_AT),
		get_text(call, PREVIOUS_VALUE),
		operator_get(call, PREVIOUS_ELAPSED),
		operator_get(call, CONFIRMED_AT),
		operator_get(call, CONFIRMED_COUNT),
	};
	TupleDesc desc = ((Watcher *) call->workspace)->result_desc;
	Datum values[RESULT_FIELDS];
	bool isnull[RESULT_FIELDS];

	for (int i = 0; i < RESULT_FIELDS; i++)
	{
		values[i] = fields[i].value;
		isnull[i] = fields[i].isnull;
	}
	call->result = operator_datum(HeapTupleGetDatum(heap_form_tuple(desc, values, isnull)));
	return OUTCOME_UPDATED;
}

static OperatorOutcome
transition_elapsed_step(OperatorCall *call)
{
	watch(call);
	call->result = get_elapsed(call);
	return OUTCOME_UPDATED;
}

static OperatorOutcome
transition_value_step(OperatorCall *call)
{
	watch(call);
	call->result = operator_get(call, VALUE);
	return OUTCOME_UPDATED;
}

/* Confirming a key's first value begins no period, since it leaves changed_at alone. */
static OperatorOutcome
transition_period_step(OperatorCall *call)
{
	bool warming_up = !call->exists || call->isnull[CONFIRMED_AT];

	call->result = operator_datum(BoolGetDatum(watch(call) && !warming_up));
	return OUTCOME_UPDATED;
}

/* Returns when the state's present period began, and gives its value and the previous period's. */
TimestampTz
transition_period(OperatorCall *call, NullableDatum *value, NullableDatum *previous_value)
{
	if (value != NULL)
		*value = get_text(call, VALUE);
	if (previous_value != NULL)
		*previous_value = get_text(call, PREVIOUS_VALUE);
	return get_time(call, CHANGED_AT);
}

static void
prepare_watcher(OperatorCall *call)
{
	Watcher *watcher = palloc0(sizeof(Watcher));
	Oid type = call->value_type;
	TypeCacheEntry *entry;

	call->workspace = watcher;
	if (type == BOOLOID || type == INT2OID || type == INT4OID ||
		(type == INT8OID && FLOAT8PASSBYVAL))
		return;

	entry = lookup_type_cache(type, TYPECACHE_EQ_OPR_FINFO);
	if (!OidIsValid(entry->eq_opr))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an equality operator for type %s",
							   format_type_be(type)),
						errhint("Cast the value to a type that can be compared, such as text.")));
	watcher->equal = palloc(sizeof(FmgrInfo));
	fmgr_info_copy(watcher->equal, &entry->eq_opr_finfo, CurrentMemoryContext);
}

static void
prepare_text(OperatorCall *call)
{
	Watcher *watcher;
	Oid function;
	bool is_varlena;

	prepare_watcher(call);
	watcher = call->workspace;
	watcher->to_text =
		find_coercion_pathway(TEXTOID, call->value_type, COERCION_EXPLICIT, &function);
	if (watcher->to_text == COERCION_PATH_RELABELTYPE)
		return;
	if (watcher->to_text != COERCION_PATH_FUNC || get_func_nargs(function) != 1)
	{
		watcher->to_text = COERCION_PATH_COERCEVIAIO;
		getTypeOutputInfo(call->value_type, &function, &is_varlena);
	}
	else
		operator_check_execute(function);
	fmgr_info(function, &watcher->to_text_function);
	watcher->reuses_text =
		watcher->equal == NULL && func_volatile(function) == PROVOLATILE_IMMUTABLE;
}

static void
prepare_result(OperatorCall *call)
{
	static const Oid types[RESULT_FIELDS] = {BOOLOID, TEXTOID,	   INTERVALOID,	   TIMESTAMPTZOID,
											 TEXTOID, INTERVALOID, TIMESTAMPTZOID, INT4OID};

	prepare_text(call);
	((Watcher *) call->workspace)->result_desc =
		operator_result_desc(call->result_type, types, RESULT_FIELDS);
}

#define TRANSITION_OPERATOR                                                                        \
	.kind = "transition", .parameters = parameters, .nparameters = lengthof(parameters),           \
	.columns = columns, .ncolumns = lengthof(columns), .value_parameter = INPUT,                   \
	.needs_time = true

const Operator transition_operator = {
	TRANSITION_OPERATOR,
	.name = "transition",
	.prepare = prepare_result,
	.step = transition_step,
};

const Operator transition_elapsed_operator = {
	TRANSITION_OPERATOR,
	.name = "transition_elapsed",
	.prepare = prepare_watcher,
	.step = transition_elapsed_step,
};

const Operator transition_value_operator = {
	TRANSITION_OPERATOR,		.name = "transition_value",	   .returns_value = true,
	.prepare = prepare_watcher, .step = transition_value_step,
};

const Operator transition_period_operator = {
	TRANSITION_OPERATOR,
	.name = "transition_agg",
	.prepare = prepare_text,
	.step = transition_period_step,
};
