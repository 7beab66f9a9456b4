/*
 * purity.c
 *		Refusing a view whose rows could change while its sources do not.
 *
 * The rule is that of an index expression, which is judged with default arguments filled in and SQL
 * functions inlined.  But the operators are exempt, and so are the built-in functions that depend
 * only on settings that upkeep pins, or on enum labels, whose renaming rebuilds the target.  A
 * user's function is taken at its word: what it inlines to today, it need not tomorrow.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"

#include "views/plan/analyze.h"
#include "views/plan/purity.h"

typedef struct Search
{
	bool only_users; /* skip the functions of PostgreSQL and of this extension? */
	Oid culprit;
} Search;

/* Whatever their argument types, these depend on TimeZone alone. */
static const char *const zoned_functions[] = {"date",
											  "date_add",
											  "date_part",
											  "date_subtract",
											  "date_trunc",
											  "extract",
											  "generate_series",
											  "time",
											  "timestamp",
											  "timestamptz",
											  "timestamptz_mi_interval",
											  "timestamptz_pl_interval",
											  NULL};

/* These depend on how their arguments print. */
static const char *const text_functions[] = {"array_to_string", "concat", "concat_ws", "format",
											 NULL};

/* These too, but they would follow a user's cast to json, which may be created at any time. */
static const char *const json_functions[] = {
	"array_to_json",	  "json_build_array", "json_build_object", "jsonb_build_array",
	"jsonb_build_object", "to_json",		  "to_jsonb",		   NULL};

static bool
is_built_in(Oid object)
{
	return object < FirstUnpinnedObjectId;
}

static bool
is_listed(Oid function, const char *const *names)
{
	const char *name = get_func_name(function);

	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

/* Does the text of a type's values depend only on what upkeep pins or follows? */
static bool
prints_steadily(Oid type, bool only_built_in)
{
	Oid output;
	bool is_varlena;

	type = getBaseType(type);
	if (type_is_array(type))
		return prints_steadily(get_element_type(type), only_built_in);
	if (only_built_in && !is_built_in(type))
		return false;
	getTypeOutputInfo(type, &output, &is_varlena);
	return func_volatile(output) == PROVOLATILE_IMMUTABLE || output == F_DATE_OUT ||
		   output == F_TIMESTAMP_OUT || output == F_TIMESTAMPTZ_OUT || output == F_INTERVAL_OUT ||
		   output == F_CASH_OUT || output == F_ENUM_OUT;
}

static bool
all_print_steadily(List *arguments, bool only_built_in)
{
	ListCell *cell;

	foreach(cell, arguments)
	{
		if (!prints_steadily(exprType(lfirst(cell)), only_built_in))
			return false;
	}
	return true;
}

/* Is it =, < or the like, between two of date, timestamp and timestamptz? */
static bool
compares_times(Oid operator)
{
	Oid family = get_opclass_family(GetDefaultOpClass(TIMESTAMPTZOID, BTREE_AM_OID));

	return op_in_opfamily(operator, family) || op_in_opfamily(get_negator(operator), family);
}

static bool
is_exempt_call(Oid function, List *arguments)
{
	if (!is_built_in(function) || func_volatile(function) != PROVOLATILE_STABLE)
		return false;
	return is_listed(function, zoned_functions) ||
		   (is_listed(function, text_functions) && all_print_steadily(arguments, false)) ||
		   (is_listed(function, json_functions) && all_print_steadily(arguments, true));
}

static bool
is_exempt_cast(const CoerceViaIO *cast)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(cast->resulttype, &input, &parameter);
	return func_volatile(input) == PROVOLATILE_IMMUTABLE &&
		   prints_steadily(exprType((Node *) cast->arg), false);
}

/* The arguments of a built-in call, operator or cast that is exempt.  NIL for any other node. */
static List *
exempt_arguments(Node *node)
{
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;

		return is_exempt_call(call->funcid, call->args) ? call->args : NIL;
	}
	if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
	{
		const OpExpr *call = (OpExpr *) node;

		return is_exempt_call(get_opcode(call->opno), call->args) || compares_times(call->opno) ?
				   call->args :
				   NIL;
	}
	if (IsA(node, ScalarArrayOpExpr) && compares_times(((ScalarArrayOpExpr *) node)->opno))
		return ((ScalarArrayOpExpr *) node)->args;
	if (IsA(node, CoerceViaIO) && is_exempt_cast((CoerceViaIO *) node))
		return list_make1(((CoerceViaIO *) node)->arg);
	return NIL;
}

static bool
is_own_stable_function(Oid function)
{
	return func_volatile(function) != PROVOLATILE_VOLATILE &&
		   getExtensionOfObject(ProcedureRelationId, function) ==
			   get_extension_oid("stream_state", false);
}

static Node *hide_exceptions(Node *node, bool *in_operator);

/* An immutable expression with a call's type and arguments. */
static Node *
stand_in(Node *call, List *arguments, bool in_operator)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);

	result->coalescetype = exprType(call);
	result->args = (List *) hide_exceptions((Node *) arguments, &in_operator);
	return (Node *) result;
}

/* Takes one part of a query as the planner would leave it. */
static Node *
simplify_part(Node *node, bool *in_operator)
{
	return hide_exceptions(eval_const_expressions(NULL, node), in_operator);
}

/* A copy of the tree, fit only for checking, without the calls that are exempt. */
static Node *
hide_exceptions(Node *node, bool *in_operator)
{
	List *arguments;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, simplify_part, in_operator, 0);
	if (IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;

		if (is_own_stable_function(call->winfnoid))
			return stand_in(node, lappend(list_copy(call->args), call->aggfilter), true);
	}
	if (IsA(node, FuncExpr) && *in_operator && is_own_stable_function(((FuncExpr *) node)->funcid))
		return stand_in(node, ((FuncExpr *) node)->args, true);
	if ((arguments = exempt_arguments(node)) != NIL)
		return stand_in(node, arguments, *in_operator);
	return expression_tree_mutator(node, hide_exceptions, in_operator);
}

static bool
note_if_mutable(Oid function, void *arg)
{
	Search *search = arg;

	if (func_volatile(function) == PROVOLATILE_IMMUTABLE ||
		(search->only_users && (is_built_in(function) || is_own_stable_function(function))))
		return false;
	search->culprit = function;
	return true;
}

static bool
find_mutable_function(Node *node, Search *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_mutable_function, search, 0);
	return check_functions_in_node(node, note_if_mutable, search) ||
		   expression_tree_walker(node, find_mutable_function, search);
}

void
purity_check(const Analysis *analysis)
{
	Search search = {.only_users = true};

	if (!find_mutable_function((Node *) analysis->query, &search))
	{
		bool in_operator = false;
		Node *checked = hide_exceptions((Node *) analysis->query, &in_operator);

		if (!contain_mutable_functions(checked))
			return;
		search.only_users = false;
		find_mutable_function(checked, &search);
	}
	analyze_refuse(
		analysis->view,
		OidIsValid(search.culprit) ?
			psprintf("It calls %s, which is not immutable.", format_procedure(search.culprit)) :
			"It has an expression that is not immutable, such as CURRENT_DATE.",
		"Apply the expression when you read the target. Cast an enum to text before it goes into JSON. Mark your own functions IMMUTABLE if they are.");
}
