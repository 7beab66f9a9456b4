/*
 * fdw_plan.c
 *		Planning a read of a store: a lookup where the whole key is given, or else a scan.
 *
 * The executor still checks every condition, so a lookup need only return all that could match.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "store/xact/load.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "store/disk/changelog.h"
#include "store/sql/fdw_plan.h"

#define CHANGELOG_BYTES_PER_KEY 32 /* a guess, for a store that is not loaded */

typedef struct Lookup
{
	List *matches; /* of KeyMatch */
	List *exprs;
	double nkeys;
} Lookup;

/*
 * A store's rows have no address, so a condition on ctid would match all of them or none.  Row
 * locking adds a ctid of its own to the output, which is harmless since no condition can use it.
 */
static void
refuse_ctid(PlannerInfo *root, const RelOptInfo *rel, const Store *store)
{
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) extract_actual_clauses(rel->baserestrictinfo, false), rel->relid,
				   &columns);
	if (get_plan_rowmark(root->rowMarks, rel->relid) == NULL)
		pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	if (bms_is_member(SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber, columns))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("rows of store \"%s\" have no ctid", store->name),
						errhint("Identify rows by their key. Through postgres_fdw, write a "
								"statement that can be sent to the remote server whole.")));
}

static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	Store *store = store_describe(relid);
	KeyTable *table = load_find_table(store);
	int64 keys = table != NULL ? (int64) pg_atomic_read_u64(&table->nkeys) :
								 changelog_size(store) / CHANGELOG_BYTES_PER_KEY;

	refuse_ctid(root, rel, store);
	rel->fdw_private = store;
	rel->tuples = clamp_row_est((double) keys);
	set_baserel_size_estimates(root, rel);
}

static bool
is_column(const RelOptInfo *rel, const Node *node, int column)
{
	while (IsA(node, RelabelType))
		node = (const Node *) ((const RelabelType *) node)->arg;
	return IsA(node, Var) && ((const Var *) node)->varno == (int) rel->relid &&
		   ((const Var *) node)->varattno == column + 1;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Is this the column's own equality, or one between integers, which the scan converts? */
static bool
is_key_equality(Form_pg_attribute column, Oid opno, Oid collation)
{
	TypeCacheEntry *type =
		lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_HASH_OPFAMILY);
	Oid left;
	Oid right;

	if (collation != column->attcollation &&
		!(OidIsValid(collation) && get_collation_isdeterministic(collation) &&
		  OidIsValid(column->attcollation) && get_collation_isdeterministic(column->attcollation)))
		return false;
	op_input_types(opno, &left, &right);
	return opno == type->eq_opr ||
		   (is_integer(left) && is_integer(right) && op_in_opfamily(opno, type->hash_opf));
}

/* Can the scan compute this before it reads a row? */
static bool
is_known(PlannerInfo *root, const RelOptInfo *rel, Node *expr)
{
	return !bms_is_member((int) rel->relid, pull_varnos(root, expr)) &&
		   !contain_volatile_functions(expr);
}

/*
 * A composite of another row type can equal a key field by field and yet be packed differently, so
 * it cannot be looked up.
 */
static bool
has_key_layout(Form_pg_attribute column, Oid type)
{
	return !type_is_rowtype(type) || getBaseType(type) == getBaseType(column->atttypid);
}

/* The expression by which "clause" gives a key column, or NULL. */
static Node *
match_clause(PlannerInfo *root, const RelOptInfo *rel, int index, Node *clause, KeyMatch *match)
{
	Form_pg_attribute column = TupleDescAttr(((const Store *) rel->fdw_private)->key_desc, index);

	if (IsA(clause, OpExpr) && list_length(((OpExpr *) clause)->args) == 2)
	{
		OpExpr *op = (OpExpr *) clause;
		int side = is_column(rel, linitial(op->args), index) ? 0 : 1;
		Node *other = list_nth(op->args, 1 - side);

		*match = MATCH_EQUAL;
		if (is_column(rel, list_nth(op->args, side), index) && is_known(root, rel, other) &&
			is_key_equality(column, op->opno, op->inputcollid) &&
			has_key_layout(column, exprType(other)))
			return other;
	}
	else if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *op = (ScalarArrayOpExpr *) clause;
		Node *array = lsecond(op->args);

		*match = MATCH_ANY;
		if (op->useOr && is_column(rel, linitial(op->args), index) && is_known(root, rel, array) &&
			is_key_equality(column, op->opno, op->inputcollid) &&
			has_key_layout(column, get_base_element_type(exprType(array))))
			return array;
	}
	else if (IsA(clause, NullTest))
	{
		NullTest *test = (NullTest *) clause;

		*match = MATCH_IS_NULL;
		if (test->nulltesttype == IS_NULL && !test->argisrow &&
			is_column(rel, (Node *) test->arg, index))
			return (Node *) makeNullConst(column->atttypid, -1, InvalidOid);
	}
	else if (column->atttypid == BOOLOID)
	{
		/* The planner has turned "key = true" into "key", and "key = false" into "NOT key". */
		bool negated = is_notclause(clause);

		*match = MATCH_EQUAL;
		if (is_column(rel, negated ? (Node *) get_notclausearg(clause) : clause, index))
			return makeBoolConst(!negated, false);
	}
	return NULL;
}

