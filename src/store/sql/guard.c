/*
 * guard.c
 *		Keeping a store whole under DDL.
 *
 * A store, its changelog and the changelog's domains are a family: they are dropped together, and
 * share an owner and a schema.  Rather than list what DDL is harmful, the guard reads the store's
 * definition again after any statement that touched it, and so refuses whatever left it invalid.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/alter.h"
#include "commands/tablecmds.h"
#include "commands/typecmds.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "store/disk/changelog.h"
#include "store/jobs.h"
#include "store/options.h"
#include "store/sql/guard.h"
#include "store/sql/restore.h"
#include "store/xact/sweep.h"
#include "store/xact/xact.h"

/* A relation as it was before the statement. */
typedef struct Before
{
	Oid schema;
	int ncolumns;
	int ndropped;

	/* Its family, if it has one. */
	Oid store;
	Oid changelog;
	List *domains;
	List *types;
	int nchecks;			/* on the changelog */
	const Trigger *trigger; /* likewise; NULL until a restore has created it */
	Store settings;			/* only the options are filled in */
} Before;

static void
count_columns(Oid relid, int *ncolumns, int *ndropped)
{
	HeapTuple tuple;

	*ncolumns = *ndropped = 0;
	while (HeapTupleIsValid(
		tuple = SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(*ncolumns + 1))))
	{
		*ndropped += ((Form_pg_attribute) GETSTRUCT(tuple))->attisdropped;
		(*ncolumns)++;
		ReleaseSysCache(tuple);
	}
}

/* Appends each column's type, typmod and collation. */
static List *
append_types(List *types, Oid relid)
{
	for (AttrNumber i = 1; get_attname(relid, i, true) != NULL; i++)
	{
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(relid, i, &type, &typmod, &collation);
		types = list_concat(types, list_make3_oid(type, (Oid) typmod, collation));
	}
	return types;
}

static int
count_checks(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	int count = ((Form_pg_class) GETSTRUCT(tuple))->relchecks;

	ReleaseSysCache(tuple);
	return count;
}

static bool
has_owner(Oid type, Oid owner)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	bool result = HeapTupleIsValid(tuple) && ((Form_pg_type) GETSTRUCT(tuple))->typowner == owner;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return result;
}

/* The domains in which the changelog wraps the store's array-typed columns. */
static List *
wrapper_domains(Oid store, Oid changelog)
{
	List *domains = NIL;
	int ncolumns;
	int narrays;
	int ndropped;

	count_columns(store, &ncolumns, &ndropped);
	count_columns(changelog, &narrays, &ndropped);
	for (int i = 0; i < Min(ncolumns, narrays); i++)
	{
		Oid column = get_atttype(store, (AttrNumber) (ncolumns - i));
		Oid element = get_element_type(get_atttype(changelog, (AttrNumber) (narrays - i)));

		if (element != column && has_owner(element, catalog_relation_owner(store)) &&
			getBaseType(element) == column)
			domains = lappend_oid(domains, element);
	}
	return domains;
}

static const Trigger *
changelog_trigger(Oid changelog)
{
	const TriggerDesc *triggers = catalog_copy_triggers(changelog);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (strcmp(triggers->triggers[i].tgname, CHANGELOG_TRIGGER) == 0)
			return &triggers->triggers[i];
	}
	return NULL;
}

static void *
before_change(Oid relid)
{
	Before *before = palloc0(sizeof(Before));
	List *stores =
		definition_is_store(relid) ? list_make1_oid(relid) : definition_changelog_users(relid);

	before->schema = get_rel_namespace(relid);
	count_columns(relid, &before->ncolumns, &before->ndropped);
	if (stores != NIL && OidIsValid(before->changelog = definition_changelog(linitial_oid(stores))))
	{
		before->store = linitial_oid(stores);
		before->domains = wrapper_domains(before->store, before->changelog);
		before->types = append_types(append_types(NIL, before->store), before->changelog);
		before->nchecks = count_checks(before->changelog);
		if (relid == before->changelog)
			before->trigger = changelog_trigger(relid);
		options_read(&before->settings, GetForeignTable(before->store)->options);
	}
	return before;
}

