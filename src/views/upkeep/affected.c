/*
 * affected.c
 *		Finding the targets that an object matters to.
 *
 * Unless it says otherwise, each function returns the OIDs of targets, and leaves them under
 * AccessShareLock.
 */
#include "postgres.h"

#include "access/htup_details.h"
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
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/link.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

/* A search through pg_depend. */
typedef struct Search
{
	ObjectAddresses *seen;
	List *relations;
} Search;

static void visit(Search *search, Oid classid, Oid objectid);

/*
 * A sort calls an operator family's support functions, but no view names them.  So this visits what
 * a view does name: the family's operators, and the type that is sorted.
 */
static void
visit_support_function(Search *search, Oid member)
{
	Oid family = catalog_read_oid(AccessMethodProcedureRelationId, AccessMethodProcedureOidIndexId,
								  member, Anum_pg_amproc_amprocfamily);
	CatCList *operators = SearchSysCacheList1(AMOPSTRATEGY, ObjectIdGetDatum(family));

	for (int i = 0; i < operators->n_members; i++)
		visit(search, OperatorRelationId,
			  ((Form_pg_amop) GETSTRUCT(&operators->members[i]->tuple))->amopopr);
	ReleaseSysCacheList(operators);
	visit(search, OperatorFamilyRelationId, family); /* a range type names one of its classes */
	visit(search, TypeRelationId,
		  catalog_read_oid(AccessMethodProcedureRelationId, AccessMethodProcedureOidIndexId, member,
						   Anum_pg_amproc_amproclefttype));
}

/* Support functions, domain constraints and casts to json act on a type unnamed.  Visits that. */
static void
visit_implicit_uses(Search *search, Oid classid, Oid objectid)
{
	if (classid == AccessMethodProcedureRelationId)
		visit_support_function(search, objectid);
	else if (classid == ConstraintRelationId)
		visit(
			search, TypeRelationId,
			catalog_read_oid(classid, ConstraintOidIndexId, objectid, Anum_pg_constraint_contypid));
	else if (classid == CastRelationId && catalog_read_oid(classid, CastOidIndexId, objectid,
														   Anum_pg_cast_casttarget) == JSONOID)
		visit(search, TypeRelationId,
			  catalog_read_oid(classid, CastOidIndexId, objectid, Anum_pg_cast_castsource));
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
visit_dependent(Search *search, Oid classid, const ObjectAddress *dependent)
{
	if (dependent->classId == RewriteRelationId)
	{
		Oid view = catalog_relation_of(dependent->classId, dependent->objectId);

		if (get_rel_relkind(view) == RELKIND_VIEW)
			visit(search, RelationRelationId, view);
	}
	else if (classid != RelationRelationId && passes_changes_on(dependent->classId))
		visit(search, dependent->classId, dependent->objectId);
	else if (dependent->classId == RelationRelationId &&
			 (classid == TypeRelationId || classid == CollationRelationId))
	{
		/* The relation has a column of that type or collation, and so has its row type. */
		visit(search, RelationRelationId, dependent->objectId);
		visit(search, TypeRelationId, get_rel_type_id(dependent->objectId));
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

	visit_implicit_uses(search, classid, objectid);
	foreach(cell, catalog_dependents(classid, objectid))
		visit_dependent(search, classid, lfirst(cell));
}

/* Those of the relations that are targets. */
List *
affected_among(List *relations)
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
affected_linked(Oid classid, Oid objectid)
{
	Search search = {new_object_addresses(), NIL};
	List *linked = NIL;
	ListCell *cell;

	visit(&search, classid, objectid);
	foreach(cell, search.relations)
		linked = list_concat_unique_oid(linked, link_sources(lfirst_oid(cell), LINK_VIEW));
	return linked;
}

/*
 * The targets whose views are, or read, a relation or a table that it is a partition of.  Of a
 * chain, only the first step reads a table of the view, and each other one reads a hidden target.
 */
List *
affected_reading(Oid relid)
{
	List *linked = affected_linked(RelationRelationId, relid);
	List *readers = affected_among(link_sources(relid, LINK_INPUT));
	TargetLinks links;
	ListCell *cell;

	foreach(cell, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL)
		linked = list_concat(linked, affected_linked(RelationRelationId, lfirst_oid(cell)));
	foreach(cell, linked)
	{
		if (target_find_links(lfirst_oid(cell), &links) && !OidIsValid(links.input))
			readers = list_append_unique_oid(readers, lfirst_oid(cell));
	}
	return readers;
}

/* The target whose chain a hidden one is part of, or else "relid" itself.  Takes no lock. */
Oid
affected_last_step(Oid relid)
{
	List *chain = list_make1_oid(relid);
	ListCell *step;
	ListCell *cell;

	foreach(step, chain)
	{
		foreach(cell, link_sources(lfirst_oid(step), LINK_INPUT))
		{
			if (catalog_relation_owner(lfirst_oid(cell)) == catalog_relation_owner(relid) &&
				triggers_find_guard(lfirst_oid(cell)) != NULL)
				chain = list_append_unique_oid(chain, lfirst_oid(cell));
		}
	}
	return llast_oid(chain);
}

/* The targets that a store, a log or a table of checkpoints belongs to. */
List *
affected_owning(Oid relid)
{
	return affected_among(
		list_concat(list_concat(link_sources(relid, LINK_STORE), link_sources(relid, LINK_LOG)),
					link_sources(relid, LINK_CHECKPOINTS)));
}

/* The targets that a relation belongs to, or the relation itself if it is a target. */
List *
affected_including(Oid relid)
{
	return list_concat(affected_owning(relid), affected_among(list_make1_oid(relid)));
}

/* All targets of this database. */
List *
affected_all(void)
{
	Oid guard = triggers_function(TRIGGER_GUARDS);
	List *guarded = NIL;
	ListCell *cell;

	foreach(cell, OidIsValid(guard) ? catalog_dependents(ProcedureRelationId, guard) : NIL)
	{
		const ObjectAddress *trigger = lfirst(cell);

		guarded = lappend_oid(guarded, catalog_relation_of(trigger->classId, trigger->objectId));
	}
	return affected_among(guarded);
}
