/*
 * deliver.c
 *		Inserting expired states into a store's expired_to table.
 *
 * The insert is in the transaction that ends the state, so it happens exactly once.  A state that
 * the table rejects is parked in the changelog instead, where it is safe and in nobody's way until
 * a retry moves it on.  So is one whose insert times out on a lock.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "common/hold.h"
#include "common/run_as.h"
#include "store/disk/changelog.h"
#include "store/xact/deliver.h"
#include "store/xact/xact.h"

/* After so many lock timeouts, the other states are left for later.  A retry holds no keys. */
#define MAX_TIMEOUTS_EXPIRED 2
#define MAX_TIMEOUTS_PARKED 8

/* What has gone wrong in a run of inserts. */
typedef struct Rejections
{
	ErrorData *first;
	int timeouts_left;
} Rejections;

typedef struct Delivery
{
	Store *store;
	const PackedRow *rows;
	int nrows;
} Delivery;

/* The store's columns and then expired_at are the parameters; the table takes those it has. */
static char *
insert_sql(const Store *store, Oid *types)
{
	TupleDesc desc = store->priv->desc;
	bool has_expired_at = false;
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i <= desc->natts; i++)
	{
		const char *name =
			i < desc->natts ? NameStr(TupleDescAttr(desc, i)->attname) : "expired_at";
		const char *separator = names.len == 0 ? "" : ", ";
		AttrNumber target = get_attnum(store->expired_to, name);

		types[i] = i < desc->natts ? TupleDescAttr(desc, i)->atttypid : TIMESTAMPTZOID;
		if (target <= 0 || get_attgenerated(store->expired_to, target) != '\0' ||
			(i == desc->natts && has_expired_at))
			continue;
		has_expired_at |= strcmp(name, "expired_at") == 0;
		appendStringInfo(&names, "%s%s", separator, quote_identifier(name));
		appendStringInfo(&values, "%s$%d", separator, i + 1);
	}
	if (names.len == 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("\"%s\" has none of the columns of store \"%s\"",
							   get_rel_name(store->expired_to), store->name),
						errhint("Columns are matched by name: the key's, value, updated_at and "
								"expired_at.")));
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
					catalog_relation_sql(store->expired_to), names.data, values.data);
}

static void
free_plan(void *plan)
{
	SPI_freeplan(plan);
}

/* The plan lasts as long as the store's definition, which any change to the table replaces. */
static SPIPlanPtr
insert_plan(Store *store)
{
	StorePrivate *priv = store->priv;

	if (priv->delivery == NULL)
	{
		MemoryContextCallback *callback =
			MemoryContextAlloc(priv->context, sizeof(MemoryContextCallback));
		Oid types[STORE_MAX_COLUMNS + 1];
		char *sql = insert_sql(store, types);
		SPIPlanPtr plan =
			SPI_prepare_cursor(sql, priv->desc->natts + 1, types, CURSOR_OPT_GENERIC_PLAN);

		SPI_keepplan(plan);
		*callback = (MemoryContextCallback){.func = free_plan, .arg = plan};
		MemoryContextRegisterResetCallback(priv->context, callback);
		priv->delivery = plan;
	}
	return priv->delivery;
}

/* A state's deadline, or now if the store's ttl has since been cleared. */
static TimestampTz
expired_at(const Store *store, TimestampTz updated_at)
{
	TimestampTz deadline;

	if (pg_add_s64_overflow(updated_at, store->ttl, &deadline) || !IS_VALID_TIMESTAMP(deadline))
		return GetCurrentTimestamp();
	return deadline;
}

