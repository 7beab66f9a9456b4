/*
 * triggers.c
 *		Creating and recognizing the triggers that incremental views use.
 *
 * Each table that holds rows of a source (a leaf) has a row trigger for each target that it feeds,
 * and one TRUNCATE trigger.  Unlike statement triggers on the source, these fire however a
 * partition is written, and under logical replication.  The row trigger is a constraint trigger
 * FROM its target, so that PostgreSQL keeps the reference and drops it with the target.  Leaves get
 * triggers of their own, not clones of a parent's, because a parallel restore then creates each one
 * after the rows of its table, unless those are loaded through the parent.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "common/run_as.h"
#include "views/upkeep/triggers.h"

#define ROW_EVENTS (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

static const char *const function_names[] = {
	[TRIGGER_CAPTURES_ROWS] = "capture_row",
	[TRIGGER_CAPTURES_TRUNCATE] = "capture_truncate",
	[TRIGGER_GUARDS] = "guard_target",
	[TRIGGER_GUARDS_ROWS] = "guard_target",
};

/* InvalidOid where the extension is not installed, whatever users have called their own objects. */
Oid
triggers_function(TriggerRole role)
{
	HeapTuple tuple = SearchSysCache3(PROCNAMEARGSNSP, CStringGetDatum(function_names[role]),
									  PointerGetDatum(buildoidvector(NULL, 0)),
									  ObjectIdGetDatum(get_namespace_oid("stream_state", true)));
	Oid function = InvalidOid;

	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	if (((Form_pg_proc) GETSTRUCT(tuple))->prolang == ClanguageId)
		function = ((Form_pg_proc) GETSTRUCT(tuple))->oid;
	ReleaseSysCache(tuple);
	return function;
}

static bool
has_role(const Trigger *trigger, TriggerRole role, Oid function)
{
	bool for_rows = role == TRIGGER_CAPTURES_ROWS || role == TRIGGER_GUARDS_ROWS;

	return trigger->tgfoid == function && (TRIGGER_FOR_ROW(trigger->tgtype) != 0) == for_rows;
}

/* The first trigger in a role, and for this target unless that is InvalidOid.  Or NULL. */
Trigger *
triggers_find(const TriggerDesc *triggers, TriggerRole role, Oid target)
{
	Oid function = triggers != NULL ? triggers_function(role) : InvalidOid;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (has_role(trigger, role, function) &&
			(target == InvalidOid || trigger->tgconstrrelid == target))
			return trigger;
	}
	return NULL;
}

/* Refuses a second trigger in one role, which could count rows twice or stand in for the first. */
void
triggers_refuse_duplicates(Oid relid)
{
	const TriggerDesc *triggers = catalog_copy_triggers(relid);

	for (TriggerRole role = 0; triggers != NULL && role < lengthof(function_names); role++)
	{
		Oid function = triggers_function(role);

		for (int i = 0; i < triggers->numtriggers; i++)
		{
			const Trigger *trigger = &triggers->triggers[i];
			Oid target = role == TRIGGER_CAPTURES_ROWS ? trigger->tgconstrrelid : InvalidOid;

			if (has_role(trigger, role, function) &&
				trigger != triggers_find(triggers, role, target))
				ereport(ERROR,
						(errcode(ERRCODE_DUPLICATE_OBJECT),
						 errmsg("\"%s\" already has a trigger that calls stream_state.%s",
								get_rel_name(relid), function_names[role]),
						 errhint("stream_state.materialize creates all that a target needs.")));
		}
	}
}

/* The OIDs of the targets that a table with these triggers feeds. */
List *
triggers_targets(const TriggerDesc *triggers)
{
	Oid function = triggers_function(TRIGGER_CAPTURES_ROWS);
	List *targets = NIL;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == function && OidIsValid(trigger->tgconstrrelid))
			targets = list_append_unique_oid(targets, trigger->tgconstrrelid);
	}
	return targets;
}

