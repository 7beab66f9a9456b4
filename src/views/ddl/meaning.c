/*
 * meaning.c
 *		Following changes to what a view's expressions mean.
 *
 * A view's result depends on more than its sources' rows: on functions, aggregates, the fields of
 * row types, enum labels, domain constraints, casts to json, operator families, text search
 * configurations and collations.  While a statement runs, this file notes the targets whose views
 * use something that it changes.  When the statement ends, each of those views is checked again and
 * its target is rebuilt.  An error in either step refuses the statement.
 *
 * Most uses are found through pg_depend.  That omits a text search configuration that comes from a
 * column, and the whole row of a view; those are looked for among the types in each view.
 *
 * A statement cannot see a target that another transaction is creating, nor materialize a change
 * that has yet to commit.  So they wait for each other: on the relation of a row type, on a lock
 * that stands for a function or another type, and for all other objects on one lock for the
 * database.  Changes share these locks, and so do new targets.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_amop.h"
#include "catalog/pg_amproc.h"
#include "catalog/pg_cast.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_opclass.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "views/ddl/meaning.h"
#include "views/ddl/repair.h"
#include "views/plan/purity.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"

/* Each conflicts with the other, and not with itself. */
#define CHANGING RowExclusiveLock
#define MATERIALIZING ShareLock

/* Functions and types share this many locks, so that a long script cannot fill the lock table. */
#define OBJECT_LOCKS 1024

static MeaningStatement *running; /* the innermost; an event trigger can run others inside one */

/* Call before looking for the targets that a change affects, or for what a new one depends on. */
static void
lock_meaning(Oid classid, Oid objectid, LOCKMODE mode)
{
	bool has_own = classid == ProcedureRelationId || classid == TypeRelationId;

	Assert(mode == CHANGING || mode == MATERIALIZING);
	LockDatabaseObject(ProcedureRelationId, InvalidOid, has_own ? 1 + objectid % OBJECT_LOCKS : 0,
					   mode);
}

static void
note_targets(List *targets)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	running->affected = list_concat_unique_oid(running->affected, targets);
	MemoryContextSwitchTo(previous);
}

/* Notes those of the targets whose views have values of a type, or else cast values to it. */
static void
note_users_of_type(List *targets, Oid type, bool only_casts)
{
	ListCell *cell;

	foreach(cell, targets)
	{
		const Uses *uses = target_open(lfirst_oid(cell))->analysis->uses;

		if (list_member_oid(only_casts ? uses->domains : uses->types, type))
			note_targets(list_make1_oid(lfirst_oid(cell)));
	}
}

/* This extension's upgrades keep its functions' results, and pg_upgrade keeps every target. */
static bool
is_following(void)
{
	return !IsBinaryUpgrade && !(creating_extension &&
								 CurrentExtensionObject == get_extension_oid("stream_state", true));
}

/* Is it an ALTER that changes more than a name, a schema or an owner? */
static bool
alters_behavior(const Node *command)
{
	return IsA(command, AlterFunctionStmt) || IsA(command, AlterCollationStmt) ||
		   IsA(command, AlterTSConfigurationStmt) || IsA(command, AlterTSDictionaryStmt) ||
		   (IsA(command, AlterEnumStmt) && ((AlterEnumStmt *) command)->oldVal != NULL);
}

/* OAT_POST_CREATE also stands for CREATE OR REPLACE.  Only then is the function visible already. */
static bool
changes_results(ObjectAccessType access, Oid classid, Oid objectid)
{
	if (classid == CastRelationId || classid == AccessMethodProcedureRelationId)
		return access == OAT_POST_CREATE || access == OAT_DROP;
	if (access == OAT_POST_CREATE)
		return classid == ProcedureRelationId &&
			   SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(objectid));
	return access == OAT_POST_ALTER && alters_behavior(running->command) &&
		   (classid == ProcedureRelationId || classid == TypeRelationId ||
			classid == CollationRelationId || classid == TSConfigRelationId ||
			classid == TSDictionaryRelationId);
}

/* Call from the object access hook. */
void
meaning_note_access(ObjectAccessType access, Oid classid, Oid objectid)
{
	if (running == NULL || !changes_results(access, classid, objectid) || !is_following())
		return;
	lock_meaning(classid, objectid, CHANGING);
	note_targets(affected_linked(classid, objectid));
}