static void
drop_family(const Before *family)
{
	ListCell *cell;

	ddl_drop_if_exists(RelationRelationId, family->changelog);
	foreach(cell, family->domains)
		ddl_drop_if_exists(TypeRelationId, lfirst_oid(cell));
}

/* The statement has checked that the user may do this to one member, and all had one owner. */
static void
give_family(const Before *family, Oid owner)
{
	ListCell *cell;

	if (catalog_relation_owner(family->store) == catalog_relation_owner(family->changelog))
		return;
	ATExecChangeOwner(family->store, owner, true, AccessExclusiveLock);
	ATExecChangeOwner(family->changelog, owner, true, AccessExclusiveLock);
	foreach(cell, family->domains)
		AlterTypeOwner_oid(lfirst_oid(cell), owner, true);
	CommandCounterIncrement();
}

static void
move_family(const Before *family, Oid schema)
{
	ObjectAddresses *moved = new_object_addresses();
	ListCell *cell;

	AlterObjectNamespace_oid(RelationRelationId, family->store, schema, moved);
	AlterObjectNamespace_oid(RelationRelationId, family->changelog, schema, moved);
	foreach(cell, family->domains)
		AlterObjectNamespace_oid(TypeRelationId, lfirst_oid(cell), schema, moved);
	CommandCounterIncrement();
}

static void
check_unchanged(const Before *before, const Store *store)
{
	if (store->priv->changelog != before->changelog ||
		!equal(before->types, append_types(append_types(NIL, store->relid), before->changelog)) ||
		count_checks(before->changelog) < before->nchecks ||
		store->event_clock != before->settings.event_clock ||
		strcmp(store->kind, before->settings.kind) != 0)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot change the types, kind, clock or changelog of store \"%s\"",
							   store->name),
						errhint("Create another store, and INSERT the rows into it.")));
}

/* Without its trigger, a changelog could change behind its store's back. */
static void
check_trigger(const Before *before, const Store *store)
{
	if (before->trigger == NULL || dump_is_running_command(CMDTAG_DROP_TRIGGER))
		return;
	if (changelog_trigger(before->changelog) == NULL ||
		!ddl_keep_trigger(before->changelog, before->trigger))
		ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot drop, disable, rename or replace trigger \"%s\" on \"%s\"",
							   CHANGELOG_TRIGGER, get_rel_name(before->changelog)),
						errdetail("Store \"%s\" needs it.", store->name),
						errhint("Update or delete from the store, not from its changelog.")));
}

/* A link to another role's table would stand in the way of dropping it. */
static void
check_new_link(const Store *store)
{
	Oid changelog = store->priv->changelog;
	ListCell *cell;

	catalog_require_owner(changelog);
	LockRelationOid(changelog, ShareUpdateExclusiveLock);
	foreach(cell, catalog_link_sources(changelog, LINK_CHANGELOG))
	{
		if (lfirst_oid(cell) != store->relid && definition_is_store(lfirst_oid(cell)))
			ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
							errmsg("\"%s\" cannot share the changelog of store \"%s\"", store->name,
								   get_rel_name(lfirst_oid(cell))),
							errhint("Create a store with stream_state.create_store.")));
	}
}

/* "family" is NULL if the store had none before the statement. */
static void
check_store(Oid relid, const Before *family)
{
	const Store *store = definition_read(relid);

	if (family == NULL)
	{
		check_new_link(store);
		options_migrate(store);
	}
	else
	{
		check_unchanged(family, store);
		check_trigger(family, store);
	}

	jobs_note_definition(relid);
}

static bool type_contains(Oid type, Oid relid);

/* Does any column of "holder", up to the first called "stop", hold the row type of "relid"? */
static bool
columns_contain(Oid holder, const char *stop, Oid relid)
{
	const char *name;

	for (AttrNumber i = 1; (name = get_attname(holder, i, true)) != NULL && strcmp(name, stop) != 0;
		 i++)
	{
		if (type_contains(get_atttype(holder, i), relid))
			return true;
	}
	return false;
}

