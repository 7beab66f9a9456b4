/*
 * stats.c
 *		The view stream_state.stats, and the memory in use.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"

#include "common/extension.h"
#include "store/disk/load.h"
#include "store/sql/direct.h"
#include "store/xact/xact.h"

enum
{
	STATS_STORE,
	STATS_KIND,
	STATS_KEYS,
	STATS_BYTES,
	STATS_COUNTERS,
	STATS_CHANGELOG_BYTES = STATS_COUNTERS + COUNTER_AHEAD,
	STATS_CHANGELOG,
	STATS_AHEAD,
	STATS_RESTORING,
	NUM_STATS
};

static void
set_figure(Datum *values, bool *isnull, int column, uint64 figure)
{
	values[column] = Int64GetDatum((int64) figure);
	isnull[column] = false;
}

static void
describe_table(KeyTable *table, Datum *values, bool *isnull)
{
	Writer *writer = xact_find_writer(table);
	uint64 keys;
	uint64 bytes;

	if (writer != NULL)
		writer_report_counts(writer);
	prepared_resolve(table);
	keytable_measure(table, &keys, &bytes);
	set_figure(values, isnull, STATS_KEYS, keys);
	set_figure(values, isnull, STATS_BYTES, bytes);
	set_figure(values, isnull, STATS_CHANGELOG_BYTES, pg_atomic_read_u64(&table->changelog_bytes));
}

/* A store that cannot be loaded has no sizes to show. */
static void
describe_store(Store *store, Datum *values, bool *isnull)
{
	KeyTable *table = load_table(store, false);
	Registered *registered = store->priv->registered;

	values[STATS_KIND] = CStringGetTextDatum(store->kind);
	values[STATS_CHANGELOG] = ObjectIdGetDatum(store->priv->changelog);
	isnull[STATS_KIND] = isnull[STATS_CHANGELOG] = false;
	if (table != NULL)
		describe_table(table, values, isnull);
	for (int i = 0; i < NUM_COUNTERS; i++)
		set_figure(values, isnull, i == COUNTER_AHEAD ? STATS_AHEAD : STATS_COUNTERS + i,
				   registered != NULL ? pg_atomic_read_u64(&registered->counters[i]) : 0);
}

static bool
may_see(Oid relid)
{
	bool missing = false;

	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK &&
		   !missing;
}

PG_FUNCTION_INFO_V1(store_sql_stats);

/* Monitoring does not queue behind DDL: a store that is locked shows only its name. */
Datum
store_sql_stats(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	extension_require_current();
	InitMaterializedSRF(fcinfo, 0);
	foreach(cell, definition_list_stores())
	{
		Oid relid = lfirst_oid(cell);
		Datum values[NUM_STATS] = {[STATS_STORE] = ObjectIdGetDatum(relid)};
		bool isnull[NUM_STATS];

		if (!may_see(relid))
			continue;
		memset(isnull, true, sizeof(isnull));
		isnull[STATS_STORE] = false;
		if (ConditionalLockRelationOid(relid, AccessShareLock))
		{
			if (!definition_is_store(relid))
				continue;
			values[STATS_RESTORING] = BoolGetDatum(direct_is_restoring(relid));
			isnull[STATS_RESTORING] = false;
			if (OidIsValid(definition_changelog(relid)))
				describe_store(store_describe(relid), values, isnull);
		}
		tuplestore_putvalues(result->setResult, result->setDesc, values, isnull);
	}
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(store_sql_memory_used);

Datum
store_sql_memory_used(PG_FUNCTION_ARGS)
{
	store_require_preload();
	PG_RETURN_INT64((int64) arena_used());
}
