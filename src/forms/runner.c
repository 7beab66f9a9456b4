/*
 * runner.c
 *		Driving one call of an operator over rows, with its state in local memory.
 *
 * All that can be decided once is: constant arguments are read when the runner is made, plain
 * columns are read straight from the slot, and only other expressions are evaluated, when the rules
 * need them.
 *
 * A column of the state that is passed by reference has two buffers, used in turn.  A new state and
 * an output may therefore point into the old state, and a step allocates nothing.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "common/compat.h"
#include "forms/runner.h"
#include "forms/scope.h"
#include "forms/skip.h"

typedef struct ValueBuffer
{
	char *data;
	Size size;
} ValueBuffer;

typedef struct BufferPair
{
	ValueBuffer current;
	ValueBuffer spare;
} BufferPair;

struct RunnerState
{
	bool exists;
	bool isnull[OPERATOR_MAX_COLUMNS];
	TimestampTz updated_at;
	MemoryContext context;
	BufferPair *buffers; /* one for each of the runner's by_reference */
	Datum values[FLEXIBLE_ARRAY_MEMBER];
};

struct Runner
{
	OperatorCall call;
	RunnerState *state;

	/* Computed arguments come from exactly one of these two. */
	ExprContext *econtext;
	WindowObject window;

	/* Arguments that are plain columns of the scan slot. */
	int nplain;
	struct
	{
		int parameter;
		AttrNumber attno;
	} plain[OPERATOR_MAX_PARAMETERS];

	/* Arguments that are computed, and those of them that come after event_time. */
	bool computed[OPERATOR_MAX_PARAMETERS];
	ExprState *expressions[OPERATOR_MAX_PARAMETERS];
	int nlater;
	int later[OPERATOR_MAX_PARAMETERS];

	/* The parameters that this call has a use for, or -1. */
	int condition;
	int ttl;
	int age;
	int time;
	bool is_timed;	   /* might an event need its time? */
	bool always_timed; /* does every one? */
	int64 fixed_ttl;   /* where "ttl" is -1 */

	/* Columns of the state that are passed by reference. */
	int nby_reference;
	struct
	{
		int column;
		int16 typlen;
	} by_reference[OPERATOR_MAX_COLUMNS];

	Scope scope;
};

static void
refuse_without_time(const Runner *runner, const char *what)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s needs event_time in %s", what, runner->call.op->name),
					errdetail("Window and aggregate forms have no clock."),
					errhint("Add event_time => the column that dates each row.")));
}

static void
prepare_argument(Runner *runner, int parameter, Expr *arg, PlanState *parent)
{
	Var *var;

	while (arg != NULL && IsA(arg, RelabelType))
		arg = ((RelabelType *) arg)->arg;
	var = (Var *) arg;

	if (arg == NULL)
		runner->call.args[parameter] = operator_null();
	else if (IsA(arg, Const))
		runner->call.args[parameter] =
			(NullableDatum){((Const *) arg)->constvalue, ((Const *) arg)->constisnull};
	else if (runner->window == NULL && IsA(arg, Var) && var->varattno > 0 &&
			 var->varno != INNER_VAR && var->varno != OUTER_VAR)
	{
		runner->plain[runner->nplain].parameter = parameter;
		runner->plain[runner->nplain++].attno = var->varattno;
	}
	else
	{
		runner->computed[parameter] = true;
		if (runner->window == NULL)
			runner->expressions[parameter] = ExecInitExpr(arg, parent);
		if (runner->call.op->parameters[parameter].role > ROLE_TIME)
			runner->later[runner->nlater++] = parameter;
	}
}

/* The parameter with this role, or -1 if there is none or its argument is absent or NULL. */
static int
given_parameter(const CallSite *site, ParameterRole role)
{
	int parameter = operator_parameter(site->op, role);
	Expr *arg = parameter < 0 ? NULL : site->args[parameter];

	if (arg == NULL || (role != ROLE_TIME && IsA(arg, Const) && ((Const *) arg)->constisnull))
		return -1;
	return parameter;
}

static void
prepare_clock(Runner *runner, const CallSite *site, bool uses_age)
{
	runner->ttl = given_parameter(site, ROLE_TTL);
	runner->age = given_parameter(site, ROLE_AGE);
	runner->time = given_parameter(site, ROLE_TIME);
	runner->always_timed = uses_age || site->op->needs_time;
	runner->fixed_ttl = SPAN_FOREVER;
	runner->call.now = TIME_UNKNOWN;

	if (runner->always_timed && runner->time < 0)
		refuse_without_time(runner, uses_age ? "state_age()" : "every call");
	if (runner->ttl >= 0 && IsA(site->args[runner->ttl], Const))
	{
		runner->fixed_ttl =
			clock_positive_span(DatumGetIntervalP(runner->call.args[runner->ttl].value), "ttl");
		if (runner->time < 0)
			refuse_without_time(runner, "ttl");
		runner->always_timed = true;
		runner->ttl = -1;
	}
	runner->is_timed = runner->always_timed || runner->ttl >= 0 || runner->age >= 0;
}

