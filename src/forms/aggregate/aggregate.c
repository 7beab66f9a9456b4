/*
 * aggregate.c
 *		The aggregate form: the last state of each group.
 *
 * An aggregate has one runner, whose arguments read a virtual slot that each row's values are put
 * into, and a RunnerState for each group.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "common/convert.h"
#include "forms/aggregate/aggregate.h"
#include "forms/aggregate/step.h"
#include "forms/runner.h"
#include "operators/builtin.h"
#include "operators/transition.h"

PG_FUNCTION_INFO_V1(aggregate_state_transform);
PG_FUNCTION_INFO_V1(aggregate_union_memo);
PG_FUNCTION_INFO_V1(aggregate_last_value);
PG_FUNCTION_INFO_V1(aggregate_transition);
PG_FUNCTION_INFO_V1(aggregate_periods);

typedef struct Aggregate
{
	Runner *runner;
	TupleTableSlot *slot;
} Aggregate;

typedef struct GroupFold
{
	Runner *runner;
	RunnerState *state;
	MemoryContext context;
	List *periods; /* transition_agg's, oldest first */
} GroupFold;

/*
 * A stretch of time with one debounced value, which lasts until the next begins.  The value of the
 * last period is not filled in, because it is in the operator's state and may still change.
 */
typedef struct Period
{
	TimestampTz start;
	NullableDatum value;
} Period;

static Aggregate *
make_aggregate(const CallSite *site, List *columns)
{
	Aggregate *aggregate = palloc(sizeof(Aggregate));
	ExprContext *econtext = CreateStandaloneExprContext();

	aggregate->slot = MakeSingleTupleTableSlot(ExecTypeFromExprList(columns), &TTSOpsVirtual);
	ExecStoreAllNullTuple(aggregate->slot);
	econtext->ecxt_scantuple = aggregate->slot;
	aggregate->runner = runner_create_at(site, NULL, econtext);
	return aggregate;
}

/* The Var for an argument of the transition function. */
static Expr *
argument_column(FunctionCallInfo fcinfo, int argno)
{
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, argno);

	return (Expr *) makeVar(1, (AttrNumber) argno, type, -1, get_typcollation(type), 0);
}

/* Makes the runner of an aggregate whose arguments are the first few of the window form's. */
static pg_noinline void
prepare_plain(FunctionCallInfo fcinfo, const Operator *op)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	CallSite site = {.op = op, .collation = PG_GET_COLLATION()};
	List *columns = NIL;

	for (int argno = 1; argno < PG_NARGS(); argno++)
		columns = lappend(columns, argument_column(fcinfo, argno));
	for (int i = 0; i < op->nparameters; i++)
	{
		if (op->parameters[i].position < list_length(columns))
			site.args[i] = list_nth(columns, op->parameters[i].position);
		else if (op->parameters[i].role == ROLE_CONDITION)
			site.args[i] = (Expr *) makeBoolConst(true, false);
	}
	fcinfo->flinfo->fn_extra = make_aggregate(&site, columns);
	MemoryContextSwitchTo(caller);
}

/* Converts new_value to the type of "initial".  The converter is the call's workspace. */
static NullableDatum
convert_step(OperatorCall *call, int parameter)
{
	if (parameter == call->op->value_parameter)
		return call->args[parameter];
	return convert_value(call->workspace, call->args[parameter]);
}

static Converter *
step_converter(const Node *new_value, Oid state_type)
{
	static const char hint[] = "Cast the initial value to %s, and write current() with that type.";
	Oid step_type = exprType(new_value);

	/* A bare literal became text in state_step, which cannot see the state's type. */
	if (step_type == TEXTOID && IsA(new_value, Const) &&
		TypeCategory(state_type) != TYPCATEGORY_STRING)
		return convert_for_assignment(step_type, state_type, -1);
	if (step_type != state_type &&
		(step_type == RECORDOID ||
		 !can_coerce_type(1, &step_type, &state_type, COERCION_ASSIGNMENT)))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("state_step gives type %s, but the state has type %s",
							   format_type_be(step_type), format_type_be(state_type)),
						errhint("Cast new_value to %s.", format_type_be(state_type))));
	return convert_without_loss(step_type, state_type, hint, step_type);
}

static pg_noinline void
prepare_stepped(FunctionCallInfo fcinfo)
{
	MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	Aggref *aggref = AggGetAggref(fcinfo);
	CallSite site = {.collation = PG_GET_COLLATION()};
	Expr *initial = argument_column(fcinfo, 1);
	Aggregate *aggregate;
	Converter *converter;
	List *args;
	List *inputs;

	if (aggref == NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("state_transform_agg cannot be used with OVER"),
						errhint("Use state_transform(initial, new_value) OVER (...).")));
	step_open(aggref, &args, &inputs);
	converter = step_converter(linitial(args), exprType((Node *) initial));
	site_read(&site, &state_transform_operator, lcons(initial, args), false);
	aggregate = make_aggregate(&site, lcons(initial, inputs));
	if (converter != NULL)
	{
		runner_call(aggregate->runner)->workspace = converter;
		runner_call(aggregate->runner)->convert = convert_step;
	}
	fcinfo->flinfo->fn_extra = aggregate;
	MemoryContextSwitchTo(caller);
}

static pg_noinline GroupFold *
make_group(FunctionCallInfo fcinfo, Runner *runner)
{
	MemoryContext context;
	GroupFold *group;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "transition function called outside an aggregate");
	group = MemoryContextAllocZero(context, sizeof(GroupFold));
	group->runner = runner;
	group->state = runner_new_state(runner, context);
	group->context = context;
	return group;
}

