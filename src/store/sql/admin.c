/*
 * admin.c
 *		The SQL functions that create, alter, drop, sweep and compact a store.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "common/extension.h"
#include "common/undo.h"
#include "objects/link.h"
#include "store/definition.h"
#include "store/options.h"
#include "store/sql/kinds.h"
#include "store/xact/compact.h"
#include "store/xact/deliver.h"
#include "store/xact/expiry.h"
#include "store/xact/sweep.h"
#include "store/xact/xact.h"

/* NULL clears a setting, so alter_store's defaults are values that nobody could mean. */
#define UNCHANGED_MONTHS (-178000000 * MONTHS_PER_YEAR)

static void
require_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	if (PG_ARGISNULL(number))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("argument \"%s\" must not be NULL", name),
						errhint("Give it a value, or leave it out if it has a default.")));
}

static char *
text_argument(FunctionCallInfo fcinfo, int number, const char *name)
{
	require_argument(fcinfo, number, name);
	return text_to_cstring(PG_GETARG_TEXT_PP(number));
}

static Store *
store_argument(FunctionCallInfo fcinfo)
{
	store_require_preload();
	require_argument(fcinfo, 0, "store");
	return store_describe(PG_GETARG_OID(0));
}

static void
set_span(Oid relid, const char *name, NullableDatum argument)
{
	const Interval *interval = argument.isnull ? NULL : DatumGetIntervalP(argument.value);
	const char *text = NULL;

	if (interval != NULL && interval->month == UNCHANGED_MONTHS)
		return;
	if (interval != NULL && clock_positive_span(interval, name) != SPAN_FOREVER)
		text = options_interval_text(interval);
	if (text != NULL && strcmp(name, "max_ahead") == 0 &&
		strcmp(text, OPTIONS_FORMER_MAX_AHEAD) == 0)
		text = OPTIONS_CHOSEN_DAY;
	options_set(relid, name, text);
}

/* NULL brings back the default, so "for ever" has to be spelled out. */
static void
set_grace(Oid relid, NullableDatum argument)
{
	const Interval *interval = argument.isnull ? NULL : DatumGetIntervalP(argument.value);

	if (interval == NULL || interval->month != UNCHANGED_MONTHS)
		options_set(relid, "grace", interval != NULL ? options_interval_text(interval) : NULL);
}

static void
set_late(Oid relid, NullableDatum argument)
{
	const char *late = argument.isnull ? "apply" : TextDatumGetCString(argument.value);

	if (late[0] != '\0')
		options_set(relid, "late",
					options_late_policies[options_choose("late", late, options_late_policies)]);
}

static void
check_expired_to(const Store *store, Oid table)
{
	char relkind = get_rel_relkind(table);

	if ((relkind != RELKIND_RELATION && relkind != RELKIND_PARTITIONED_TABLE &&
		 relkind != RELKIND_VIEW && relkind != RELKIND_FOREIGN_TABLE) ||
		get_rel_persistence(table) == RELPERSISTENCE_TEMP || table == store->relid ||
		table == store->priv->changelog)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("expired_to must be another table, and not a temporary one"),
						errhint("Create a table with the columns that you want of the store's.")));
	if (pg_class_aclcheck(table, store->owner, ACL_INSERT) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for table %s", get_rel_name(table)),
						errhint("The store's owner needs INSERT on expired_to.")));
}

static void
set_expired_to(Oid relid, NullableDatum argument)
{
	const Store *store = store_describe(relid);
	Oid table = DatumGetObjectId(argument.value);

	if (!argument.isnull && !OidIsValid(table))
		return;
	if (OidIsValid(store->expired_to))
		catalog_execute("ALTER FOREIGN TABLE %s DROP CONSTRAINT " LINK_EXPIRED_TO,
						catalog_relation_sql(relid));
	if (argument.isnull)
		return;

	check_expired_to(store, table);
	catalog_execute("ALTER FOREIGN TABLE %s ADD %s", catalog_relation_sql(relid),
					link_sql(LINK_EXPIRED_TO, table));
	deliver_check(store_describe(relid));
}

