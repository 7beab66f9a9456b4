/*
 * purity.c
 *		Refusing a view whose rows could change while its sources do not.
 *
 * As in an index expression, every function must be immutable, once default arguments are filled in
 * and SQL functions are inlined.  That includes the functions that the query does not name, such as
 * an aggregate's transition function; uses.c finds those.  A user's function must itself be
 * labelled immutable, whatever it inlines to.
 *
 * This extension's operators are exempt.  So are the built-in functions that depend only on
 * settings that upkeep pins (see settings.c), or on catalog entries whose change rebuilds the
 * target (see ddl/meaning.c).
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "common/compat.h"
#include "views/plan/analyze.h"
#include "views/plan/purity.h"

typedef struct Check
{
	const Analysis *analysis;
	bool in_operator; /* is the expression an argument of one of this extension's operators? */
} Check;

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

/* These depend on that too, on the names of fields, and on users' casts to json. */
static const char *const json_functions[] = {"array_to_json",
											 "json_agg",
											 "json_agg_strict",
											 "json_build_array",
											 "json_build_object",
											 "json_object_agg",
											 "json_object_agg_strict",
											 "json_object_agg_unique",
											 "json_object_agg_unique_strict",
											 "jsonb_agg",
											 "jsonb_agg_strict",
											 "jsonb_build_array",
											 "jsonb_build_object",
											 "jsonb_object_agg",
											 "jsonb_object_agg_strict",
											 "jsonb_object_agg_unique",
											 "jsonb_object_agg_unique_strict",
											 "row_to_json",
											 "to_json",
											 "to_jsonb",
											 NULL};

/* The input of a date or a time reads the clock for these. */
static const char *const clock_words[] = {"now", "today", "tomorrow", "yesterday", NULL};

static void
refuse_function(const Check *check, Oid function)
{
	analyze_refuse(
		check->analysis->view,
		psprintf("It calls %s, which is not immutable.", format_procedure(function)),
		uses_is_built_in(function) ?
			"Leave that expression out, and apply it when you read the target." :
			"Mark the function IMMUTABLE if it is, or else apply it when you read the target.");
}

static bool
is_immutable(Oid function)
{
	return func_volatile(function) == PROVOLATILE_IMMUTABLE;
}

static bool
is_listed(Oid function, const char *const *names)
{
	const char *name = get_func_name(function);

	while (*names != NULL && strcmp(*names, name) != 0)
		names++;
	return *names != NULL;
}

/* Does an output function depend only on what upkeep pins or follows, and on those of its parts? */
static bool
prints_steadily(Oid output)
{
	return is_immutable(output) || output == F_DATE_OUT || output == F_TIMESTAMP_OUT ||
		   output == F_TIMESTAMPTZ_OUT || output == F_INTERVAL_OUT || output == F_CASH_OUT ||
		   output == F_ENUM_OUT || output == F_ARRAY_OUT || output == F_RECORD_OUT ||
		   output == F_RANGE_OUT || output == F_MULTIRANGE_OUT;
}

/* Refuses the view unless the text, or the JSON, of these expressions' values is fixed. */
static void
require_steady_text(const Check *check, List *expressions, bool as_json)
{
	List *types = NIL;
	ListCell *cell;

	foreach(cell, expressions)
		types = uses_add_type(types, exprType(lfirst(cell)));

	/* An anonymous record can hold any value of the query. */
	if (list_member_oid(types, RECORDOID))
		types = list_concat(types, check->analysis->uses->types);
	foreach(cell, types)
	{
		Oid type = lfirst_oid(cell);
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(type, &function, &is_varlena);
		if (!prints_steadily(function))
			refuse_function(check, function);
		if (as_json && !uses_is_built_in(type) &&
			find_coercion_pathway(JSONOID, type, COERCION_EXPLICIT, &function) ==
				COERCION_PATH_FUNC &&
			!is_immutable(function))
			refuse_function(check, function);
	}
}

/* Is it =, < or the like, between two of date, timestamp and timestamptz? */
static bool
compares_times(Oid operator)
{
	Oid family = get_opclass_family(GetDefaultOpClass(TIMESTAMPTZOID, BTREE_AM_OID));

	return op_in_opfamily(operator, family) || op_in_opfamily(get_negator(operator), family);
}

