/*
 * resume.c
 *		Window functions that can go on from where they stopped.
 *
 * Each call has a frame: for lag and lead that is one row, and for the operators and the ranks the
 * current one.  It also has one of the methods below.  A method either keeps a state, which stands
 * for all rows up to the frame's end, or keeps none and works from the rows of the frame.
 *
 * An argument is evaluated only for the rows for which the view evaluates it, since it may fail for
 * others.  So lag keeps the columns that its argument reads, and not the argument's value.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "forms/runner.h"
#include "forms/window/window.h"
#include "views/window/accumulator.h"
#include "views/window/codec.h"
#include "views/window/resume.h"

struct Resumer
{
	const Call *call;
	Rows *rows;
	Frame frame;
	int64 count; /* of the rows or peer groups so far, where the method has a use for that */

	/* The rows that the state or the accumulator stands for, as in a Frame. */
	int64 head;
	int64 tail;

	/* For a rank. */
	int64 group;
	int64 rank;

	/* For an operator. */
	Runner *runner;
	List *codecs;

	/* For an aggregate. */
	Accumulator *accumulator;

	/* For a function that picks a row. */
	ExprState *argument;
	ExprState *otherwise;
	NullableDatum picked;
	Codec *codec;
	int16 length;
	bool by_value;
};

/* Only "step" is required.  A method without "save" and "load" keeps no state. */
typedef struct Method
{
	void (*begin)(Resumer *resumer);
	void (*reset)(Resumer *resumer);
	Datum (*step)(Resumer *resumer, bool *isnull);
	void (*save)(Resumer *resumer, StringInfo out);
	void (*load)(Resumer *resumer, StringInfo in);
} Method;

/* A state is saved only between peer groups, so the count is all that a rank needs. */
static Datum
step_rank(Resumer *resumer, bool *isnull)
{
	Oid function = resumer->call->function->winfnoid;
	int64 group = rows_get(resumer->rows, resumer->rows->current)->group;
	bool is_new = function == F_ROW_NUMBER || group != resumer->group;

	if (is_new || function != F_DENSE_RANK_)
		resumer->count++;
	if (is_new)
		resumer->rank = resumer->count;
	resumer->group = group;
	*isnull = false;
	return Int64GetDatum(resumer->rank);
}

static void
save_count(Resumer *resumer, StringInfo out)
{
	codec_write_number(out, resumer->count);
}

static void
load_count(Resumer *resumer, StringInfo in)
{
	resumer->count = (int64) codec_read_number(in, PG_INT64_MAX / 2);
}

static void
begin_operator(Resumer *resumer)
{
	TupleDesc desc = resumer->call->state_desc;

	resumer->runner = runner_create(resumer->call->function, NULL, resumer->rows->econtext);
	for (int i = 0; i < desc->natts; i++)
		resumer->codecs = lappend(resumer->codecs, codec_create(TupleDescAttr(desc, i)->atttypid));
}

static void
reset_operator(Resumer *resumer)
{
	runner_reset(resumer->runner);
}

static Datum
step_operator(Resumer *resumer, bool *isnull)
{
	rows_focus(resumer->rows, resumer->rows->current);
	return runner_step(resumer->runner, isnull);
}

/* The time of the last update is written so that TIME_UNKNOWN takes one byte. */
static void
save_operator(Resumer *resumer, StringInfo out)
{
	Datum values[OPERATOR_MAX_COLUMNS];
	bool isnull[OPERATOR_MAX_COLUMNS];
	TimestampTz updated_at;
	bool exists = runner_save(resumer->runner, values, isnull, &updated_at);

	codec_write_number(out, exists);
	if (!exists)
		return;
	for (int i = 0; i < list_length(resumer->codecs); i++)
		codec_write(list_nth(resumer->codecs, i), out, values[i], isnull[i]);
	codec_write_number(out, updated_at ^ TIME_UNKNOWN);
}

static void
load_operator(Resumer *resumer, StringInfo in)
{
	Datum values[OPERATOR_MAX_COLUMNS];
	bool isnull[OPERATOR_MAX_COLUMNS];

	if (!codec_read_number(in, 1))
		return;
	for (int i = 0; i < list_length(resumer->codecs); i++)
		values[i] = codec_read(list_nth(resumer->codecs, i), in, &isnull[i]);
	runner_load(resumer->runner, values, isnull,
				(TimestampTz) codec_read_number(in, PG_UINT64_MAX) ^ TIME_UNKNOWN);
}

static void
begin_aggregate(Resumer *resumer)
{
	const Call *call = resumer->call;

	resumer->accumulator = accumulator_create(call->function, !frame_is_running(&call->frame),
											  resumer->rows->econtext);
}