/* Call before each utility statement.  meaning_end_statement must follow, also after an error. */
void
meaning_begin_statement(MeaningStatement *inner, const Node *command)
{
	*inner = (MeaningStatement){.command = command, .outer = running};
	running = inner;
}

/*
 * A cast to a domain fails on a value that a new constraint rejects, and then the view has no
 * result.  A restore adds constraints to targets that it is going to rebuild anyway.
 */
static void
note_domain(const AlterDomainStmt *statement)
{
	Oid domain;

	if ((statement->subtype != 'C' && statement->subtype != 'O') || dump_sent(CMDTAG_ALTER_DOMAIN))
		return;
	domain = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	lock_meaning(TypeRelationId, domain, CHANGING);
	note_users_of_type(affected_among(affected_linked(TypeRelationId, domain)), domain, true);
}

/* Notes the changes that are told by the kind of statement. */
static void
note_statement(const Node *command)
{
	if (IsA(command, AlterDomainStmt))
		note_domain((const AlterDomainStmt *) command);
	else if (IsA(command, AlterTSConfigurationStmt) || IsA(command, AlterTSDictionaryStmt))
	{
		lock_meaning(TSConfigRelationId, InvalidOid, CHANGING);
		note_users_of_type(affected_all(), REGCONFIGOID, false);
		note_users_of_type(affected_all(), REGDICTIONARYOID, false);
	}
	else if (IsA(command, AlterDatabaseRefreshCollStmt) &&
			 get_database_oid(((AlterDatabaseRefreshCollStmt *) command)->dbname, true) ==
				 MyDatabaseId)
		note_targets(affected_all());
}

/* Checking a view runs its functions, so it is done as the target's owner. */
static void
check_purity(void *relid)
{
	const Target *target = target_open(*(Oid *) relid);
	RunAs saved;

	target_become_owner(target, &saved);
	purity_check(target->analysis->whole);
	run_as_end(&saved);
}

/*
 * Warns of a target whose view materialize would refuse.  A restore or an upgrade can bring one,
 * and it is still kept up, since its sources could not be written otherwise.
 */
void
meaning_warn_if_impure(Oid target)
{
	ErrorData *error = run_in_subtransaction(check_purity, &target);

	if (error != NULL && error->sqlerrcode == ERRCODE_FEATURE_NOT_SUPPORTED)
		ereport(WARNING,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("target \"%s\" can differ from its view", catalog_relation_sql(target)),
				 error->detail != NULL ? errdetail("%s", error->detail) : 0,
				 errhint("Make the view's functions immutable, or else drop the target and "
						 "materialize a view without them.")));
}

static void
check_after_update(const Node *command)
{
	ListCell *cell;

	if (!IsA(command, AlterExtensionStmt) ||
		strcmp(((const AlterExtensionStmt *) command)->extname, "stream_state") != 0)
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, affected_all())
	{
		repair_after_update(lfirst_oid(cell));
		if (affected_last_step(lfirst_oid(cell)) == lfirst_oid(cell))
			meaning_warn_if_impure(lfirst_oid(cell));
	}
	PopActiveSnapshot();
}

static void
check_and_rebuild(Oid relid)
{
	locks_exclude_logging(relid);
	target_invalidate(relid);
	check_purity(&relid);
	capture_everything(relid);
}

/* Call when a utility statement has run, and the DDL watchers have been told. */
void
meaning_report_changes(void)
{
	ListCell *cell;

	check_after_update(running->command);
	if (is_following())
		note_statement(running->command);
	if (running->affected == NIL)
		return;

	list_sort(running->affected, list_oid_cmp);
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach(cell, affected_among(running->affected))
		check_and_rebuild(lfirst_oid(cell));
	PopActiveSnapshot();
}

void
meaning_end_statement(void)
{
	list_free(running->affected);
	running = running->outer;
}

/* Call when a target has moved.  Names in a function's body are looked up in its schema. */
void
meaning_note_move(const Target *target)
{
	if (uses_any_user_function(target->analysis->uses))
		note_targets(list_make1_oid(target->relid));
}