static void
prepare_columns(Runner *runner)
{
	const Operator *op = runner->call.op;

	for (int i = 0; i < op->ncolumns; i++)
	{
		int16 typlen;
		bool by_value;

		get_typlenbyval(operator_column_type(op, i, runner->call.value_type), &typlen, &by_value);
		if (by_value)
			continue;
		runner->by_reference[runner->nby_reference].column = i;
		runner->by_reference[runner->nby_reference++].typlen = typlen;
	}
}

static Runner *
make_runner(const CallSite *site, PlanState *parent, ExprContext *econtext, WindowObject window)
{
	Runner *runner = palloc0(sizeof(Runner));
	OperatorCall *call = &runner->call;
	bool uses_age;
	List *accessors = scope_accessors(site, &uses_age);

	call->op = site->op;
	call->value_type = getBaseType(site_value_type(site));
	call->collation = site->collation;
	call->result_type = site->result_type;
	runner->econtext = econtext;
	runner->window = window;
	runner->condition = operator_parameter(site->op, ROLE_CONDITION);

	for (int i = 0; i < site->op->nparameters; i++)
		prepare_argument(runner, i, site->args[i], parent);
	prepare_clock(runner, site, uses_age);
	prepare_columns(runner);
	if (site->op->prepare != NULL)
		site->op->prepare(call);

	runner->scope.call = call;
	scope_open(&runner->scope, site_value_type(site), 0, accessors);
	runner_use_state(runner, runner_new_state(runner, CurrentMemoryContext));
	return runner;
}

static void
read_window_site(CallSite *site, const WindowFunc *function)
{
	site_read(site, site_operator(function->winfnoid), function->args, false);
	site->collation = function->inputcollid;
	site->result_type = function->wintype;
}

TupleDesc
runner_state_desc(const WindowFunc *function)
{
	CallSite site;
	TupleDesc desc;
	Oid value_type;

	read_window_site(&site, (WindowFunc *) expression_planner((Expr *) function));
	value_type = getBaseType(site_value_type(&site));
	desc = CreateTemplateTupleDesc(site.op->ncolumns);
	for (int i = 0; i < site.op->ncolumns; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), site.op->columns[i].name,
						   operator_column_type(site.op, i, value_type), -1, 0);
	return desc;
}

Runner *
runner_create(const WindowFunc *function, PlanState *parent, ExprContext *econtext)
{
	WindowFunc *own = copyObject(unconstify(WindowFunc *, function));
	CallSite site;

	read_window_site(&site, parent != NULL ? own : (WindowFunc *) expression_planner((Expr *) own));
	return make_runner(&site, parent, econtext, NULL);
}

Runner *
runner_create_in_window(const WindowFunc *function, WindowObject window)
{
	CallSite site;

	read_window_site(&site, function);
	return make_runner(&site, NULL, NULL, window);
}

Runner *
runner_create_at(const CallSite *site, PlanState *parent, ExprContext *econtext)
{
	return make_runner(site, parent, econtext, NULL);
}

OperatorCall *
runner_call(Runner *runner)
{
	return &runner->call;
}

RunnerState *
runner_new_state(const Runner *runner, MemoryContext context)
{
	Size size = offsetof(RunnerState, values) + sizeof(Datum) * runner->call.op->ncolumns;
	RunnerState *state =
		MemoryContextAllocZero(context, size + sizeof(BufferPair) * runner->nby_reference);

	state->context = context;
	state->buffers = (BufferPair *) ((char *) state + size);
	return state;
}

void
runner_use_state(Runner *runner, RunnerState *state)
{
	runner->state = state;
	runner->call.values = state->values;
	runner->call.isnull = state->isnull;
}

void
runner_reset(Runner *runner)
{
	runner->state->exists = false;
}

/* Copies a value into the spare buffer, which becomes the current one. */
static Datum
keep_value(BufferPair *pair, Datum value, int16 typlen, MemoryContext context)
{
	bool expanded = typlen == -1 && VARATT_IS_EXTERNAL_EXPANDED(DatumGetPointer(value));
	Size size = expanded   ? EOH_get_flat_size(DatumGetEOHP(value)) :
				typlen > 0 ? (Size) typlen :
							 datumGetSize(value, false, typlen);
	ValueBuffer target = pair->spare;

	if (unlikely(size > target.size))
	{
		char *outgrown = target.data;

		target.size = Max(size, Min(2 * target.size, MaxAllocSize));
		target.data = MemoryContextAlloc(context, target.size);
		if (outgrown != NULL)
			pfree(outgrown);
	}
	if (expanded)
		EOH_flatten_into(DatumGetEOHP(value), target.data, size);
	else
		memcpy(target.data, DatumGetPointer(value), size);

	pair->spare = pair->current;
	pair->current = target;
	return PointerGetDatum(target.data);
}