static void
reset_aggregate(Resumer *resumer)
{
	accumulator_reset(resumer->accumulator);
}

/* Adds the rows that have entered the frame. */
static void
add_rows(Resumer *resumer)
{
	for (; resumer->tail < resumer->frame.tail; resumer->tail++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!frame_excludes(&resumer->frame, resumer->tail))
			accumulator_add(resumer->accumulator, rows_focus(resumer->rows, resumer->tail));
	}
}

static Datum
step_aggregate(Resumer *resumer, bool *isnull)
{
	add_rows(resumer);
	return resume_aggregate_result(resumer, isnull);
}

/* Takes out the rows that have left the frame, or returns false if that cannot be done. */
static bool
remove_rows(Resumer *resumer)
{
	const Frame *frame = &resumer->frame;

	if (frame->shape->exclusion != 0 || frame->head >= resumer->tail ||
		resumer->head < resumer->rows->first)
		return false;
	for (; resumer->head < frame->head; resumer->head++)
	{
		if (!accumulator_remove(resumer->accumulator, rows_focus(resumer->rows, resumer->head)))
			return false;
	}
	return true;
}

static Datum
step_aggregate_of_rows(Resumer *resumer, bool *isnull)
{
	if (!remove_rows(resumer))
	{
		accumulator_reset(resumer->accumulator);
		resumer->head = resumer->tail = resumer->frame.head;
	}
	return step_aggregate(resumer, isnull);
}

static void
save_aggregate(Resumer *resumer, StringInfo out)
{
	accumulator_save(resumer->accumulator, out);
}

static void
load_aggregate(Resumer *resumer, StringInfo in)
{
	accumulator_load(resumer->accumulator, in);
}

static void
begin_pick(Resumer *resumer)
{
	const WindowFunc *function = resumer->call->function;

	resumer->argument = ExecInitExpr(expression_planner(linitial(function->args)), NULL);
	if (list_length(function->args) > 2)
		resumer->otherwise = ExecInitExpr(expression_planner(lthird(function->args)), NULL);
}

static Datum
step_pick_of_rows(Resumer *resumer, bool *isnull)
{
	const Frame *frame = &resumer->frame;
	Rows *rows = resumer->rows;
	int64 nth = resumer->call->nth;
	int64 seen = 0;

	for (int64 i = 0; i < frame->tail - frame->head; i++)
	{
		int64 row = nth == NTH_LAST ? frame->tail - 1 - i : frame->head + i;

		if (!frame_excludes(frame, row) && ++seen >= nth)
			return ExecEvalExpr(resumer->argument, rows_focus(rows, row), isnull);
	}
	if (resumer->otherwise != NULL)
		return ExecEvalExpr(resumer->otherwise, rows_focus(rows, rows->current), isnull);
	*isnull = true;
	return (Datum) 0;
}

static void
begin_running_pick(Resumer *resumer)
{
	Oid type = resumer->call->function->wintype;

	begin_pick(resumer);
	resumer->codec = codec_create(type);
	resumer->picked.isnull = true;
	get_typlenbyval(type, &resumer->length, &resumer->by_value);
}

static void
set_picked(Resumer *resumer, Datum value, bool isnull)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(resumer));

	if (!resumer->picked.isnull && !resumer->by_value)
		pfree(DatumGetPointer(resumer->picked.value));
	resumer->picked.value =
		isnull ? (Datum) 0 : datumCopy(value, resumer->by_value, resumer->length);
	resumer->picked.isnull = isnull;
	MemoryContextSwitchTo(previous);
}

static void
reset_running_pick(Resumer *resumer)
{
	set_picked(resumer, (Datum) 0, true);
}

/* The count stops at the row that is wanted, so that later rows leave the state as it is. */
static Datum
step_running_pick(Resumer *resumer, bool *isnull)
{
	int64 nth = resumer->call->nth;
	int64 entered = resumer->frame.tail - resumer->tail;
	int64 wanted = nth == NTH_LAST ? entered : nth - resumer->count;

	if (wanted > 0 && wanted <= entered)
	{
		ExprContext *row = rows_focus(resumer->rows, resumer->tail + wanted - 1);
		Datum value = ExecEvalExpr(resumer->argument, row, isnull);

		set_picked(resumer, value, *isnull);
	}
	resumer->count = Min(resumer->count + entered, nth);
	resumer->tail = resumer->frame.tail;
	*isnull = resumer->picked.isnull;
	return resumer->picked.value;
}

static void
save_running_pick(Resumer *resumer, StringInfo out)
{
	save_count(resumer, out);
	codec_write(resumer->codec, out, resumer->picked.value, resumer->picked.isnull);
}

