/*
 * scope.c
 *		current() and state_age().
 *
 * A call of either is an "accessor".  It belongs to the innermost operator call in whose new_value
 * or transform_when it is written.  That is decided from the expression tree, never from what ran
 * last.  A "scope" is one operator call in one execution of a plan, and points to its event.
 *
 * The accessors of a live call are replaced, when it is planned, by helpers that carry the call's
 * id.  The window and aggregate forms list their accessors' nodes when they start to run.  One plan
 * can be running several times at once, so an accessor finds its scope by that id or node together
 * with the memory context of the execution, and then remembers it.  An accessor that finds none is
 * misplaced.
 *
 * Between events a scope points to freed memory, so an accessor must run only during its own call's
 * event.  That is why an id has a type whose values SQL cannot make.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "utils/builtins.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/compat.h"
#include "forms/scope.h"

PG_FUNCTION_INFO_V1(scope_current);
PG_FUNCTION_INFO_V1(scope_current_support);
PG_FUNCTION_INFO_V1(scope_state_age);

/* What a call of current() remembers. */
typedef struct Accessor
{
	Scope *scope;
	Converter *to_domain;
	int16 typlen;
} Accessor;

/* A live call's id, as its helpers get it. */
typedef struct ScopeId
{
	int32 vl_len_;
	int64 id;
} ScopeId;

typedef struct AccessorSearch
{
	Oid state_type;
	bool in_set; /* among the arguments of a set-returning function? */
	List *accessors;
	bool uses_age;
} AccessorSearch;

static dlist_head open_scopes = DLIST_STATIC_INIT(open_scopes);

static void
close_scope(void *arg)
{
	dlist_delete(&((Scope *) arg)->link);
}

/* Opens a scope in the current memory context, which must be that of its accessors' ExprStates. */
void
scope_open(Scope *scope, Oid state_type, int64 id, List *accessors)
{
	scope->state_type = state_type;
	scope->id = id;
	scope->accessors = accessors;
	scope->context = CurrentMemoryContext;
	scope->on_reset.func = close_scope;
	scope->on_reset.arg = scope;
	MemoryContextRegisterResetCallback(scope->context, &scope->on_reset);
	dlist_push_head(&open_scopes, &scope->link);
}

/* The scope in this execution that lists "accessor" or, if that is NULL, the one that has "id". */
static Scope *
find_scope(MemoryContext context, int64 id, const Node *accessor)
{
	dlist_iter iter;

	dlist_foreach(iter, &open_scopes)
	{
		Scope *scope = dlist_container(Scope, link, iter.cur);

		if (scope->context == context &&
			(accessor != NULL ? list_member_ptr(scope->accessors, accessor) :
								id != 0 && scope->id == id))
			return scope;
	}
	return NULL;
}

/* The scope of a live call in an execution, or NULL. */
Scope *
scope_find(MemoryContext context, int64 id)
{
	return find_scope(context, id, NULL);
}

/* The scope whose id is this argument of a helper, or NULL. */
Scope *
scope_of_helper(FunctionCallInfo fcinfo, int argno)
{
	if (PG_ARGISNULL(argno))
		return NULL;
	return scope_find(fcinfo->flinfo->fn_mcxt, ((const ScopeId *) PG_GETARG_POINTER(argno))->id);
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* current() may differ from the state only by a domain, or as varchar does from text. */
static void
check_accessor_type(Oid type, Oid state_type)
{
	Oid base;
	Oid state_base;

	if (type == state_type)
		return;
	base = getBaseType(type);
	state_base = getBaseType(state_type);
	if (base != state_base && !(is_string(base) && is_string(state_base)))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("current() has type %s, but the state has type %s",
							   format_type_be(type), format_type_be(state_type)),
						state_type == TEXTOID ?
							errhint("Write current(NULL::text), or cast the initial value to %s.",
									format_type_be(type)) :
							errhint("Write current(NULL::%s).", format_type_be(state_type))));
}