/* Is it a built-in function that is exempt?  Refuses one whose arguments keep it from being so. */
static bool
is_exempt_call(const Check *check, Oid function, List *arguments)
{
	bool as_json;

	if (!uses_is_built_in(function))
		return false;
	as_json = is_listed(function, json_functions);
	if (!as_json && !is_listed(function, text_functions))
		return func_volatile(function) == PROVOLATILE_STABLE &&
			   is_listed(function, zoned_functions);
	require_steady_text(check, arguments, as_json);
	return true;
}

static void
require_immutable_input(const Check *check, Oid type)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	if (!is_immutable(input))
		refuse_function(check, input);
}

/* The arguments of a built-in call, operator or cast that is exempt.  NIL for any other node. */
static List *
exempt_arguments(const Check *check, Node *node)
{
	if (IsA(node, FuncExpr))
	{
		const FuncExpr *call = (FuncExpr *) node;

		return is_exempt_call(check, call->funcid, call->args) ? call->args : NIL;
	}
	if (IsA(node, OpExpr) || IsA(node, DistinctExpr))
	{
		const OpExpr *call = (OpExpr *) node;

		return is_exempt_call(check, get_opcode(call->opno), call->args) ||
					   compares_times(call->opno) ?
				   call->args :
				   NIL;
	}
	if (IsA(node, ScalarArrayOpExpr) && compares_times(((ScalarArrayOpExpr *) node)->opno))
		return ((ScalarArrayOpExpr *) node)->args;
	if (IsA(node, CoerceViaIO))
	{
		List *argument = list_make1(((CoerceViaIO *) node)->arg);

		require_immutable_input(check, exprType(node));
		require_steady_text(check, argument, false);
		return argument;
	}
	return NIL;
}

static bool
is_own_stable_function(Oid function)
{
	return func_volatile(function) != PROVOLATILE_VOLATILE && !uses_is_built_in(function) &&
		   !uses_is_user_function(function);
}

/* An aggregate's initial state is kept as text, and is read again by each query. */
static void
check_initial_state(const Check *check, HeapTuple aggregate, AttrNumber column, Oid type)
{
	List *types = uses_add_type(NIL, type);
	bool isnull;
	Datum state = SysCacheGetAttr(AGGFNOID, aggregate, column, &isnull);
	char *lowered;

	if (isnull || !(list_member_oid(types, DATEOID) || list_member_oid(types, TIMEOID) ||
					list_member_oid(types, TIMETZOID) || list_member_oid(types, TIMESTAMPOID) ||
					list_member_oid(types, TIMESTAMPTZOID)))
		return;
	lowered = asc_tolower(TextDatumGetCString(state), strlen(TextDatumGetCString(state)));
	for (const char *const *word = clock_words; *word != NULL; word++)
	{
		if (strstr(lowered, *word) != NULL)
			analyze_refuse(
				check->analysis->view,
				psprintf("It calls an aggregate whose initial state depends on \"%s\".", *word),
				"Give the aggregate a fixed initial state.");
	}
}

/* Every aggregate that a user creates is labelled immutable, whatever its support functions are. */
static void
check_aggregate(const Check *check, Oid function, List *arguments)
{
	HeapTuple tuple = SearchSysCacheCopy1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	ListCell *cell;

	foreach(cell, uses_support_functions(function))
	{
		if (!is_immutable(lfirst_oid(cell)) && !is_exempt_call(check, lfirst_oid(cell), arguments))
			refuse_function(check, lfirst_oid(cell));
	}
	check_initial_state(check, tuple, Anum_pg_aggregate_agginitval, aggregate->aggtranstype);
	check_initial_state(check, tuple, Anum_pg_aggregate_aggminitval, aggregate->aggmtranstype);
}

/* The server takes all of XML for immutable, though it prints and reads values of any type. */
static void
check_xml(const Check *check, const Node *node)
{
	ListCell *cell;

	if (IsA(node, XmlExpr))
		require_steady_text(
			check, list_concat_copy(((XmlExpr *) node)->named_args, ((XmlExpr *) node)->args),
			false);
	else if (IsA(node, TableFunc) && compat_is_xmltable((TableFunc *) node))
	{
		foreach(cell, ((TableFunc *) node)->coltypes)
		{
			if (lfirst_oid(cell) != XMLOID)
				require_immutable_input(check, lfirst_oid(cell));
		}
	}
}

