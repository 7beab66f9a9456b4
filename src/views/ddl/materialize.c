/*
 * materialize.c
 *		Creating and refreshing a target.
 *
 * A target comes with a store for the state of its keys and, if it is deferred, a log of changes.
 * Both are in its schema, named after it, and private to its owner.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "objects/link.h"
#include "store/store.h"
#include "views/ddl/meaning.h"
#include "views/ddl/repair.h"
#include "views/plan/analyze.h"
#include "views/plan/keys.h"
#include "views/plan/pipeline.h"
#include "views/plan/purity.h"
#include "views/plan/settings.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

static void
check_call(FunctionCallInfo fcinfo, const char *function)
{
	store_require_preload();
	PreventCommandIfReadOnly(psprintf("%s()", function));
	for (int i = 0; i < PG_NARGS(); i++)
	{
		if (PG_ARGISNULL(i))
			ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
							errmsg("arguments of %s must not be null", function)));
	}
}

static void
check_view(Oid view)
{
	if (get_rel_relkind(view) == '\0')
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_TABLE),
						errmsg("relation with OID %u does not exist", view)));
	if (get_rel_relkind(view) != RELKIND_VIEW)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a view", get_rel_name(view)),
						errhint("Write the query as a plain view, with CREATE VIEW.")));
	if (pg_class_aclcheck(view, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_VIEW, get_rel_name(view));
	if (get_rel_persistence(view) == RELPERSISTENCE_TEMP)
		analyze_refuse(view, "It is temporary, or reads a temporary table.",
					   "Use a permanent view of logged tables.");
}

static RangeVar *
name_beside(const RangeVar *target, const char *label)
{
	Oid schema = get_namespace_oid(target->schemaname, false);

	return makeRangeVar(target->schemaname,
						ChooseRelationName(target->relname, NULL, label, schema, false), -1);
}

/* The table has no key, so logical replication has to identify a row by all of its columns. */
static Oid
create_table(const RangeVar *name, List *columns, const char *constraints)
{
	const char *table = quote_qualified_identifier(name->schemaname, name->relname);

	catalog_execute("CREATE TABLE %s (%s%s)", table, catalog_columns_sql(columns), constraints);
	catalog_execute("ALTER TABLE %s REPLICA IDENTITY FULL", table);
	return RangeVarGetRelid(name, NoLock, false);
}

/* Returns a link to the store or the log, made private: it can hold more than the view shows. */
static char *
link_to_private(const char *link, Oid relid)
{
	catalog_revoke_default_grants(relid);
	triggers_guard(relid, NIL);
	return psprintf(", %s", link_sql(link, relid));
}

static Oid
create_log(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *target)
{
	List *columns = target_log_columns(pipeline);

	if (!pipeline_can_store(columns))
		analyze_refuse(analysis->view,
					   "It passes an anonymous record to its windows, which the log of a deferred "
					   "target cannot hold.",
					   "Name the record's columns, or cast it to a composite type.");
	return create_table(name_beside(target, "changes"), columns, "");
}

static Oid
create_target(const Analysis *analysis, const RangeVar *name, bool deferred)
{
	const Pipeline *pipeline = pipeline_build(analysis);
	StoreSpec store = {.name = name_beside(name, "state"),
					   .kind = VIEW_STORE_KIND,
					   .key_columns = pipeline->key_columns,
					   .state_columns = pipeline->state_columns,
					   .durable = true};
	char *links = psprintf(", %s%s", link_sql(LINK_VIEW, analysis->view),
						   link_to_private(LINK_STORE, store_create(&store)));
	Oid target;

	if (deferred)
		links = psprintf("%s%s", links,
						 link_to_private(LINK_LOG, create_log(analysis, pipeline, name)));
	target = create_table(name, analyze_output_columns(analysis), links);
	triggers_guard(target, settings_record());
	return target;
}

static void
index_target(const Analysis *analysis, Oid target)
{
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, analysis->output_key)
		appendStringInfo(
			&columns, "%s%s", columns.len > 0 ? ", " : "",
			quote_identifier(get_attname(target, (AttrNumber) lfirst_int(cell), false)));
	if (columns.len > 0)
		catalog_execute("CREATE INDEX ON %s (%s)", catalog_relation_sql(target), columns.data);
}

PG_FUNCTION_INFO_V1(views_materialize);

Datum
views_materialize(PG_FUNCTION_ARGS)
{
	Analysis *analysis;
	RangeVar *name;
	List *leaves;
	ListCell *cell;
	Oid target;

	check_call(fcinfo, "materialize");
	check_view(PG_GETARG_OID(0));
	name = catalog_parse_name(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	if (isAnyTempNamespace(get_namespace_oid(name->schemaname, false)))
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("a target cannot be temporary"),
				 errhint("Create it in another schema.")));

	analysis = meaning_analyze_view(PG_GETARG_OID(0));
	keys_trace(analysis);
	purity_check(analysis);
	leaves = locks_stop_writers(analysis);
	target = create_target(analysis, name, PG_GETARG_BOOL(2));
	foreach(cell, leaves)
		triggers_watch_leaf(lfirst_oid(cell), target);
	capture_refresh(target, true);
	index_target(analysis, target);
	view_stats_forget(target);
	PG_RETURN_OID(target);
}

PG_FUNCTION_INFO_V1(views_refresh);

Datum
views_refresh(PG_FUNCTION_ARGS)
{
	Oid target = PG_GETARG_OID(0);
	bool rebuild = PG_GETARG_BOOL(1);
	uint64 held = target_position();

	check_call(fcinfo, "refresh");
	catalog_require_owner(target);
	if (rebuild)
		target_invalidate(target);
	if (!repair_target(target, false) && (rebuild || OidIsValid(target_open(target)->links.log)))
		capture_refresh(target, rebuild);
	meaning_warn_if_impure(target);
	target_release(held);
	PG_RETURN_VOID();
}
