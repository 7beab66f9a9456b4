/*
 * parts.c
 *		Making an object's parts follow its owner, its schema and its drop.
 *
 * An object is a store, a queue or a target.  Its parts are the relations and types that were
 * created for it, and it is their parent.  A part can be an object with parts of its own.
 *
 * Nothing here checks a privilege: the statement has done so for the parent.  Anybody can write a
 * link to any table, so only a relation that has its parent's owner counts as a part.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/alter.h"
#include "commands/tablecmds.h"
#include "commands/typecmds.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "common/catalog.h"
#include "objects/dump.h"
#include "objects/link.h"
#include "objects/parts.h"

struct Parts
{
	Oid parent;
	Oid owner;
	Oid schema;
	const ObjectKind *kind;	  /* NULL if the parent is no object */
	const ObjectKind *shared; /* the kind whose parts it may share all the same */
	List *relations;
	List *types;
};

static List *kinds;

/* Call from _PG_init. */
void
parts_register(const ObjectKind *kind)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	kinds = lappend(kinds, (void *) kind);
	MemoryContextSwitchTo(previous);
}

static bool
is_owned_by(Oid relid, Oid owner)
{
	return catalog_exists(relid) && catalog_relation_owner(relid) == owner;
}

/* The relations of its own owner that link to "relid" in one kind's way.  Takes no lock. */
static List *
find_parents(const ObjectKind *kind, Oid relid)
{
	List *parents = NIL;
	ListCell *cell;

	for (int i = 0; i < MAX_PART_LINKS && kind->links[i] != NULL; i++)
	{
		foreach(cell, link_sources(relid, kind->links[i]))
		{
			if (is_owned_by(lfirst_oid(cell), catalog_relation_owner(relid)))
				parents = lappend_oid(parents, lfirst_oid(cell));
		}
	}
	return parents;
}

/*
 * A relation, its parents of all kinds, and theirs.  Some of them may not be objects, or not yet.
 */
List *
parts_with_parents(Oid relid)
{
	List *found = list_make1_oid(relid);
	ListCell *part;
	ListCell *kind;

	foreach(part, found)
	{
		Oid next = lfirst_oid(part);

		foreach(kind, kinds)
			found = list_concat_unique_oid(found, find_parents(lfirst(kind), next));
	}
	return found;
}

static void
add_parts(Parts *parts, const ObjectKind *kind, Relation rel)
{
	for (int i = 0; i < MAX_PART_LINKS && kind->links[i] != NULL; i++)
	{
		Oid part = link_target(rel, kind->links[i]);

		if (is_owned_by(part, parts->owner) && (kind->accepts == NULL || kind->accepts(part)))
			parts->relations = list_append_unique_oid(parts->relations, part);
	}
	if (kind->types != NULL)
		parts->types = list_concat_unique_oid(parts->types, kind->types(rel));
}

/* If a relation is an object, adds its own parts and returns its kind.  Leaves no lock. */
static const ObjectKind *
add_parts_of(Parts *parts, Oid relid)
{
	char relkind = get_rel_relkind(relid);
	const ObjectKind *found = NULL;
	Relation rel;
	ListCell *cell;

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_FOREIGN_TABLE) ||
		(rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return NULL;
	foreach(cell, kinds)
	{
		const ObjectKind *kind = lfirst(cell);

		if (kind->is_one(rel))
			add_parts(parts, found = kind, rel);
		else if (found == NULL && kind->shares_parts)
			add_parts(parts, parts->shared = kind, rel);
	}
	relation_close(rel, AccessShareLock);
	return found;
}

bool
parts_is_object(Oid relid)
{
	return add_parts_of(&(Parts){0}, relid) != NULL;
}

/* Call before a statement changes a relation. */
Parts *
parts_remember(Oid relid)
{
	Parts *parts = palloc(sizeof(Parts));

	*parts = (Parts){relid, catalog_relation_owner(relid), get_rel_namespace(relid)};
	parts->kind = add_parts_of(parts, relid);
	return parts;
}

/* The parents that take a part's new owner or schema.  "owner" is the part's former one. */
static List *
find_followers(Oid part, Oid owner)
{
	List *followers = NIL;
	ListCell *entry;
	ListCell *cell;

	foreach(entry, kinds)
	{
		const ObjectKind *kind = lfirst(entry);

		foreach(cell, kind->follows_parts ? link_sources(part, kind->links[0]) : NIL)
		{
			Parts parent = {.owner = owner};

			if (is_owned_by(lfirst_oid(cell), owner) &&
				add_parts_of(&parent, lfirst_oid(cell)) == kind)
				followers = lappend_oid(followers, lfirst_oid(cell));
		}
	}
	return followers;
}

/* Call after the statement.  Passes a new owner or schema on to the parts, and to theirs. */
void
parts_follow(const Parts *parts)
{
	Parts all = *parts;
	Oid schema = get_rel_namespace(parts->parent);
	Oid owner = OidIsValid(schema) ? catalog_relation_owner(parts->parent) : InvalidOid;
	ListCell *cell;

	if (!OidIsValid(schema) || (owner == parts->owner && schema == parts->schema))
		return;
	all.types = list_copy(parts->types);
	all.relations = parts->kind != NULL ? list_copy(parts->relations) :
										  find_followers(parts->parent, parts->owner);
	foreach(cell, all.relations)
		add_parts_of(&all, lfirst_oid(cell));

	foreach(cell, all.relations)
	{
		Assert(is_owned_by(lfirst_oid(cell), parts->owner) || is_owned_by(lfirst_oid(cell), owner));
		if (owner != parts->owner)
			ATExecChangeOwner(lfirst_oid(cell), owner, true, AccessExclusiveLock);
		else
			AlterObjectNamespace_oid(RelationRelationId, lfirst_oid(cell), schema,
									 new_object_addresses());
	}
	foreach(cell, all.types)
	{
		if (owner != parts->owner)
			AlterTypeOwner_oid(lfirst_oid(cell), owner, true);
		else
			AlterObjectNamespace_oid(TypeRelationId, lfirst_oid(cell), schema,
									 new_object_addresses());
	}
	CommandCounterIncrement();
}

static bool
is_still_needed(const ObjectKind *kind, Oid part)
{
	ListCell *cell;

	if (kind->shares_parts)
		return link_sources(part, kind->links[0]) != NIL;
	foreach(cell, find_parents(kind, part))
	{
		if (parts_is_object(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* Call after the statement.  If the parent is gone, drops its parts, whose own go in their turn. */
void
parts_drop(const Parts *parts)
{
	const ObjectKind *kind = parts->kind != NULL ? parts->kind : parts->shared;
	ListCell *cell;

	if (kind == NULL || catalog_exists(parts->parent) || dump_sent(kind->dump_drop))
		return;
	foreach(cell, parts->relations)
	{
		Oid part = lfirst_oid(cell);

		if (is_owned_by(part, parts->owner) && !is_still_needed(kind, part))
			catalog_drop(RelationRelationId, part,
						 kind->shares_parts ? DROP_RESTRICT : DROP_CASCADE);
	}
	foreach(cell, parts->types)
		catalog_drop(TypeRelationId, lfirst_oid(cell), DROP_CASCADE);
}
