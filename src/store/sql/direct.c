/*
 * direct.c
 *		Writes to a changelog that do not go through its store.
 *
 * A restore fills the changelog with COPY, before any trigger exists.  It does run the CHECK
 * constraint, whose function locks the store, sets its memory aside, and leaves a note that the
 * changelog needs conversion.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "store/disk/convert.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "objects/restore.h"
#include "store/disk/changelog.h"
#include "store/sql/direct.h"
#include "store/xact/xact.h"

StoreDirectWriteHook store_direct_write_hook;

/* Does a changelog have its trigger?  A restore creates that after the rows. */
bool
direct_is_guarded(Oid changelog)
{
	return OidIsValid(changelog) && OidIsValid(get_trigger_oid(changelog, CHANGELOG_TRIGGER, true));
}

static void
unload(Oid relid)
{
	Registered *registered;
	const Writer *writer;

	LockRelationOid(relid, AccessExclusiveLock);
	registered = registry_enter(MyDatabaseId, relid);
	writer = registered != NULL ? xact_find_writer(registered->table) : NULL;
	if (writer != NULL && writer->nheld > 0)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("cannot write the changelog of store \"%s\", which this transaction "
							   "has written",
							   get_rel_name(relid)),
						errhint("Commit first.")));
	xact_detach_table(relid);
}

static void
unload_users(Oid changelog, bool truncating)
{
	bool complete = direct_is_guarded(changelog);
	ListCell *cell;

	foreach(cell, definition_changelog_users(changelog))
	{
		if (complete && store_direct_write_hook != NULL)
			store_direct_write_hook(lfirst_oid(cell), changelog, truncating);
		if (arena_exists())
			unload(lfirst_oid(cell));
		if (!truncating)
			convert_note_direct_write(store_describe(lfirst_oid(cell)));
	}
}

PG_FUNCTION_INFO_V1(store_note_direct_write);

/* The CHECK constraint.  Acts again only if something has happened since the last row. */
Datum
store_note_direct_write(PG_FUNCTION_ARGS)
{
	Oid changelog = PG_GETARG_OID(0);
	uint64 *epoch = fcinfo->flinfo->fn_extra;

	if (epoch != NULL && *epoch == xact_epoch)
		PG_RETURN_BOOL(true);

	/* Logical replication checks constraints before it gives a row its tableoid. */
	if (!OidIsValid(changelog))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot replicate into the changelog of a store"),
						errhint("Leave changelogs, and the targets of incremental views, out of "
								"the publication.")));
	if (pg_class_aclcheck(changelog, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(changelog));
	PreventCommandIfReadOnly("a write to a changelog");
	unload_users(changelog, false);

	if (epoch == NULL)
		epoch = fcinfo->flinfo->fn_extra =
			MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(uint64));
	*epoch = xact_epoch;
	PG_RETURN_BOOL(true);
}

PG_FUNCTION_INFO_V1(store_guard_changelog);

/* The trigger.  Truncating a changelog empties its store; changing part of one is refused. */
Datum
store_guard_changelog(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = (const TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	if (!TRIGGER_FIRED_BY_TRUNCATE(trigger->tg_event))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot change changelog \"%s\"",
							   RelationGetRelationName(trigger->tg_relation)),
						errhint("Update or delete from its store.")));
	unload_users(RelationGetRelid(trigger->tg_relation), true);
	return PointerGetDatum(NULL);
}

/*
 * Call before a TRUNCATE, as a parallel restore runs ahead of each COPY.  Everything else locks a
 * store before its changelog, so this must too.
 */
void
direct_before_truncate(const TruncateStmt *statement)
{
	ListCell *name;
	ListCell *store;

	foreach(name, statement->relations)
	{
		Oid relid = RangeVarGetRelid(lfirst(name), NoLock, true);
		bool missing = false;

		if (pg_class_aclcheck_ext(relid, GetUserId(), ACL_TRUNCATE, &missing) != ACLCHECK_OK)
			return;
		foreach(store, definition_changelog_users(relid))
			LockRelationOid(lfirst_oid(store), AccessExclusiveLock);
	}
}

/* Is a locked store held back?  A restore has not finished while the trigger is missing. */
bool
direct_is_restoring(Oid relid)
{
	return restore_holds_back(relid, RESTORE_LONG_PAUSE) &&
		   (!direct_is_guarded(definition_changelog(relid)) ||
			restore_holds_back(relid, RESTORE_PAUSE));
}
