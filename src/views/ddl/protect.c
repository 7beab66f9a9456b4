/*
 * protect.c
 *		Keeping targets right under DDL.
 *
 * When a statement may have broken a target, the target's definition is loaded again.  An error in
 * loading it refuses the statement.  Loading locks every source, so it is avoided after a harmless
 * change to a source: two such changes at once, as in a parallel restore, would deadlock.
 *
 * Triggers and indexes are checked by comparing the table before and after the statement.  A
 * restore adds them one at a time, so a table may lack one, but no statement may take one away.
 *
 * When a partition with rows is attached, detached or dropped, the target is rebuilt.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "rewrite/rewriteSupport.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "objects/parts.h"
#include "views/ddl/meaning.h"
#include "views/ddl/protect.h"
#include "views/ddl/repair.h"
#include "views/plan/analyze.h"
#include "views/plan/rights.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

/* A table or a view as it was before the statement. */
typedef struct Before
{
	const DdlBefore *was;
	bool is_target;
	TargetLinks links;
	bool is_partition;
	bool has_rows;
	int nindexes;
	List *fed;	 /* the targets that its triggers feed */
	char *query; /* of a view */
} Before;

/* Refuses an action that would break a target.  "remedy" may be NULL. */
void
protect_refuse(Oid target, const char *action, const char *remedy)
{
	ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST), errmsg("cannot %s", action),
					errdetail("Table \"%s\" would no longer hold its view's rows.",
							  get_rel_name(affected_last_step(target))),
					errhint("%s", remedy != NULL ? remedy :
												   "Drop that table first, and materialize "
												   "the view again afterwards.")));
}

static bool
has_rows(Oid leaf)
{
	Relation rel = relation_open(leaf, NoLock);
	bool result = rel->rd_rel->relkind == RELKIND_RELATION && RelationGetNumberOfBlocks(rel) > 0;

	relation_close(rel, NoLock);
	return result;
}

static int
count_indexes(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	int count = list_length(RelationGetIndexList(rel));

	relation_close(rel, AccessShareLock);
	return count;
}

static bool
is_watched_kind(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_VIEW ||
		   kind == RELKIND_FOREIGN_TABLE;
}

/* A view's query as the catalog holds it, or NULL. */
static char *
stored_query(Oid relid)
{
	HeapTuple rule =
		SearchSysCache2(RULERELNAME, ObjectIdGetDatum(relid), CStringGetDatum(ViewSelectRuleName));
	char *query;
	bool isnull;

	if (!HeapTupleIsValid(rule))
		return NULL;
	query =
		TextDatumGetCString(SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull));
	ReleaseSysCache(rule);
	return query;
}

static void *
before_change(Oid relid)
{
	Before *before;
	Relation rel;

	if (!is_watched_kind(relid) || get_rel_persistence(relid) == RELPERSISTENCE_TEMP ||
		!OidIsValid(triggers_function(TRIGGER_GUARDS)))
		return NULL;
	if ((rel = try_relation_open(relid, AccessShareLock)) == NULL)
		return NULL;
	before = palloc0(sizeof(Before));
	before->is_target = target_read_links(rel, &before->links);
	before->is_partition = rel->rd_rel->relispartition;
	before->nindexes = count_indexes(relid);
	before->fed = triggers_targets(CopyTriggerDesc(rel->trigdesc));
	before->has_rows = before->fed != NIL && has_rows(relid);
	before->query = stored_query(relid);
	relation_close(rel, AccessShareLock);
	return before;
}

/* Does the table still have the trigger that it had in this role?  True if it had none. */
static bool
keep_trigger(Oid relid, const Before *before, TriggerRole role, Oid target)
{
	return ddl_keep_trigger(relid, triggers_find(before->was->triggers, role, target));
}

/*
 * Refuses a statement that took away a trigger that a target needs.  But pg_restore --clean drops
 * the triggers before their tables, so a dump may do it.  A target that stays is then repaired.
 */
static void
lose_trigger(const Before *before, const Trigger *trigger, Oid target)
{
	if (dump_sent(CMDTAG_DROP_TRIGGER))
		repair_mark_target(target);
	else
		protect_refuse(target,
					   psprintf("drop, disable or replace trigger \"%s\" on \"%s\"",
								trigger->tgname, before->was->name),
					   NULL);
}

/* Checks the guards of a target, or of one of its parts. */
static void
require_guards(Oid relid, const Before *before, Oid target)
{
	for (TriggerRole role = TRIGGER_GUARDS; role <= TRIGGER_GUARDS_ROWS; role++)
	{
		if (!keep_trigger(relid, before, role, InvalidOid))
			lose_trigger(before, triggers_find(before->was->triggers, role, InvalidOid), target);
	}
}

