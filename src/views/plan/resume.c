/*
 * resume.c
 *		Window functions that can go on from a saved state.
 *
 * These are the operators, row_number, and lag by one row.  Each has some of the columns of its
 * key's state, which are all NULL before the key's first row.
 *
 * The state of lag is the columns that its argument reads.  The argument is evaluated only when a
 * next row comes, as in the view, since it may fail for a key's last row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/columns.h"
#include "forms/runner.h"
#include "forms/window/window.h"
#include "views/plan/resume.h"

struct Resumer
{
	int first_column;
	ExprContext *econtext;

	/* An operator.  Its columns are followed by the time of its last update. */
	Runner *runner;
	TupleDesc runner_desc;

	/* Or lag, or with neither, row_number. */
	ExprState *lag_value;
	ExprState *lag_default;
	int16 typlen;
	bool typbyval;
	List *lag_columns;		  /* of Var, over the input row */
	TupleTableSlot *previous; /* our own copies of those, for lag_value to read */
};

static bool
is_lag_by_one(const WindowFunc *function)
{
	const Const *offset;

	if (function->winfnoid == F_LAG_ANYELEMENT)
		return true;
	if (function->winfnoid != F_LAG_ANYELEMENT_INT4 &&
		function->winfnoid != F_LAG_ANYCOMPATIBLE_INT4_ANYCOMPATIBLE)
		return false;
	offset = (Const *) eval_const_expressions(NULL, lsecond(function->args));
	return IsA(offset, Const) && !offset->constisnull && DatumGetInt32(offset->constvalue) == 1;
}

bool
resume_is_possible(const WindowFunc *function)
{
	return function->winfnoid == F_ROW_NUMBER || is_lag_by_one(function) ||
		   window_operator(function->winfnoid) != NULL;
}

static List *
lag_columns(const WindowFunc *function)
{
	return list_concat_unique(NIL, pull_var_clause(linitial(function->args), 0));
}

static List *
add_lag_columns(List *columns, const WindowFunc *function)
{
	ListCell *cell;

	foreach(cell, lag_columns(function))
		columns = columns_add(columns, "lag", exprType(lfirst(cell)), exprCollation(lfirst(cell)));
	return columns;
}

/* Appends the ColumnSpecs of a function's state. */
List *
resume_add_columns(List *columns, const WindowFunc *function)
{
	TupleDesc desc;

	if (function->winfnoid == F_ROW_NUMBER)
		return columns;
	if (is_lag_by_one(function))
		return add_lag_columns(columns, function);

	desc = runner_state_desc(function);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns =
			columns_add(columns, NameStr(column->attname), column->atttypid, column->attcollation);
	}
	return columns_add(columns, "updated_at", TIMESTAMPTZOID, InvalidOid);
}

/* Makes an expression read a row that has only these columns. */
static Node *
renumber_columns(Node *node, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (equal(node, lfirst(cell)))
		{
			Var *column = copyObject(lfirst_node(Var, cell));

			column->varattno = (AttrNumber) (foreach_current_index(cell) + 1);
			return (Node *) column;
		}
	}
	return expression_tree_mutator(node, renumber_columns, columns);
}

static void
prepare_lag(Resumer *resumer, const WindowFunc *function)
{
	List *columns = lag_columns(function);
	Node *value = renumber_columns(linitial(function->args), columns);

	resumer->lag_columns = columns;
	resumer->lag_value = ExecInitExpr(expression_planner((Expr *) value), NULL);
	if (list_length(function->args) > 2)
		resumer->lag_default = ExecInitExpr(expression_planner(lthird(function->args)), NULL);
	resumer->previous = ExecStoreAllNullTuple(
		MakeSingleTupleTableSlot(ExecTypeFromExprList(columns), &TTSOpsVirtual));
	get_typlenbyval(function->wintype, &resumer->typlen, &resumer->typbyval);
}

/* The function reads the scan slot of "econtext".  Advances *next_column past its state. */
Resumer *
resume_create(const WindowFunc *function, ExprContext *econtext, int *next_column)
{
	Resumer *resumer = palloc0(sizeof(Resumer));

	resumer->first_column = *next_column;
	resumer->econtext = econtext;
	if (is_lag_by_one(function))
	{
		prepare_lag(resumer, function);
		*next_column += list_length(resumer->lag_columns);
	}
	else if (function->winfnoid != F_ROW_NUMBER)
	{
		resumer->runner = runner_create(function, NULL, econtext);
		resumer->runner_desc = runner_state_desc(function);
		*next_column += resumer->runner_desc->natts + 1;
	}
	return resumer;
}

