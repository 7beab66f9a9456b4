/*
 * catalog.c
 *		Small catalog look-ups, and running generated SQL.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_policy.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_statistic_ext.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "parser/parser.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "common/catalog.h"

bool
catalog_exists(Oid relid)
{
	return get_rel_relkind(relid) != '\0';
}

Oid
catalog_relation_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", relid)));
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

void
catalog_require_owner(Oid relid)
{
	if (!has_privs_of_role(GetUserId(), catalog_relation_owner(relid)))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relid)),
					   get_rel_name(relid));
}

/*
 * A copy of a relation's triggers, or NULL if it has none.  Leaves no lock.  The relcache's own can
 * be freed by any catalog look-up, even while the relation is open.
 */
TriggerDesc *
catalog_copy_triggers(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	TriggerDesc *triggers;

	if (rel == NULL)
		return NULL;
	triggers = CopyTriggerDesc(rel->trigdesc);
	relation_close(rel, AccessShareLock);
	return triggers;
}

/* The trigger of this name, or NULL.  "triggers" may be NULL. */
const Trigger *
catalog_find_trigger(const TriggerDesc *triggers, const char *name)
{
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (strcmp(triggers->triggers[i].tgname, name) == 0)
			return &triggers->triggers[i];
	}
	return NULL;
}

/* A relation's qualified and quoted name. */
char *
catalog_relation_sql(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* A type as a column definition spells it, whatever the search path. */
char *
catalog_type_sql(Oid type, int32 typmod, Oid collation)
{
	char *name =
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	if (collation == InvalidOid || collation == get_typcollation(type))
		return name;
	return psprintf("%s COLLATE %s", name, generate_collation_name(collation));
}

/* A list of ColumnSpecs as CREATE TABLE spells it. */
char *
catalog_columns_sql(List *columns)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	foreach(cell, columns)
	{
		const ColumnSpec *column = lfirst(cell);

		appendStringInfo(&list, "%s%s %s", list.len > 0 ? ", " : "", quote_identifier(column->name),
						 catalog_type_sql(column->type, column->typmod, column->collation));
	}
	return list.data;
}

/* The name of a relation to create, by SQL's rules, with its schema filled in. */
RangeVar *
catalog_parse_name(const char *name)
{
	RangeVar *relation = makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name)));

	relation->schemaname = get_namespace_name(RangeVarGetCreationNamespace(relation));
	return relation;
}

static void
refuse_columns(const char *argument)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("argument \"%s\" may hold only names, types and collations", argument),
					errhint("For example: key => 'user_id bigint, region text', "
							"value => 'numeric(12,2)'. A domain can add constraints.")));
}

/* Points a syntax error at the text that was parsed, not at the user's statement. */
static void
parse_error_context(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
		errhint("Write columns as in CREATE TABLE, for example: key => 'user_id bigint', "
				"value => 'numeric'.");
	}
}

static ColumnSpec *
resolve_column(Node *element, const char *argument)
{
	ColumnDef *def = (ColumnDef *) element;
	ColumnSpec *column = palloc(sizeof(ColumnSpec));

	if (!IsA(element, ColumnDef) || def->constraints != NIL || def->fdwoptions != NIL ||
		def->compression != NULL || def->typeName->setof)
		refuse_columns(argument);

	column->name = def->colname;
	typenameTypeIdAndMod(NULL, def->typeName, &column->type, &column->typmod);
	column->collation = GetColumnDefCollation(NULL, def, column->type);
	return column;
}

/* Parses text such as "a int, b text" into ColumnSpecs.  "argument" names it in errors. */
List *
catalog_parse_columns(const char *columns, const char *argument)
{
	char *sql = psprintf("CREATE TYPE columns AS (%s\n)", columns);
	ErrorContextCallback callback = {error_context_stack, parse_error_context, sql};
	List *statements;
	List *result = NIL;
	ListCell *cell;

	error_context_stack = &callback;
	statements = raw_parser(sql, RAW_PARSE_DEFAULT);
	error_context_stack = callback.previous;
	if (list_length(statements) != 1)
		refuse_columns(argument);

	foreach(cell, castNode(CompositeTypeStmt, linitial_node(RawStmt, statements)->stmt)->coldeflist)
		result = lappend(result, resolve_column(lfirst(cell), argument));
	return result;
}

/* Parses a type with its typmod and collation, as a column called "value". */
ColumnSpec *
catalog_parse_type(const char *type, const char *argument)
{
	List *columns = catalog_parse_columns(psprintf("value %s", type), argument);

	if (list_length(columns) != 1)
		refuse_columns(argument);
	return linitial(columns);
}

/*
 * The OIDs in column "result" of a catalog's rows that have a value in column "key".  Sees rows
 * that have just been inserted.  "index" may be InvalidOid.
 */