static Node *hide_exceptions(Node *node, Check *check);

/* An immutable expression with a call's type and arguments. */
static Node *
stand_in(Node *call, List *arguments, const Check *check, bool is_operator)
{
	CoalesceExpr *result = makeNode(CoalesceExpr);
	Check inner = {check->analysis, check->in_operator || is_operator};

	result->coalescetype = exprType(call);
	result->args = (List *) hide_exceptions((Node *) arguments, &inner);
	return (Node *) result;
}

static Node *
hide_aggregate(Aggref *call, Check *check)
{
	List *arguments = list_concat(get_tlist_exprs(call->args, true), call->aggdirectargs);
	bool is_operator = is_own_stable_function(call->aggfnoid);

	if (!is_operator && !is_exempt_call(check, call->aggfnoid, arguments))
		check_aggregate(check, call->aggfnoid, arguments);
	return stand_in((Node *) call, lappend(arguments, call->aggfilter), check, is_operator);
}

/* Turns state_step into a row of its arguments, which simplifying it would pack out of sight. */
static Node *
open_steps(Node *node, void *unused)
{
	const FuncExpr *call = (FuncExpr *) node;
	RowExpr *row;

	if (node == NULL || !IsA(node, FuncExpr) || !is_own_stable_function(call->funcid) ||
		strcmp(get_func_name(call->funcid), "state_step") != 0)
		return expression_tree_mutator(node, open_steps, NULL);
	row = makeNode(RowExpr);
	row->args = call->args;
	row->row_typeid = RECORDOID;
	return (Node *) row;
}

/* Simplifies one part of a query as the planner would, and then hides its exempt calls. */
static Node *
simplify_part(Node *node, Check *check)
{
	return hide_exceptions(eval_const_expressions(NULL, open_steps(node, NULL)), check);
}

/*
 * A copy of the tree, fit only for checking, without the calls that are exempt.  On the way, it
 * refuses what the server's own check would overlook.
 */
static Node *
hide_exceptions(Node *node, Check *check)
{
	List *arguments;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, simplify_part, check, 0);
	if (IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;
		bool is_operator = is_own_stable_function(call->winfnoid);

		if (is_operator || is_exempt_call(check, call->winfnoid, call->args))
			return stand_in(node, lappend(list_copy(call->args), call->aggfilter), check,
							is_operator);
		if (call->winagg)
			check_aggregate(check, call->winfnoid, call->args);
	}
	if (IsA(node, Aggref))
		return hide_aggregate((Aggref *) node, check);
	if (IsA(node, FuncExpr) && check->in_operator &&
		is_own_stable_function(((FuncExpr *) node)->funcid))
		return stand_in(node, ((FuncExpr *) node)->args, check, true);
	if ((arguments = exempt_arguments(check, node)) != NIL)
		return stand_in(node, arguments, check, false);
	check_xml(check, node);
	return expression_tree_mutator(node, hide_exceptions, check);
}

static bool
refuse_if_mutable(Oid function, void *check)
{
	if (!is_immutable(function))
		refuse_function(check, function);
	return false;
}

static bool
refuse_mutable_functions(Node *node, Check *check)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, refuse_mutable_functions, check, 0);
	check_functions_in_node(node, refuse_if_mutable, check);
	return expression_tree_walker(node, refuse_mutable_functions, check);
}

/* Refuses the view unless it is pure.  This runs the view's functions, as the current user. */
void
purity_check(const Analysis *analysis)
{
	Check check = {analysis, false};
	Node *rest;
	ListCell *cell;

	foreach(cell, analysis->uses->functions)
	{
		if (uses_is_user_function(lfirst_oid(cell)))
			refuse_if_mutable(lfirst_oid(cell), &check);
	}
	rest = (Node *) list_make2(hide_exceptions((Node *) analysis->query, &check),
							   simplify_part((Node *) analysis->uses->checks, &check));
	if (!contain_mutable_functions(rest))
		return;
	refuse_mutable_functions(rest, &check);
	analyze_refuse(analysis->view,
				   "It has an expression that is not immutable, such as CURRENT_DATE.",
				   "Leave that expression out, and apply it when you read the target.");
}
