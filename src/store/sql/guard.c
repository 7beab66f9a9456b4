/*
 * guard.c
 *		Keeping a store whole under DDL.
 *
 * A store's parts are its changelog and the changelog's domains.  Rather than list what DDL is
 * harmful, the guard reads the store's definition again after any statement that touched the store
 * or its changelog, and so refuses whatever left it invalid.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "store/disk/convert.h"
#include "store/jobs/jobs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "objects/link.h"
#include "objects/parts.h"
#include "store/disk/changelog.h"
#include "store/options.h"
#include "store/sql/direct.h"
#include "store/sql/guard.h"
#include "store/xact/sweep.h"
#include "store/xact/xact.h"

/* A store as it was before a statement changed it or its changelog. */
typedef struct Before
{
	Oid store;
	Oid changelog;
	List *types;
	int nchecks; /* on the changelog */
	Oid index;
	Store settings; /* only the options are filled in */
} Before;

static int
count_columns(Oid relid)
{
	int count = 0;

	while (get_attname(relid, (AttrNumber) (count + 1), true) != NULL)
		count++;
	return count;
}

/* Appends the type, typmod and collation of each of the first "count" columns. */
static List *
append_types(List *types, Oid relid, int count)
{
	for (AttrNumber i = 1; i <= count && get_attname(relid, i, true) != NULL; i++)
	{
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(relid, i, &type, &typmod, &collation);
		types = list_concat(types, list_make3_oid(type, (Oid) typmod, collation));
	}
	return types;
}

/* Leaves out the changelog's trailing columns, which a conversion adds. */
static List *
list_types(Oid store, Oid changelog)
{
	int count = count_columns(store);

	return append_types(append_types(NIL, store, count), changelog, NUM_LEADING_COLUMNS + count);
}

/* One of a changelog's indexes, or InvalidOid.  Takes no lock. */
static Oid
find_index(Oid changelog)
{
	List *indexes = catalog_search(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid,
								   F_OIDEQ, ObjectIdGetDatum(changelog), Anum_pg_index_indexrelid);

	return indexes != NIL ? linitial_oid(indexes) : InvalidOid;
}

static int
count_checks(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	int count = ((Form_pg_class) GETSTRUCT(tuple))->relchecks;

	ReleaseSysCache(tuple);
	return count;
}

/* The domains in which the changelog wraps the store's array-typed columns. */
static List *
wrapper_domains(Relation rel)
{
	Oid store = RelationGetRelid(rel);
	Oid changelog = link_target(rel, LINK_CHANGELOG);
	List *domains = NIL;
	int ncolumns = count_columns(store);
	int narrays = count_columns(changelog) - NUM_LEADING_COLUMNS;

	for (int i = 0; i < Min(ncolumns, narrays); i++)
	{
		Oid column = get_atttype(store, (AttrNumber) (i + 1));
		Oid element =
			get_element_type(get_atttype(changelog, (AttrNumber) (NUM_LEADING_COLUMNS + i + 1)));
		Oid owner = GetSysCacheOid1(TYPEOID, Anum_pg_type_typowner, ObjectIdGetDatum(element));

		if (element != column && owner == rel->rd_rel->relowner && getBaseType(element) == column)
			domains = lappend_oid(domains, element);
	}
	return domains;
}

static void *
before_change(Oid relid)
{
	List *stores =
		definition_is_store(relid) ? list_make1_oid(relid) : definition_changelog_users(relid);
	Oid changelog = stores != NIL ? definition_changelog(linitial_oid(stores)) : InvalidOid;
	Before *before;

	if (!OidIsValid(changelog))
		return NULL;
	before = palloc(sizeof(Before));
	*before = (Before){linitial_oid(stores), changelog};
	before->types = list_types(before->store, changelog);
	before->index = find_index(changelog);
	before->nchecks = count_checks(changelog);
	options_read(&before->settings, GetForeignTable(before->store)->options);
	return before;
}

static void
check_unchanged(const Before *before, const Store *store)
{
	if (store->priv->changelog != before->changelog ||
		!equal(before->types, list_types(store->relid, before->changelog)) ||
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
check_trigger(Oid changelog, const DdlBefore *was, Oid store)
{
	const Trigger *trigger = catalog_find_trigger(was->triggers, CHANGELOG_TRIGGER);

	if (trigger == NULL || dump_sent(CMDTAG_DROP_TRIGGER))
		return;
	if (!direct_is_guarded(changelog) || !ddl_keep_trigger(changelog, trigger))
		ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot drop, disable, rename or replace trigger \"%s\" on \"%s\"",
							   CHANGELOG_TRIGGER, get_rel_name(changelog)),
						errdetail("Store \"%s\" needs it.", get_rel_name(store)),
						errhint("Update or delete from the store, not from its changelog.")));
}

static void
refuse_index_drop(Oid changelog, Oid store)
{
	ereport(ERROR, (errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop the index of changelog \"%s\"", get_rel_name(changelog)),
					errdetail("Store \"%s\" needs it.", get_rel_name(store)),
					errhint("Use REINDEX to rebuild it.")));
}