static bool
type_contains(Oid type, Oid relid)
{
	if (!OidIsValid(type))
		return false;
	check_stack_depth();
	type = getBaseType(type);
	if (type_is_rowtype(type))
		return get_typ_typrelid(type) == relid ||
			   columns_contain(get_typ_typrelid(type), "", relid);
	return type_contains(get_element_type(type), relid) ||
		   type_contains(get_range_subtype(type), relid) ||
		   type_contains(get_multirange_range(type), relid);
}

/* Adding or dropping a field changes how a composite hashes and which ones are equal. */
static void
check_row_type(Oid relid, const Before *before)
{
	int ncolumns;
	int ndropped;
	ListCell *cell;

	count_columns(relid, &ncolumns, &ndropped);
	if (ncolumns == before->ncolumns && ndropped == before->ndropped)
		return;
	foreach(cell, definition_list_stores())
	{
		if (columns_contain(lfirst_oid(cell), "value", relid))
			ereport(
				ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot change the fields of \"%s\", because the key of store "
						"\"%s\" uses it",
						get_rel_name(relid), get_rel_name(lfirst_oid(cell))),
				 errhint("Create a store with the new key type, and INSERT the rows into it.")));
	}
}

static void
after_change(Oid relid, void *memo)
{
	const Before *before = memo;
	bool exists = get_rel_relkind(relid) != '\0';

	if (before != NULL && before->store == relid && !exists)
	{
		xact_detach_table(relid);
		if (!dump_is_running_command(CMDTAG_DROP_FOREIGN_TABLE)) /* it names the others next */
			drop_family(before);
	}
	else if (before != NULL && OidIsValid(before->store) && definition_is_store(before->store))
	{
		check_store(before->store, before);
		give_family(before, catalog_relation_owner(relid));
		if (get_rel_namespace(relid) != before->schema)
			move_family(before, get_rel_namespace(relid));
	}
	else if (definition_is_store(relid))
		check_store(relid, NULL);
	else if (before != NULL && exists)
		check_row_type(relid, before);
}

/* CREATE INDEX CONCURRENTLY has committed by the time that it ends. */
static void
check_index(const IndexStmt *index)
{
	if (index->concurrent &&
		definition_changelog_users(RangeVarGetRelid(index->relation, NoLock, true)) != NIL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("cannot create an index on changelog \"%s\"", index->relation->relname),
				 errhint("Equality on a store's whole key is a lookup already.")));
}

/* Do these changes to a store's options make its ttl longer? */
static bool
lengthens_ttl(const Store *store, List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		DefElem *change = lfirst(cell);
		Store changed;

		if (strcmp(change->defname, "ttl") != 0)
			continue;
		options_read(&changed, change->defaction == DEFELEM_DROP ? NIL : list_make1(change));
		if (changed.ttl > store->ttl)
			return true;
	}
	return false;
}

/* Reads have been hiding the states that are due, so a longer ttl must not bring them back. */
static void
check_options(const AlterTableStmt *statement, List *changes)
{
	Oid relid =
		AlterTableLookupRelation(unconstify(AlterTableStmt *, statement), AccessExclusiveLock);
	Store settings;

	if (!definition_is_store(relid))
		return;
	options_read(&settings, GetForeignTable(relid)->options);
	if (!settings.event_clock && lengthens_ttl(&settings, changes))
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		sweep_store(store_describe(relid), NULL);
		PopActiveSnapshot();
	}
}

static void
check_alter_table(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_GenericOptions)
			check_options(statement, (List *) command->def);
	}
}

static void
check_statement(const Node *statement)
{
	if (IsA(statement, IndexStmt))
		check_index((const IndexStmt *) statement);
	else if (IsA(statement, AlterTableStmt))
		check_alter_table((const AlterTableStmt *) statement);
	else if (IsA(statement, TruncateStmt))
		restore_before_truncate((const TruncateStmt *) statement);
}

void
guard_init(void)
{
	static const DdlWatcher watcher = {before_change, after_change, check_statement};

	ddl_watch(&watcher);
}
