/*
 * xact.c
 *		Tying stores to the transaction: commit, prepare, rollback and savepoints.
 *
 * Before the commit record, each writer appends its keys' last states to the changelog.  After it,
 * the writer publishes them in shared memory and lets the keys go.  Nothing there can fail, because
 *a state that finds no room is simply left on disk.  Between the two the commit is visible and the
 *keys are still held, so others must look at the holder, never just at whether its transaction has
 *ended.
 *
 * TRUNCATE, DROP and a restore detach a store's table, under an exclusive lock.  The next use loads
 * a new one, and the transaction's end frees the old one at a commit, or the new at a rollback.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "store/memory/evict.h"
#include "store/xact/commit.h"
#include "store/xact/fetch.h"
#include "store/xact/load.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/hold.h"
#include "store/memory/notify.h"
#include "store/xact/compact.h"
#include "store/xact/xact.h"

typedef struct Detached
{
	Oid relid;
	KeyTable *table; /* NULL if the store was not loaded */
	int level;
	struct Detached *earlier;
} Detached;

uint64 xact_epoch = 1;
uint64 xact_number = 1;

/* These live in TopTransactionContext. */
static List *writers;
static Detached *detached;
static bool committing; /* is it too late for this transaction to write changelog rows? */

List *
xact_list_writers(void)
{
	return writers;
}

Writer *
xact_find_writer(const KeyTable *table)
{
	ListCell *cell;

	foreach(cell, writers)
	{
		if (((Writer *) lfirst(cell))->table == table)
			return lfirst(cell);
	}
	return NULL;
}

/* The slow path of xact_writer. */
Writer *
xact_begin_writing(Store *store)
{
	KeyTable *table;
	Writer *writer;

	store_require_preload();
	PreventCommandIfReadOnly("a write to a store");
	PreventCommandIfParallelMode("a write to a store");
	if (committing)
		elog(ERROR, "cannot write to store \"%s\" this late in a commit", store->name);

	hold_relation(store->relid, AccessShareLock);
	table = load_table(store);
	writer = xact_find_writer(table);
	if (writer == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

		writer = writer_create(store, table);
		writers = lappend(writers, writer);
		MemoryContextSwitchTo(previous);
	}
	store->priv->writer = writer;
	store->priv->epoch = xact_epoch;
	store->priv->checked_user = InvalidOid;
	return writer;
}

/* Detaches a store's table, as described above. */
void
xact_detach_table(Oid relid)
{
	int level = GetCurrentTransactionNestLevel();
	Registered *registered;
	Detached *record;

	hold_relation(relid, AccessExclusiveLock);
	registered = registry_find(MyDatabaseId, relid);
	if (detached != NULL && detached->relid == relid && detached->level == level &&
		(registered == NULL || registered->table == NULL))
		return;

	record = MemoryContextAlloc(TopTransactionContext, sizeof(Detached));
	*record = (Detached){relid, NULL, level, detached};
	if (registered != NULL)
		record->table = registry_swap_table(registered, NULL);
	detached = record;
	xact_epoch++;

	/* Outside the registry, nobody could reclaim its memory. */
	if (record->table != NULL)
		evict_all(record->table);
}

static bool
was_detached(Oid relid)
{
	for (const Detached *record = detached; record != NULL; record = record->earlier)
	{
		if (record->relid == relid)
			return true;
	}
	return false;
}

/* Gives a store "table", which may be NULL, and frees the one it has. */
static void
replace_table(Oid relid, KeyTable *table)
{
	Registered *registered = registry_find(MyDatabaseId, relid);

	if (registered != NULL)
		registry_free_table(registry_swap_table(registered, table));
}

static void
reattach_tables(int level)
{
	for (; detached != NULL && detached->level >= level; detached = detached->earlier)
		replace_table(detached->relid, detached->table);
}

static pg_noinline void
before_commit(bool preparing)
{
	MemoryContext previous;
	ListCell *cell;

	/* An insert into a table with TOAST expects a snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	previous = MemoryContextSwitchTo(TopTransactionContext);
	foreach(cell, writers)
	{
		Writer *writer = lfirst(cell);

		if (!writer_is_current(writer))
			continue;
		if (!preparing)
			compact_if_overdue(writer);
		commit_write(writer);

		/*
		 * After a prepare, nothing could tell whether the detached table or the new one is right.
		 * So both are freed, and the store is loaded afresh.
		 */
		if (preparing && !was_detached(writer->store->relid))
			commit_reserve_prepared(writer);
	}
	MemoryContextSwitchTo(previous);
	PopActiveSnapshot();
}

static void
end_writer(Writer *writer, XactEvent event)
{
	writer_report_counts(writer);
	if (event == XACT_EVENT_COMMIT && writer_is_current(writer))
		commit_publish(writer);
	else if (event == XACT_EVENT_PREPARE && writer->prepared != NULL)
		commit_hand_over(writer);
	else
	{
		if (writer->prepared != NULL)
			prepared_free(writer->prepared);
		writer_abort_level(writer, 1);
	}
	notify_table(writer->table);
}

static pg_noinline void
end_transaction(XactEvent event)
{
	ListCell *cell;

	foreach(cell, writers)
		end_writer(lfirst(cell), event);
	writers = NIL;

	if (event == XACT_EVENT_ABORT)
		reattach_tables(1);
	for (; detached != NULL; detached = detached->earlier)
	{
		registry_free_table(detached->table);
		if (event == XACT_EVENT_PREPARE)
			replace_table(detached->relid, NULL);
	}
}

void
xact_end_transaction(XactEvent event)
{
	committing = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	xact_epoch++;
	xact_number++;
	if (likely(writers == NIL && detached == NULL))
		return;
	if (committing)
		before_commit(event == XACT_EVENT_PRE_PREPARE);
	else
		end_transaction(event);
}

static void
commit_subtransaction(int level)
{
	ListCell *cell;

	foreach(cell, writers)
		writer_commit_level(lfirst(cell), level);
	for (Detached *record = detached; record != NULL && record->level == level;
		 record = record->earlier)
		record->level--;
}

/*
 * A writer that this subtransaction created is freed, because its locks on the store are released.
 */
static void
abort_subtransaction(int level)
{
	ListCell *cell;

	foreach(cell, writers)
	{
		Writer *writer = lfirst(cell);
		bool survives = writer_abort_level(writer, level);

		fetch_forget_runs(writer);
		notify_table(writer->table);
		if (survives)
			continue;
		writer_report_counts(writer);
		writers = foreach_delete_current(writers, cell);
		pfree(writer->held);
		pfree(writer->journal);
		pfree(writer);
	}
	reattach_tables(level);
	xact_epoch++;
}

void
xact_end_subtransaction(SubXactEvent event)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
		commit_subtransaction(GetCurrentTransactionNestLevel());
	else if (event == SUBXACT_EVENT_ABORT_SUB)
		abort_subtransaction(GetCurrentTransactionNestLevel());
}

/* A query may read a store at any time, through a STABLE function, and must find its versions. */
void
xact_begin_query(const QueryDesc *query)
{
	if (writers != NIL && query->snapshot != InvalidSnapshot)
		writer_pin_versions(query->snapshot->curcid, InvalidOid, query->estate->es_query_cxt);
}

static void
on_role_change(Datum arg, int cache, uint32 hash)
{
	xact_epoch++;
}

void
xact_init(void)
{
	CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_role_change, 0);
	CacheRegisterSyscacheCallback(AUTHOID, on_role_change, 0);
	CacheRegisterSyscacheCallback(DATABASEOID, on_role_change, 0); /* for pg_database_owner */
}