static void
apply_settings(Oid relid, NullableDatum ttl, NullableDatum expired_to, NullableDatum late,
			   NullableDatum max_ahead, NullableDatum grace)
{
	set_span(relid, "ttl", ttl);
	set_expired_to(relid, expired_to);
	set_late(relid, late);
	set_span(relid, "max_ahead", max_ahead);
	set_grace(relid, grace);
}

PG_FUNCTION_INFO_V1(store_sql_create);

Datum
store_sql_create(PG_FUNCTION_ARGS)
{
	enum
	{
		NAME,
		KEY,
		VALUE,
		TTL,
		KIND,
		CLOCK,
		EXPIRED_TO,
		LATE,
		MAX_AHEAD,
		DURABLE,
		GRACE
	};
	StoreSpec spec = {0};
	Oid relid;

	store_require_preload();
	extension_require_current();
	spec.name = catalog_parse_name(text_argument(fcinfo, NAME, "name"));
	spec.key_columns = catalog_parse_columns(text_argument(fcinfo, KEY, "key"), "key");
	kinds_fill_spec(&spec, text_argument(fcinfo, KIND, "kind"),
					PG_ARGISNULL(VALUE) ? NULL : text_argument(fcinfo, VALUE, "value"));
	spec.event_clock =
		options_choose("clock", text_argument(fcinfo, CLOCK, "clock"), options_clocks) != 0;
	require_argument(fcinfo, DURABLE, "durable");
	spec.durable = PG_GETARG_BOOL(DURABLE);

	relid = store_create(&spec);
	apply_settings(relid, fcinfo->args[TTL], fcinfo->args[EXPIRED_TO], fcinfo->args[LATE],
				   fcinfo->args[MAX_AHEAD], fcinfo->args[GRACE]);
	PG_RETURN_OID(relid);
}

/* Takes the strongest lock first, so that two callers cannot deadlock. */
static Oid
lock_owned_store(FunctionCallInfo fcinfo)
{
	require_argument(fcinfo, 0, "store");
	catalog_require_owner(PG_GETARG_OID(0));
	LockRelationOid(PG_GETARG_OID(0), AccessExclusiveLock);
	definition_require_store(PG_GETARG_OID(0));
	store_require_preload();
	return PG_GETARG_OID(0);
}

PG_FUNCTION_INFO_V1(store_sql_alter);

Datum
store_sql_alter(PG_FUNCTION_ARGS)
{
	extension_require_current();
	apply_settings(lock_owned_store(fcinfo), fcinfo->args[1], fcinfo->args[2], fcinfo->args[3],
				   fcinfo->args[4], fcinfo->args[5]);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(store_sql_drop);

Datum
store_sql_drop(PG_FUNCTION_ARGS)
{
	catalog_execute("DROP FOREIGN TABLE %s", catalog_relation_sql(lock_owned_store(fcinfo)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(store_sql_sweep);

Datum
store_sql_sweep(PG_FUNCTION_ARGS)
{
	Store *store = store_argument(fcinfo);
	TimestampTz as_of = PG_ARGISNULL(1) ? 0 : PG_GETARG_TIMESTAMPTZ(1);

	if (pg_class_aclcheck(store->relid, GetUserId(), ACL_DELETE) != ACLCHECK_OK)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied for store %s", store->name),
						errhint("A sweep needs DELETE on the store.")));
	undo_note_change(false);
	expiry_deliver();
	PG_RETURN_INT64((int64) sweep_store(store, PG_ARGISNULL(1) ? NULL : &as_of));
}

PG_FUNCTION_INFO_V1(store_sql_compact);

Datum
store_sql_compact(PG_FUNCTION_ARGS)
{
	Store *store = store_argument(fcinfo);

	catalog_require_owner(store->relid);
	if (IsolationUsesXactSnapshot())
		ereport(ERROR,
				(errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				 errmsg("a store can be compacted only in a READ COMMITTED transaction"),
				 errhint("Call stream_state.compact after BEGIN ISOLATION LEVEL READ COMMITTED.")));
	compact_store(xact_writer(store));
	PG_RETURN_VOID();
}