static bool
match_column(PlannerInfo *root, RelOptInfo *rel, int index, List *clauses, Lookup *lookup)
{
	ListCell *cell;

	foreach(cell, clauses)
	{
		RestrictInfo *info = lfirst_node(RestrictInfo, cell);
		KeyMatch match;
		Node *expr = match_clause(root, rel, index, (Node *) info->clause, &match);

		if (expr == NULL || info->pseudoconstant ||
			!restriction_is_securely_promotable(info, rel) ||
			(match == MATCH_ANY && list_member_int(lookup->matches, MATCH_ANY)))
			continue;
		if (match == MATCH_ANY)
			lookup->nkeys = compat_estimate_array_length(root, expr);
		lookup->matches = lappend_int(lookup->matches, match);
		lookup->exprs = lappend(lookup->exprs, expr);
		return true;
	}
	return false;
}

/* Do these RestrictInfos give the whole key? */
static bool
match_key(PlannerInfo *root, RelOptInfo *rel, List *clauses, Lookup *lookup)
{
	*lookup = (Lookup){.nkeys = 1};
	for (int i = 0; i < ((const Store *) rel->fdw_private)->key_desc->natts; i++)
	{
		if (!match_column(root, rel, i, clauses, lookup))
			return false;
	}
	return true;
}

/* Adds the best path that takes its parameters from "outer", which may be empty. */
static void
add_best_path(PlannerInfo *root, RelOptInfo *rel, Relids outer)
{
	Relids required = bms_union(outer, rel->lateral_relids);
	ParamPathInfo *params = get_baserel_parampathinfo(root, rel, required);
	List *clauses =
		list_concat_copy(rel->baserestrictinfo, params != NULL ? params->ppi_clauses : NIL);
	double rows = params != NULL ? params->ppi_rows : rel->rows;
	Cost per_row = cpu_tuple_cost + rel->baserestrictcost.per_tuple;
	Cost startup = rel->baserestrictcost.startup;
	Lookup lookup;

	if (match_key(root, rel, clauses, &lookup))
	{
		rows = clamp_row_est(Min(rows, lookup.nkeys));
		per_row = (per_row + cpu_operator_cost) * lookup.nkeys;
		if (params != NULL)
			params->ppi_rows = rows;
		else
			rel->rows = rows;
	}
	else if (bms_is_empty(outer))
	{
		/*
		 * A scan is made to cost enough that a plan made while the store was empty still uses a
		 * lookup.
		 */
		startup += cpu_tuple_cost * (rel->tuples + 10000);
		per_row *= rel->tuples;
	}
	else
		return;
	add_path(rel, (Path *) compat_foreignscan_path(root, rel, rows, startup, startup + per_row,
												   required));
}

static bool
is_key_member(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			  EquivalenceMember *member, void *column)
{
	return is_column(rel, (Node *) member->em_expr, *(int *) column);
}

/* The join conditions that could give one key column. */
static List *
join_clauses(PlannerInfo *root, RelOptInfo *rel, int column)
{
	List *clauses = generate_implied_equalities_for_column(root, rel, is_key_member, &column,
														   rel->lateral_referencers);
	ListCell *cell;

	foreach(cell, rel->joininfo)
	{
		RestrictInfo *info = lfirst_node(RestrictInfo, cell);
		KeyMatch match;

		if (join_clause_is_movable_to(info, rel) &&
			match_clause(root, rel, column, (Node *) info->clause, &match) != NULL)
			clauses = lappend(clauses, info);
	}
	return clauses;
}

/*
 * Adds a path with no parameters, one for each joined relation that gives a key column, and one
 * that takes each key column from the first relation that gives it.
 */
static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid)
{
	Relids firsts = NULL;

	add_best_path(root, rel, NULL);
	for (int i = 0; i < ((const Store *) rel->fdw_private)->key_desc->natts; i++)
	{
		List *clauses = join_clauses(root, rel, i);
		ListCell *cell;

		foreach(cell, clauses)
		{
			Relids outer =
				bms_difference(lfirst_node(RestrictInfo, cell)->clause_relids, rel->relids);

			add_best_path(root, rel, outer);
			if (foreach_current_index(cell) == 0)
				firsts = bms_union(firsts, outer);
		}
	}
	if (bms_num_members(firsts) > 1)
		add_best_path(root, rel, firsts);
}

/* Is any column used but the key's and updated_at? */
static bool
needs_state(const RelOptInfo *rel, List *clauses)
{
	int nkeys = ((const Store *) rel->fdw_private)->key_desc->natts;
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &columns);
	pull_varattnos((Node *) extract_actual_clauses(clauses, false), rel->relid, &columns);
	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber;

		if (column == InvalidAttrNumber || (column > nkeys && column != nkeys + 2))
			return true;
	}
	return false;
}

static ForeignScan *
make_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path, List *tlist,
		  List *clauses, Plan *outer_plan)
{
	Lookup lookup;
	bool is_lookup = match_key(root, rel, clauses, &lookup);

	return make_foreignscan(
		tlist, extract_actual_clauses(clauses, false), rel->relid, is_lookup ? lookup.exprs : NIL,
		list_make3(makeBoolean(is_lookup), lookup.matches, makeBoolean(needs_state(rel, clauses))),
		NIL, NIL, outer_plan);
}

void
fdw_set_plan_routines(FdwRoutine *routine)
{
	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
}
