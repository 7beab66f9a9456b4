/*
 * definition.c
 *		Reading a store's definition from the catalogs.
 *
 * A store is a foreign table of our wrapper with a link to its changelog.  Any user can write such
 * a table by hand, so nothing about it is taken on trust: the two must have one owner and matching
 * columns.  Definitions are cached; one that is replaced lives until the transaction ends.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_opfamily.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/cache.h"
#include "objects/link.h"
#include "store/definition.h"
#include "store/options.h"

const ColumnSpec changelog_leading_columns[NUM_LEADING_COLUMNS] = {
	{"format", INT2OID, -1}, {"sequence", INT8OID, -1}, {"kind", CHAROID, -1}};
const ColumnSpec changelog_trailing_columns[NUM_TRAILING_COLUMNS] = {{"run", INT8OID, -1},
																	 {"first_hash", INT4OID, -1},
																	 {"last_hash", INT4OID, -1},
																	 {"numbers", BYTEAOID, -1}};

static void *load_store(CacheEntry *entry);

static DefinitionCache definitions = {"stream_state store", load_store};
static uint64 generations;

static bool
is_our_server(Oid server)
{
	return strcmp(GetForeignDataWrapper(GetForeignServer(server)->fdwid)->fdwname, STORE_WRAPPER) ==
		   0;
}

bool
definition_is_store(Oid relid)
{
	HeapTuple tuple;
	Oid server;

	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
		return false;
	tuple = SearchSysCache1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		return false;
	server = ((Form_pg_foreign_table) GETSTRUCT(tuple))->ftserver;
	ReleaseSysCache(tuple);
	return is_our_server(server);
}

/* The OIDs of this database's stores, which are not locked. */
List *
definition_list_stores(void)
{
	Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, ForeignTableRelidIndexId, true, NULL, 0, NULL);
	List *stores = NIL;
	HeapTuple tuple;

	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_foreign_table table = (Form_pg_foreign_table) GETSTRUCT(tuple);

		if (is_our_server(table->ftserver))
			stores = lappend_oid(stores, table->ftrelid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return stores;
}

/* A store's changelog, or InvalidOid if it links to nothing that its owner owns. */
Oid
definition_changelog(Oid relid)
{
	Relation rel = table_open(relid, AccessShareLock);
	Oid changelog = link_target(rel, LINK_CHANGELOG);

	if (get_rel_relkind(changelog) != RELKIND_RELATION ||
		catalog_relation_owner(changelog) != rel->rd_rel->relowner)
		changelog = InvalidOid;
	table_close(rel, AccessShareLock);
	return changelog;
}

/* The stores that use this changelog.  There is at most one, unless a user has forged a link. */
List *
definition_changelog_users(Oid changelog)
{
	List *stores = link_sources(changelog, LINK_CHANGELOG);
	ListCell *cell;

	foreach(cell, stores)
	{
		if (!definition_is_store(lfirst_oid(cell)) ||
			catalog_relation_owner(lfirst_oid(cell)) != catalog_relation_owner(changelog))
			stores = foreach_delete_current(stores, cell);
	}
	return stores;
}

static void
refuse(const Store *store, const char *reason)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			 errmsg("invalid definition of store \"%s\"", store->name),
			 errdetail_internal("%s", reason),
			 errhint("Use stream_state.create_store, alter_store and drop_store. To change a "
					 "store's columns, create another and INSERT the rows into it.")));
}

static bool
column_is(TupleDesc desc, int index, const char *name)
{
	return index < desc->natts && strcmp(NameStr(TupleDescAttr(desc, index)->attname), name) == 0;
}

/* The planner would trust a constraint, and nothing would enforce it. */
static void
check_unconstrained(const Store *store, TupleDesc desc)
{
	const TupleConstr *constraints = desc->constr;

	if (constraints != NULL && (constraints->has_not_null || constraints->has_generated_stored ||
								constraints->num_check > (OidIsValid(store->expired_to) ? 2 : 1)))
		refuse(store,
			   "A store takes no constraints or generated columns; a domain can have checks.");
}

/* Leaves out the column's storage setting, which can be altered and would change a key's bytes. */
static void
copy_column(const Store *store, TupleDesc desc, int index, Form_pg_attribute column)
{
	if (column->attisdropped)
		refuse(store, "A store cannot lose a column.");
	TupleDescInitEntry(desc, (AttrNumber) (index + 1), NameStr(column->attname), column->atttypid,
					   column->atttypmod, 0);
	TupleDescInitEntryCollation(desc, (AttrNumber) (index + 1), column->attcollation);
}

