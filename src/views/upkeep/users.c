/*
 * users.c
 *		Finding the targets that an object matters to.
 *
 * Each function returns the OIDs of targets, and leaves them under AccessShareLock.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "views/upkeep/target.h"
#include "views/upkeep/users.h"

/* A search through pg_depend. */
typedef struct Search
{
	ObjectAddresses *seen;
	List *relations;
} Search;

static void
visit(Search *search, Oid classid, Oid objectid)
{
	ObjectAddress object;
	ListCell *cell;

	ObjectAddressSet(object, classid, objectid);
	if (object_address_present(&object, search->seen))
		return;
	add_exact_object_address(&object, search->seen);
	if (classid == RelationRelationId)
		search->relations = lappend_oid(search->relations, objectid);

	foreach(cell, catalog_dependents(classid, objectid))
	{
		const ObjectAddress *user = lfirst(cell);

		if (user->classId == RewriteRelationId)
		{
			Oid view = ddl_relation_of_part(user->classId, user->objectId);

			if (get_rel_relkind(view) == RELKIND_VIEW)
				visit(search, RelationRelationId, view);
		}
		else if (classid == RelationRelationId)
			continue;
		else if (user->classId == TypeRelationId || user->classId == ProcedureRelationId ||
				 user->classId == OperatorRelationId)
			visit(search, user->classId, user->objectId);
		else if (user->classId == RelationRelationId && classid == TypeRelationId)
		{
			visit(search, user->classId, user->objectId);
			if (OidIsValid(get_rel_type_id(user->objectId)))
				visit(search, TypeRelationId, get_rel_type_id(user->objectId));
		}
	}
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
 * The relations that are linked to a view which is, or uses, a relation, type or function, however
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

/* The same, or the relation itself if it is a target. */
List *
users_including(Oid relid)
{
	return list_concat(users_owning(relid), users_keep_targets(list_make1_oid(relid)));
}