/* The names, types and collations of a relation's columns, in a list that equal() can compare. */
static void *
describe_fields(Oid relid)
{
	List *fields = list_make1(NULL); /* never NIL, which would mean that the relation is new */
	char *name;

	for (AttrNumber i = 1; (name = get_attname(relid, i, true)) != NULL; i++)
	{
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(relid, i, &type, &typmod, &collation);
		fields = lappend(lappend(fields, makeString(name)),
						 list_make3_oid(type, (Oid) typmod, collation));
	}
	return fields;
}

/* The columns of a table, a view or a composite type are the fields of its row type. */
static void
compare_fields(Oid relid, const DdlBefore *was, void *before)
{
	Oid type = get_rel_type_id(relid);

	if (before == NULL || !OidIsValid(type) || !is_following() ||
		equal(before, describe_fields(relid)))
		return;
	note_targets(affected_linked(TypeRelationId, type));
	if (get_rel_relkind(relid) == RELKIND_VIEW)
		note_users_of_type(affected_among(affected_linked(RelationRelationId, relid)), type, false);
}

/* Does an object act on the one that it depends on, without being named in a query? */
static bool
acts_unnamed(const ObjectAddress *object)
{
	if (object->classId == ConstraintRelationId)
		return !OidIsValid(catalog_relation_of(object->classId, object->objectId));
	return object->classId == CastRelationId || object->classId == OperatorClassRelationId ||
		   object->classId == AccessMethodOperatorRelationId ||
		   object->classId == AccessMethodProcedureRelationId;
}

/* Locks an object against change, and then all that its meaning depends on. */
static void
lock_used(ObjectAddresses *seen, Oid classid, Oid objectid)
{
	ObjectAddress object;
	ListCell *cell;

	ObjectAddressSet(object, classid, objectid);
	if (uses_is_built_in(objectid) || classid == NamespaceRelationId ||
		object_address_present(&object, seen))
		return;
	check_stack_depth();
	add_exact_object_address(&object, seen);
	lock_meaning(classid, objectid, MATERIALIZING);

	foreach(cell, classid == TypeRelationId ? uses_add_type(NIL, objectid) : NIL)
		lock_used(seen, TypeRelationId, lfirst_oid(cell));
	foreach(cell, catalog_references(classid, objectid))
	{
		const ObjectAddress *used = lfirst(cell);

		lock_used(seen, used->classId, used->objectId);
	}
	foreach(cell, catalog_dependents(classid, objectid))
	{
		const ObjectAddress *dependent = lfirst(cell);

		if (acts_unnamed(dependent))
			lock_used(seen, dependent->classId, dependent->objectId);
	}
}

/* Locks a view's functions and types against change.  Returns false if none of them can change. */
static bool
lock_uses(const Uses *uses)
{
	ObjectAddresses *seen = new_object_addresses();
	bool changeable = uses_any_user_function(uses);
	ListCell *cell;

	foreach(cell, uses->types)
	{
		Oid type = lfirst_oid(cell);

		changeable |= !uses_is_built_in(type) || type == REGCONFIGOID || type == REGDICTIONARYOID;
		if (OidIsValid(get_typ_typrelid(type)))
			LockRelationOid(get_typ_typrelid(type), AccessShareLock);
		lock_used(seen, TypeRelationId, type);
	}
	foreach(cell, uses->functions)
	{
		if (uses_is_user_function(lfirst_oid(cell)))
			lock_used(seen, ProcedureRelationId, lfirst_oid(cell));
	}
	if (changeable)
		lock_meaning(InvalidOid, InvalidOid, MATERIALIZING);
	return changeable;
}

/*
 * Analyzes a view for a new target, and keeps its meaning from changing until the transaction ends.
 * A change that had to be waited for can bring in more types, so this goes on until none has.
 */
Analysis *
meaning_analyze_view(Oid view)
{
	Analysis *analysis = analyze_view(view);
	List *locked = NIL;

	while (!equal(analysis->uses->types, locked) && lock_uses(analysis->uses))
	{
		locked = analysis->uses->types;
		analysis = analyze_view(view);
	}
	return analysis;
}

void
meaning_init(void)
{
	static const DdlWatcher watcher = {describe_fields, compare_fields};

	ddl_watch(&watcher);
}
