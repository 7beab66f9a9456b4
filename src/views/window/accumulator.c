/*
 * accumulator.c
 *		Running an aggregate through its own support functions.
 *
 * The functions are called as the server calls them for a window, and on the same rows in the same
 * order.  So the results are the server's, to the last bit of a float.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "views/window/seal.h"

#include "common/compat.h"
#include "views/window/accumulator.h"
#include "views/window/codec.h"

/* An aggregate's support functions: its moving ones, where the frame slides and it has them. */
typedef struct Support
{
	Oid inputs[FUNC_MAX_ARGS];
	int ninputs;
	Oid type; /* of its state */
	Oid forward;
	Oid inverse;
	Oid final;
	bool final_has_extra;
	bool final_only_reads;
	Oid serialize;
	Oid deserialize;
	Oid combine;
	char *initial;
} Support;

struct Accumulator
{
	ExprState *filter;
	List *arguments; /* of ExprState */
	FunctionCallInfo forward;
	FunctionCallInfo inverse; /* this and the next four may be NULL */
	FunctionCallInfo final;
	FunctionCallInfo serialize;
	FunctionCallInfo deserialize;
	FunctionCallInfo combine;
	Codec *codec;	  /* NULL unless the state is saved */
	List *sealed_for; /* NIL unless it is serialized for that */
	NullableDatum initial;
	int16 length;
	bool by_value;

	WindowAggState *caller; /* where the functions look for the state's memory context */
	MemoryContext scratch;	/* for one row, since any number can enter a frame at once */
	NullableDatum state;
	int64 count; /* of the rows in it */
};

static Support
find_support(const WindowFunc *function, bool sliding)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function->winfnoid));
	Form_pg_aggregate row;
	Support support = {0};
	ListCell *cell;
	Datum initial;
	bool moving;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", function->winfnoid);
	row = (Form_pg_aggregate) GETSTRUCT(tuple);
	moving = OidIsValid(row->aggminvtransfn) && row->aggmfinalmodify == AGGMODIFY_READ_ONLY &&
			 (sliding || row->aggfinalmodify != AGGMODIFY_READ_ONLY);
	foreach(cell, function->args)
		support.inputs[support.ninputs++] = exprType(lfirst(cell));
	support.type = resolve_aggregate_transtype(function->winfnoid,
											   moving ? row->aggmtranstype : row->aggtranstype,
											   support.inputs, support.ninputs);
	support.forward = moving ? row->aggmtransfn : row->aggtransfn;
	support.inverse = moving ? row->aggminvtransfn : InvalidOid;
	support.final = moving ? row->aggmfinalfn : row->aggfinalfn;
	support.final_has_extra = moving ? row->aggmfinalextra : row->aggfinalextra;
	support.final_only_reads = moving || row->aggfinalmodify == AGGMODIFY_READ_ONLY;
	support.serialize = moving ? InvalidOid : row->aggserialfn;
	support.deserialize = row->aggdeserialfn;
	support.combine = row->aggcombinefn;
	initial = SysCacheGetAttr(AGGFNOID, tuple,
							  moving ? Anum_pg_aggregate_aggminitval : Anum_pg_aggregate_agginitval,
							  &isnull);
	support.initial = isnull ? NULL : TextDatumGetCString(initial);
	ReleaseSysCache(tuple);
	return support;
}

static bool
has_floats(Oid type)
{
	Oid element = get_base_element_type(type);

	type = getBaseType(OidIsValid(element) ? element : type);
	return type == FLOAT4OID || type == FLOAT8OID;
}

/*
 * Does the result depend only on the frame's rows?  An inverse function on floats leaves traces of
 * all the rows that have passed through.  The server's own aggregates have none.
 */
bool
accumulator_is_possible(const WindowFunc *function, bool sliding)
{
	Support support = find_support(function, sliding);
	bool inexact = has_floats(support.type);

	for (int i = 0; i < support.ninputs; i++)
		inexact |= has_floats(support.inputs[i]);
	return support.final_only_reads &&
		   !(inexact && OidIsValid(support.inverse) && function->winfnoid >= FirstNormalObjectId);
}

