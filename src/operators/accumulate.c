/*
 * accumulate.c
 *		accumulate: a total that is released once it reaches a threshold.
 *
 * The rule is written once, over a few operations on any type of number.  It is
 * inlined for the commonest types, so that they pay nothing for the others.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "operators/builtin.h"

enum
{
	TTL,
	EVENT_TIME,
	QUANTITY,
	THRESHOLD,
	CARRY,
	RELEASE_WHEN
};

static const OperatorParameter parameters[] = {
	[TTL] = {"ttl", 4, ROLE_TTL},
	[EVENT_TIME] = {"event_time", 5, ROLE_TIME},
	[QUANTITY] = {"quantity", 0, ROLE_EVENT},
	[THRESHOLD] = {"threshold", 1, ROLE_EVENT},
	[CARRY] = {"carry", 2, ROLE_EVENT},
	[RELEASE_WHEN] = {"release_when", 3, ROLE_EVENT},
};

static const OperatorColumn columns[] = {{"value", InvalidOid}};

typedef struct Accumulator
{
	Datum zero;
	bool result_is_domain;
	void *domain_cache;
	MemoryContext context;
} Accumulator;

static void
refuse_overflow(Oid type)
{
	ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
					errmsg("total of accumulate is out of range for type %s", format_type_be(type)),
					errhint("Cast the quantity to a wider type, such as numeric.")));
}

static pg_attribute_always_inline bool
is_float(Oid type)
{
	return type == FLOAT4OID || type == FLOAT8OID;
}

static pg_attribute_always_inline int64
integer_of(Oid type, Datum value)
{
	if (type == INT8OID)
		return DatumGetInt64(value);
	return type == INT4OID ? DatumGetInt32(value) : DatumGetInt16(value);
}

static pg_attribute_always_inline Datum
integer_datum(Oid type, int64 value)
{
	Datum datum = type == INT8OID ? Int64GetDatum(value) :
				  type == INT4OID ? Int32GetDatum((int32) value) :
									Int16GetDatum((int16) value);

	if (unlikely(integer_of(type, datum) != value))
		refuse_overflow(type);
	return datum;
}

static pg_attribute_always_inline float8
float_of(Oid type, Datum value)
{
	return type == FLOAT8OID ? DatumGetFloat8(value) : DatumGetFloat4(value);
}

static pg_attribute_always_inline Datum
float_datum(Oid type, float8 value)
{
	Datum datum = type == FLOAT8OID ? Float8GetDatum(value) : Float4GetDatum((float4) value);

	if (unlikely(!isfinite(float_of(type, datum))))
		refuse_overflow(type);
	return datum;
}

/* Refuses NaN and infinity.  Returns the number, detoasted. */
static pg_attribute_always_inline Datum
number_check(Oid type, Datum value, const char *name)
{
	bool finite = true;

	if (type == NUMERICOID)
	{
		Numeric number = DatumGetNumeric(value);

		finite = !numeric_is_nan(number) && !numeric_is_inf(number);
		value = NumericGetDatum(number);
	}
	else if (is_float(type))
		finite = isfinite(float_of(type, value));

	if (unlikely(!finite))
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("%s of accumulate cannot be NaN or infinite", name)));
	return value;
}

static pg_attribute_always_inline Datum
number_add(Oid type, Datum a, Datum b)
{
	int64 sum;

	if (type == NUMERICOID)
		return DirectFunctionCall2(numeric_add, a, b);
	if (is_float(type))
		return float_datum(type, float_of(type, a) + float_of(type, b));
	if (unlikely(pg_add_s64_overflow(integer_of(type, a), integer_of(type, b), &sum)))
		refuse_overflow(type);
	return integer_datum(type, sum);
}

static pg_attribute_always_inline bool
number_reaches(Oid type, Datum a, Datum b)
{
	if (type == NUMERICOID)
		return DatumGetBool(DirectFunctionCall2(numeric_ge, a, b));
	if (is_float(type))
		return float_of(type, a) >= float_of(type, b);
	return integer_of(type, a) >= integer_of(type, b);
}

