/*
 * stats.c
 *		The view stream_state.stats, and the memory in use.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "store/disk/runs.h"
#include "store/xact/load.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "common/extension.h"
#include "store/sql/direct.h"
#include "store/xact/xact.h"

enum
{
	STATS_STORE,
	STATS_KIND,
	STATS_KEYS,
	STATS_BYTES,
	STATS_EVENTS,
	STATS_SKIPPED,
	STATS_LATE,
	STATS_EXPIRED,
	STATS_WAITS,
	STATS_COMPACTIONS,
	STATS_CHANGELOG_BYTES,
	STATS_CHANGELOG,
	STATS_AHEAD,
	STATS_RESTORING,
	STATS_KEYS_IN_MEMORY,
	STATS_KEYS_ON_DISK,
	STATS_HITS,
	STATS_MISSES,
	STATS_EVICTIONS,
	NUM_STATS
};

static const int counter_columns[NUM_COUNTERS] = {
	[COUNTER_EVENTS] = STATS_EVENTS, [COUNTER_SKIPPED] = STATS_SKIPPED,
	[COUNTER_LATE] = STATS_LATE,	 [COUNTER_EXPIRED] = STATS_EXPIRED,
	[COUNTER_WAITS] = STATS_WAITS,	 [COUNTER_COMPACTIONS] = STATS_COMPACTIONS,
	[COUNTER_AHEAD] = STATS_AHEAD,	 [COUNTER_HITS] = STATS_HITS,
	[COUNTER_MISSES] = STATS_MISSES};

static void
set_figure(Datum *values, bool *isnull, int column, uint64 figure)
{
	values[column] = Int64GetDatum((int64) figure);
	isnull[column] = false;
}

static TableSize
measure_table(KeyTable *table)
{
	Writer *writer = xact_find_writer(table);

	if (table == NULL)
		return (TableSize){0};
	if (writer != NULL)
		writer_report_counts(writer);
	prepared_resolve(table);
	return keytable_measure(table);
}

/* A changelog that awaits conversion has no sizes to show. */
static void
describe_changelog(const Store *store, int64 in_memory, Datum *values, bool *isnull)
{
	Changelog log;
	RunSet *set;

	changelog_open(&log, store, GetActiveSnapshot(), AccessShareLock);
	set = runs_list(&log, true);
	if (set->converted)
	{
		int64 keys = runs_total(&log, set).summary.keys_added;
		int64 bytes = set->manifest.bytes;

		for (int i = 0; i < set->ntail; i++)
			bytes += runs_measure(&log, &set->runs[i]);
		set_figure(values, isnull, STATS_KEYS, keys);
		set_figure(values, isnull, STATS_KEYS_ON_DISK, Max(keys - in_memory, 0));
		set_figure(values, isnull, STATS_CHANGELOG_BYTES, Max(bytes, 0));
	}
	changelog_close(&log);
}

static void
describe_store(Store *store, Datum *values, bool *isnull)
{
	TableSize size = measure_table(load_find_table(store));
	Registered *registered = store->priv->registered;

	values[STATS_KIND] = CStringGetTextDatum(store->kind);
	values[STATS_CHANGELOG] = ObjectIdGetDatum(store->priv->changelog);
	isnull[STATS_KIND] = isnull[STATS_CHANGELOG] = false;
	set_figure(values, isnull, STATS_BYTES, size.bytes);
	set_figure(values, isnull, STATS_KEYS_IN_MEMORY, size.keys);
	set_figure(values, isnull, STATS_EVICTIONS, size.evictions);
	for (int i = 0; i < NUM_COUNTERS; i++)
		set_figure(values, isnull, counter_columns[i],
				   registered != NULL ? pg_atomic_read_u64(&registered->counters[i]) : 0);
	if (store->priv->durable || !RecoveryInProgress())
		describe_changelog(store, (int64) size.keys, values, isnull);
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