static bool
is_drop_trigger_cascade(const Node *command)
{
	const DropStmt *drop = (const DropStmt *) command;

	return IsA(command, DropStmt) && drop->removeType == OBJECT_TRIGGER &&
		   drop->behavior == DROP_CASCADE;
}

/* A hidden target takes the steps after it along. */
static void
drop_target(Oid relid)
{
	Oid last = affected_last_step(relid);
	ObjectAddresses *tables = new_object_addresses();
	ObjectAddress table;
	ListCell *cell;

	foreach(cell, list_append_unique_oid(target_with_steps(list_make1_oid(last)), relid))
	{
		ObjectAddressSet(table, RelationRelationId, lfirst_oid(cell));
		add_exact_object_address(&table, tables);
	}
	ereport(NOTICE, (errmsg("drop cascades to table %s", quote_identifier(get_rel_name(last)))));
	performMultipleDeletions(tables, DROP_CASCADE, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/*
 * Checks a trigger of a leaf, which may go only when the leaf no longer feeds the target.  CASCADE
 * lets the owner of a source be rid of somebody else's target.
 */
static void
require_capture(Oid leaf, const Before *before, TriggerRole role, Oid target)
{
	Oid named = role == TRIGGER_CAPTURES_ROWS ? target : InvalidOid;

	if (keep_trigger(leaf, before, role, named) || !list_member_oid(affected_reading(leaf), target))
		return;
	if (is_drop_trigger_cascade(ddl_current_command()))
		drop_target(target);
	else
		lose_trigger(before, triggers_find(before->was->triggers, role, named), target);
}

/* The parts of an outdated target are replaced by a statement that may enclose others. */
static bool
keeps_links(const TargetLinks *before, const TargetLinks *after)
{
	if (!OidIsValid(before->checkpoints) && OidIsValid(after->checkpoints))
		return after->view == before->view &&
			   (OidIsValid(after->input) || OidIsValid(after->log) == OidIsValid(before->log));
	return memcmp(before, after, sizeof(TargetLinks)) == 0;
}

/* Like a materialized view, a target goes with what it is computed from. */
static void
check_target(Oid relid, const Before *before)
{
	const Target *target;
	TargetLinks links;

	if (catalog_exists(relid) &&
		(!catalog_exists(before->links.view) || !OidIsValid(triggers_function(TRIGGER_GUARDS))))
		drop_target(relid);
	if (!catalog_exists(relid))
		return;

	require_guards(relid, before, relid);
	if (triggers_find_guard(relid) == NULL)
		return;
	if (!target_find_links(relid, &links) || !keeps_links(&before->links, &links))
		protect_refuse(
			relid, psprintf("remove the state, log or constraints of \"%s\"", before->was->name),
			NULL);

	target = target_open(relid);
	if (target->schema != before->was->schema)
		meaning_note_move(target);
	if (target->owner != before->was->owner)
		rights_require(target->analysis, target->owner);
	if (count_indexes(relid) < before->nindexes)
		target_require_indexes(target, relid, InvalidOid);
}

/* Drops the triggers of a leaf that feed a target which no longer reads it. */
static void
release_leaf(Oid leaf)
{
	TriggerDesc *triggers = catalog_copy_triggers(leaf);
	ListCell *cell;

	foreach(cell, triggers_targets(triggers))
	{
		Oid target = lfirst_oid(cell);

		if (triggers_fed_sources(target_open(target)->analysis, leaf) != NIL)
			continue;
		catalog_drop(TriggerRelationId,
					 triggers_find(triggers, TRIGGER_CAPTURES_ROWS, target)->tgoid, DROP_CASCADE);
		if (has_rows(leaf))
			capture_everything(target);
	}
}

/*
 * Makes a new partition feed a target.  Upkeep is kept out even if the partition is empty, because
 * this transaction may go on to fill it.  At its commit, others would see those rows and get their
 * keys a moment before they learn of the partition, and would recompute the keys without it.
 */
static void
adopt_leaf(Oid leaf, const Target *target)
{
	analyze_check_leaf(target->links.view, leaf);
	triggers_watch_leaf(leaf, target->relid);
	locks_exclude_upkeep(target);
	if (has_rows(leaf))
		capture_everything(target->relid);
}

static void
drop_unused_truncate_trigger(Oid leaf)
{
	const TriggerDesc *triggers = catalog_copy_triggers(leaf);
	const Trigger *trigger = triggers_find(triggers, TRIGGER_CAPTURES_TRUNCATE, InvalidOid);

	if (trigger != NULL && triggers_targets(triggers) == NIL)
		catalog_drop(TriggerRelationId, trigger->tgoid, DROP_CASCADE);
}

/* Checks a table that had triggers feeding targets. */
static void
check_leaf(Oid relid, const Before *before)
{
	ListCell *cell;

	if (!catalog_exists(relid))
	{
		foreach(cell, before->has_rows ? affected_among(before->fed) : NIL)
			capture_everything(lfirst_oid(cell));
		return;
	}
	foreach(cell, before->fed)
	{
		require_capture(relid, before, TRIGGER_CAPTURES_ROWS, lfirst_oid(cell));
		require_capture(relid, before, TRIGGER_CAPTURES_TRUNCATE, lfirst_oid(cell));
	}
	if (!dump_sent(CMDTAG_DROP_TRIGGER)) /* the dump drops that one by name */
		drop_unused_truncate_trigger(relid);
}

/* Could the change matter to a target whose view reads the relation?  Locks no other relation. */
static bool
may_affect_readers(Oid relid, const Before *before)
{
	Relation rel;
	bool rights_may_differ;
	bool result;

	if (before == NULL || before->query != NULL)
		return true;
	rel = relation_open(relid, AccessShareLock);
	rights_may_differ = rel->rd_rel->relowner != before->was->owner ||
						(rel->rd_rel->relrowsecurity && IsA(ddl_current_command(), AlterTableStmt));
	result = !RelationIsPermanent(rel) || rel->rd_rel->relispartition != before->is_partition ||
			 count_indexes(relid) < before->nindexes ||
			 (rights_may_differ && !dump_sent(CMDTAG_ALTER_TABLE)) ||
			 (rel->rd_rel->relkind == RELKIND_RELATION &&
			  find_inheritance_children(relid, NoLock) != NIL);
	relation_close(rel, AccessShareLock);
	return result;
}

/* Could the statement have given a table functions that the planner runs?  Locks nothing else. */
static bool
adds_planned_code(Oid relid)
{
	return get_rel_relkind(relid) != RELKIND_VIEW && !IsA(ddl_current_command(), DropStmt) &&
		   rights_planned_functions(relid) != NIL;
}

/* Checks a relation that a target's view reads.  "before" is NULL if the relation is new. */
static void
check_source(Oid relid, const Before *before, Oid target_relid)
{
	const Target *target;
	ListCell *cell;

	if (before != NULL && before->query != NULL && strcmp(before->query, stored_query(relid)) != 0)
		protect_refuse(target_relid, psprintf("replace view \"%s\"", before->was->name), NULL);
	target = target_open(target_relid);
	if (!dump_is_running()) /* a dump grants rights last, and upkeep checks them again */
		rights_require(target->analysis, target->owner);
	if (triggers_fed_sources(target->analysis, relid) == NIL)
		return;

	analyze_check_leaf(target->links.view, relid);
	if (before != NULL && count_indexes(relid) < before->nindexes)
		target_require_indexes(target, relid, InvalidOid);
	if (get_rel_relispartition(relid) && (before == NULL || !before->is_partition))
	{
		foreach(cell, triggers_leaves(relid, ShareRowExclusiveLock))
			adopt_leaf(lfirst_oid(cell), target);
	}
}

static void
after_change(Oid relid, const DdlBefore *was, void *memo)
{
	Before *before = memo;
	ListCell *cell;

	if (before != NULL)
		before->was = was;
	if (before != NULL && catalog_exists(relid))
		triggers_refuse_duplicates(relid);
	if (before != NULL && before->is_target)
		check_target(relid, before);
	if (before != NULL && before->fed != NIL)
		check_leaf(relid, before);
	if (!is_watched_kind(relid) || !OidIsValid(triggers_function(TRIGGER_GUARDS)))
		return;

	if (before != NULL && IsA(ddl_current_command(), CreateTrigStmt))
		repair_mark_new_triggers(relid, before->was->triggers);
	if (before != NULL && before->is_partition && !get_rel_relispartition(relid))
	{
		foreach(cell, triggers_leaves(relid, AccessShareLock))
			release_leaf(lfirst_oid(cell));
	}
	foreach(cell, adds_planned_code(relid) ? affected_reading(relid) : NIL)
		rights_require_trust(relid, catalog_relation_owner(lfirst_oid(cell)));
	foreach(cell, may_affect_readers(relid, before) ? affected_reading(relid) : NIL)
		check_source(relid, before, lfirst_oid(cell));
	foreach(cell, before != NULL ? affected_owning(relid) : NIL)
	{
		require_guards(relid, before, lfirst_oid(cell));
		target_open(lfirst_oid(cell));
	}
}

static bool
is_target(Relation rel)
{
	TargetLinks links;

	return target_read_links(rel, &links);
}

void
protect_init(void)
{
	static const ObjectKind kind = {is_target,
									{LINK_STORE, LINK_CHECKPOINTS, LINK_LOG, LINK_INPUT}};
	static const DdlWatcher watcher = {before_change, after_change};

	parts_register(&kind);
	ddl_watch(&watcher);
}