static void
read_columns(Store *store, TupleDesc desc)
{
	int nkeys = 0;
	int nstate;

	while (nkeys < desc->natts && !column_is(desc, nkeys, "value"))
		nkeys++;
	nstate = desc->natts - nkeys - 1;
	if (!column_is(desc, nkeys + 1, "updated_at") ||
		TupleDescAttr(desc, nkeys + 1)->atttypid != TIMESTAMPTZOID)
		refuse(store, "The columns \"value\" and \"updated_at\" must follow the key.");
	if (nkeys > STORE_MAX_KEY_COLUMNS || nstate > STORE_MAX_STATE_COLUMNS)
		refuse(store, psprintf("A store has at most %d key columns and %d state columns.",
							   STORE_MAX_KEY_COLUMNS, STORE_MAX_STATE_COLUMNS));

	store->priv->desc = CreateTupleDescCopy(desc);
	store->key_desc = CreateTemplateTupleDesc(nkeys);
	store->state_desc = CreateTemplateTupleDesc(nstate);
	for (int i = 0; i < nkeys; i++)
		copy_column(store, store->key_desc, i, TupleDescAttr(desc, i));
	for (int i = 0; i < nstate; i++)
		copy_column(store, store->state_desc, i, TupleDescAttr(desc, nkeys + (i == 0 ? 0 : i + 1)));
}

/* There are no arrays of arrays, so an array-typed column is kept as a domain over its type. */
static bool
holds_column(Oid element_type, Form_pg_attribute array, Form_pg_attribute column)
{
	int32 typmod = array->atttypmod;

	if (!OidIsValid(element_type) || column->attisdropped ||
		array->attcollation != column->attcollation)
		return false;
	if (element_type != column->atttypid)
		element_type = getBaseTypeAndTypmod(element_type, &typmod);
	return element_type == column->atttypid && typmod == column->atttypmod;
}

/* Do a changelog's columns match its store's?  If so, fills in element_types. */
static bool
columns_match(StorePrivate *priv, TupleDesc layout)
{
	int trailing = NUM_LEADING_COLUMNS + priv->desc->natts;
	bool match = layout->natts == trailing || layout->natts == trailing + NUM_TRAILING_COLUMNS;

	for (int i = 0; match && i < NUM_LEADING_COLUMNS; i++)
		match = TupleDescAttr(layout, i)->atttypid == changelog_leading_columns[i].type;
	for (int i = trailing; match && i < layout->natts; i++)
		match = TupleDescAttr(layout, i)->atttypid == changelog_trailing_columns[i - trailing].type;
	for (int i = 0; match && i < priv->desc->natts; i++)
	{
		Form_pg_attribute array = TupleDescAttr(layout, NUM_LEADING_COLUMNS + i);

		priv->element_types[i] = get_element_type(array->atttypid);
		match = get_array_type(priv->element_types[i]) == array->atttypid &&
				holds_column(priv->element_types[i], array, TupleDescAttr(priv->desc, i));
	}
	return match;
}

/* Is this the index that a changelog needs, on (run, sequence, last_hash, first_hash)? */
bool
definition_is_its_index(const Store *store, Relation index)
{
	int trailing = NUM_LEADING_COLUMNS + store->priv->desc->natts;
	int columns[CHANGELOG_INDEX_COLUMNS] = {trailing + COLUMN_RUN, COLUMN_SEQUENCE,
											trailing + COLUMN_LAST_HASH,
											trailing + COLUMN_FIRST_HASH};
	bool match = index->rd_rel->relam == BTREE_AM_OID && !index->rd_index->indisunique &&
				 !index->rd_index->indisexclusion &&
				 index->rd_index->indnatts == lengthof(columns) &&
				 index->rd_index->indnkeyatts == lengthof(columns) &&
				 heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, NULL);

	for (size_t i = 0; match && i < lengthof(columns); i++)
		match = index->rd_index->indkey.values[i] == columns[i] + 1 &&
				index->rd_indoption[i] == 0 && index->rd_opfamily[i] == INTEGER_BTREE_FAM_OID;
	return match;
}

static void
check_indexes(const Store *store, Relation changelog)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(changelog))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!definition_is_its_index(store, index))
			refuse(store, "A changelog takes no index but its own.");
		index_close(index, AccessShareLock);
	}
}

