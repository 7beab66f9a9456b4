/*
 * uses.c
 *		The types, functions and constraints that a view's result depends on.
 *
 * A query tree names only some of them.  An aggregate runs its support functions, a sort runs the
 * comparison function of an operator family, a cast to a domain runs its constraints, and a value
 * of one type can hold values of others.  This file follows all of those.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtree.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_am.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "views/plan/uses.h"

static bool collect(Node *node, Uses *uses);

bool
uses_is_built_in(Oid object)
{
	return object < FirstUnpinnedObjectId;
}

/* Is it neither PostgreSQL's nor this extension's? */
bool
uses_is_user_function(Oid function)
{
	return !uses_is_built_in(function) && getExtensionOfObject(ProcedureRelationId, function) !=
											  get_extension_oid("stream_state", false);
}

bool
uses_any_user_function(const Uses *uses)
{
	ListCell *cell;

	foreach(cell, uses->functions)
	{
		if (uses_is_user_function(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Unlike getBaseType, this goes down only one level. */
static Oid
type_under_domain(Oid domain)
{
	return GetSysCacheOid1(TYPEOID, Anum_pg_type_typbasetype, ObjectIdGetDatum(domain));
}

static List *
add_fields(List *types, TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
		types = uses_add_type(types, TupleDescAttr(desc, i)->atttypid);
	return types;
}

/* Adds a type and its parts to a list.  Does nothing for InvalidOid. */
List *
uses_add_type(List *types, Oid type)
{
	if (!OidIsValid(type) || list_member_oid(types, type))
		return types;
	check_stack_depth();
	types = lappend_oid(types, type);
	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return uses_add_type(types, type_under_domain(type));
		case TYPTYPE_COMPOSITE:
			return add_fields(types, lookup_rowtype_tupdesc_copy(type, -1));
		case TYPTYPE_RANGE:
			return uses_add_type(types, get_range_subtype(type));
		case TYPTYPE_MULTIRANGE:
			return uses_add_type(types, get_multirange_range(type));
		default:
			return uses_add_type(types, get_element_type(type));
	}
}

static void
add_function(Uses *uses, Oid function)
{
	if (OidIsValid(function))
		uses->functions = list_append_unique_oid(uses->functions, function);
}

/* The functions that a window runs for an aggregate, or NIL for any other function. */
List *
uses_support_functions(Oid function)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(function));
	Form_pg_aggregate aggregate;
	List *functions;

	if (!HeapTupleIsValid(tuple))
		return NIL;

	/* A window never combines or serializes states. */
	aggregate = (Form_pg_aggregate) GETSTRUCT(tuple);
	functions = list_make5_oid(aggregate->aggtransfn, aggregate->aggfinalfn, aggregate->aggmtransfn,
							   aggregate->aggminvtransfn, aggregate->aggmfinalfn);
	ReleaseSysCache(tuple);
	return list_difference_oid(functions, list_make1_oid(InvalidOid));
}

static bool
add_call(Oid function, void *arg)
{
	Uses *uses = arg;

	add_function(uses, function);
	uses->functions = list_concat_unique_oid(uses->functions, uses_support_functions(function));
	return false;
}

/* Adds an operator's function, and the one that a sort calls in its place. */
static void
add_sort_operator(Uses *uses, Oid operator)
{
	CatCList *members = SearchSysCacheList1(AMOPOPID, ObjectIdGetDatum(operator));

	add_function(uses, get_opcode(operator));
	for (int i = 0; i < members->n_members; i++)
	{
		Form_pg_amop member = (Form_pg_amop) GETSTRUCT(&members->members[i]->tuple);

		if (member->amopmethod == BTREE_AM_OID)
			add_function(uses, get_opfamily_proc(member->amopfamily, member->amoplefttype,
												 member->amoprighttype, BTORDER_PROC));
	}
	ReleaseSysCacheList(members);
}

/* Adds an object that depends on a domain, if it is one of the domain's CHECK constraints. */
static void
add_check(Uses *uses, Oid domain, const ObjectAddress *object)
{
	HeapTuple tuple;
	Datum check;
	bool isnull;

	if (object->classId != ConstraintRelationId ||
		(tuple = SearchSysCacheCopy1(CONSTROID, ObjectIdGetDatum(object->objectId))) == NULL)
		return;
	check = SysCacheGetAttr(CONSTROID, tuple, Anum_pg_constraint_conbin, &isnull);
	if (isnull || ((Form_pg_constraint) GETSTRUCT(tuple))->contypid != domain)
		return;
	uses->checks = lappend(uses->checks, stringToNode(TextDatumGetCString(check)));
	collect(llast(uses->checks), uses);
}

/* The type cache has the constraints too, but with their SQL functions inlined. */
static void
add_domain(Uses *uses, Oid domain)
{
	ListCell *cell;

	if (get_typtype(domain) != TYPTYPE_DOMAIN || list_member_oid(uses->domains, domain))
		return;
	uses->domains = lappend_oid(uses->domains, domain);
	foreach(cell, catalog_dependents(TypeRelationId, domain))
		add_check(uses, domain, lfirst(cell));
	add_domain(uses, type_under_domain(domain));
}

/* Any other kind of expression has a type of one of its arguments, or a built-in one. */
static bool
brings_type(const Node *node)
{
	return IsA(node, Var) || IsA(node, Const) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
		   IsA(node, WindowFunc) || IsA(node, Aggref) || IsA(node, RowExpr) ||
		   IsA(node, ArrayExpr) || IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) ||
		   IsA(node, RelabelType) || IsA(node, ArrayCoerceExpr) || IsA(node, ConvertRowtypeExpr);
}