static void
load_running_pick(Resumer *resumer, StringInfo in)
{
	Datum value;
	bool isnull;

	load_count(resumer, in);
	value = codec_read(resumer->codec, in, &isnull);
	set_picked(resumer, value, isnull);
}

static const Method methods[] = {
	[METHOD_RANK] = {NULL, NULL, step_rank, save_count, load_count},
	[METHOD_OPERATOR] = {begin_operator, reset_operator, step_operator, save_operator,
						 load_operator},
	[METHOD_RUNNING_AGGREGATE] = {begin_aggregate, reset_aggregate, step_aggregate, save_aggregate,
								  load_aggregate},
	[METHOD_RUNNING_PICK] = {begin_running_pick, reset_running_pick, step_running_pick,
							 save_running_pick, load_running_pick},
	[METHOD_AGGREGATE_OF_ROWS] = {begin_aggregate, reset_aggregate, step_aggregate_of_rows},
	[METHOD_PICK_OF_ROWS] = {begin_pick, NULL, step_pick_of_rows},
};

/* Reads the second argument, which is 1 if left out.  Returns false unless it is a constant. */
static bool
read_offset(const WindowFunc *function, int64 *offset)
{
	const Const *argument;

	*offset = 1;
	if (list_length(function->args) < 2)
		return true;
	argument = (Const *) eval_const_expressions(NULL, lsecond(function->args));
	if (!IsA(argument, Const) || argument->constisnull)
		return false;
	*offset = DatumGetInt32(argument->constvalue);
	return true;
}

static bool
describe_shift(Call *call, int direction)
{
	int64 offset;

	if (!read_offset(call->function, &offset))
		return false;
	call->method = METHOD_PICK_OF_ROWS;
	call->frame = frame_of_row(direction * offset);
	call->nth = 1;
	return true;
}

static bool
describe_pick(Call *call, const WindowClause *window)
{
	if (!frame_describe(&call->frame, window) || !read_offset(call->function, &call->nth) ||
		call->nth < 1)
		return false;
	if (call->function->winfnoid == F_LAST_VALUE)
		call->nth = NTH_LAST;
	call->method = frame_is_running(&call->frame) ? METHOD_RUNNING_PICK : METHOD_PICK_OF_ROWS;
	return call->method == METHOD_PICK_OF_ROWS || codec_exists(call->function->wintype);
}

static bool
describe_aggregate(Call *call, const WindowClause *window)
{
	if (!frame_describe(&call->frame, window))
		return false;
	call->method = frame_is_running(&call->frame) && accumulator_can_save(call->function) ?
					   METHOD_RUNNING_AGGREGATE :
					   METHOD_AGGREGATE_OF_ROWS;
	if (call->method == METHOD_RUNNING_AGGREGATE)
		call->format = accumulator_format(call->function);
	return accumulator_is_possible(call->function, !frame_is_running(&call->frame));
}

/* Filling in the default arguments is a good part of the cost of an append, so it is done once. */
static bool
describe_operator(Call *call)
{
	call->function = (WindowFunc *) expression_planner((Expr *) call->function);
	call->method = METHOD_OPERATOR;
	call->state_desc = runner_state_desc(call->function);
	for (int i = 0; i < call->state_desc->natts; i++)
	{
		if (!codec_exists(TupleDescAttr(call->state_desc, i)->atttypid))
			return false;
	}
	return true;
}

static bool
describe(Call *call, const WindowClause *window)
{
	switch (call->function->winfnoid)
	{
		case F_ROW_NUMBER:
		case F_RANK_:
		case F_DENSE_RANK_:
			call->method = METHOD_RANK;
			return true;
		case F_LAG_ANYELEMENT:
		case F_LAG_ANYELEMENT_INT4:
		case F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return describe_shift(call, -1);
		case F_LEAD_ANYELEMENT:
		case F_LEAD_ANYELEMENT_INT4:
		case F_LEAD_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE:
			return describe_shift(call, 1);
		case F_FIRST_VALUE:
		case F_LAST_VALUE:
		case F_NTH_VALUE:
			return describe_pick(call, window);
		default:
			if (call->function->winagg)
				return describe_aggregate(call, window);
			return window_operator(call->function->winfnoid) != NULL && describe_operator(call);
	}
}

/* How a function can resume, or NULL if it needs all of a key's rows at once. */
Call *
resume_describe(WindowFunc *function, const WindowClause *window)
{
	Call *call = palloc(sizeof(Call));

	*call = (Call){.function = function, .frame = frame_of_row(0)};
	return describe(call, window) ? call : NULL;
}