static void
check_index_kept(const Before *before)
{
	if (OidIsValid(before->index) && !OidIsValid(find_index(before->changelog)) &&
		!dump_is_running())
		refuse_index_drop(before->changelog, before->store);
}

/* Refuses a changelog that is another store's, or another role's, who could then not drop it. */
static void
check_new_link(const Store *store)
{
	Oid changelog = store->priv->changelog;
	ListCell *cell;

	catalog_require_owner(changelog);
	LockRelationOid(changelog, ShareUpdateExclusiveLock);
	foreach(cell, link_sources(changelog, LINK_CHANGELOG))
	{
		if (lfirst_oid(cell) != store->relid && definition_is_store(lfirst_oid(cell)))
			ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
							errmsg("\"%s\" cannot share the changelog of store \"%s\"", store->name,
								   get_rel_name(lfirst_oid(cell))),
							errhint("Create a store with stream_state.create_store.")));
	}
}

/* "before" is NULL if the store had no changelog of its own owner before the statement. */
static void
check_store(Oid relid, const Before *before)
{
	const Store *store = definition_read(relid);

	if (before == NULL)
	{
		check_new_link(store);
		if (changelog_size(store) > 0)
			convert_note_direct_write(store);
		options_migrate(store);
	}
	else
		check_unchanged(before, store);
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
check_row_type(Oid relid)
{
	ListCell *cell;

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
after_change(Oid relid, const DdlBefore *was, void *memo)
{
	const Before *before = memo;

	if (before != NULL && before->store == relid && !catalog_exists(relid))
		xact_detach_table(relid);
	else if (before != NULL && definition_is_store(before->store))
	{
		check_store(before->store, before);
		if (relid == before->changelog)
			check_trigger(relid, was, before->store);
		check_index_kept(before);
	}
	else if (definition_is_store(relid))
		check_store(relid, NULL);
	else if (ddl_fields_changed(relid, was))
		check_row_type(relid);
}

/*
 * Any other index is refused afterwards, but CREATE INDEX CONCURRENTLY has committed by then.  A
 * dump's index takes the place of one that was made because the store was used during its restore.
 */
static void
check_index(const IndexStmt *index)
{
	Oid changelog = RangeVarGetRelid(index->relation, NoLock, true);
	List *stores = index->concurrent || dump_sent(CMDTAG_CREATE_INDEX) ?
					   definition_changelog_users(changelog) :
					   NIL;

	if (stores != NIL && index->concurrent)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				 errmsg("cannot create an index on changelog \"%s\"", index->relation->relname),
				 errhint("Equality on a store's whole key is a lookup already.")));
	if (stores == NIL)
		return;
	catalog_require_owner(changelog);
	LockRelationOid(linitial_oid(stores), AccessExclusiveLock);
	if (OidIsValid(find_index(changelog)))
		catalog_drop(RelationRelationId, find_index(changelog), DROP_RESTRICT);
}

/* DROP INDEX CONCURRENTLY commits as it goes.  It may drop what a failed REINDEX has left. */
static void
check_concurrent_drop(const DropStmt *drop)
{
	Oid index = RangeVarGetRelid(makeRangeVarFromNameList(linitial(drop->objects)), NoLock, true);
	Oid changelog = IndexGetRelation(index, true);
	List *stores = definition_changelog_users(changelog);

	if (stores != NIL && get_index_isvalid(index))
		refuse_index_drop(changelog, linitial_oid(stores));
}

/* Do these changes to a store's options make its ttl longer? */
static bool
lengthens_ttl(const Store *store, List *changes)
{
	ListCell *cell;

	foreach(cell, changes)
	{
		DefElem *change = lfirst(cell);
		Store changed = {0};

		if (strcmp(change->defname, "ttl") != 0)
			continue;
		options_read(&changed, change->defaction == DEFELEM_DROP ? NIL : list_make1(change));
		if (changed.ttl > store->ttl)
			return true;
	}
	return false;
}

/* Expires the due states before a ttl grows, because reads have already stopped showing them. */
static void
check_options(const AlterTableStmt *statement, List *changes)
{
	Oid relid =
		AlterTableLookupRelation(unconstify(AlterTableStmt *, statement), AccessExclusiveLock);
	Store settings = {0};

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
	else if (IsA(statement, DropStmt) && ((const DropStmt *) statement)->concurrent)
		check_concurrent_drop((const DropStmt *) statement);
	else if (IsA(statement, AlterTableStmt))
		check_alter_table((const AlterTableStmt *) statement);
	else if (IsA(statement, TruncateStmt))
		direct_before_truncate((const TruncateStmt *) statement);
}

static bool
is_store(Relation rel)
{
	return definition_is_store(RelationGetRelid(rel));
}

void
guard_init(void)
{
	static const ObjectKind kind = {is_store,
									{LINK_CHANGELOG},
									.types = wrapper_domains,
									.follows_parts = true,
									.dump_drop = CMDTAG_DROP_FOREIGN_TABLE};
	static const DdlWatcher watcher = {before_change, after_change, check_statement};

	parts_register(&kind);
	ddl_watch(&watcher);
}