/* A serializer may send the aggregate's inputs as they are, which suits only the simple types. */
static bool
can_save(const Support *support)
{
	if (support->type != INTERNALOID)
		return codec_exists(support->type);
	for (int i = 0; i < support->ninputs; i++)
	{
		Oid type = support->inputs[i];

		if (support->final_has_extra &&
			(type >= FirstGenbkiObjectId || !codec_exists(type) || !codec_is_binary(type)))
			return false;
	}
	return OidIsValid(support->serialize) && OidIsValid(support->deserialize) &&
		   OidIsValid(support->combine);
}

/* Can the aggregate's state over a running frame be saved? */
bool
accumulator_can_save(const WindowFunc *function)
{
	Support support = find_support(function, false);

	return can_save(&support);
}

static List *
sealed_objects(const WindowFunc *function, const Support *support)
{
	List *objects = list_make2_oid(function->winfnoid, support->deserialize);

	for (int i = 0; i < support->ninputs; i++)
		objects = lappend_oid(objects, support->inputs[i]);
	return objects;
}

/*
 * A number that changes when its saved states can no longer be loaded.  They may mean something
 * else to another version of the server, and a seal holds only in the cluster that made it.
 */
uint64
accumulator_format(const WindowFunc *function)
{
	Support support = find_support(function, false);
	uint64 format = PG_VERSION_NUM / 10000;

	if (support.type == INTERNALOID)
		format += seal_identity(sealed_objects(function, &support));
	return format;
}

/* Returns NULL if there is no such function.  The arguments start out as NULL. */
static FunctionCallInfo
prepare_call(const Accumulator *accumulator, const Expr *expression)
{
	const FuncExpr *function = (const FuncExpr *) expression;
	FunctionCallInfo call;
	FmgrInfo *info;

	if (function == NULL)
		return NULL;
	info = palloc(sizeof(FmgrInfo));
	fmgr_info(function->funcid, info);
	fmgr_info_set_expr((Node *) function, info);
	call = palloc0(SizeForFunctionCallInfo(list_length(function->args)));
	InitFunctionCallInfoData(*call, info, list_length(function->args), function->inputcollid,
							 (Node *) accumulator->caller, NULL);
	for (int i = 0; i < call->nargs; i++)
		call->args[i].isnull = true;
	return call;
}

static void
prepare_calls(Accumulator *accumulator, const WindowFunc *function, Support *support)
{
	Expr *forward;
	Expr *inverse = NULL;
	Expr *final = NULL;

	build_aggregate_transfn_expr(support->inputs, support->ninputs, 0, false, support->type,
								 function->inputcollid, support->forward, support->inverse,
								 &forward, &inverse);
	if (OidIsValid(support->final))
		build_aggregate_finalfn_expr(
			support->inputs, support->final_has_extra ? support->ninputs + 1 : 1, support->type,
			function->wintype, function->inputcollid, support->final, &final);
	accumulator->forward = prepare_call(accumulator, forward);
	accumulator->inverse = prepare_call(accumulator, inverse);
	accumulator->final = prepare_call(accumulator, final);
}

static void
prepare_saving(Accumulator *accumulator, const WindowFunc *function, Support *support)
{
	Expr *serialize = NULL;
	Expr *deserialize = NULL;
	Expr *combine = NULL;

	if (support->type == INTERNALOID)
	{
		build_aggregate_serialfn_expr(support->serialize, &serialize);
		build_aggregate_deserialfn_expr(support->deserialize, &deserialize);
		build_aggregate_transfn_expr(&support->type, 1, 0, false, support->type,
									 function->inputcollid, support->combine, InvalidOid, &combine,
									 NULL);
		accumulator->sealed_for = sealed_objects(function, support);
	}
	accumulator->serialize = prepare_call(accumulator, serialize);
	accumulator->deserialize = prepare_call(accumulator, deserialize);
	accumulator->combine = prepare_call(accumulator, combine);
	accumulator->codec = codec_create(serialize != NULL ? BYTEAOID : support->type);
}

