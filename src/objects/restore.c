/*
 * restore.c
 *		Holding back the background work of the objects that are being restored.
 *
 * Until a restore is over, the table that an object delivers to may lack its rows, sequence values
 * or triggers.  So a session marks each object that it creates or loads as a dump does, and the
 * worker leaves marked objects alone.  A mark is an advisory lock, and cannot outlive its session.
 *
 * Nothing announces the end of a dump, and the session may stay open.  It therefore drops its marks
 * when it does what no dump would do, and the marks of an idle session do not count.  The sessions
 * of a parallel restore are idle only when all of them are.  They are told from other sessions by
 * having one role and application name, and by creating no table.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "tcop/pquery.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "common/compat.h"
#include "common/run_as.h"
#include "objects/dump.h"
#include "objects/parts.h"
#include "objects/restore.h"

/* The last field of a mark's lock tag.  Advisory locks taken from SQL have 1 or 2. */
#define MARK_CLASS 0x5353

/* In place of an object, marks a session that may belong to a parallel restore. */
#define PARALLEL InvalidOid

static List *marks;		  /* this session's, in TopMemoryContext */
static bool made_tables;  /* has this restore created any? */
static int64 data_end_by; /* data that comes later is an application's, by clock_monotonic */

static LOCKTAG
mark_tag(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, relid, MARK_CLASS);
	return tag;
}

/* The lock manager says what is held, because pg_advisory_unlock_all also drops marks. */
static void
take_mark(Oid relid)
{
	LOCKTAG tag = mark_tag(relid);
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	marks = list_append_unique_oid(marks, relid);
	MemoryContextSwitchTo(previous);
	if (!compat_lock_held_by_me(&tag, ShareLock))
		LockAcquire(&tag, ShareLock, true, false);
}

static void
drop_mark(Oid relid)
{
	LOCKTAG tag = mark_tag(relid);

	if (compat_lock_held_by_me(&tag, ShareLock))
		LockRelease(&tag, ShareLock, true);
}

static void
end_restore(void)
{
	for (; marks != NIL; marks = list_delete_last(marks))
		drop_mark(llast_oid(marks));
	made_tables = false;
	data_end_by = 0;
}

/*
 * Marks an object that a step of a dump has written.  An application's inserts look like a dump's,
 * so this also sets when they begin to count as an application's: soon after the triggers of a
 * whole dump, which follow all of its data, and otherwise in a day.
 */
void
restore_mark(Oid relid)
{
	bool past_data = made_tables && dump_sent(CMDTAG_CREATE_TRIGGER);

	Assert(dump_is_running() && relid != PARALLEL);
	take_mark(relid);
	data_end_by = clock_monotonic() + (past_data ? RESTORE_PAUSE * USECS_PER_SEC : USECS_PER_DAY);
}

/* Marks a relation if it is an object, and the objects that it is a part of. */
static void
mark_with_parents(Oid relid)
{
	ListCell *cell;

	foreach(cell, parts_with_parents(relid))
	{
		if (lfirst_oid(cell) != relid || parts_is_object(relid))
			restore_mark(lfirst_oid(cell));
	}
}

/*
 * Does loading this table mark anything?  Only for a role that could stop the worker anyway, with
 * LOCK TABLE.  A dump has no rows for a store itself, so those are an application's.
 */
static bool
load_is_marked(Oid table)
{
	bool missing = false;

	return get_rel_relkind(table) == RELKIND_RELATION &&
		   pg_class_aclcheck_ext(table, GetUserId(), ACL_INSERT, &missing) == ACLCHECK_OK &&
		   pg_class_aclcheck_ext(table, GetUserId(), ACL_UPDATE | ACL_DELETE | ACL_TRUNCATE,
								 &missing) == ACLCHECK_OK;
}

/* Call before a top-level utility statement runs, and before any query does. */
void
restore_begin_statement(const PlannedStmt *plan, ParamListInfo params)
{
	DumpStep step;
	Oid table;

	if (plan->utilityStmt != NULL)
		dump_note_header(plan->utilityStmt);
	if (likely(!dump_has_settings()) || ActivePortal == NULL || ActivePortal->name[0] != '\0' ||
		(plan->utilityStmt == NULL &&
		 !(plan->canSetTag && list_member_ptr(ActivePortal->stmts, plan))))
		return;

	step = dump_begin_statement(plan, params, &table);
	if (step == DUMP_NO_STEP ||
		(step == DUMP_DATA && data_end_by != 0 && clock_monotonic() > data_end_by))
		end_restore();
	if (dump_sent(CMDTAG_CREATE_TABLE))
	{
		made_tables = true;
		drop_mark(PARALLEL);
	}
	else if (!made_tables && (step == DUMP_DDL || OidIsValid(table)))
		take_mark(PARALLEL);
	if (OidIsValid(table) && load_is_marked(table))
		mark_with_parents(table);
}