/* Replaces the values of a row with copies in the current memory context. */
static void
copy_values(TupleDesc desc, Datum *values, const bool *isnull)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!isnull[i])
			values[i] = datumCopy(values[i], column->attbyval, column->attlen);
	}
}

static void
remember(Resumer *resumer, int column, Datum value, bool isnull)
{
	TupleTableSlot *row = resumer->previous;
	Form_pg_attribute type = TupleDescAttr(row->tts_tupleDescriptor, column);
	MemoryContext context = MemoryContextSwitchTo(resumer->econtext->ecxt_per_query_memory);

	if (!row->tts_isnull[column] && !type->attbyval)
		pfree(DatumGetPointer(row->tts_values[column]));
	row->tts_values[column] = isnull ? (Datum) 0 : datumCopy(value, type->attbyval, type->attlen);
	row->tts_isnull[column] = isnull;
	MemoryContextSwitchTo(context);
}

/* Takes up a key, given all of its state columns. */
void
resume_load(Resumer *resumer, const Datum *values, const bool *isnull)
{
	int first = resumer->first_column;

	for (int i = 0; i < list_length(resumer->lag_columns); i++)
		remember(resumer, i, values[first + i], isnull[first + i]);
	if (resumer->runner != NULL)
	{
		int timer = first + resumer->runner_desc->natts;

		if (isnull[timer])
			runner_reset(resumer->runner);
		else
			runner_load(resumer->runner, values + first, isnull + first,
						DatumGetTimestampTz(values[timer]));
	}
}

static Datum
step_lag(Resumer *resumer, int64 row_number, bool *isnull)
{
	ExprContext *econtext = resumer->econtext;
	TupleTableSlot *row = econtext->ecxt_scantuple;
	Datum result = (Datum) 0;
	ListCell *cell;

	*isnull = true;
	if (row_number > 1)
	{
		econtext->ecxt_scantuple = resumer->previous;
		result = ExecEvalExpr(resumer->lag_value, econtext, isnull);
		econtext->ecxt_scantuple = row;
		if (!*isnull)
			result = datumCopy(result, resumer->typbyval, resumer->typlen);
	}
	else if (resumer->lag_default != NULL)
		result = ExecEvalExpr(resumer->lag_default, econtext, isnull);

	foreach(cell, resumer->lag_columns)
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		remember(resumer, foreach_current_index(cell), row->tts_values[column],
				 row->tts_isnull[column]);
	}
	return result;
}

/* The result for the key's next row.  Call it in a memory context that lasts for that row. */
Datum
resume_step(Resumer *resumer, int64 row_number, bool *isnull)
{
	if (resumer->runner != NULL)
		return runner_step(resumer->runner, isnull);
	if (resumer->lag_value != NULL)
		return step_lag(resumer, row_number, isnull);
	*isnull = false;
	return Int64GetDatum(row_number);
}

static void
save_runner(const Resumer *resumer, Datum *values, bool *isnull)
{
	TupleDesc desc = resumer->runner_desc;
	TimestampTz updated_at;

	if (!runner_save(resumer->runner, values, isnull, &updated_at))
	{
		memset(isnull, true, (desc->natts + 1) * sizeof(bool));
		return;
	}
	copy_values(desc, values, isnull);
	values[desc->natts] = TimestampTzGetDatum(updated_at);
	isnull[desc->natts] = false;
}

/* Copies the function's state into its columns, in the current memory context. */
void
resume_save(Resumer *resumer, Datum *values, bool *isnull)
{
	int first = resumer->first_column;

	if (resumer->runner != NULL)
		save_runner(resumer, values + first, isnull + first);
	else if (resumer->lag_value != NULL)
	{
		const TupleTableSlot *row = resumer->previous;

		memcpy(values + first, row->tts_values, row->tts_nvalid * sizeof(Datum));
		memcpy(isnull + first, row->tts_isnull, row->tts_nvalid * sizeof(bool));
		copy_values(row->tts_tupleDescriptor, values + first, isnull + first);
	}
}