static void
add_accessor(AccessorSearch *search, Node *accessor, const char *name)
{
	if (search->in_set)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("%s() cannot be used in an argument of a set-returning function", name),
				 errdetail("The set is computed before the event begins."),
				 errhint("Pass it to a function that reads the set and returns one value.")));
	search->accessors = lappend(search->accessors, accessor);
}

/*
 * Has no live call claimed this accessor?  Then its only argument, if any, is the placeholder that
 * scope_current_support gave it.  A claimed accessor has an id as well.
 */
static bool
is_unclaimed(const FuncExpr *accessor)
{
	return accessor->args == NIL ||
		   (list_length(accessor->args) == 1 && IsA(linitial(accessor->args), CoerceToDomainValue));
}

static bool
find_accessors(Node *node, AccessorSearch *search)
{
	bool was_in_set = search->in_set;

	/* These are computed in another step of the plan, and may be operator calls themselves. */
	if (node == NULL || IsA(node, WindowFunc) || IsA(node, Aggref) || IsA(node, PlaceHolderVar))
		return false;

	if (site_is_call_of(node, scope_current) && is_unclaimed((FuncExpr *) node))
	{
		check_accessor_type(exprType(node), search->state_type);
		add_accessor(search, node, "current");
	}
	else if (site_is_call_of(node, scope_state_age) && is_unclaimed((FuncExpr *) node))
	{
		search->uses_age = true;
		add_accessor(search, node, "state_age");
	}

	search->in_set |= (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcretset) ||
					  (IsA(node, OpExpr) && ((OpExpr *) node)->opretset);
	expression_tree_walker(node, find_accessors, search);
	search->in_set = was_in_set;
	return false;
}

/* The calls of current() and state_age() that belong to a planned call.  Checks their types. */
List *
scope_accessors(const CallSite *site, bool *uses_age)
{
	AccessorSearch search = {.state_type = site_value_type(site)};

	for (int i = 0; i < site->op->nparameters; i++)
	{
		if (site->op->parameters[i].role == ROLE_EXPRESSION)
			find_accessors((Node *) site->args[i], &search);
	}
	*uses_age = search.uses_age;
	return search.accessors;
}

Const *
scope_id_const(int64 id)
{
	ScopeId *value = palloc0(sizeof(ScopeId));

	SET_VARSIZE(value, sizeof(ScopeId));
	value->id = id;
	return site_plan_const(value);
}

/*
 * Replaces a live call's arguments by copies whose accessors carry its id.  Returns whether any of
 * those accessors is current().
 */
bool
scope_bind_live(CallSite *site, int64 id)
{
	bool uses_current = false;
	bool uses_age;
	ListCell *cell;

	for (int i = 0; i < site->op->nparameters; i++)
		site->args[i] = copyObject(site->args[i]);

	foreach(cell, scope_accessors(site, &uses_age))
	{
		FuncExpr *accessor = lfirst(cell);
		bool is_current = site_is_call_of((Node *) accessor, scope_current);

		uses_current |= is_current;
		accessor->funcid = site_helper(is_current ? "live_current" : "live_state_age", false);
		accessor->args = list_make1(scope_id_const(id));
		if (is_current)
			accessor->args = lcons(
				makeNullConst(accessor->funcresulttype, -1, accessor->funccollid), accessor->args);
	}
	return uses_current;
}

void
scope_refuse_accessor(const char *name)
{
	ereport(ERROR,
			(errcode(ERRCODE_SYNTAX_ERROR),
			 errmsg("%s() can be used only in new_value or transform_when, and not inside a "
					"subquery",
					name),
			 errhint("Write it directly in that argument of state_transform, state_updated or "
					 "state_step. Where a subquery needs it, pass it to a function that runs "
					 "the subquery.")));
}

/* The scope of the running accessor.  If a live call has claimed it, "id_argument" is the id. */
static Scope *
accessor_scope(FunctionCallInfo fcinfo, int id_argument, const char *name)
{
	FmgrInfo *info = fcinfo->flinfo;
	const FuncExpr *accessor = (const FuncExpr *) info->fn_expr;
	Scope *scope = NULL;

	if (accessor != NULL && IsA(accessor, FuncExpr) && is_unclaimed(accessor))
		scope = find_scope(info->fn_mcxt, 0, info->fn_expr);
	else if (get_fn_expr_argtype(info, id_argument) == site_plan_type())
		scope = scope_of_helper(fcinfo, id_argument);
	if (scope == NULL || scope->call == NULL)
		scope_refuse_accessor(name);
	return scope;
}