static void
add_result_type(Uses *uses, Node *node)
{
	TupleDesc fields = NULL;

	uses->types = uses_add_type(uses->types, exprType(node));
	if (IsA(node, FuncExpr) && exprType(node) == RECORDOID &&
		get_expr_result_type(node, NULL, &fields) == TYPEFUNC_COMPOSITE)
		uses->types = add_fields(uses->types, fields);
}

/* Adds the type of an argument, or the types of a list of them. */
static bool
add_converted(Node *node, Uses *uses)
{
	if (node != NULL && (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, SortGroupClause)))
		return expression_tree_walker(node, add_converted, uses);
	if (node != NULL)
		uses->converted = uses_add_type(uses->converted, exprType(node));
	return false;
}

/* Is the function, or one that supports it as an aggregate, built in and not immutable? */
static bool
is_stable_built_in(Oid function, void *unused)
{
	ListCell *cell;

	foreach(cell, lappend_oid(uses_support_functions(function), function))
	{
		if (uses_is_built_in(lfirst_oid(cell)) &&
			func_volatile(lfirst_oid(cell)) != PROVOLATILE_IMMUTABLE)
			return true;
	}
	return false;
}

static void
add_range_function(Uses *uses, Oid function)
{
	add_function(uses, function);
	if (OidIsValid(function) && is_stable_built_in(function, NULL))
		uses->converted = uses_add_type(uses->converted, TIMESTAMPTZOID);
}

static bool
collect(Node *node, Uses *uses)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, collect, uses, QTW_EXAMINE_SORTGROUP);
	if (brings_type(node))
		add_result_type(uses, node);
	check_functions_in_node(node, add_call, uses);

	if (IsA(node, XmlExpr) || check_functions_in_node(node, is_stable_built_in, NULL))
	{
		uses->has_xml |= IsA(node, XmlExpr);
		add_converted(node, uses);
		expression_tree_walker(node, add_converted, uses);
	}
	else if (IsA(node, SortGroupClause))
	{
		add_sort_operator(uses, ((SortGroupClause *) node)->eqop);
		add_sort_operator(uses, ((SortGroupClause *) node)->sortop);
	}
	else if (IsA(node, WindowClause))
	{
		add_range_function(uses, ((WindowClause *) node)->startInRangeFunc);
		add_range_function(uses, ((WindowClause *) node)->endInRangeFunc);
	}
	else if (IsA(node, CoerceToDomain))
		add_domain(uses, ((CoerceToDomain *) node)->resulttype);
	return expression_tree_walker(node, collect, uses);
}

/* Arrays, rows, GREATEST and LEAST compare values by their type's order, and a range its bounds. */
static void
add_comparisons(Uses *uses, Oid type)
{
	const TypeCacheEntry *entry =
		lookup_type_cache(type, TYPECACHE_CMP_PROC | TYPECACHE_RANGE_INFO);

	add_function(uses, entry->cmp_proc);
	add_function(uses, entry->rng_cmp_proc_finfo.fn_oid);
}

Uses *
uses_collect(Query *query)
{
	Uses *uses = palloc0(sizeof(Uses));
	ListCell *cell;

	collect((Node *) query, uses);

	/* An anonymous record can hold any value of the query. */
	if (list_member_oid(uses->converted, RECORDOID))
		uses->converted = list_concat_unique_oid(uses->converted, uses->types);

	foreach(cell, uses->types)
	{
		if (!uses_is_built_in(lfirst_oid(cell)))
			add_comparisons(uses, lfirst_oid(cell));
	}
	return uses;
}