/* Call for each relation that a statement has changed.  Its trigger makes a table an object. */
void
restore_note_ddl(Oid relid)
{
	if ((dump_sent(CMDTAG_CREATE_FOREIGN_TABLE) || dump_sent(CMDTAG_CREATE_TRIGGER)) &&
		catalog_exists(relid) && has_privs_of_role(GetUserId(), catalog_relation_owner(relid)))
		mark_with_parents(relid);
}

void
restore_end_transaction(XactEvent event)
{
	if (unlikely(marks != NIL || made_tables) && event == XACT_EVENT_PRE_COMMIT &&
		!dump_has_settings())
		end_restore();
}

/*
 * Each mark of a session, and for how many seconds that session and the others of its parallel
 * restore have been idle.  pg_restore exits when it is done, so it is allowed a longer pause.
 */
static char *
marks_sql(void)
{
	return psprintf(
		"WITH s AS (SELECT *, CASE WHEN state <> 'idle' THEN 0 ELSE "
		"  date_part('epoch', clock_timestamp() - state_change) END AS idle "
		"  FROM pg_stat_get_activity(NULL) JOIN (SELECT pid, array_agg(objid) AS marks, "
		"  bool_or(objid = %u) AS parallel FROM pg_locks WHERE locktype = 'advisory' "
		"  AND database = %u AND objsubid = %d AND mode = 'ShareLock' GROUP BY pid) l USING (pid)) "
		"SELECT unnest(marker.marks), min(CASE WHEN application_name = 'pg_restore' AND "
		"  peer.idle < %d THEN 0 ELSE peer.idle END) "
		"FROM s marker JOIN s peer USING (usesysid, application_name) "
		"WHERE (peer.pid = marker.pid OR marker.parallel AND peer.parallel) "
		"  AND peer.idle IS NOT NULL GROUP BY marker.pid, marker.marks",
		PARALLEL, MyDatabaseId, MARK_CLASS, RESTORE_LONG_PAUSE);
}

/*
 * Has a restore that marked an object been busy within "pause" seconds?  Finding out reads the
 * whole lock table, so the objects that are found to be held back count as such for the next
 * second.
 */
static bool
marker_is_busy(Oid relid, int pause)
{
	static List *held_back; /* in TopMemoryContext */
	static int64 valid_until;
	MemoryContext previous;
	RunAs saved;
	bool busy = false;

	Assert(pause >= RESTORE_PAUSE);
	if (clock_monotonic() < valid_until && list_member_oid(held_back, relid))
		return true;
	list_free(held_back);
	held_back = NIL;
	valid_until = clock_monotonic() + USECS_PER_SEC;

	pgstat_clear_backend_activity_snapshot();
	run_as_begin(&saved, BOOTSTRAP_SUPERUSERID, InvalidOid);
	SPI_connect();
	SPI_execute(marks_sql(), true, 0);
	previous = MemoryContextSwitchTo(TopMemoryContext);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		bool isnull;
		Oid marked = DatumGetObjectId(SPI_getbinval(row, SPI_tuptable->tupdesc, 1, &isnull));
		double idle = DatumGetFloat8(SPI_getbinval(row, SPI_tuptable->tupdesc, 2, &isnull));

		busy |= marked == relid && idle < pause;
		if (idle < RESTORE_PAUSE)
			held_back = lappend_oid(held_back, marked);
	}
	MemoryContextSwitchTo(previous);
	SPI_finish();
	run_as_end(&saved);
	return busy;
}

/* Has another session marked an object, and not been idle for "pause" seconds? */
bool
restore_holds_back(Oid relid, int pause)
{
	LOCKTAG tag = mark_tag(relid);

	if (LockAcquire(&tag, ExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return marker_is_busy(relid, pause);
	LockRelease(&tag, ExclusiveLock, false);
	return false;
}