/* Applies the row whose first "nargs" columns are the transition function's own arguments. */
static inline GroupFold *
advance(FunctionCallInfo fcinfo, int nargs, NullableDatum *output)
{
	Aggregate *aggregate = fcinfo->flinfo->fn_extra;
	GroupFold *group = PG_ARGISNULL(0) ? make_group(fcinfo, aggregate->runner) :
										 (GroupFold *) PG_GETARG_POINTER(0);

	for (int i = 0; i < nargs; i++)
	{
		aggregate->slot->tts_values[i] = PG_GETARG_DATUM(i + 1);
		aggregate->slot->tts_isnull[i] = PG_ARGISNULL(i + 1);
	}
	runner_use_state(aggregate->runner, group->state);
	output->value = runner_step(aggregate->runner, &output->isnull);
	return group;
}

Datum
aggregate_state_transform(PG_FUNCTION_ARGS)
{
	const int first = STEP_FIRST_INPUT - 1;
	TupleTableSlot *slot;
	NullableDatum output;

	if (unlikely(fcinfo->flinfo->fn_extra == NULL))
		prepare_stepped(fcinfo);
	slot = ((Aggregate *) fcinfo->flinfo->fn_extra)->slot;
	step_unpack(PG_GETARG_DATUM(2), slot->tts_values + first, slot->tts_isnull + first,
				slot->tts_nvalid - first);
	PG_RETURN_POINTER(advance(fcinfo, first, &output));
}

Datum
aggregate_union_memo(PG_FUNCTION_ARGS)
{
	NullableDatum output;

	if (unlikely(fcinfo->flinfo->fn_extra == NULL))
		prepare_plain(fcinfo, &union_memo_operator);
	PG_RETURN_POINTER(advance(fcinfo, PG_NARGS() - 1, &output));
}

/* The final function that gives the state's value. */
Datum
aggregate_last_value(PG_FUNCTION_ARGS)
{
	GroupFold *group = PG_ARGISNULL(0) ? NULL : (GroupFold *) PG_GETARG_POINTER(0);
	Datum values[OPERATOR_MAX_COLUMNS];
	bool isnull[OPERATOR_MAX_COLUMNS];
	TimestampTz updated_at;
	int16 typlen;
	bool by_value;

	if (group == NULL)
		PG_RETURN_NULL();
	runner_use_state(group->runner, group->state);
	if (!runner_save(group->runner, values, isnull, &updated_at) || isnull[0])
		PG_RETURN_NULL();
	get_typlenbyval(get_fn_expr_rettype(fcinfo->flinfo), &typlen, &by_value);
	return datumCopy(values[0], by_value, typlen);
}

/* Ends the group's last period, if it has one, and begins another. */
static void
begin_period(GroupFold *group)
{
	NullableDatum previous;
	TimestampTz start = transition_period(runner_call(group->runner), NULL, &previous);
	MemoryContext caller = MemoryContextSwitchTo(group->context);
	Period *period = palloc0(sizeof(Period));

	if (group->periods != NIL)
	{
		if (!previous.isnull)
			previous.value = datumCopy(previous.value, false, -1);
		((Period *) llast(group->periods))->value = previous;
	}
	period->start = start;
	group->periods = lappend(group->periods, period);
	MemoryContextSwitchTo(caller);
}

Datum
aggregate_transition(PG_FUNCTION_ARGS)
{
	NullableDatum began;
	GroupFold *group;

	if (unlikely(fcinfo->flinfo->fn_extra == NULL))
		prepare_plain(fcinfo, &transition_period_operator);
	group = advance(fcinfo, PG_NARGS() - 1, &began);
	if (!began.isnull && (DatumGetBool(began.value) || group->periods == NIL))
		begin_period(group);
	PG_RETURN_POINTER(group);
}

/* The row (value, during).  "next" is NULL for the last period. */
static Datum
period_row(TupleDesc desc, NullableDatum value, const Period *period, const Period *next)
{
	TypeCacheEntry *range_type = lookup_type_cache(TSTZRANGEOID, TYPECACHE_RANGE_INFO);
	RangeBound lower = {
		.val = TimestampTzGetDatum(period->start), .inclusive = true, .lower = true};
	RangeBound upper = {.val = next ? TimestampTzGetDatum(next->start) : 0, .infinite = !next};
	Datum values[] = {value.value, PointerGetDatum(compat_make_range(range_type, &lower, &upper))};
	bool isnull[] = {value.isnull, false};

	return HeapTupleGetDatum(heap_form_tuple(desc, values, isnull));
}

/* transition_agg's final function. */
Datum
aggregate_periods(PG_FUNCTION_ARGS)
{
	GroupFold *group = PG_ARGISNULL(0) ? NULL : (GroupFold *) PG_GETARG_POINTER(0);
	Oid row_type = get_element_type(get_fn_expr_rettype(fcinfo->flinfo));
	TupleDesc desc;
	Datum *rows;
	int count;

	if (group == NULL || group->periods == NIL)
		PG_RETURN_NULL();
	desc = operator_result_desc(row_type, (const Oid[]){TEXTOID, TSTZRANGEOID}, 2);
	count = list_length(group->periods);
	rows = palloc(sizeof(Datum) * count);
	runner_use_state(group->runner, group->state);

	for (int i = 0; i < count; i++)
	{
		const Period *period = list_nth(group->periods, i);
		const Period *next = i + 1 < count ? list_nth(group->periods, i + 1) : NULL;
		NullableDatum value = period->value;

		if (next == NULL)
			transition_period(runner_call(group->runner), &value, NULL);
		rows[i] = period_row(desc, value, period, next);
	}
	PG_RETURN_ARRAYTYPE_P(construct_array(rows, count, row_type, -1, false, TYPALIGN_DOUBLE));
}
