/*
 * xact.c
 *		Tying stores to the transaction: commit, prepare, rollback and savepoints.
 *
 * Before the commit record, each writer appends its keys' last states to the changelog.  After it,
 * the writer publishes them in shared memory and lets the keys go; nothing there can fail, because
 * the memory was taken at each write.  Between the two the commit is visible and the keys are still
 * held, so others must look at the holder, never just at whether its transaction has ended.
 *
 * TRUNCATE, DROP and a restore detach a store's table, under an exclusive lock.  The next use loads
 * a new one, and the transaction's end frees the old one at a commit, or the new at a rollback.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/hold.h"
#include "store/disk/changelog.h"
#include "store/disk/load.h"
#include "store/memory/notify.h"
#include "store/xact/xact.h"

typedef struct Detached
{
	Oid relid;
	KeyTable *table; /* NULL if the store was not loaded */
	int level;
	struct Detached *earlier;
} Detached;

uint64 xact_epoch = 1;

/* These live in TopTransactionContext. */
static List *writers;
static Detached *detached;
static bool committing; /* is it too late for this transaction to write changelog rows? */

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
	hold_relation(store->priv->changelog, RowExclusiveLock);
	table = load_table(store, true);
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

/*
 * The sequence number for a commit's changelog rows.  It is taken while the keys are held, so a
 * key's later writer has the larger number.  It is never less than the time, so that a write also
 * outranks the rows of an older dump that is restored after it.
 */
static int64
next_sequence(KeyTable *table)
{
	uint64 now = (uint64) GetCurrentTransactionStartTimestamp();
	uint64 last = pg_atomic_read_u64(&table->last_sequence);
	uint64 next;

	do
		next = Max(last + 1, now);
	while (!pg_atomic_compare_exchange_u64(&table->last_sequence, &last, next));
	return (int64) next;
}

/* A key that was made and removed within the transaction has not changed. */
static inline bool
has_changed(const HeldKey *held)
{
	return held->newest.level != 0 && (held->newest.state.exists || held->committed.state.exists);
}

static void
write_changelog(Writer *writer)
{
	static const ChangeKind kinds[] = {CHANGE_REMOVE, CHANGE_PUT, CHANGE_AHEAD};
	ChangeBuilder *builders[lengthof(kinds)] = {NULL};
	int64 sequence = next_sequence(writer->table);
	CommitEffects *effects = &writer->effects;
	bool only_read = false;

	Assert(CheckRelationOidLockedByMe(writer->store->priv->changelog, RowExclusiveLock, true));
	for (uint32 i = 0; i < writer->nheld; i++)
	{
		PackedRow row = writer_row(writer, i);
		int kind = 0;

		if (!has_changed(&writer->held[i]))
		{
			only_read = true;
			continue;
		}
		if (row.state.exists)
			kind = changelog_is_ahead(writer->store, &row.state, effects->latest_event) ? 2 : 1;
		if (builders[kind] == NULL)
			builders[kind] = changelog_begin(writer->store, kinds[kind], sequence);
		changelog_add(builders[kind], &row);
	}
	for (size_t i = 0; i < lengthof(builders); i++)
		effects->changelog_bytes += builders[i] != NULL ? changelog_end(builders[i]) : 0;

	effects->xid = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	effects->removes = builders[0] != NULL;
	if (effects->removes)
		effects->removal_ticket = visibility_removal_ticket(writer->table);

	/* A key that is held but not written was read, and no later writer would know it otherwise. */
	if (only_read && IsolationIsSerializable())
		changelog_note_read(writer->store, GetTransactionSnapshot());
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
		write_changelog(writer);

		/*
		 * After a prepare, nothing could tell whether the detached table or the new one is right.
		 * So both are freed, and the store is loaded afresh.
		 */
		if (!preparing || was_detached(writer->store->relid))
			continue;
		if ((writer->prepared = prepared_alloc(writer->nheld)) == NULL)
			arena_report_full(writer->store->name);
	}
	MemoryContextSwitchTo(previous);
	PopActiveSnapshot();
}

static void
publish(Writer *writer)
{
	Tick now = prepared_release_tick(writer->table);

	prepared_publish_effects(writer->table, &writer->effects);
	for (uint32 i = 0; i < writer->nheld; i++)
	{
		HeldKey *held = &writer->held[i];

		if (i + PREFETCH_DISTANCE < writer->nheld)
			keytable_prefetch(writer->table, held[PREFETCH_DISTANCE].committed.key.hash);
		writer_forget_history(writer, held);
		keytable_release(writer->table, &held->committed.key,
						 has_changed(held) ? &held->newest.state : NULL,
						 (TransactionId) writer->effects.xid, now);
	}
}

static void
hand_over(Writer *writer)
{
	writer->prepared->effects = writer->effects;
	for (uint32 i = 0; i < writer->nheld; i++)
	{
		HeldKey *held = &writer->held[i];

		writer_forget_history(writer, held);
		writer->prepared->keys[i] =
			(PreparedKey){held->committed.key, held->newest.state, has_changed(held), true};
	}
	prepared_hand_over(writer->table, writer->prepared);
}

static void
end_writer(Writer *writer, XactEvent event)
{
	writer_report_counts(writer);
	if (event == XACT_EVENT_COMMIT && writer_is_current(writer))
		publish(writer);
	else if (event == XACT_EVENT_PREPARE && writer->prepared != NULL)
		hand_over(writer);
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
		writer_pin_versions(query->snapshot->curcid, query->estate->es_query_cxt);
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