static TupleDesc
present_layout(const StorePrivate *priv, TupleDesc actual)
{
	int trailing = NUM_LEADING_COLUMNS + priv->desc->natts;
	TupleDesc layout = CreateTemplateTupleDesc(trailing + NUM_TRAILING_COLUMNS);

	for (int i = 0; i < layout->natts; i++)
		TupleDescInitEntry(layout, (AttrNumber) (i + 1), NULL,
						   i < trailing ? TupleDescAttr(actual, i)->atttypid :
										  changelog_trailing_columns[i - trailing].type,
						   -1, 0);
	return layout;
}

/* One of format 1 is not left locked, since a writer may have to wait until it has been altered. */
static void
read_changelog(Store *store)
{
	StorePrivate *priv = store->priv;
	Relation changelog;

	if (get_rel_relkind(priv->changelog) != RELKIND_RELATION)
		refuse(store, "A store needs its changelog.");
	changelog = table_open(priv->changelog, AccessShareLock);
	priv->durable = RelationIsPermanent(changelog);
	priv->element_types = palloc(sizeof(Oid) * priv->desc->natts);
	if (changelog->rd_rel->relam != HEAP_TABLE_AM_OID || changelog->rd_rel->relhassubclass ||
		changelog->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		refuse(store, "A changelog must be a plain heap table.");
	if (!columns_match(priv, RelationGetDescr(changelog)))
		refuse(store, "A store's columns must match its changelog's.");
	check_indexes(store, changelog);
	priv->layout = present_layout(priv, RelationGetDescr(changelog));
	table_close(changelog, RelationGetNumberOfAttributes(changelog) == priv->layout->natts ?
							   NoLock :
							   AccessShareLock);
}

/* Builds a definition in the current memory context. */
static Store *
build(Oid relid, bool check_owner)
{
	Relation rel = table_open(relid, NoLock);
	Store *store = palloc0(sizeof(Store));

	Assert(CheckRelationOidLockedByMe(relid, AccessShareLock, true));
	store->relid = relid;
	store->generation = ++generations;
	store->name = pstrdup(RelationGetRelationName(rel));
	store->owner = rel->rd_rel->relowner;
	store->expired_to = link_target(rel, LINK_EXPIRED_TO);
	store->priv = palloc0(sizeof(StorePrivate));
	store->priv->context = CurrentMemoryContext;
	store->priv->changelog = link_target(rel, LINK_CHANGELOG);

	if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		refuse(store, "A store cannot be temporary.");
	if (check_owner && !OidIsValid(definition_changelog(relid)))
		refuse(store, "A store needs a changelog with the same owner.");
	options_read(store, GetForeignTable(relid)->options);
	read_columns(store, RelationGetDescr(rel));
	read_changelog(store);
	check_unconstrained(store, RelationGetDescr(rel));
	packing_init(&store->priv->packing, store->key_desc, store->state_desc);
	store->priv->fingerprint = packing_fingerprint(&store->priv->packing);

	table_close(rel, NoLock);
	return store;
}

/*
 * Reads a definition without caching it, and raises an error if it is invalid.  The owners are not
 * compared, because a restore sets the store's owner only after creating it.
 */
Store *
definition_read(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return build(relid, false);
}

static void *
load_store(CacheEntry *entry)
{
	Store *store;

	definition_require_store(entry->relid);
	store = build(entry->relid, true);
	cache_depend_on_relation(entry, store->priv->changelog);
	cache_depend_on_relation(entry, store->expired_to);

	/* The statement that delivers to expired_to has the names of schemas in its text. */
	if (OidIsValid(store->expired_to))
		cache_depend_on_catalog(entry, NAMESPACEOID);
	return store;
}

/* The cached definition, or NULL.  Without a lock on the store, it may be out of date. */
Store *
definition_cached(Oid relid)
{
	const CacheEntry *entry = cache_find(&definitions, relid);

	return entry != NULL ? entry->definition : NULL;
}

void
definition_require_store(Oid relid)
{
	const char *name = get_rel_name(relid);

	if (name == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE), errmsg("store does not exist"),
						errdetail("There is no relation with OID %u.", relid),
						errhint("It may have been dropped.")));
	if (!definition_is_store(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("\"%s\" is not a store", name),
						errhint("Create a store with stream_state.create_store.")));
}

Store *
store_describe(Oid relid)
{
	Store *store;

	LockRelationOid(relid, AccessShareLock);
	store = definition_cached(relid);
	return store != NULL ? store : cache_load(&definitions, relid)->definition;
}

/* Takes one of a store's object locks until the transaction ends, unless that would wait. */
bool
definition_try_lock(const Store *store, StoreLock which)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store->relid, which);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}
