/*
 * site.c
 *		Recognising our functions in expression trees, and building calls of the helpers.
 *
 * A function is ours if it runs our code, whatever its schema.  The helpers that rewritten calls
 * use take values of opaque types, which no SQL expression can make.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "forms/site.h"
#include "operators/builtin.h"

#define HELPER_SCHEMA "stream_state"
#define LIBRARY_NAME "stream_state"

PG_FUNCTION_INFO_V1(site_no_event_time);
PG_FUNCTION_INFO_V1(site_opaque_in);
PG_FUNCTION_INFO_V1(site_opaque_out);

/*
 * The default of event_time.  A plain NULL would not do: a parameter that happens to be NULL
 * becomes the same constant, and that event is to be skipped, not refused.
 */
Datum
site_no_event_time(PG_FUNCTION_ARGS)
{
	PG_RETURN_NULL();
}

Datum
site_opaque_in(PG_FUNCTION_ARGS)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot accept a value of type %s", format_type_be(PG_GETARG_OID(1))),
					errhint("A live call starts with keyed('store', key, ...), and "
							"state_transform_agg takes state_step(...).")));
	PG_RETURN_NULL();
}

Datum
site_opaque_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(pstrdup("..."));
}

/* Is this row of pg_proc a C function in our library? */
static bool
is_in_our_library(HeapTuple function)
{
	bool isnull;
	Datum file;
	char *path;
	const char *separator;
	bool ours;

	if (((Form_pg_proc) GETSTRUCT(function))->prolang != ClanguageId)
		return false;
	file = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_probin, &isnull);
	if (isnull)
		return false;
	path = TextDatumGetCString(file);
	separator = last_dir_separator(path);
	ours = strcmp(separator != NULL ? separator + 1 : path, LIBRARY_NAME) == 0;
	pfree(path);
	return ours;
}

/*
 * The code of one of our C functions, or NULL for any other function.  Asking for the code of
 * another extension's function would load that extension's library, so the file is checked first.
 */
PGFunction
site_function_address(Oid function)
{
	HeapTuple tuple;
	FmgrInfo info;
	bool ours;

	if (function < FirstNormalObjectId)
		return NULL;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return NULL;
	ours = is_in_our_library(tuple);
	ReleaseSysCache(tuple);
	if (!ours)
		return NULL;

	fmgr_info(function, &info);
	return info.fn_addr;
}

bool
site_is_call_of(const Node *node, PGFunction address)
{
	return node != NULL && IsA(node, FuncExpr) &&
		   site_function_address(((FuncExpr *) node)->funcid) == address;
}

/* The operator that a window or live function is a form of. */
const Operator *
site_operator(Oid function)
{
	return operator_find(get_func_name(function));
}

/*
 * The position of a parameter in the window or the live signature, or -1.  A live signature starts
 * with the key, and has no ttl among the operator's parameters.
 */
int
site_position(const Operator *op, int parameter, bool live)
{
	int position = op->parameters[parameter].position;
	int ttl = op->parameters[operator_parameter(op, ROLE_TTL)].position;

	if (!live || position > ttl)
		return position;
	return position == ttl ? -1 : position + 1;
}

/* An omitted argument is NULL even where its type is a domain that forbids that. */
static Expr *
simplify_null(Expr *arg)
{
	CoerceToDomain *coercion = (CoerceToDomain *) arg;

	if (IsA(arg, CoerceToDomain) && coercion->coercionformat == COERCE_IMPLICIT_CAST &&
		IsA(coercion->arg, Const) && ((Const *) coercion->arg)->constisnull)
		return (Expr *) makeNullConst(coercion->resulttype, -1, coercion->resultcollid);
	return arg;
}

/* Fills "op" and "args" from a planned call's arguments, which are all there and in order. */
void
site_read(CallSite *site, const Operator *op, List *args, bool live)
{
	site->op = op;
	for (int i = 0; i < op->nparameters; i++)
	{
		int position = site_position(op, i, live);
		Expr *arg = position < 0 ? NULL : simplify_null(list_nth(args, position));

		if (op->parameters[i].role == ROLE_TIME &&
			site_is_call_of((Node *) arg, site_no_event_time))
			arg = NULL;
		site->args[i] = arg;
	}
}

/* The type of the call's value, which may be a domain. */
Oid
site_value_type(const CallSite *site)
{
	return exprType((Node *) site->args[site->op->value_parameter]);
}

/* Does this database have the extension, as far as its schema shows? */
bool
site_has_helpers(void)
{
	return OidIsValid(get_namespace_oid(HELPER_SCHEMA, true));
}

/* The OID of a helper: a function in our schema that only rewritten calls use. */
Oid
site_helper(const char *name, bool missing_ok)
{
	List *qualified = list_make2(makeString(pstrdup(HELPER_SCHEMA)), makeString(pstrdup(name)));
	Oid unused = InvalidOid; /* no helper is overloaded, but the array of types must not be NULL */

	return LookupFuncName(qualified, -1, &unused, missing_ok);
}

Expr *
site_helper_call(const char *name, Oid result_type, List *args)
{
	return (Expr *) makeFuncExpr(site_helper(name, false), result_type, args, InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/* The type of the constants that carry what the planner worked out to a helper. */
Oid
site_plan_type(void)
{
	return GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("call_plan"),
						   ObjectIdGetDatum(get_namespace_oid(HELPER_SCHEMA, false)));
}

Const *
site_plan_const(void *varlena)
{
	return makeConst(site_plan_type(), -1, InvalidOid, -1, PointerGetDatum(varlena), false, false);
}

Expr *
site_null_like(Node *expression)
{
	return (Expr *) makeNullConst(exprType(expression), exprTypmod(expression),
								  exprCollation(expression));
}

/* CASE WHEN condition THEN result END */
Expr *
site_case(Expr *condition, Expr *result)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = result;
	when->location = -1;
	choice->casetype = exprType((Node *) result);
	choice->casecollid = exprCollation((Node *) result);
	choice->args = list_make1(when);
	choice->defresult = site_null_like((Node *) result);
	choice->location = -1;
	return (Expr *) choice;
}
