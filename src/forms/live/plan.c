/*
 * plan.c
 *		The planner's rewrite of a live call.
 *
 * PostgreSQL evaluates all of a function's arguments before it calls it, but new_value must wait
 * until the key is locked, and an argument that is not needed must not run at all.  So
 *
 *		state_transform(keyed(store, k), f(x), current(x) + x)
 *
 * becomes
 *
 *		state_transform(live_give(live_begin(plan, store, k, true, false, false),
 *								  CASE WHEN live_wants(id) THEN f(x) END),
 *						NULL,
 *						CASE WHEN live_wants(id) THEN live_current(NULL, id) + x END, ...)
 *
 * live_begin gets the arguments that are harmless or always needed.  Each of the others is deferred
 * behind a CASE, in the order of the operator's parameters, and handed over by live_give, or by the
 * call itself for the last.  The user's expressions stay in the tree, where the planner and the
 * executor treat them like any others.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"

#include "common/compat.h"
#include "forms/live/bind.h"
#include "forms/live/check.h"
#include "forms/live/live.h"
#include "forms/live/naming.h"
#include "forms/scope.h"

PG_FUNCTION_INFO_V1(live_support);

/* Can this argument be evaluated even if it is not needed, without any cost, error or effect? */
static bool
is_harmless(const Expr *arg)
{
	while (IsA(arg, RelabelType))
		arg = ((const RelabelType *) arg)->arg;
	return IsA(arg, Const) || IsA(arg, Var) || IsA(arg, Param);
}

/* Is this argument needed for every event? */
static bool
is_always_needed(const CallSite *site, int parameter)
{
	ParameterRole role = site->op->parameters[parameter].role;
	int condition = operator_parameter(site->op, ROLE_CONDITION);
	int time = operator_parameter(site->op, ROLE_TIME);

	if (role > ROLE_EVENT || (role > ROLE_TIME && site->args[time] != NULL))
		return false;
	return condition < 0 || parameter == condition ||
		   equal(site->args[condition], makeBoolConst(true, false));
}

/* CASE WHEN live_wants(id) THEN arg END */
static Expr *
defer(Expr *arg, int64 id)
{
	return site_case(site_helper_call("live_wants", BOOLOID, list_make1(scope_id_const(id))), arg);
}

static void
plan_keys(LivePlan *plan, const FuncExpr *keyed)
{
	ListCell *cell;

	if (keyed->funcvariadic)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("keyed() does not take a VARIADIC array"),
						errhint("Pass each key value as an argument of its own.")));
	if (list_length(keyed->args) - 1 > STORE_MAX_KEY_COLUMNS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_ARGUMENTS),
						errmsg("a key cannot have more than %d values", STORE_MAX_KEY_COLUMNS)));
	for_each_from(cell, keyed->args, 1)
		plan->key_types[plan->nkeys++] = exprType(lfirst(cell));
}

/*
 * Might the call's values be text only because nothing gave them a type?  That is so if every text
 * argument is a literal or a parameter, and no current() treats the state as text.
 */
static bool
is_bare(const CallSite *site, bool reads_state)
{
	for (int i = 0; i < site->op->nparameters; i++)
	{
		Node *arg = (Node *) site->args[i];

		if (exprType(arg) == TEXTOID && !IsA(arg, Const) && !IsA(arg, Param))
			return false;
	}
	return !reads_state && site_value_type(site) == TEXTOID;
}

static LivePlan *
make_plan(const CallSite *site, const FuncExpr *call, int64 id)
{
	LivePlan *plan = palloc0(sizeof(LivePlan));

	SET_VARSIZE(plan, sizeof(LivePlan));
	plan->id = id;
	plan->op = site->op;
	plan->value_type = site_value_type(site);
	plan->result_type = call->funcresulttype;
	plan->has_time = site->args[operator_parameter(site->op, ROLE_TIME)] != NULL;
	plan_keys(plan, linitial(call->args));

	for (int i = 0; i < site->op->nparameters; i++)
	{
		if (site->args[i] == NULL)
			continue;
		if (is_harmless(site->args[i]) || is_always_needed(site, i))
			plan->eager[plan->neager++] = (uint8) i;
		else
		{
			plan->deferred[plan->ndeferred++] = (uint8) i;
			plan->last_position = site_position(site->op, i, true);
		}
	}
	return plan;
}

/* The calls of live_begin and live_give that take the place of keyed(). */
static Expr *
make_chain(const CallSite *site, LivePlan *plan, const FuncExpr *keyed)
{
	List *args = lcons(site_plan_const(plan), list_copy(keyed->args));
	Expr *chain;

	for (int i = 0; i < plan->neager; i++)
		args = lappend(args, site->args[plan->eager[i]]);
	chain = site_helper_call("live_begin", keyed->funcresulttype, args);

	for (int i = 0; i < plan->ndeferred - 1; i++)
		chain = site_helper_call("live_give", keyed->funcresulttype,
								 list_make2(chain, defer(site->args[plan->deferred[i]], plan->id)));
	return chain;
}

static FuncExpr *
rewrite(const FuncExpr *call)
{
	static int64 last_id = 0;
	FuncExpr *result = makeNode(FuncExpr);
	CallSite site;
	LivePlan *plan;
	bool reads_state;
	ListCell *cell;

	site_read(&site, site_operator(call->funcid), call->args, true);
	reads_state = scope_bind_live(&site, ++last_id);
	plan = make_plan(&site, call, last_id);
	plan->is_bare = is_bare(&site, reads_state);

	*result = *call;
	result->args = list_make1(make_chain(&site, plan, linitial(call->args)));
	for_each_from(cell, call->args, 1)
		result->args = lappend(result->args, site_null_like(lfirst(cell)));
	if (plan->ndeferred > 0)
		lfirst(list_nth_cell(result->args, plan->last_position)) =
			defer(site.args[plan->deferred[plan->ndeferred - 1]], plan->id);
	return result;
}

/* A live function's last parameter is a ttl that exists only to be refused. */
static void
check_no_ttl(const FuncExpr *call)
{
	const Const *ttl = llast(call->args);

	if (!IsA(ttl, Const) || !ttl->constisnull)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a live call takes no ttl"),
				 errhint("The ttl belongs to the store. Set it with "
						 "stream_state.alter_store(store, ttl => ...).")));
}

Datum
live_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	Node *key;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);

	/* The planner may simplify an expression more than once. */
	key = linitial(request->fcall->args);
	if (site_is_call_of(key, live_begin) || site_is_call_of(key, live_give))
		PG_RETURN_POINTER(NULL);
	if (!site_is_call_of(key, live_keyed))
		live_refuse_key();

	check_no_ttl(request->fcall);
	store_require_preload();
	live_check_statement(request->root);

	/* A lone expression, such as a default in COPY, has not been through prepare.c. */
	if (request->root == NULL)
		naming_prepare_call((FuncExpr *) key, NULL);
	PG_RETURN_POINTER(rewrite(request->fcall));
}