static pg_noinline Accessor *
bind_current(FunctionCallInfo fcinfo)
{
	Scope *scope = accessor_scope(fcinfo, 1, "current");
	Oid type = get_fn_expr_rettype(fcinfo->flinfo);
	MemoryContext caller = MemoryContextSwitchTo(scope->context);
	Accessor *accessor = palloc0(sizeof(Accessor));

	check_accessor_type(type, scope->state_type);
	accessor->scope = scope;
	accessor->typlen = get_typlen(type);
	if (type != scope->state_type && type != getBaseType(type))
		accessor->to_domain = convert_for_assignment(scope->state_type, type, -1);
	MemoryContextSwitchTo(caller);
	fcinfo->flinfo->fn_extra = accessor;
	return accessor;
}

/* The state before this event, which for a first one is "initial", in the accessor's type. */
static pg_noinline Datum
read_current(FunctionCallInfo fcinfo)
{
	Accessor *accessor = fcinfo->flinfo->fn_extra ? fcinfo->flinfo->fn_extra : bind_current(fcinfo);
	OperatorCall *call = accessor->scope->call;
	NullableDatum *initial = &call->args[call->op->value_parameter];
	NullableDatum state;

	if (call->exists)
		state = operator_get(call, 0);
	else
	{
		/* It will be read again, so no function may change it in place. */
		initial->value =
			MakeExpandedObjectReadOnly(initial->value, initial->isnull, accessor->typlen);
		state = operator_new_value(call, call->op->value_parameter);
	}
	state = convert_value(accessor->to_domain, convert_value(accessor->scope->from_state, state));
	fcinfo->isnull = state.isnull;
	return state.value;
}

/* current(x) */
Datum
scope_current(PG_FUNCTION_ARGS)
{
	const Accessor *accessor = fcinfo->flinfo->fn_extra;
	const OperatorCall *call;

	if (unlikely(accessor == NULL || accessor->to_domain != NULL ||
				 accessor->scope->from_state != NULL))
		return read_current(fcinfo);
	call = accessor->scope->call;
	if (unlikely(!call->exists))
		return read_current(fcinfo);
	fcinfo->isnull = call->isnull[0];
	return call->values[0];
}

/*
 * The planner support of both accessors.  It gives them a placeholder as their only argument.  That
 * drops the argument of current(), which gives only a type.
 *
 * To estimate rows, the planner runs any stable function whose arguments are all constants, and a
 * accessor cannot run outside an event.  So the placeholder is the node that stands for VALUE in a
 * domain's constraint, which is no constant and costs nothing to evaluate.
 */
Datum
scope_current_support(PG_FUNCTION_ARGS)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);
	CoerceToDomainValue *placeholder;
	FuncExpr *call;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	call = copyObject(((SupportRequestSimplify *) request)->fcall);
	placeholder = makeNode(CoerceToDomainValue);
	placeholder->typeId = call->funcresulttype;
	placeholder->typeMod = -1;
	placeholder->collation = call->funccollid;
	placeholder->location = -1;
	call->args = list_make1(placeholder);
	PG_RETURN_POINTER(call);
}

/* state_age(): the interval from the state's last update to this event. */
Datum
scope_state_age(PG_FUNCTION_ARGS)
{
	Interval *age = palloc(sizeof(Interval));
	OperatorCall *call;

	if (unlikely(fcinfo->flinfo->fn_extra == NULL))
		fcinfo->flinfo->fn_extra = accessor_scope(fcinfo, 0, "state_age");
	call = ((Scope *) fcinfo->flinfo->fn_extra)->call;
	operator_interval(call->exists ? call->updated_at : call->now, call->now, age);
	PG_RETURN_INTERVAL_P(age);
}