/* Call accumulator_reset next. */
Accumulator *
accumulator_create(const WindowFunc *function, bool sliding, ExprContext *econtext)
{
	Accumulator *accumulator = palloc0(sizeof(Accumulator));
	Support support = find_support(function, sliding);

	accumulator->caller = makeNode(WindowAggState);
	accumulator->caller->ss.ps.ps_ExprContext = econtext;
	accumulator->caller->curaggcontext = AllocSetContextCreate(
		CurrentMemoryContext, "stream_state aggregate", ALLOCSET_DEFAULT_SIZES);
	accumulator->scratch = AllocSetContextCreate(CurrentMemoryContext, "stream_state aggregate row",
												 ALLOCSET_DEFAULT_SIZES);
	accumulator->filter = ExecInitExpr(expression_planner(function->aggfilter), NULL);
	accumulator->arguments =
		ExecInitExprList((List *) expression_planner((Expr *) function->args), NULL);
	prepare_calls(accumulator, function, &support);
	if (!sliding && can_save(&support))
		prepare_saving(accumulator, function, &support);

	get_typlenbyval(support.type, &accumulator->length, &accumulator->by_value);
	accumulator->initial.isnull = support.initial == NULL;
	if (support.initial != NULL)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(support.type, &input, &parameter);
		accumulator->initial.value = OidInputFunctionCall(input, support.initial, parameter, -1);
	}
	return accumulator;
}

/* Moves a new state into the state's memory, unless it is there, and frees the old one. */
static void
set_state(Accumulator *accumulator, Datum value, bool isnull)
{
	MemoryContext context = accumulator->caller->curaggcontext;
	NullableDatum old = accumulator->state;

	accumulator->state = (NullableDatum){value, isnull};
	if (accumulator->by_value || (!isnull && !old.isnull && value == old.value))
		return;
	if (!isnull && !(DatumIsReadWriteExpandedObject(value, false, accumulator->length) &&
					 MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == context))
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		accumulator->state.value = datumCopy(value, false, accumulator->length);
		MemoryContextSwitchTo(previous);
	}
	if (DatumIsReadWriteExpandedObject(old.value, old.isnull, accumulator->length))
		DeleteExpandedObject(old.value);
	else if (!old.isnull)
		pfree(DatumGetPointer(old.value));
}

void
accumulator_reset(Accumulator *accumulator)
{
	MemoryContextReset(accumulator->caller->curaggcontext);
	accumulator->state.isnull = true;
	accumulator->count = 0;
	set_state(accumulator, accumulator->initial.value, accumulator->initial.isnull);
}

/* Sets a transition function's arguments.  Returns false if the aggregate ignores the row. */
static bool
takes_row(Accumulator *accumulator, FunctionCallInfo call, ExprContext *row)
{
	bool any_null = false;
	ListCell *cell;

	if (accumulator->filter != NULL &&
		(!DatumGetBool(ExecEvalExpr(accumulator->filter, row, &any_null)) || any_null))
		return false;
	call->args[0] = accumulator->state;
	foreach(cell, accumulator->arguments)
	{
		NullableDatum *argument = &call->args[foreach_current_index(cell) + 1];

		argument->value = ExecEvalExpr(lfirst(cell), row, &argument->isnull);
		any_null |= argument->isnull;
	}
	return !(any_null && call->flinfo->fn_strict);
}

static void
transition(Accumulator *accumulator, FunctionCallInfo call)
{
	Datum result;

	call->isnull = false;
	result = FunctionCallInvoke(call);
	set_state(accumulator, result, call->isnull);
}

