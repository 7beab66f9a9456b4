/*
 * operator.h
 *		An operator: (state, event) -> (state, output).
 *
 * An operator knows nothing of where its state lives or how its arguments are computed.  For each
 * event a form evaluates the arguments in the order of the operator's parameters, finds the key's
 * state, applies expiry, and calls "step".  A state is a row of Datums and the time of its last
 * update.  Users can write any values of the right types into a stored state, so an operator
 * trusts none of them.
 */
#ifndef STREAM_STATE_OPERATOR_H
#define STREAM_STATE_OPERATOR_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

#define OPERATOR_MAX_PARAMETERS 8
#define OPERATOR_MAX_COLUMNS 12

/* What a parameter is to the forms.  An operator lists its parameters in this order. */
typedef enum ParameterRole
{
	ROLE_CONDITION, /* unless it is true, the event is ignored and the result is NULL */
	ROLE_TTL,		/* absent from the live form */
	ROLE_AGE,		/* like ttl, needs the event's time unless it is NULL */
	ROLE_TIME,		/* event_time */
	ROLE_EVENT,		/* always evaluated, before the state is fetched */
	ROLE_INITIAL,	/* evaluated after that, if there is no state */
	ROLE_EXPRESSION /* if the operator needs it; may use current() and state_age() */
} ParameterRole;

typedef struct OperatorParameter
{
	const char *name;
	int position; /* in the window form's signature, from 0 */
	ParameterRole role;
} OperatorParameter;

typedef struct OperatorColumn
{
	const char *name;
	Oid type; /* InvalidOid for the type of the operator's value */
} OperatorColumn;

typedef enum OperatorOutcome
{
	OUTCOME_UPDATED, /* keep the new state, and restart its timer */
	OUTCOME_UNCHANGED,
	OUTCOME_SKIPPED /* the state is unchanged, because "null_parameter" was NULL */
} OperatorOutcome;

typedef struct OperatorCall OperatorCall;

typedef struct Operator
{
	const char *name; /* of its SQL functions */
	const char *kind; /* of the stores that can hold its state */
	const OperatorParameter *parameters;
	int nparameters;
	const OperatorColumn *columns; /* of its state; the first is "value" */
	int ncolumns;

	int value_parameter;   /* the one whose type is the value's */
	bool returns_value;	   /* is the result of that type too? */
	bool needs_time;	   /* whatever its arguments are? */
	bool false_if_skipped; /* rather than NULL */

	/* Optional.  Sets "workspace", in the current memory context, once the types are known. */
	void (*prepare)(OperatorCall *call);

	/* Is this ROLE_EXPRESSION argument needed, given the state and earlier ones? */
	bool (*needs)(const OperatorCall *call, int parameter);

	/* Sets "result", and overwrites the state's Datums if it returns OUTCOME_UPDATED. */
	OperatorOutcome (*step)(OperatorCall *call);
} Operator;

/* One call of an operator in a query, and the event that it is working on. */
struct OperatorCall
{
	const Operator *op;
	Oid value_type; /* never a domain */
	Oid collation;
	Oid result_type;
	void *workspace;

	/* Optional: see operator_value and operator_constrain. */
	NullableDatum (*convert)(OperatorCall *call, int parameter);
	NullableDatum (*constrain)(OperatorCall *call, NullableDatum value);

	/* The event. */
	NullableDatum args[OPERATOR_MAX_PARAMETERS]; /* in the order of "parameters" */
	TimestampTz now;							 /* never before updated_at; or TIME_UNKNOWN */

	/* The key's state.  What the Datums point to is read-only. */
	bool exists;
	TimestampTz updated_at; /* or TIME_UNKNOWN */
	Datum *values;
	bool *isnull;

	/* The output.  It and the new state may point into the old state, arguments or workspace. */
	NullableDatum result;
	int null_parameter;
};

/* The time of an event that needs none, and of a state whose timer has not started. */
#define TIME_UNKNOWN DT_NOEND

extern int operator_parameter(const Operator *op, ParameterRole role);
extern Oid operator_column_type(const Operator *op, int column, Oid value_type);
extern TupleDesc operator_result_desc(Oid row_type, const Oid *types, int count);
extern void operator_check_execute(Oid function);
extern void operator_interval(TimestampTz from, TimestampTz to, Interval *result);

static inline NullableDatum
operator_datum(Datum value)
{
	return (NullableDatum){.value = value, .isnull = false};
}

static inline NullableDatum
operator_null(void)
{
	return (NullableDatum){.value = (Datum) 0, .isnull = true};
}

/* Is a boolean argument true?  NULL is not. */
static inline bool
operator_flag(const OperatorCall *call, int parameter)
{
	return !call->args[parameter].isnull && DatumGetBool(call->args[parameter].value);
}

/* Is an argument to be evaluated, given the state and the arguments before it? */
static inline bool
operator_needs(const OperatorCall *call, int parameter)
{
	ParameterRole role = call->op->parameters[parameter].role;

	if (role == ROLE_EXPRESSION)
		return call->op->needs(call, parameter);
	return role != ROLE_INITIAL || !call->exists;
}

/* An argument that stands for a value, as a value_type. */
static inline NullableDatum
operator_value(OperatorCall *call, int parameter)
{
	return unlikely(call->convert != NULL) ? call->convert(call, parameter) : call->args[parameter];
}

/* A value as the state's "value" column would hold it.  Raises an error if it cannot. */
static inline NullableDatum
operator_constrain(OperatorCall *call, NullableDatum value)
{
	return unlikely(call->constrain != NULL) ? call->constrain(call, value) : value;
}

/* An argument that may become the state's value. */
static inline NullableDatum
operator_new_value(OperatorCall *call, int parameter)
{
	return operator_constrain(call, operator_value(call, parameter));
}

static inline NullableDatum
operator_get(const OperatorCall *call, int column)
{
	return (NullableDatum){.value = call->values[column], .isnull = call->isnull[column]};
}

static inline void
operator_set(OperatorCall *call, int column, NullableDatum value)
{
	call->values[column] = value.value;
	call->isnull[column] = value.isnull;
}

#endif /* STREAM_STATE_OPERATOR_H */