/* The same for an aggregate of a GROUP BY, which runs as one over a frame of all rows so far. */
Call *
resume_describe_group(const Aggref *aggregate)
{
	WindowClause window = {.frameOptions = FRAMEOPTION_ROWS |
										   FRAMEOPTION_START_UNBOUNDED_PRECEDING |
										   FRAMEOPTION_END_CURRENT_ROW};
	WindowFunc *function = makeNode(WindowFunc);
	Call *call;

	if (aggregate->aggkind != AGGKIND_NORMAL || aggregate->aggorder != NIL ||
		aggregate->aggdistinct != NIL || aggregate->aggvariadic)
		return NULL;
	function->winfnoid = aggregate->aggfnoid;
	function->wintype = aggregate->aggtype;
	function->wincollid = aggregate->aggcollid;
	function->inputcollid = aggregate->inputcollid;
	function->args = get_tlist_exprs(aggregate->args, false);
	function->aggfilter = aggregate->aggfilter;
	function->winagg = true;
	call = resume_describe(function, &window);
	return call != NULL && call->method == METHOD_RUNNING_AGGREGATE ? call : NULL;
}

bool
resume_has_state(const Call *call)
{
	return methods[call->method].save != NULL;
}

/* The Vars that the function may read from rows that have already had their results. */
List *
resume_earlier_columns(const Call *call)
{
	const WindowFunc *function = call->function;
	const FrameShape *frame = &call->frame;

	if (resume_has_state(call) ? frame->end.offset >= 0 :
								 !frame_is_running(frame) && frame->start.offset >= 0)
		return NIL;
	return pull_var_clause(function->winagg ?
							   (Node *) list_make2(function->args, function->aggfilter) :
							   linitial(function->args),
						   0);
}

/* Call resume_reset next. */
Resumer *
resume_create(const Call *call, Rows *rows)
{
	Resumer *resumer = palloc0(sizeof(Resumer));
	Oid function = call->function->winfnoid;

	if (compat_function_aclcheck(function, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
	resumer->call = call;
	resumer->rows = rows;
	frame_begin(&resumer->frame, &call->frame, rows);
	if (methods[call->method].begin != NULL)
		methods[call->method].begin(resumer);
	return resumer;
}

/* Starts a key, whose rows have been reset too. */
void
resume_reset(Resumer *resumer)
{
	resumer->frame.head = resumer->frame.tail = resumer->head = resumer->tail = resumer->count = 0;
	resumer->group = -1;
	if (methods[resumer->call->method].reset != NULL)
		methods[resumer->call->method].reset(resumer);
}

/* Has every row been added that the result for this one depends on? */
bool
resume_is_ready(Resumer *resumer, int64 row)
{
	return frame_is_complete(&resumer->frame, row);
}

/*
 * The result for the current row.  Unless it is "wanted", it may come out as NULL.  Call this in a
 * memory context that lasts for that row.
 */
Datum
resume_step(Resumer *resumer, bool wanted, bool *isnull)
{
	frame_advance(&resumer->frame);
	*isnull = true;
	if (!wanted && resumer->call->method == METHOD_RUNNING_AGGREGATE)
		add_rows(resumer);
	else if (wanted || resume_has_state(resumer->call))
		return methods[resumer->call->method].step(resumer, isnull);
	return (Datum) 0;
}

/* An aggregate's result for the last row that it has stepped to. */
Datum
resume_aggregate_result(Resumer *resumer, bool *isnull)
{
	return accumulator_result(resumer->accumulator, isnull);
}

/* The first row that results from the current row's on can depend on, given the state. */
int64
resume_first_needed(const Resumer *resumer)
{
	return resume_has_state(resumer->call) ? resumer->frame.tail :
											 frame_first_to_come(&resumer->frame);
}

/* Writes the state, for rows that will be loaded from "first" on. */
void
resume_save(Resumer *resumer, int64 first, StringInfo out)
{
	codec_write_number(out, Max(resumer->frame.head - first, 0));
	codec_write_number(out, Max(resumer->frame.tail - first, 0));
	if (resume_has_state(resumer->call))
		methods[resumer->call->method].save(resumer, out);
}

/* Call after resume_reset, and after adding those rows. */
void
resume_load(Resumer *resumer, StringInfo in)
{
	Frame *frame = &resumer->frame;

	frame->head = (int64) codec_read_number(in, resumer->rows->end);
	frame->tail = (int64) codec_read_number(in, resumer->rows->end);
	if (!resume_has_state(resumer->call))
		return;
	resumer->tail = frame->tail;
	methods[resumer->call->method].load(resumer, in);
}