static MemoryContext
enter_scratch(const Accumulator *accumulator)
{
	MemoryContextReset(accumulator->scratch);
	return MemoryContextSwitchTo(accumulator->scratch);
}

/*
 * Adds the row that "row" is focused on.  Only an aggregate with no initial state is sure to take
 * an argument of its state's type.
 */
void
accumulator_add(Accumulator *accumulator, ExprContext *row)
{
	FunctionCallInfo call = accumulator->forward;
	MemoryContext previous = enter_scratch(accumulator);

	if (takes_row(accumulator, call, row))
	{
		if (!call->flinfo->fn_strict || !accumulator->state.isnull)
			transition(accumulator, call);
		else if (accumulator->count == 0 && accumulator->initial.isnull)
			set_state(accumulator, call->args[1].value, false);
		accumulator->count++;
	}
	MemoryContextSwitchTo(previous);
}

static bool
take_out(Accumulator *accumulator)
{
	if (--accumulator->count == 0 || accumulator->state.isnull)
		return false;
	transition(accumulator, accumulator->inverse);
	return !accumulator->state.isnull;
}

/* Takes out the oldest row.  If this returns false it could not, and the state must be reset. */
bool
accumulator_remove(Accumulator *accumulator, ExprContext *row)
{
	MemoryContext previous = enter_scratch(accumulator);
	bool removed = accumulator->inverse != NULL &&
				   (!takes_row(accumulator, accumulator->inverse, row) || take_out(accumulator));

	MemoryContextSwitchTo(previous);
	return removed;
}

/* The result lasts until the state changes.  Call this and all below in a short-lived context. */
Datum
accumulator_result(Accumulator *accumulator, bool *isnull)
{
	FunctionCallInfo call = accumulator->final;
	Datum result;

	*isnull = accumulator->state.isnull;
	result = MakeExpandedObjectReadOnly(accumulator->state.value, *isnull, accumulator->length);
	if (call == NULL)
		return result;
	if (call->flinfo->fn_strict && (*isnull || call->nargs > 1))
	{
		*isnull = true;
		return (Datum) 0;
	}
	call->args[0] = (NullableDatum){result, *isnull};
	call->isnull = false;
	result = FunctionCallInvoke(call);
	*isnull = call->isnull;
	return result;
}

/* Serializes or deserializes a state, unless "call" is NULL. */
static NullableDatum
convert(FunctionCallInfo call, NullableDatum state)
{
	if (call == NULL || state.isnull)
		return state;
	call->args[0] = state;
	call->isnull = false;
	state.value = codec_call(call);
	state.isnull = call->isnull;
	return state;
}

void
accumulator_save(Accumulator *accumulator, StringInfo out)
{
	NullableDatum state = convert(accumulator->serialize, accumulator->state);

	codec_write_number(out, accumulator->count > 0);
	codec_write(accumulator->codec, out, state.value, state.isnull);
	if (accumulator->sealed_for != NIL && !state.isnull)
		seal_write(accumulator->sealed_for, DatumGetByteaPP(state.value), out);
}

/*
 * Call accumulator_reset first.  A deserialized state is fit only to be combined into another: that
 * of a variance, for one, would stop summing squares.  So it is combined into the empty one.
 */
void
accumulator_load(Accumulator *accumulator, StringInfo in)
{
	FunctionCallInfo combine = accumulator->combine;
	NullableDatum state;

	accumulator->count = (int64) codec_read_number(in, 1);
	state.value = codec_read(accumulator->codec, in, &state.isnull);
	if (combine == NULL || state.isnull)
		set_state(accumulator, state.value, state.isnull);
	else
	{
		MemoryContext previous = MemoryContextSwitchTo(accumulator->caller->curaggcontext);

		seal_check(accumulator->sealed_for, DatumGetByteaPP(state.value), in);
		combine->args[0] = accumulator->state;
		combine->args[1] = convert(accumulator->deserialize, state);
		MemoryContextSwitchTo(previous);
		transition(accumulator, combine);
	}
}
