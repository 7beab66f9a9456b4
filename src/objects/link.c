/*
 * link.c
 *		References from one relation to another.
 *
 * A link is a named CHECK constraint that is always true and holds a regclass constant.  PostgreSQL
 * carries the reference through rename, dump and upgrade, and refuses to drop the relation that it
 * leads to without CASCADE.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/link.h"

/* The table constraint that links to "target". */
char *
link_sql(const char *name, Oid target)
{
	return psprintf("CONSTRAINT %s CHECK (%s::pg_catalog.regclass IS NOT NULL)",
					quote_identifier(name), quote_literal_cstr(catalog_relation_sql(target)));
}

/* Where the link called "name" leads, or InvalidOid.  Whoever owns "rel" chose it. */
Oid
link_target(Relation rel, const char *name)
{
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;

	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
	{
		NullTest *test;
		Const *target;

		if (strcmp(constraints->check[i].ccname, name) != 0)
			continue;
		test = stringToNode(constraints->check[i].ccbin);
		if (!IsA(test, NullTest) || !IsA(test->arg, Const) || test->nulltesttype != IS_NOT_NULL)
			break;
		target = (Const *) test->arg;
		if (target->consttype == REGCLASSOID && !target->constisnull)
			return DatumGetObjectId(target->constvalue);
	}
	return InvalidOid;
}

/* The OIDs of the relations that have a link called "name" to "target". */
List *
link_sources(Oid target, const char *name)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, catalog_dependents(RelationRelationId, target))
	{
		const ObjectAddress *dependent = lfirst(cell);
		Form_pg_constraint constraint;
		HeapTuple tuple;

		if (dependent->classId != ConstraintRelationId)
			continue;
		tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(dependent->objectId));
		if (!HeapTupleIsValid(tuple))
			continue;
		constraint = (Form_pg_constraint) GETSTRUCT(tuple);
		if (constraint->conrelid != target && strcmp(NameStr(constraint->conname), name) == 0)
			sources = list_append_unique_oid(sources, constraint->conrelid);
		ReleaseSysCache(tuple);
	}
	return sources;
}
