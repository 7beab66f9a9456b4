/*
 * operator.c
 *		What the operators share.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/clock.h"
#include "operators/operator.h"

/* The first parameter that has this role, or -1. */
int
operator_parameter(const Operator *op, ParameterRole role)
{
	for (int i = 0; i < op->nparameters; i++)
	{
		if (op->parameters[i].role == role)
			return i;
	}
	return -1;
}

Oid
operator_column_type(const Operator *op, int column, Oid value_type)
{
	return OidIsValid(op->columns[column].type) ? op->columns[column].type : value_type;
}

/* The descriptor of one of the extension's row types, whose fields must still have these types. */
TupleDesc
operator_result_desc(Oid row_type, const Oid *types, int count)
{
	TupleDesc desc = lookup_rowtype_tupdesc_copy(row_type, -1);
	bool intact = desc->natts == count;

	for (int i = 0; intact && i < count; i++)
		intact = TupleDescAttr(desc, i)->atttypid == types[i];
	if (!intact)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("type %s has been altered", format_type_be(row_type))));
	return desc;
}

/* Checks the right to call a function, as the executor does when it prepares a call of it. */
void
operator_check_execute(Oid function)
{
	ExecInitExpr((Expr *) makeFuncExpr(function, get_func_rettype(function), NIL, InvalidOid,
									   InvalidOid, COERCE_EXPLICIT_CALL),
				 NULL);
}

/* What "to - from" gives in SQL, but never negative. */
void
operator_interval(TimestampTz from, TimestampTz to, Interval *result)
{
	int64 span = Max(clock_elapsed(from, to), 0);

	result->month = 0;
	result->day = (int32) (span / USECS_PER_DAY);
	result->time = span % USECS_PER_DAY;
}
