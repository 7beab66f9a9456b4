/*
 * commands.c
 *		Commands whose harm to a target does not show in the catalogs afterwards.
 *
 * A command that changes a source's rows without firing a trigger has the target rebuilt.  So does
 * one that empties or restores the target, its store or its log, since all three can be computed
 * from the sources.  The other harmful commands are refused before they start.  Changes to
 * functions and types are the subject of meaning.c.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "objects/dump.h"
#include "store/store.h"
#include "views/ddl/commands.h"
#include "views/ddl/protect.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

static void
rebuild(List *targets)
{
	ListCell *cell;

	foreach(cell, targets)
		capture_everything(lfirst_oid(cell));
}

static void
refuse_write(const char *name)
{
	ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("cannot change \"%s\"", name),
					errdetail("Only the upkeep of its incremental view can write it."),
					errhint("Change, or publish, the view's sources instead.")));
}

PG_FUNCTION_INFO_V1(views_guard_target);

/* The trigger on a target, its store and its log.  Lets TRUNCATE and a restore's COPY through. */
Datum
views_guard_target(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "guard_target must be called as a trigger");
	if (!TRIGGER_FIRED_BY_TRUNCATE(call->tg_event) &&
		!(dump_sent(CMDTAG_COPY) && dump_is_loading(RelationGetRelid(call->tg_relation))))
		refuse_write(RelationGetRelationName(call->tg_relation));
	if (TRIGGER_FIRED_FOR_STATEMENT(call->tg_event))
		rebuild(affected_including(RelationGetRelid(call->tg_relation)));
	return PointerGetDatum(NULL);
}

/* Guards the changelog of a target's store, as views_guard_target guards the other tables. */
static void
guard_changelog(Oid store, Oid changelog, bool truncating)
{
	List *targets;

	if (triggers_find_guard(store) == NULL)
		return;
	locks_take_turn_in_dump();
	targets = affected_owning(store);
	if (targets != NIL && !truncating && !dump_is_loading(changelog))
		refuse_write(get_rel_name(changelog));
	rebuild(targets);
}

static void
refuse_for_any(List *targets, const char *action, const char *remedy)
{
	if (targets != NIL)
		protect_refuse(linitial_oid(targets), action, remedy);
}

/* Call before a command locks a table that a dump may be about to fill. */
static void
prepare_load(const RangeVar *table)
{
	if (dump_is_running() && triggers_find_guard(RangeVarGetRelid(table, NoLock, true)) != NULL)
		locks_take_turn_in_dump();
}

/* ATTACH PARTITION locks the default partition, which a writer that holds the target may need. */
static void
prepare_attach(Oid parent)
{
	Oid fallback = get_default_partition_oid(parent);

	if (OidIsValid(fallback) && has_privs_of_role(GetUserId(), catalog_relation_owner(parent)))
		locks_before_rebuild(find_all_inheritors(fallback, NoLock, NULL));
}

static void
check_alter_table(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;
	ListCell *table;

	foreach(cell, OidIsValid(relid) ? statement->cmds : NIL)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AlterColumnType)
			refuse_for_any(affected_including(relid), "alter the type of a column of a target",
						   NULL);
		else if (command->subtype == AT_DetachPartition &&
				 ((PartitionCmd *) command->def)->concurrent)
			refuse_for_any(affected_reading(relid), "detach a partition of a source concurrently",
						   "Detach it without CONCURRENTLY.");
		else if (command->subtype == AT_DisableTrigAll || command->subtype == AT_EnableTrigAll)
			prepare_load(statement->relation);
		else if (command->subtype == AT_AttachPartition)
			prepare_attach(relid);
		else if (compat_sets_generation_expression(command))
		{
			foreach(table, find_all_inheritors(relid, NoLock, NULL))
				rebuild(affected_reading(lfirst_oid(table)));
		}
	}
}

static void
check_truncate(const TruncateStmt *statement)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, statement->relations)
	{
		const RangeVar *name = lfirst(cell);
		Oid relid = RangeVarGetRelid(name, NoLock, true);
		bool missing = false;

		if (pg_class_aclcheck_ext(relid, GetUserId(), ACL_TRUNCATE, &missing) != ACLCHECK_OK)
			return;

		/* A foreign table cannot have a TRUNCATE trigger in every version. */
		if (get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE)
			refuse_for_any(affected_owning(relid), psprintf("truncate \"%s\"", name->relname),
						   NULL);
		tables = list_concat_unique_oid(
			tables, name->inh ? find_all_inheritors(relid, NoLock, NULL) : list_make1_oid(relid));
	}
	locks_before_rebuild(tables);
}

static Oid
find_relation(List *name)
{
	return RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, true);
}

/* By the end of DROP INDEX CONCURRENTLY it is too late to save the index. */
static void
check_concurrent_drop(const DropStmt *statement)
{
	Oid index = find_relation(linitial(statement->objects));
	Oid table = IndexGetRelation(index, true);
	ListCell *cell;

	if (!OidIsValid(table))
		return;
	foreach(cell, list_concat(affected_reading(table), affected_among(list_make1_oid(table))))
		target_require_indexes(target_open(lfirst_oid(cell)), table, index);
}

/* Takes the locks for dropping the targets that DROP TABLE or DROP VIEW names, or cascades to. */
static void
prepare_drop(const DropStmt *statement)
{
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		Oid relid = find_relation(lfirst(cell));
		List *doomed = NIL;

		if (!OidIsValid(relid))
			continue;
		if (statement->behavior == DROP_CASCADE)
			doomed = affected_linked(RelationRelationId, relid);
		if (OidIsValid(get_relation_constraint_oid(relid, LINK_VIEW, true)))
			doomed = lappend_oid(doomed, relid);
		if (doomed != NIL && has_privs_of_role(GetUserId(), catalog_relation_owner(relid)))
			targets = list_concat_unique_oid(targets, doomed);
	}
	locks_before_drop(targets);
}

static void
check_drop(const DropStmt *statement)
{
	if (statement->concurrent)
		check_concurrent_drop(statement);
	else if (statement->removeType == OBJECT_TABLE || statement->removeType == OBJECT_VIEW)
		prepare_drop(statement);
}

/* Call before each utility command. */
void
commands_check(const Node *command)
{
	if (IsBinaryUpgrade)
		return;
	if (IsA(command, AlterTableStmt))
		check_alter_table((AlterTableStmt *) command);
	else if (IsA(command, CopyStmt) && ((CopyStmt *) command)->is_from)
		prepare_load(((CopyStmt *) command)->relation);
	else if (IsA(command, DropStmt))
		check_drop((DropStmt *) command);
	else if (IsA(command, TruncateStmt))
		check_truncate((TruncateStmt *) command);
}

void
commands_init(void)
{
	store_direct_write_hook = guard_changelog;
}
