/*
 * bind.c
 *		Fitting a live call to a store: its kind, its key and its types.
 *
 * The operator works in the store's type.  The call may use a type that widens to that, as an
 * integer literal does to bigint.  Its values are then converted on the way in, and current() and
 * the result on the way out, and none may lose anything.  A quoted literal or an untyped parameter
 * has become text by now, and is read as the store's type would read it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "forms/live/bind.h"

#define CAST_HINT "Cast the call's values to the store's type, as in CAST(... AS %s)."

/* Refuses a store that does not hold this operator's state. */
static void
check_kind(const Operator *op, const Store *store)
{
	TupleDesc desc = store->state_desc;
	bool fits = desc->natts == op->ncolumns;
	Oid value_type = getBaseType(TupleDescAttr(desc, 0)->atttypid);

	if (strcmp(store->kind, op->kind) != 0)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("%s cannot use store \"%s\", which is of kind \"%s\"", op->name,
							   store->name, store->kind),
						errhint("Create a store with kind => '%s'.", op->kind)));

	for (int i = 0; fits && i < op->ncolumns; i++)
		fits = (i == 0 ? value_type : TupleDescAttr(desc, i)->atttypid) ==
			   operator_column_type(op, i, value_type);
	if (!fits)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("store \"%s\" does not have the columns of kind \"%s\"", store->name,
							   op->kind)));
}

static void
bind_keys(LiveBinding *binding, const LivePlan *plan, const Store *store)
{
	int nkeys = store->key_desc->natts;

	if (plan->nkeys != nkeys)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg_plural("store \"%s\" has %d key column, but keyed() was given %d",
									  "store \"%s\" has %d key columns, but keyed() was given %d",
									  nkeys, store->name, nkeys, plan->nkeys),
						errhint("Pass one value for each key column, in order.")));

	for (int i = 0; i < nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(store->key_desc, i);

		if (!convert_is_possible(plan->key_types[i], column->atttypid))
			ereport(
				ERROR,
				(errcode(ERRCODE_DATATYPE_MISMATCH),
				 errmsg("key column \"%s\" of store \"%s\" has type %s, but was given type %s",
						NameStr(column->attname), store->name, format_type_be(column->atttypid),
						format_type_be(plan->key_types[i])),
				 errhint("Write the key as CAST(... AS %s).", format_type_be(column->atttypid))));
		binding->to_key[i] =
			convert_for_assignment(plan->key_types[i], column->atttypid, column->atttypmod);
	}
}

/* Can a call of one type work on a store of another? */
static bool
types_fit(Oid call_type, Oid store_type)
{
	bool strings = TypeCategory(call_type) == TYPCATEGORY_STRING &&
				   TypeCategory(store_type) == TYPCATEGORY_STRING;

	/* A bare label is text by the time that the store is known. */
	if (call_type == TEXTOID && type_is_enum(store_type))
		return true;
	/* No literal is a smallint. */
	if (call_type == INT4OID && store_type == INT2OID)
		return true;
	return call_type != RECORDOID &&
		   can_coerce_type(1, &call_type, &store_type,
						   strings ? COERCION_ASSIGNMENT : COERCION_IMPLICIT) &&
		   can_coerce_type(1, &store_type, &call_type, COERCION_ASSIGNMENT);
}

static NullableDatum
convert_argument(OperatorCall *call, int parameter)
{
	return convert_run(((LiveBinding *) call)->to_state, call->args[parameter]);
}

static void
literal_context(void *call)
{
	errhint("The store holds type %s.", format_type_be(((OperatorCall *) call)->value_type));
}

static NullableDatum
convert_literal(OperatorCall *call, int parameter)
{
	ErrorContextCallback callback = {error_context_stack, literal_context, call};
	NullableDatum value;

	error_context_stack = &callback;
	value = convert_argument(call, parameter);
	error_context_stack = callback.previous;
	return value;
}

static NullableDatum
constrain_value(OperatorCall *call, NullableDatum value)
{
	return convert_run(((LiveBinding *) call)->to_column, value);
}

static void
bind_value(LiveBinding *binding, const LivePlan *plan, const Store *store, Oid state_type)
{
	Oid type = plan->value_type;

	binding->call.value_type = state_type;
	if (type == state_type)
		return;
	if (plan->is_bare && !types_fit(type, state_type))
	{
		binding->to_state = convert_for_assignment(type, state_type, -1);
		binding->from_state = convert_for_assignment(state_type, type, -1);
		binding->call.convert = convert_literal;
		return;
	}
	if (!types_fit(type, state_type))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("store \"%s\" holds type %s, but %s was given type %s", store->name,
							   format_type_be(state_type), plan->op->name, format_type_be(type)),
						errhint(CAST_HINT, format_type_be(state_type))));

	binding->to_state = convert_without_loss(type, state_type, CAST_HINT, state_type);
	binding->from_state = convert_without_loss(state_type, type, CAST_HINT, state_type);
	binding->call.convert = convert_argument;
}

/* Checks that a call can use a store, and prepares it to, in the current memory context. */
LiveBinding *
live_bind(const LivePlan *plan, const Store *store)
{
	LiveBinding *binding =
		palloc0(offsetof(LiveBinding, to_key) + sizeof(Converter *) * plan->nkeys);
	OperatorCall *call = &binding->call;
	const Operator *op = plan->op;
	Form_pg_attribute column = TupleDescAttr(store->state_desc, 0);
	Oid state_type = getBaseType(column->atttypid);

	check_kind(op, store);
	bind_keys(binding, plan, store);
	if (OidIsValid(op->columns[0].type))
		call->value_type = getBaseType(plan->value_type);
	else
		bind_value(binding, plan, store, state_type);
	binding->to_column = convert_for_assignment(state_type, column->atttypid, column->atttypmod);
	if (binding->to_column != NULL)
		call->constrain = constrain_value;

	binding->generation = store->generation;
	get_typlenbyval(plan->result_type, &binding->result_typlen, &binding->result_by_value);
	call->op = op;
	call->collation = column->attcollation;
	call->result_type = op->returns_value ? call->value_type : plan->result_type;
	for (int i = 0; i < op->nparameters; i++)
		call->args[i] = operator_null();
	if (op->prepare != NULL)
		op->prepare(call);
	return binding;
}

void
live_refuse_key(void)
{
	ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("keyed() must be written as the first argument of a live call"),
					errhint("For example: previous_value(keyed('my_store', user_id), amount). The "
							"store and the key values can be any expressions.")));
}
