/*
 * rights.c
 *		What the owner of a target must be allowed to do.
 *
 * Upkeep sees each changed row without reading the source, and keeps values that the view hides in
 * the owner's store and log.  So the executor's own checks are not enough, and these must hold for
 * as long as upkeep runs.
 *
 * Planning a query also runs functions in a table's indexes, statistics and partition key.  A
 * source's owner can add those at any time, and must not gain a target owner's rights that way.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_statistic_ext.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "views/plan/analyze.h"
#include "views/plan/rights.h"

static void
require(bool granted, const Analysis *analysis, Oid role, Oid relid, const char *right)
{
	if (!granted)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for %s %s", relid == analysis->view ? "view" : "table",
						get_rel_name(relid)),
				 errdetail("To own a target of view \"%s\", role \"%s\" needs %s.",
						   get_rel_name(analysis->view), GetUserNameFromId(role, false), right),
				 errhint("Give the role that right, give the target to a role that has it, or "
						 "drop the target.")));
}

static bool
has_right(Oid relid, Oid role, AclMode right)
{
	return pg_class_aclcheck(relid, role, right) == ACLCHECK_OK;
}

static bool
may_read_columns(const Source *source, Oid role)
{
	ListCell *cell;

	if (has_right(source->relid, role, ACL_SELECT))
		return true;
	foreach(cell, source->columns)
	{
		if (pg_attribute_aclcheck(source->relid, (AttrNumber) lfirst_int(cell), role, ACL_SELECT) !=
			ACLCHECK_OK)
			return false;
	}
	return true;
}

/* The functions, other than built-in ones, that the planner may run for a table. */
List *
rights_planned_functions(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	List *objects = catalog_references(RelationRelationId, relid);
	List *functions = NIL;
	ListCell *cell;

	if (rel == NULL)
		return NIL;
	foreach(cell, RelationGetIndexList(rel))
		objects = list_concat(objects, catalog_references(RelationRelationId, lfirst_oid(cell)));
	foreach(cell, RelationGetStatExtList(rel))
		objects =
			list_concat(objects, catalog_references(StatisticExtRelationId, lfirst_oid(cell)));
	relation_close(rel, NoLock);

	foreach(cell, objects)
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == ProcedureRelationId)
			functions = lappend_oid(functions, object->objectId);
		else if (object->classId == OperatorRelationId)
			functions = lappend_oid(functions, get_opcode(object->objectId));
	}
	return functions;
}

static Oid
function_owner(Oid function)
{
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(function));
}

/*
 * Upkeep plans queries on a table as "role", which runs the functions in its indexes, statistics
 * and partition key.  This refuses that unless the table's owner, or else the owner of each of
 * those functions, already has the rights of "role".
 */
void
rights_require_trust(Oid relid, Oid role)
{
	ListCell *cell;

	/* A partition is locked only if need be, so it may be gone. */
	if (get_rel_relkind(relid) == '\0' || has_privs_of_role(catalog_relation_owner(relid), role))
		return;
	foreach(cell, rights_planned_functions(relid))
	{
		if (!has_privs_of_role(function_owner(lfirst_oid(cell)), role))
			ereport(
				ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("function %s would run as role \"%s\", whose rights its owner lacks",
						get_func_name(lfirst_oid(cell)), GetUserNameFromId(role, false)),
				 errdetail("An index, the statistics or the partition key of \"%s\" calls it, and "
						   "upkeep reads that table as the owner of a target.",
						   get_rel_name(relid)),
				 errhint(
					 "Give the target to the table's owner, or the function to the target's.")));
	}
}

/* Refuses a role that may not own a target of the view. */
void
rights_require(const Analysis *analysis, Oid role)
{
	ListCell *cell;

	require(has_right(analysis->view, role, ACL_SELECT), analysis, role, analysis->view,
			"SELECT on the view");
	foreach(cell, analysis->sources)
	{
		const Source *source = lfirst(cell);
		ListCell *table;

		/* Like a trigger, upkeep can slow or fail every write to a source. */
		require(has_right(source->relid, role, ACL_TRIGGER), analysis, role, source->relid,
				"TRIGGER on each source");
		require(may_read_columns(source, role), analysis, role, source->relid,
				"SELECT on the columns that the view reads");
		require(check_enable_rls(source->relid, role, true) != RLS_ENABLED, analysis, role,
				source->relid, "to be free of row-level security on each source");
		foreach(table, find_all_inheritors(source->relid, NoLock, NULL))
			rights_require_trust(lfirst_oid(table), role);
	}
}