/* Copies the state's values that are passed by reference into its own buffers. */
static pg_attribute_always_inline void
keep_state(Runner *runner)
{
	RunnerState *state = runner->state;

	for (int i = 0; i < runner->nby_reference; i++)
	{
		int column = runner->by_reference[i].column;

		if (!state->isnull[column] &&
			DatumGetPointer(state->values[column]) != state->buffers[i].current.data)
			state->values[column] = keep_value(&state->buffers[i], state->values[column],
											   runner->by_reference[i].typlen, state->context);
	}
	state->exists = true;
}

void
runner_load(Runner *runner, const Datum *values, const bool *isnull, TimestampTz updated_at)
{
	int ncolumns = runner->call.op->ncolumns;

	memcpy(runner->state->values, values, sizeof(Datum) * ncolumns);
	memcpy(runner->state->isnull, isnull, sizeof(bool) * ncolumns);
	runner->state->updated_at = updated_at;
	keep_state(runner);
}

bool
runner_save(const Runner *runner, Datum *values, bool *isnull, TimestampTz *updated_at)
{
	int ncolumns = runner->call.op->ncolumns;

	if (!runner->state->exists)
		return false;
	memcpy(values, runner->state->values, sizeof(Datum) * ncolumns);
	memcpy(isnull, runner->state->isnull, sizeof(bool) * ncolumns);
	*updated_at = runner->state->updated_at;
	return true;
}

static inline void
compute(Runner *runner, int parameter)
{
	NullableDatum *arg = &runner->call.args[parameter];

	if (runner->window == NULL)
		arg->value = ExecEvalExpr(runner->expressions[parameter], runner->econtext, &arg->isnull);
	else
		arg->value = WinGetFuncArgCurrent(
			runner->window, runner->call.op->parameters[parameter].position, &arg->isnull);
}

/* Evaluates an argument that comes no later than event_time.  Returns whether it is not NULL. */
static inline bool
fetch(Runner *runner, int parameter)
{
	if (parameter < 0)
		return false;
	if (runner->computed[parameter])
		compute(runner, parameter);
	return !runner->call.args[parameter].isnull;
}

/* Sets the event's time and applies expiry.  Returns false if it needs a time and has none. */
static inline bool
apply_clock(Runner *runner)
{
	OperatorCall *call = &runner->call;
	bool has_ttl = fetch(runner, runner->ttl);
	bool has_age = fetch(runner, runner->age);
	int64 ttl = runner->fixed_ttl;

	if (has_ttl)
		ttl = clock_positive_span(DatumGetIntervalP(call->args[runner->ttl].value), "ttl");
	if (unlikely(!fetch(runner, runner->time)))
	{
		if (runner->time < 0 && (has_ttl || has_age))
			refuse_without_time(runner,
								call->op->parameters[has_ttl ? runner->ttl : runner->age].name);
		call->now = call->exists ? call->updated_at : TIME_UNKNOWN;
		return !(runner->always_timed || has_ttl || has_age);
	}

	call->now = DatumGetTimestampTz(call->args[runner->time].value);
	if (unlikely(TIMESTAMP_NOT_FINITE(call->now)))
		clock_check_finite(call->now, "event_time");
	if (call->exists && call->updated_at != TIME_UNKNOWN)
	{
		call->now = clock_effective_time(call->updated_at, call->now);
		call->exists = !clock_expired(call->updated_at, ttl, call->now);
	}
	return true;
}

static pg_noinline NullableDatum
skip_event(const Operator *op, int null_parameter)
{
	if (skip_is_first())
		skip_warn(op, skip_null_reason(op, null_parameter), NULL, NULL);
	return skip_result(op);
}

static inline NullableDatum
apply_event(Runner *runner)
{
	OperatorCall *call = &runner->call;
	const Operator *op = call->op;
	OperatorOutcome outcome;

	if (runner->condition >= 0 &&
		!(fetch(runner, runner->condition) && operator_flag(call, runner->condition)))
		return operator_null();

	call->exists = runner->state->exists;
	call->updated_at = runner->state->updated_at;
	if (runner->is_timed && !apply_clock(runner))
		return skip_event(op, runner->time);

	for (int i = 0; i < runner->nlater; i++)
	{
		if (operator_needs(call, runner->later[i]))
			compute(runner, runner->later[i]);
	}

	outcome = op->step(call);
	if (likely(outcome == OUTCOME_UPDATED))
	{
		runner->state->updated_at = call->now;
		keep_state(runner);
	}
	else if (outcome == OUTCOME_SKIPPED)
		return skip_event(op, call->null_parameter);
	return call->result;
}

Datum
runner_step(Runner *runner, bool *isnull)
{
	NullableDatum result;

	for (int i = 0; i < runner->nplain; i++)
	{
		NullableDatum *arg = &runner->call.args[runner->plain[i].parameter];

		arg->value =
			slot_getattr(runner->econtext->ecxt_scantuple, runner->plain[i].attno, &arg->isnull);
	}
	result = apply_event(runner);
	*isnull = result.isnull;
	return result.value;
}
