/*
 * restore.c
 *		Writes to a changelog that do not go through its store.
 *
 * A restore fills the changelog with COPY, before any trigger exists.  It does run the CHECK
 * constraint, whose function locks the store and sets its memory aside, to be loaded afresh.
 *
 * The worker must then leave the store alone until the restore is over, because expired_to may
 * still lack its own rows, sequence values or triggers.  Nothing marks the end of a dump, so a
 * session shows an advisory lock for as long as it has a dump's settings.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/compat.h"
#include "objects/dump.h"
#include "store/disk/changelog.h"
#include "store/sql/restore.h"
#include "store/xact/xact.h"

/* The last field of the advisory lock's tag.  Locks taken from SQL have 1 or 2. */
#define RESTORE_LOCK_CLASS 0x5353

StoreDirectWriteHook store_direct_write_hook;

static bool
has_trigger(Oid changelog)
{
	return OidIsValid(get_trigger_oid(changelog, CHANGELOG_TRIGGER, true));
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
	if (registered != NULL)
		registered->restored = true;
}

static void
unload_users(Oid changelog, bool truncating)
{
	bool complete = has_trigger(changelog);
	ListCell *cell;

	if (!arena_exists())
		return;
	foreach(cell, definition_changelog_users(changelog))
	{
		if (complete && store_direct_write_hook != NULL)
			store_direct_write_hook(lfirst_oid(cell), changelog, truncating);
		unload(lfirst_oid(cell));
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
restore_before_truncate(const TruncateStmt *statement)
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

/* Takes or drops the advisory lock when the session's settings have changed. */
void
restore_end_transaction(XactEvent event)
{
	static bool shown;
	bool restoring;
	LOCKTAG tag;

	if (event != XACT_EVENT_PRE_COMMIT || MyBackendType != B_BACKEND)
		return;
	restoring = dump_is_running();
	if (likely(restoring == shown))
		return;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, ExtensionRelationId, 0, RESTORE_LOCK_CLASS);
	if (restoring)
		LockAcquire(&tag, ShareLock, true, false);
	else if (compat_lock_held_by_me(&tag, ShareLock)) /* DISCARD ALL has dropped it otherwise */
		LockRelease(&tag, ShareLock, true);
	shown = restoring;
}

/* The caller is the worker, as a superuser. */
static bool
restore_in_progress(int quiet_seconds)
{
	bool found;

	pgstat_clear_snapshot();
	SPI_connect();
	SPI_execute(psprintf("SELECT FROM pg_stat_get_activity(NULL) WHERE datid = %u AND "
						 "(application_name = 'pg_restore' OR pid IN (SELECT pid FROM pg_locks "
						 "WHERE locktype = 'advisory' AND objsubid = %d) AND "
						 "(state <> 'idle' OR state_change > now() - interval '%d s'))",
						 MyDatabaseId, RESTORE_LOCK_CLASS, quiet_seconds),
				true, 1);
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/*
 * Must the jobs of a relation wait for a restore?  A session that has run one may stay open, so it
 * counts as finished once it has been idle for "quiet_seconds".
 *
 * A store, which the caller has locked, waits only if a restore has written it.  One that has still
 * to create the changelog's trigger has not finished, however long it pauses.
 */
bool
restore_holds_back(Oid relid, int quiet_seconds)
{
	Registered *registered;

	if (!definition_is_store(relid))
		return restore_in_progress(quiet_seconds);
	registered = registry_find(MyDatabaseId, relid);
	if (registered != NULL && registered->restored)
		registered->restored = restore_in_progress(
			has_trigger(definition_changelog(relid)) ? quiet_seconds : PG_INT32_MAX);
	return registered != NULL && registered->restored;
}
