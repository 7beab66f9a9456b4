/*
 * create.c
 *		Creating a store: its foreign table, its changelog and the domains that the changelog needs.
 *
 * All of it is plain DDL run as the caller, which is what lets pg_dump and pg_upgrade carry a store
 * without knowing what it is.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "store/disk/convert.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "objects/citus.h"
#include "objects/link.h"
#include "store/disk/changelog.h"
#include "store/options.h"

static const ColumnSpec updated_at = {"updated_at", TIMESTAMPTZOID, -1, InvalidOid};

/* Refuses early, so that the message is about the store and not about its changelog. */
static List *
all_columns(const StoreSpec *spec)
{
	List *columns = list_concat_copy(spec->key_columns, spec->state_columns);
	ListCell *cell;

	columns = list_insert_nth(columns, list_length(spec->key_columns) + 1, (void *) &updated_at);
	foreach(cell, columns)
	{
		const ColumnSpec *column = lfirst(cell);

		CheckAttributeType(column->name, column->type,
						   OidIsValid(column->collation) ? column->collation :
														   get_typcollation(column->type),
						   NIL, 0);
		for (int i = 0; i < foreach_current_index(cell); i++)
		{
			if (strcmp(column->name, ((const ColumnSpec *) list_nth(columns, i))->name) == 0)
				ereport(ERROR,
						(errcode(ERRCODE_DUPLICATE_COLUMN),
						 errmsg("a store cannot have two columns called \"%s\"", column->name),
						 errhint("Rename the key column. A store adds value, updated_at and "
								 "its kind's own columns.")));
		}
	}
	return columns;
}

/* The type of the changelog's array for a column.  An array type is first wrapped in a domain. */
static char *
array_type_sql(const ColumnSpec *column, const RangeVar *changelog, const char *name)
{
	Oid schema = get_namespace_oid(changelog->schemaname, false);
	char *domain;
	Oid element;
	int level;

	if (OidIsValid(get_array_type(column->type)))
		return catalog_type_sql(get_array_type(column->type), column->typmod, column->collation);

	domain = makeObjectName(changelog->relname, name, NULL);
	for (int n = 1;
		 SearchSysCacheExists2(TYPENAMENSP, CStringGetDatum(domain), ObjectIdGetDatum(schema)); n++)
		domain = makeObjectName(changelog->relname, name, psprintf("%d", n));
	level = citus_keep_ddl_local();
	catalog_execute("CREATE DOMAIN %s AS %s",
					quote_qualified_identifier(changelog->schemaname, domain),
					catalog_type_sql(column->type, column->typmod, column->collation));
	AtEOXact_GUC(true, level);
	element = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum(domain),
							  ObjectIdGetDatum(schema));
	return catalog_type_sql(get_array_type(element), -1, InvalidOid);
}

static char *
leading_columns_sql(void)
{
	List *columns = NIL;

	for (int i = 0; i < NUM_LEADING_COLUMNS; i++)
		columns = lappend(columns, (void *) &changelog_leading_columns[i]);
	return catalog_columns_sql(columns);
}

static Oid
create_changelog(const StoreSpec *spec, List *columns)
{
	Oid schema = get_namespace_oid(spec->name->schemaname, false);
	RangeVar *changelog =
		makeRangeVar(spec->name->schemaname,
					 ChooseRelationName(spec->name->relname, NULL, "changelog", schema, false), -1);
	const char *table = quote_qualified_identifier(changelog->schemaname, changelog->relname);
	int nkeys = list_length(spec->key_columns);
	StringInfoData arrays;
	StringInfoData tuning;
	ListCell *cell;
	Oid relid;

	initStringInfo(&arrays);
	initStringInfo(&tuning);
	foreach(cell, columns)
	{
		const ColumnSpec *column = lfirst(cell);
		int n = foreach_current_index(cell);
		const char *name = n < nkeys ? psprintf("key_%d", n + 1) : column->name;
		const char *quoted = quote_identifier(name);

		appendStringInfo(&arrays, ", %s %s", quoted, array_type_sql(column, changelog, name));
		appendStringInfo(&tuning, ", ALTER %s SET STORAGE EXTERNAL, ALTER %s SET STATISTICS 0",
						 quoted, quoted);
	}

	catalog_execute("CREATE %s TABLE %s (%s%s, CONSTRAINT direct_write CHECK "
					"(stream_state.note_direct_write(tableoid))) USING heap",
					spec->durable ? "" : "UNLOGGED", table, leading_columns_sql(), arrays.data);
	catalog_execute("ALTER TABLE %s SET (toast_tuple_target = %d)%s", table,
					(int) TOAST_TUPLE_TARGET_MAIN, tuning.data);
	catalog_execute("CREATE TRIGGER " CHANGELOG_TRIGGER
					" BEFORE UPDATE OR DELETE OR TRUNCATE ON %s "
					"EXECUTE FUNCTION stream_state.guard_changelog()",
					table);
	catalog_execute("ALTER TABLE %s ENABLE ALWAYS TRIGGER " CHANGELOG_TRIGGER, table);
	catalog_execute("COMMENT ON TABLE %s IS 'the durable form of a stream_state store'", table);
	relid = get_relname_relid(changelog->relname, schema);
	convert_add_columns(relid);
	convert_add_index(relid);
	catalog_revoke_default_grants(relid);
	return relid;
}

Oid
store_create(const StoreSpec *spec)
{
	Oid schema = get_namespace_oid(spec->name->schemaname, false);
	List *columns = all_columns(spec);

	store_require_preload();
	catalog_execute(
		"CREATE FOREIGN TABLE %s (%s, %s) SERVER " STORE_WRAPPER " OPTIONS (kind %s, clock %s)",
		quote_qualified_identifier(spec->name->schemaname, spec->name->relname),
		catalog_columns_sql(columns), link_sql(LINK_CHANGELOG, create_changelog(spec, columns)),
		quote_literal_cstr(spec->kind), quote_literal_cstr(options_clocks[spec->event_clock]));
	return get_relname_relid(spec->name->relname, schema);
}