/* Returns the largest multiple of a positive "unit" in *total, and leaves the rest there. */
static pg_attribute_always_inline Datum
number_take_multiple(Oid type, Datum *total, Datum unit)
{
	Datum whole;

	if (type == NUMERICOID)
	{
		whole = DirectFunctionCall2(numeric_div_trunc, *total, unit);
		whole = DirectFunctionCall2(numeric_mul, whole, unit);
		*total = DirectFunctionCall2(numeric_sub, *total, whole);
	}
	else if (is_float(type))
	{
		float8 amount = float_of(type, *total);
		float8 multiple = floor(amount / float_of(type, unit)) * float_of(type, unit);

		/* Rounding must not release more than there is. */
		whole = float_datum(type, Min(multiple, amount));
		*total = float_datum(type, amount - float_of(type, whole));
	}
	else
	{
		int64 rest = integer_of(type, *total) % integer_of(type, unit);

		whole = integer_datum(type, integer_of(type, *total) - rest);
		*total = integer_datum(type, rest);
	}
	return whole;
}

static pg_attribute_always_inline NullableDatum
read_threshold(OperatorCall *call, Oid type, Datum zero)
{
	NullableDatum threshold = operator_value(call, THRESHOLD);

	if (threshold.isnull)
		return threshold;
	threshold.value = number_check(type, threshold.value, "threshold");
	if (unlikely(number_reaches(type, zero, threshold.value)))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("threshold must be positive"), errhint("Pass NULL for none.")));
	return threshold;
}

static pg_attribute_always_inline void
accumulate(OperatorCall *call, Oid type, Datum zero)
{
	NullableDatum quantity = operator_value(call, QUANTITY);
	NullableDatum threshold = read_threshold(call, type, zero);
	Datum total = zero;

	if (call->exists && !call->isnull[0])
		total = number_check(type, call->values[0], "stored total");
	if (!quantity.isnull)
		total = number_add(type, total, number_check(type, quantity.value, "quantity"));

	if (!operator_flag(call, RELEASE_WHEN) &&
		(threshold.isnull || !number_reaches(type, total, threshold.value)))
		call->result = operator_null();
	else if (!operator_flag(call, RELEASE_WHEN) && operator_flag(call, CARRY))
		call->result = operator_datum(number_take_multiple(type, &total, threshold.value));
	else
	{
		call->result = operator_datum(total);
		total = zero;
	}
	operator_set(call, 0, operator_constrain(call, operator_datum(total)));
}

static OperatorOutcome
accumulate_step(OperatorCall *call)
{
	Accumulator *accumulator = call->workspace;

	if (call->value_type == INT8OID)
		accumulate(call, INT8OID, accumulator->zero);
	else if (call->value_type == INT4OID)
		accumulate(call, INT4OID, accumulator->zero);
	else
		accumulate(call, call->value_type, accumulator->zero);

	if (unlikely(accumulator->result_is_domain) && !call->result.isnull)
		domain_check(call->result.value, false, call->result_type, &accumulator->domain_cache,
					 accumulator->context);
	return OUTCOME_UPDATED;
}

static void
accumulate_prepare(OperatorCall *call)
{
	Accumulator *accumulator = palloc0(sizeof(Accumulator));
	Oid type = call->value_type;

	if (type == NUMERICOID)
		accumulator->zero = NumericGetDatum(int64_to_numeric(0));
	else if (is_float(type))
		accumulator->zero = float_datum(type, 0);
	else if (type == INT2OID || type == INT4OID || type == INT8OID)
		accumulator->zero = integer_datum(type, 0);
	else
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("accumulate cannot add values of type %s", format_type_be(type)),
						errhint("Use an integer, a float or numeric, or use state_transform.")));

	/* The total has the base type, because a sum of a domain's values may be outside the domain. */
	accumulator->result_is_domain = call->result_type != type;
	accumulator->context = CurrentMemoryContext;
	call->workspace = accumulator;
}

const Operator accumulate_operator = {
	.name = "accumulate",
	.kind = "value",
	.parameters = parameters,
	.nparameters = lengthof(parameters),
	.columns = columns,
	.ncolumns = lengthof(columns),
	.value_parameter = QUANTITY,
	.returns_value = true,
	.prepare = accumulate_prepare,
	.step = accumulate_step,
};
