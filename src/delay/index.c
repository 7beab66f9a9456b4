/*
 * index.c
 *		A queue's indexes besides its key, and finding a held value through them.
 *
 * With release_to, two partial indexes keep new and rejected rows out of each other's way.
 *
 * A third index serves WHERE value = x.  A B-tree on the value would refuse large ones, and a hash
 * index slows down with every copy of a value.  So it is a B-tree on the value's hash, and the
 * planner is told that value = x implies value_hash(value) = value_hash(x).
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_coerce.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "delay/index.h"
#include "delay/queue.h"
#include "forms/site.h"

/* The hash of a value of any type; 0 if the type has none. */
PG_FUNCTION_INFO_V1(delay_value_hash);
Datum
delay_value_hash(PG_FUNCTION_ARGS)
{
	TypeCacheEntry *type = lookup_type_cache(getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 0)),
											 TYPECACHE_HASH_PROC_FINFO);

	if (!OidIsValid(type->hash_proc))
		PG_RETURN_INT32(0);
	return FunctionCall1Coll(&type->hash_proc_finfo, PG_GET_COLLATION(), PG_GETARG_DATUM(0));
}

static void
create_index(Oid relid, const char *label, const char *definition)
{
	const char *name =
		ChooseRelationName(get_rel_name(relid), NULL, label, get_rel_namespace(relid), false);

	catalog_execute("CREATE INDEX %s ON %s %s", quote_identifier(name), catalog_relation_sql(relid),
					definition);
}

/* Values of a short, fixed size need no hash, and those without equality get no index. */
static void
create_indexes(Oid relid)
{
	Oid type = get_atttype(relid, get_attnum(relid, "value"));
	const TypeCacheEntry *entry =
		OidIsValid(type) ?
			lookup_type_cache(getBaseType(type), TYPECACHE_HASH_PROC | TYPECACHE_BTREE_OPFAMILY) :
			NULL;

	if (entry != NULL && entry->typlen > 0 && entry->typlen <= NAMEDATALEN &&
		OidIsValid(entry->btree_opf))
		create_index(relid, "by_value", "(value)");
	else if (entry != NULL && OidIsValid(entry->hash_proc))
		create_index(relid, "by_value", "(stream_state.value_hash(value))");
	if (get_attnum(relid, "retry_at") == InvalidAttrNumber)
		return;
	create_index(relid, "to_release", "(due_at, id) WHERE retry_at IS NULL");
	create_index(relid, "to_retry", "(due_at, id) WHERE retry_at IS NOT NULL");
}

/*
 * Gives a queue its indexes unless it has had them.  Its trigger's argument says that it has,
 * because a parallel restore creates triggers and indexes in any order.
 */
void
index_queue(Oid relid)
{
	const Trigger *trigger = delay_find_trigger(relid);
	char enabled;

	if (trigger == NULL || trigger->tgnargs > 0)
		return;
	enabled = trigger->tgenabled;
	create_indexes(relid);
	delay_create_trigger(relid, true);
	if (enabled != TRIGGER_FIRES_ON_ORIGIN)
		catalog_execute("ALTER TABLE %s %s TRIGGER " DELAY_TRIGGER, catalog_relation_sql(relid),
						enabled == TRIGGER_DISABLED		? "DISABLE" :
						enabled == TRIGGER_FIRES_ALWAYS ? "ENABLE ALWAYS" :
														  "ENABLE REPLICA");
}

PG_FUNCTION_INFO_V1(delay_index);
Datum
delay_index(PG_FUNCTION_ARGS)
{
	catalog_require_owner(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), ShareRowExclusiveLock);
	index_queue(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}

static bool
hashes_values(Oid index)
{
	Relation rel = index_open(index, AccessShareLock);
	List *expressions = RelationGetIndexExpressions(rel);

	index_close(rel, AccessShareLock);
	return expressions != NIL && site_is_call_of(linitial(expressions), delay_value_hash);
}