/* Locks a table and its partitions, and returns the OIDs of those that hold rows. */
List *
triggers_leaves(Oid relid, LOCKMODE mode)
{
	List *leaves = NIL;
	ListCell *cell;

	LockRelationOid(relid, mode);
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);
	foreach(cell, find_all_inheritors(relid, mode, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	return leaves;
}

/* The positions, among the view's sources, of those that the rows of "leaf" belong to. */
List *
triggers_fed_sources(const Analysis *analysis, Oid leaf)
{
	List *ancestors = get_rel_relispartition(leaf) ? get_partition_ancestors(leaf) : NIL;
	List *positions = NIL;
	ListCell *cell;

	foreach(cell, analysis->sources)
	{
		Oid source = ((Source *) lfirst(cell))->relid;

		if (source == leaf || list_member_oid(ancestors, source))
			positions = lappend_int(positions, foreach_current_index(cell));
	}
	return positions;
}

/*
 * Creates a trigger that fires whatever session_replication_role is.  Checks no privilege: the one
 * who attaches a partition need have none on the targets that it will feed.
 */
static void
create_trigger(Relation rel, TriggerRole role, const char *label, CreateTrigStmt *statement,
			   Oid target)
{
	RunAs saved;

	statement->trigname = makeObjectName("stream_state", label, NULL);
	for (int n = 1; catalog_find_trigger(rel->trigdesc, statement->trigname) != NULL; n++)
		statement->trigname = makeObjectName("stream_state", label, psprintf("%d", n));

	run_as_begin(&saved, BOOTSTRAP_SUPERUSERID, InvalidOid);
	CreateTriggerFiringOn(statement, NULL, RelationGetRelid(rel), target, InvalidOid, InvalidOid,
						  triggers_function(role), InvalidOid, NULL, false, false,
						  TRIGGER_FIRES_ALWAYS);
	run_as_end(&saved);
	CommandCounterIncrement();
}

static CreateTrigStmt *
describe_trigger(int16 timing, int16 events)
{
	CreateTrigStmt *statement = makeNode(CreateTrigStmt);

	statement->timing = timing;
	statement->events = events;
	return statement;
}

/* The guard of a target, or of its store or log; or NULL. */
const Trigger *
triggers_find_guard(Oid relid)
{
	return triggers_find(catalog_copy_triggers(relid), TRIGGER_GUARDS, InvalidOid);
}

/* Has a leaf both of the triggers that make it feed a target? */
bool
triggers_leaf_is_watched(Oid leaf, Oid target)
{
	const TriggerDesc *triggers = catalog_copy_triggers(leaf);

	return triggers_find(triggers, TRIGGER_CAPTURES_ROWS, target) != NULL &&
		   triggers_find(triggers, TRIGGER_CAPTURES_TRUNCATE, InvalidOid) != NULL;
}

/* Makes a leaf feed a target, unless it does already. */
void
triggers_watch_leaf(Oid leaf, Oid target)
{
	Relation rel = table_open(leaf, ShareRowExclusiveLock);
	const TriggerDesc *triggers = catalog_copy_triggers(leaf);
	CreateTrigStmt *rows = describe_trigger(TRIGGER_TYPE_AFTER, ROW_EVENTS);

	rows->row = true;
	rows->isconstraint = true;
	if (triggers_find(triggers, TRIGGER_CAPTURES_ROWS, target) == NULL)
		create_trigger(rel, TRIGGER_CAPTURES_ROWS, get_rel_name(target), rows, target);
	if (triggers_find(triggers, TRIGGER_CAPTURES_TRUNCATE, InvalidOid) == NULL)
		create_trigger(rel, TRIGGER_CAPTURES_TRUNCATE, "truncate",
					   describe_trigger(TRIGGER_TYPE_AFTER, TRIGGER_TYPE_TRUNCATE), InvalidOid);
	table_close(rel, NoLock);
}

/* Lets only upkeep write a target, or its store or log. */
void
triggers_guard(Oid relid, List *arguments)
{
	Relation rel = table_open(relid, ShareRowExclusiveLock);
	CreateTrigStmt *guard = describe_trigger(TRIGGER_TYPE_BEFORE, ROW_EVENTS);

	if (rel->rd_rel->relkind == RELKIND_RELATION)
	{
		CreateTrigStmt *rows = describe_trigger(TRIGGER_TYPE_AFTER, ROW_EVENTS);

		rows->row = true;
		create_trigger(rel, TRIGGER_GUARDS_ROWS, "guard_rows", rows, InvalidOid);
		guard->events |= TRIGGER_TYPE_TRUNCATE;
	}
	guard->args = arguments;
	create_trigger(rel, TRIGGER_GUARDS, "guard", guard, InvalidOid);
	table_close(rel, NoLock);
}