static void
insert_rows(void *arg)
{
	const Delivery *delivery = arg;
	Store *store = delivery->store;
	int ncolumns = store->priv->desc->natts;
	SPIPlanPtr plan;
	RunAs saved;

	run_as_begin_delivery(&saved, store->owner, store->expired_to);
	SPI_connect();
	plan = insert_plan(store);
	for (int n = 0; n < delivery->nrows; n++)
	{
		Datum values[STORE_MAX_COLUMNS + 1];
		bool isnull[STORE_MAX_COLUMNS];
		char nulls[STORE_MAX_COLUMNS + 1];

		packed_read_row(&store->priv->packing, &delivery->rows[n], values, isnull);
		for (int i = 0; i < ncolumns; i++)
			nulls[i] = isnull[i] ? 'n' : ' ';
		values[ncolumns] =
			TimestampTzGetDatum(expired_at(store, delivery->rows[n].state.updated_at));
		nulls[ncolumns] = ' ';
		SPI_execute_plan(plan, values, nulls, false, 0);
	}
	SPI_finish();
	run_as_end(&saved);
}

/* Refuses an expired_to whose columns could never take the store's. */
void
deliver_check(Store *store)
{
	insert_rows(&(Delivery){store, NULL, 0});
}

/* Inserts all the rows or none. */
static bool
try_insert(Store *store, const PackedRow *rows, int nrows, Rejections *rejections)
{
	ErrorData *error;

	if (rejections->timeouts_left == 0)
		return false;
	if ((error = run_in_subtransaction(insert_rows, &(Delivery){store, rows, nrows})) == NULL)
		return true;
	if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
		rejections->timeouts_left--;
	if (rejections->first == NULL)
		rejections->first = error;
	else
		FreeErrorData(error);
	return false;
}

static void
log_rejections(const Store *store, uint64 count, const ErrorData *error)
{
	if (count > 0)
		ereport(LOG_SERVER_ONLY,
				(errcode(error->sqlerrcode),
				 errmsg_plural("\"%s\" rejected %llu expired state of store \"%s\": %s",
							   "\"%s\" rejected %llu expired states of store \"%s\": %s", count,
							   get_rel_name(store->expired_to), (unsigned long long) count,
							   store->name, error->message),
				 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
				 errhint("Rejected states are kept, and will be retried.")));
}

static void
park(Store *store, const PackedRow *row)
{
	ChangeBuilder *builder = changelog_begin(store, CHANGE_PARKED, 0);

	changelog_add(builder, row);
	changelog_end(builder);
	xact_writer(store)->outcome.parks = true;
}

/*
 * Delivers or parks states that this transaction has just ended.  The rows are in local memory.
 * Returns how many were delivered.
 */
int
deliver_expired(Store *store, const PackedRow *rows, int nrows)
{
	Rejections rejections = {NULL, MAX_TIMEOUTS_EXPIRED};
	int rejected = 0;

	if (try_insert(store, rows, nrows, &rejections))
		return nrows;
	for (int i = 0; i < nrows; i++)
	{
		if (nrows > 1 && try_insert(store, &rows[i], 1, &rejections))
			continue;
		park(store, &rows[i]);
		rejected++;
	}
	log_rejections(store, rejected, rejections.first);
	return nrows - rejected;
}

/* Retries the parked states.  Returns how many were delivered, of the "found". */
uint64
deliver_parked(Store *store, uint64 *found)
{
	Relation changelog = changelog_open(store, RowExclusiveLock);
	Rejections rejections = {NULL, MAX_TIMEOUTS_PARKED};
	uint64 delivered = 0;
	ChangeHeader *headers;
	Snapshot snapshot;
	Size count;

	hold_object(store->relid, STORE_LOCK_UNPARK);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	headers = changelog_list(store, changelog, snapshot, &count);
	*found = 0;
	for (Size i = 0; i < count; i++)
	{
		PackedRow *rows;
		int nrows;

		if (headers[i].kind != CHANGE_PARKED)
			continue;
		nrows = changelog_read(store, changelog, &headers[i], &rows);
		*found += nrows;
		if (!try_insert(store, rows, nrows, &rejections))
			continue;
		simple_heap_delete(changelog, &headers[i].tid);
		delivered += nrows;
	}
	log_rejections(store, *found - delivered, rejections.first);
	UnregisterSnapshot(snapshot);
	table_close(changelog, NoLock);
	return delivered;
}