List *
catalog_search(Oid classid, Oid index, AttrNumber key, RegProcedure equal, Datum value,
			   AttrNumber result)
{
	Relation catalog = table_open(classid, AccessShareLock);
	List *oids = NIL;
	ScanKeyData test;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&test, key, BTEqualStrategyNumber, equal, value);
	scan = systable_beginscan(catalog, index, OidIsValid(index), SnapshotSelf, 1, &test);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		oids = lappend_oid(oids, DatumGetObjectId(heap_getattr(
									 tuple, result, RelationGetDescr(catalog), &isnull)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return oids;
}

/* A column of type oid in the catalog row of an object, or InvalidOid. */
Oid
catalog_read_oid(Oid classid, Oid index, Oid objectid, AttrNumber column)
{
	List *oids = catalog_search(classid, index, 1, F_OIDEQ, ObjectIdGetDatum(objectid), column);

	return oids != NIL ? linitial_oid(oids) : InvalidOid;
}

/* The relation that a constraint, a trigger or the like is on, or InvalidOid. */
Oid
catalog_relation_of(Oid classid, Oid objectid)
{
	static const struct
	{
		Oid catalog;
		Oid oid_index;
		AttrNumber relid_column;
	} catalogs[] = {
		{ConstraintRelationId, ConstraintOidIndexId, Anum_pg_constraint_conrelid},
		{PolicyRelationId, PolicyOidIndexId, Anum_pg_policy_polrelid},
		{RewriteRelationId, RewriteOidIndexId, Anum_pg_rewrite_ev_class},
		{StatisticExtRelationId, StatisticExtOidIndexId, Anum_pg_statistic_ext_stxrelid},
		{TriggerRelationId, TriggerOidIndexId, Anum_pg_trigger_tgrelid},
	};

	for (size_t i = 0; i < lengthof(catalogs); i++)
	{
		if (catalogs[i].catalog == classid)
			return catalog_read_oid(classid, catalogs[i].oid_index, objectid,
									catalogs[i].relid_column);
	}
	return InvalidOid;
}

/* The objects at the other end of an object's edges in pg_depend, as ObjectAddresses. */
static List *
follow_dependencies(Oid classid, Oid objectid, bool inward)
{
	Relation depend = table_open(DependRelationId, AccessShareLock);
	List *objects = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], inward ? Anum_pg_depend_refclassid : Anum_pg_depend_classid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(classid));
	ScanKeyInit(&keys[1], inward ? Anum_pg_depend_refobjid : Anum_pg_depend_objid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(objectid));
	scan = systable_beginscan(depend, inward ? DependReferenceIndexId : DependDependerIndexId, true,
							  NULL, 2, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend edge = (Form_pg_depend) GETSTRUCT(tuple);
		ObjectAddress *object = palloc(sizeof(ObjectAddress));

		*object = inward ? (ObjectAddress){edge->classid, edge->objid, edge->objsubid} :
						   (ObjectAddress){edge->refclassid, edge->refobjid, edge->refobjsubid};
		objects = lappend(objects, object);
	}
	systable_endscan(scan);
	table_close(depend, AccessShareLock);
	return objects;
}

/* The objects that depend on an object. */
List *
catalog_dependents(Oid classid, Oid objectid)
{
	return follow_dependencies(classid, objectid, true);
}

/* The objects that an object depends on, less those that are built in. */
List *
catalog_references(Oid classid, Oid objectid)
{
	return follow_dependencies(classid, objectid, false);
}

/* Drops an object, unless it is gone already.  Checks no privilege. */
void
catalog_drop(Oid classid, Oid objectid, DropBehavior behavior)
{
	ObjectAddress object;

	ObjectAddressSet(object, classid, objectid);
	if (getObjectDescription(&object, true) == NULL)
		return;
	performDeletion(&object, behavior, PERFORM_DELETION_INTERNAL | PERFORM_DELETION_QUIETLY);
	CommandCounterIncrement();
}

/* Runs generated SQL.  The caller has quoted every identifier and literal. */
void
catalog_execute(const char *format, ...)
{
	StringInfoData sql;
	int result;

	initStringInfo(&sql);
	for (;;)
	{
		va_list args;
		int needed;

		va_start(args, format);
		needed = appendStringInfoVA(&sql, format, args);
		va_end(args);
		if (needed == 0)
			break;
		enlargeStringInfo(&sql, needed);
	}

	SPI_connect();
	result = SPI_execute(sql.data, false, 0);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", sql.data, SPI_result_code_string(result));
	SPI_finish();
}

/* Takes back what ALTER DEFAULT PRIVILEGES gave others on a table that the user just created. */
void
catalog_revoke_default_grants(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool isnull;
	Datum acl = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	Oid *roles = NULL;
	int nroles = isnull ? 0 : aclmembers(DatumGetAclP(acl), &roles);
	StringInfoData grantees;

	ReleaseSysCache(tuple);
	if (isnull)
		return;
	initStringInfo(&grantees);
	for (int i = 0; i < nroles; i++)
	{
		if (roles[i] != GetUserId())
			appendStringInfo(&grantees, ", %s",
							 quote_identifier(GetUserNameFromId(roles[i], false)));
	}
	catalog_execute("REVOKE ALL ON %s FROM PUBLIC%s", catalog_relation_sql(relid), grantees.data);
}
