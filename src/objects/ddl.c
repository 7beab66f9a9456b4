/*
 * ddl.c
 *		Telling modules which relations a DDL statement changed.
 *
 * The object access hook notes each relation as it changes, and the utility hook reports them once
 * the statement is whole.  Unlike event triggers, hooks also see DROP EXTENSION, and cannot be
 * switched off by a setting.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "objects/parts.h"
#include "objects/restore.h"

typedef struct Change
{
	Oid relid;
	DdlBefore *was; /* NULL if the relation is new, and then so is the rest */
	Parts *parts;
	List *memos; /* one for each watcher */
} Change;

static List *watchers;
static DdlStatement *statement; /* the innermost that is being watched */

/* A number that grows whenever a relation gains or loses a column. */
static int
count_field_changes(Oid relid)
{
	HeapTuple tuple;
	int count = 0;

	for (AttrNumber i = 1; HeapTupleIsValid(
			 tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(i)));
		 i++)
	{
		count += 1 + ((Form_pg_attribute) GETSTRUCT(tuple))->attisdropped;
		ReleaseSysCache(tuple);
	}
	return count;
}

static void
remember(Change *change)
{
	Oid relid = change->relid;
	char kind = get_rel_relkind(relid);
	ListCell *cell;

	change->was = palloc(sizeof(DdlBefore));
	*change->was = (DdlBefore){get_rel_name(relid), catalog_relation_owner(relid),
							   get_rel_namespace(relid), count_field_changes(relid)};
	if (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
		kind == RELKIND_FOREIGN_TABLE || kind == RELKIND_VIEW)
		change->was->triggers = catalog_copy_triggers(relid);
	if (!catalog_exists(relid)) /* it was dropped while we waited for its lock */
	{
		change->was = NULL;
		return;
	}
	change->parts = parts_remember(relid);
	foreach(cell, watchers)
	{
		const DdlWatcher *watcher = lfirst(cell);

		change->memos =
			lappend(change->memos, watcher->before != NULL ? watcher->before(relid) : NULL);
	}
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
	if (catalog_exists(relid))
		remember(change);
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
		note_change(catalog_relation_of(classid, objectid));
}

/* Call before a utility statement runs.  Unless this refuses it, ddl_end_statement must follow. */
void
ddl_begin_statement(DdlStatement *inner, const Node *command, ProcessUtilityContext context)
{
	ListCell *cell;

	*inner = (DdlStatement){.command = command, .outer = statement};
	if (context == PROCESS_UTILITY_SUBCOMMAND || IsBinaryUpgrade)
		return;

	foreach(cell, watchers)
	{
		const DdlWatcher *watcher = lfirst(cell);

		if (watcher->check != NULL)
			watcher->check(command);
	}
	if (IsA(command, AlterTableStmt))
		inner->altered = copyObject(((AlterTableStmt *) command)->relation);
	statement = inner;
}

/* Watchers see the parts with their new owner and schema, and may drop the parent. */
static void
report_change(const Change *change)
{
	ListCell *cell;

	CommandCounterIncrement();
	note_indexed_table(change->relid);
	restore_note_ddl(change->relid);
	if (change->was != NULL)
		parts_follow(change->parts);
	foreach(cell, watchers)
		((const DdlWatcher *) lfirst(cell))
			->after(change->relid, change->was,
					change->was != NULL ? list_nth(change->memos, foreach_current_index(cell)) :
										  NULL);
	if (change->was != NULL)
		parts_drop(change->parts);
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
		report_change(list_nth(inner->changes, n));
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
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	watchers = lappend(watchers, (void *) watcher);
	MemoryContextSwitchTo(previous);
}

const Node *
ddl_current_command(void)
{
	return statement->command;
}

/* Has the statement added a field to a relation's row type, or dropped one? */
bool
ddl_fields_changed(Oid relid, const DdlBefore *was)
{
	return was != NULL && OidIsValid(get_rel_type_id(relid)) &&
		   was->field_changes != count_field_changes(relid);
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
		if (now->tgenabled != TRIGGER_FIRES_ON_ORIGIN && !dump_sent(CMDTAG_ALTER_TABLE))
			return false;
		catalog_execute("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s", catalog_relation_sql(relid),
						quote_identifier(now->tgname));
		return true;
	}
	return was == NULL;
}
