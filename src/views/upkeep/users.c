/*
 * users.c
 *		Finding the targets that an object matters to.
 *
 * The "users" of an object are the targets that depend on it; this file has nothing to do with
 * roles.  Unless it says otherwise, each function returns the OIDs of targets, and leaves them
 *under AccessShareLock.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"
#include "views/upkeep/users.h"

/* A search through pg_depend. */
typedef struct Search
{
	ObjectAddresses *seen;
	List *relations;
} Search;

static void visit(Search *search, Oid classid, Oid objectid);

/* A column of type oid in the catalog row of an object, which may have just been inserted. */
static Oid
read_column(Oid classid, Oid index, Oid objectid, AttrNumber column)
{
	Relation catalog = table_open(classid, AccessShareLock);
	Oid value = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(objectid));
	scan = systable_beginscan(catalog, index, true, SnapshotSelf, 1, &key);
	if (HeapTupleIsValid(tuple = systable_getnext(scan)))
		value = DatumGetObjectId(heap_getattr(tuple, column, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return value;
}

/* A view names a sort's operator, or only its type, and the sort calls the support function. */
static void
visit_support_function(Search *search, Oid member)
{
	Oid family = read_column(AccessMethodProcedureRelationId, AccessMethodProcedureOidIndexId,
							 member, Anum_pg_amproc_amprocfamily);
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));

	for (int i = 0; i < operators->n_members; i++)
		visit(search, OperatorRelationId,
			  ((Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple))->amopopr);
	ReleaseSysCacheList(operators);
	visit(search, OperatorFamilyRelationId, family); /* a range type names one of its classes */
	visit(search, TypeRelationId,
		  read_column(AccessMethodProcedureRelationId, AccessMethodProcedureOidIndexId, member,
					  Anum_pg_amproc_amproclefttype));
}

/* Visits the type that an object is applied to without a view's naming it. */
static void
visit_implicit_users(Search *search, Oid classid, Oid objectid)
{
	if (classid == AccessMethodProcedureRelationId)
		visit_support_function(search, objectid);
	else if (classid == ConstraintRelationId)
		visit(search, TypeRelationId,
			  read_column(classid, ConstraintOidIndexId, objectid, Anum_pg_constraint_contypid));
	else if (classid == CastRelationId &&
			 read_column(classid, CastOidIndexId, objectid, Anum_pg_cast_casttarget) == JSONOID)
		visit(search, TypeRelationId,
			  read_column(classid, CastOidIndexId, objectid, Anum_pg_cast_castsource));
}

/* Can a change to what an object of this catalog depends on change what the object does? */
static bool
passes_changes_on(Oid classid)
{
	return classid == TypeRelationId || classid == ProcedureRelationId ||
		   classid == OperatorRelationId || classid == AccessMethodProcedureRelationId ||
		   classid == ConstraintRelationId || classid == CastRelationId ||
		   classid == TSConfigRelationId || classid == OperatorClassRelationId;
}

static void
visit_dependent(Search *search, Oid classid, const ObjectAddress *user)
{
	if (user->classId == RewriteRelationId)
	{
		Oid view = ddl_relation_of_part(user->classId, user->objectId);

		if (get_rel_relkind(view) == RELKIND_VIEW)
			visit(search, RelationRelationId, view);
	}
	else if (classid != RelationRelationId && passes_changes_on(user->classId))
		visit(search, user->classId, user->objectId);
	else if (user->classId == RelationRelationId &&
			 (classid == TypeRelationId || classid == CollationRelationId))
	{
		/* The relation has a column of that type or collation, and so has its row type. */
		visit(search, RelationRelationId, user->objectId);
		visit(search, TypeRelationId, get_rel_type_id(user->objectId));
	}
}

/* Adds the relations that use an object, however indirectly.  Does nothing for InvalidOid. */
static void
visit(Search *search, Oid classid, Oid objectid)
{
	ObjectAddress object;
	ListCell *cell;

	ObjectAddressSet(object, classid, objectid);
	if (!OidIsValid(objectid) || object_address_present(&object, search->seen))
		return;
	check_stack_depth();
	add_exact_object_address(&object, search->seen);
	if (classid == RelationRelationId)
		search->relations = lappend_oid(search->relations, objectid);

	visit_implicit_users(search, classid, objectid);
	foreach(cell, catalog_dependents(classid, objectid))
		visit_dependent(search, classid, lfirst(cell));
}

/* Those of the relations that are targets. */
List *
users_keep_targets(List *relations)
{
	List *targets = NIL;
	TargetLinks links;
	ListCell *cell;

	foreach(cell, relations)
	{
		if (target_find_links(lfirst_oid(cell), &links))
			targets = list_append_unique_oid(targets, lfirst_oid(cell));
	}
	return targets;
}

/*
 * The relations that are linked to a view which is, or uses, an object, however
 * indirectly.  This one locks none of them, and some may not be targets.
 */
List *
users_linked(Oid classid, Oid objectid)
{
	Search search = {new_object_addresses(), NIL};
	List *linked = NIL;
	ListCell *cell;

	visit(&search, classid, objectid);
	foreach(cell, search.relations)
		linked = list_concat_unique_oid(linked, catalog_link_sources(lfirst_oid(cell), LINK_VIEW));
	return linked;
}

/* The targets whose views are, or read, a relation or a table that it is a partition of. */
List *
users_reading(Oid relid)
{
	List *linked = users_linked(RelationRelationId, relid);
	ListCell *cell;

	foreach(cell, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL)
		linked = list_concat(linked, users_linked(RelationRelationId, lfirst_oid(cell)));
	return users_keep_targets(linked);
}

/* The targets that a store or a log belongs to. */
List *
users_owning(Oid relid)
{
	return users_keep_targets(list_concat(catalog_link_sources(relid, LINK_STORE),
										  catalog_link_sources(relid, LINK_LOG)));
}

/* The targets that a relation belongs to, or the relation itself if it is a target. */
List *
users_including(Oid relid)
{
	return list_concat(users_owning(relid), users_keep_targets(list_make1_oid(relid)));
}

/* All targets of this database. */
List *
users_all(void)
{
	Oid guard = triggers_function(TRIGGER_GUARDS);
	List *guarded = NIL;
	ListCell *cell;

	foreach(cell, OidIsValid(guard) ? catalog_dependents(ProcedureRelationId, guard) : NIL)
	{
		const ObjectAddress *trigger = lfirst(cell);

		guarded = lappend_oid(guarded, ddl_relation_of_part(trigger->classId, trigger->objectId));
	}
	return users_keep_targets(guarded);
}