static void
rebuild_hashes(Oid relid)
{
	Relation rel = table_open(relid, ShareLock);
	List *indexes = RelationGetIndexList(rel);
	ListCell *cell;

	table_close(rel, NoLock);
	foreach(cell, indexes)
	{
		if (hashes_values(lfirst_oid(cell)))
			compat_reindex_index(lfirst_oid(cell), get_rel_persistence(relid));
	}
}

/* Call when a composite type has gained or lost a field, which changes its values' hashes. */
void
index_follow_type(Oid type)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, OidIsValid(type) ? catalog_dependents(TypeRelationId, type) : NIL)
	{
		const ObjectAddress *user = lfirst(cell);

		if (user->classId == TypeRelationId)
			index_follow_type(user->objectId);
		if (user->classId != RelationRelationId || user->objectSubId == 0)
			continue;
		if (get_rel_relkind(user->objectId) == RELKIND_RELATION &&
			get_attnum(user->objectId, "due_at") != InvalidAttrNumber)
			rebuild_hashes(user->objectId);
		index_follow_type(get_rel_type_id(user->objectId));
	}
}

static Node *
strip_relabel(Node *node)
{
	while (IsA(node, RelabelType))
		node = (Node *) ((RelabelType *) node)->arg;
	return node;
}

/* If a clause equates the argument of "hash" with something fixed for the scan, returns that. */
static Expr *
equated_value(PlannerInfo *root, const FuncExpr *hash, const RestrictInfo *restriction)
{
	const OpExpr *clause = (const OpExpr *) restriction->clause;
	Node *column = strip_relabel(linitial(hash->args));
	Oid type = getBaseType(exprType(column));
	Node *other;

	if (!IsA(clause, OpExpr) || list_length(clause->args) != 2 ||
		clause->opno != lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr ||
		clause->inputcollid != hash->inputcollid)
		return NULL;
	if (equal(strip_relabel(linitial(clause->args)), column))
		other = lsecond(clause->args);
	else if (equal(strip_relabel(lsecond(clause->args)), column))
		other = linitial(clause->args);
	else
		return NULL;
	if (!IsBinaryCoercible(exprType(other), type) || contain_var_clause(other) ||
		contain_volatile_functions(other) || contain_subplans(other))
		return NULL;
	return (Expr *) makeRelabelType((Expr *) other, type, -1, hash->inputcollid,
									COERCE_IMPLICIT_CAST);
}

/* Makes paths through one index, as if the query had also compared the hashes. */
static void
add_lookup_paths(PlannerInfo *root, RelOptInfo *rel, const IndexOptInfo *index, Expr *value)
{
	FuncExpr *wanted = copyObject(linitial(index->indexprs));
	IndexOptInfo *lookup = memcpy(palloc(sizeof(IndexOptInfo)), index, sizeof(IndexOptInfo));
	List *indexes = rel->indexlist;
	Expr *clause;

	wanted->args = list_make1(value);
	clause = make_opclause(Int4EqualOperator, BOOLOID, false, linitial(index->indexprs),
						   (Expr *) wanted, InvalidOid, InvalidOid);
	set_opfuncid((OpExpr *) clause);
	lookup->indrestrictinfo =
		lappend(list_copy(index->indrestrictinfo), make_simple_restrictinfo(root, clause));
	rel->indexlist = list_make1(lookup);
	create_index_paths(root, rel);
	rel->indexlist = indexes;
}

static pg_noinline void
add_paths_for_index(PlannerInfo *root, RelOptInfo *rel, const IndexOptInfo *index)
{
	ListCell *clause;

	if (root->qual_security_level > 0 || IS_DUMMY_REL(rel) ||
		!site_is_call_of(linitial(index->indexprs), delay_value_hash))
		return;
	foreach(clause, rel->baserestrictinfo)
	{
		Expr *value = equated_value(root, linitial(index->indexprs), lfirst(clause));

		if (value != NULL)
			add_lookup_paths(root, rel, index, value);
	}
}

/* Call for each relation that a query scans.  Row security is left to the ordinary paths. */
void
index_add_paths(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	foreach(cell, rel->indexlist)
	{
		if (unlikely(((const IndexOptInfo *) lfirst(cell))->indexprs != NIL))
			add_paths_for_index(root, rel, lfirst(cell));
	}
}
