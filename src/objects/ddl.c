/*
 * ddl.c
 *		Telling modules which relations a DDL statement changed.
 *
 * The object access hook notes each relation as it changes, and the utility hook reports them once
 * the statement is whole.  Unlike event triggers, hooks also see DROP EXTENSION, and cannot be
 * switched off by a setting.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"

#define MAX_WATCHERS 4

typedef struct Change
{
	Oid relid;
	void *memos[MAX_WATCHERS];
} Change;

/* The catalogs whose rows are parts of a relation. */
static const struct
{
	Oid catalog;
	Oid oid_index;
	AttrNumber relid_column;
} parts[] = {
	{ConstraintRelationId, ConstraintOidIndexId, Anum_pg_constraint_conrelid},
	{PolicyRelationId, PolicyOidIndexId, Anum_pg_policy_polrelid},
	{RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_ev_class},
	{StatisticExtRelationId, StatisticExtOidIndexId, Anum_pg_statistic_ext_stxrelid},
	{TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_tgrelid},
};

static const DdlWatcher *watchers[MAX_WATCHERS];
static int nwatchers;
static DdlStatement *statement; /* the innermost that is being watched */

/* The relation that an object is part of, or InvalidOid.  Sees a row that was just inserted. */
Oid
ddl_relation_of_part(Oid classid, Oid objectid)
{
	Oid relid = InvalidOid;

	for (size_t i = 0; i < lengthof(parts); i++)
	{
		Relation catalog;
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple tuple;
		bool isnull;

		if (parts[i].catalog != classid)
			continue;
		catalog = table_open(classid, AccessShareLock);
		ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(objectid));
		scan = systable_beginscan(catalog, parts[i].oid_index, true, SnapshotSelf, 1, &key);
		if (HeapTupleIsValid(tuple = systable_getnext(scan)))
			relid = DatumGetObjectId(
				heap_getattr(tuple, parts[i].relid_column, RelationGetDescr(catalog), &isnull));
		systable_endscan(scan);
		table_close(catalog, AccessShareLock);
	}
	return relid;
}

static void
note_change(Oid relid)
{
	MemoryContext previous;
	Change *change;

	if (!OidIsValid(relid) || list_member_oid(statement->relids, relid))
		return;
	if (statement->context == NULL)
		statement->context =
			AllocSetContextCreate(TopMemoryContext, "stream_state DDL", ALLOCSET_DEFAULT_SIZES);

	previous = MemoryContextSwitchTo(statement->context);
	change = palloc0(sizeof(Change));
	change->relid = relid;
	statement->relids = lappend_oid(statement->relids, relid);
	statement->changes = lappend(statement->changes, change);
	for (int i = 0; i < nwatchers; i++)
	{
		if (watchers[i]->before != NULL && get_rel_relkind(relid) != '\0')
			change->memos[i] = watchers[i]->before(relid);
	}
	MemoryContextSwitchTo(previous);
}

/* If "relid" is an index that the catalog caches show, notes its table. */
static void
note_indexed_table(Oid relid)
{
	note_change(IndexGetRelation(relid, true));
}

void
ddl_note_access(ObjectAccessType access, Oid classid, Oid objectid, void *arg)
{
	if (statement == NULL ||
		(access != OAT_POST_CREATE && access != OAT_POST_ALTER && access != OAT_DROP))
		return;

	if (classid == RelationRelationId || classid == ForeignTableRelationId)
	{
		note_change(objectid);
		note_indexed_table(objectid);
	}
	else if (classid == InheritsRelationId && access == OAT_POST_ALTER)
	{
		note_change(objectid);
		note_change(((ObjectAccessPostAlter *) arg)->auxiliary_id);
	}
	else
		note_change(ddl_relation_of_part(classid, objectid));
}

/* Call before a utility statement runs.  Unless this refuses it, ddl_end_statement must follow. */
void
ddl_begin_statement(DdlStatement *inner, const Node *command, ProcessUtilityContext context)
{
	*inner = (DdlStatement){.command = command, .outer = statement};
	if (context == PROCESS_UTILITY_SUBCOMMAND || IsBinaryUpgrade)
		return;

	for (int i = 0; i < nwatchers; i++)
	{
		if (watchers[i]->check != NULL)
			watchers[i]->check(command);
	}
	if (IsA(command, AlterTableStmt))
		inner->altered = copyObject(((AlterTableStmt *) command)->relation);
	statement = inner;
}

/* What the watchers themselves change is appended to the list, and reported in its turn. */
void
ddl_report_changes(DdlStatement *inner)
{
	/* Some forms of ALTER TABLE call no object access hook. */
	if (inner->altered != NULL)
		note_change(RangeVarGetRelid(inner->altered, NoLock, true));
	if (inner->changes == NIL)
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	for (int n = 0; n < list_length(inner->changes); n++)
	{
		const Change *change = list_nth(inner->changes, n);

		CommandCounterIncrement();
		note_indexed_table(change->relid);
		for (int i = 0; i < nwatchers; i++)
			watchers[i]->after(change->relid, change->memos[i]);
	}
	PopActiveSnapshot();
}

/* Call also after an error. */
void
ddl_end_statement(DdlStatement *inner)
{
	if (inner->context != NULL)
		MemoryContextDelete(inner->context);
	statement = inner->outer;
}

void
ddl_watch(const DdlWatcher *watcher)
{
	Assert(nwatchers < MAX_WATCHERS);
	watchers[nwatchers++] = watcher;
}

const Node *
ddl_current_command(void)
{
	return statement->command;
}

void
ddl_drop_if_exists(Oid classid, Oid objectid)
{
	ObjectAddress object;

	ObjectAddressSet(object, classid, objectid);
	if (getObjectDescription(&object, true) == NULL)
		return;
	performDeletion(&object, DROP_CASCADE, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
}

static bool
same_definition(const Trigger *before, const Trigger *after)
{
	bool same = after->tgoid == before->tgoid && after->tgfoid == before->tgfoid &&
				after->tgtype == before->tgtype && after->tgqual == NULL && after->tgnattr == 0 &&
				after->tgnargs == before->tgnargs;

	for (int arg = 0; same && arg < before->tgnargs; arg++)
		same = strcmp(after->tgargs[arg], before->tgargs[arg]) == 0;
	return same;
}

bool
ddl_keep_trigger(Oid relid, const Trigger *was)
{
	const TriggerDesc *triggers = catalog_copy_triggers(relid);

	for (int i = 0; was != NULL && triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *now = &triggers->triggers[i];

		if (!same_definition(was, now))
			continue;
		if (now->tgenabled == was->tgenabled || now->tgenabled == TRIGGER_FIRES_ALWAYS)
			return true;
		if (now->tgenabled != TRIGGER_FIRES_ON_ORIGIN && !dump_is_running())
			return false;
		catalog_execute("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", catalog_relation_sql(relid),
						quote_identifier(now->tgname));
		return true;
	}
	return was == NULL;
}
