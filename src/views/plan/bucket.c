/*
 * bucket.c
 *		Turning a time bucket, such as date_trunc('hour', ts), into a range of the time itself.
 *
 * An ordinary index on the time can then find a bucket's rows.  The range only has to hold them
 * all, since the bucket is tested too.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "views/plan/bucket.h"
#include "views/window/order.h"

typedef struct Bucket
{
	Expr *time;	   /* NULL if the expression is no bucket */
	int64 width;   /* at most, in microseconds */
	bool is_local; /* is it of days or longer, which a change of the clocks can shift? */
} Bucket;

static bool
is_value(const Node *node)
{
	return IsA(node, Const) && !((const Const *) node)->constisnull;
}

static Bucket
describe_truncation(const Const *unit, Expr *time)
{
	static const int64 widths[][2] = {
		{DTK_SECOND, USECS_PER_SEC},	   {DTK_MINUTE, USECS_PER_MINUTE},
		{DTK_HOUR, USECS_PER_HOUR},		   {DTK_DAY, USECS_PER_DAY},
		{DTK_WEEK, 7 * USECS_PER_DAY},	   {DTK_MONTH, 31 * USECS_PER_DAY},
		{DTK_QUARTER, 92 * USECS_PER_DAY}, {DTK_YEAR, 366 * USECS_PER_DAY}};
	const char *name = TextDatumGetCString(unit->constvalue);
	int field;

	if (DecodeUnits(0, downcase_truncate_identifier(name, (int) strlen(name), false), &field) !=
		UNITS)
		return (Bucket){0};
	for (size_t i = 0; i < lengthof(widths); i++)
	{
		if (widths[i][0] == field)
			return (Bucket){time, widths[i][1], widths[i][1] >= USECS_PER_DAY};
	}
	return (Bucket){0};
}

static Bucket
describe_bin(const Const *stride, Expr *time)
{
	const Interval *width = DatumGetIntervalP(stride->constvalue);

	if (width->month != 0 || width->day < 0 || width->day > DAYS_PER_YEAR || width->time < 0 ||
		width->time > PG_INT64_MAX / 2)
		return (Bucket){0};
	return (Bucket){time, width->day * USECS_PER_DAY + width->time};
}

static Bucket
describe(const Node *expression)
{
	const FuncExpr *call = (const FuncExpr *) expression;

	if (!IsA(expression, FuncExpr) ||
		(list_length(call->args) > 1 && !is_value(linitial(call->args))) ||
		(list_length(call->args) > 2 && !is_value(lthird(call->args))))
		return (Bucket){0};
	switch (call->funcid)
	{
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return describe_truncation(linitial(call->args), lsecond(call->args));
		case F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP:
		case F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ:
			return describe_bin(linitial(call->args), lsecond(call->args));
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			return (Bucket){linitial(call->args), USECS_PER_DAY, true};
		default:
			return (Bucket){0};
	}
}

/* The time that an expression is a bucket of, which is NULL only where the bucket is; or NULL. */
Expr *
bucket_time(const Node *expression)
{
	return describe(expression).time;
}

static Expr *
make_call(Oid function, Oid type, List *arguments)
{
	return (Expr *) makeFuncExpr(function, type, arguments, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

static Expr *
make_bound(Expr *time, int strategy, Expr *start, int64 distance)
{
	Oid type = exprType((Node *) time);
	bool zoned = type == TIMESTAMPTZOID;
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = distance;
	if (exprType((Node *) start) == DATEOID)
		start = make_call(zoned ? F_TIMESTAMPTZ_DATE : F_TIMESTAMP_DATE, type, list_make1(start));
	start = make_call(zoned ? F_TIMESTAMPTZ_PL_INTERVAL : F_TIMESTAMP_PL_INTERVAL, type,
					  list_make2(start, makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
												  IntervalPGetDatum(interval), false, false)));
	return make_opclause(order_operator(order_ascending(type), strategy), BOOLOID, false, time,
						 start, InvalidOid, InvalidOid);
}

/* A condition on a bucket's time that holds wherever the bucket equals "value". */
Node *
bucket_range(const Node *expression, Expr *value)
{
	Bucket bucket = describe(expression);
	int64 slack =
		bucket.is_local && exprType((Node *) bucket.time) == TIMESTAMPTZOID ? USECS_PER_DAY : 0;

	return (Node *) make_andclause(list_make2(
		make_bound(bucket.time, BTGreaterEqualStrategyNumber, value, -slack),
		make_bound(bucket.time, BTLessEqualStrategyNumber, value, bucket.width + slack)));
}
