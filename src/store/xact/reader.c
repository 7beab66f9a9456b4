/*
 * reader.c
 *		Reading a store as of a snapshot.
 *
 * Shared memory holds only each key's last committed state.  A reader uses it where it can prove
 * that its snapshot would see just that, and otherwise folds the changelog.  Either way it lays its
 * own transaction's earlier commands over the result, and leaves out what is due on the server's
 * clock.  It never waits for a transaction that is still running.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "store/disk/changelog.h"
#include "store/disk/fold.h"
#include "store/disk/load.h"
#include "store/xact/keylock.h"
#include "store/xact/reader.h"
#include "store/xact/xact.h"

struct Reader
{
	Store *store;
	MemoryContext context;
	CommandId command; /* the snapshot's when the reader began */
	Snapshot snapshot;
	TimestampTz now;
	Fold *fold;
	bool unloadable;

	TransactionId seen; /* the last writer that the snapshot was found to see */

	/* A scan goes through the partitions, and from one that memory cannot answer, the fold. */
	int partition; /* the next to be read */
	MemoryContext batch_context;
	Glimpse *batch;
	PackedRow *folded; /* all of the fold, once the scan has needed it */
	Size nfolded;
	bool in_fold;
	Size count; /* in the batch or the fold */
	Size next;
};

/* The reader lasts as long as the current memory context, and "snapshot" must too. */
Reader *
reader_begin(Store *store, Snapshot snapshot)
{
	Reader *reader = palloc0(sizeof(Reader));

	if (IsParallelWorker() && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				 errmsg("cannot read store \"%s\" in a parallel worker after a write", store->name),
				 errhint("Mark the function that reads it PARALLEL RESTRICTED.")));
	if (IsolationIsSerializable())
	{
		Relation changelog = changelog_open(store, AccessShareLock);

		PredicateLockRelation(changelog, snapshot);
		table_close(changelog, NoLock);
	}

	reader->store = store;
	reader->context = CurrentMemoryContext;
	reader->snapshot = snapshot;
	reader->command = snapshot->curcid;
	reader->now = store->event_clock ? DT_NOBEGIN : GetCurrentTimestamp();
	reader->fold = fold_begin(store, snapshot, reader->context);
	return reader;
}

static KeyTable *
table_if_any(Reader *reader)
{
	KeyTable *table = reader->unloadable ? NULL : load_table(reader->store, false);

	reader->unloadable = table == NULL;
	return table;
}

static inline bool
is_live(const Reader *reader, const PackedState *state)
{
	return state->exists && !clock_expired(state->updated_at, reader->store->ttl, reader->now);
}

/* Does the snapshot see the holder as ended, although the entry does not show it yet? */
static inline bool
is_unsettled(const Glimpse *glimpse, Snapshot snapshot)
{
	return TransactionIdIsValid(glimpse->holder) && !XidInMVCCSnapshot(glimpse->holder, snapshot) &&
		   !TransactionIdIsCurrentTransactionId(glimpse->holder);
}

/* Copies a partition that shows the work of every transaction that "snapshot" sees. */
Glimpse *
reader_glimpse_partition(const Store *store, KeyTable *table, int number, Snapshot snapshot,
						 uint32 *count)
{
	for (;;)
	{
		Glimpse *glimpses = keytable_glimpse_partition(table, &store->priv->packing, number, count);
		uint32 i = 0;

		CHECK_FOR_INTERRUPTS();
		while (i < *count && !is_unsettled(&glimpses[i], snapshot))
			i++;
		if (i == *count)
			return glimpses;
		keylock_await(table, glimpses[i].holder);
		pfree(glimpses);
	}
}

/* Sets "row" to what the snapshot sees of this transaction's writes to a held key, if anything. */
static bool
read_own_write(const Reader *reader, const Writer *writer, uint32 index, PackedRow *row)
{
	const PackedState *state = writer_version_seen(&writer->held[index], reader->command);

	if (state == NULL)
		return false;
	*row = (PackedRow){writer->held[index].committed.key, *state};
	packed_detach_row(&reader->store->priv->packing, row);
	return true;
}

typedef enum Reading
{
	READ_CERTAIN,
	READ_MISSING, /* so the snapshot has no state either, if it sees all removals */
	READ_TOO_NEW
} Reading;

/* Says what a settled glimpse's row is worth, after replacing it with any own write. */
static inline Reading
judge(Reader *reader, const Writer *writer, Glimpse *glimpse)
{
	if (TransactionIdIsValid(glimpse->holder))
	{
		bool own = writer_holds(writer, glimpse);

		if (own && read_own_write(reader, writer, glimpse->held, &glimpse->row))
			return READ_CERTAIN;

		/* The holder may be past its check for readers; a scan of the changelog will find out. */
		if (!own && IsolationIsSerializable())
			return READ_TOO_NEW;
	}
	if (!glimpse->row.state.exists)
		return READ_MISSING;
	if (glimpse->writer != reader->seen && !visibility_sees(reader->snapshot, glimpse->writer))
		return READ_TOO_NEW;
	reader->seen = glimpse->writer;
	return READ_CERTAIN;
}

/* Returns false if shared memory cannot answer. */
static bool
lookup_in_table(Reader *reader, KeyTable *table, const PackedKey *key, PackedRow *row)
{
	Reading reading = READ_MISSING;
	Glimpse glimpse;

	row->state.exists = false;
	keytable_prefetch(table, key->hash);
	while (keytable_glimpse_key(table, &reader->store->priv->packing, key, &glimpse))
	{
		if (!is_unsettled(&glimpse, reader->snapshot))
		{
			reading = judge(reader, xact_find_writer(table), &glimpse);
			*row = glimpse.row;
			break;
		}
		keylock_await(table, glimpse.holder);
	}
	return reading == READ_CERTAIN ||
		   (reading == READ_MISSING && visibility_sees_removals(reader->snapshot, table));
}

/* Returns whether the key has a state.  The row lasts as long as the current memory context. */
bool
reader_lookup(Reader *reader, const PackedKey *key, PackedRow *row)
{
	KeyTable *table = table_if_any(reader);

	if ((table == NULL || !lookup_in_table(reader, table, key, row)) &&
		!fold_lookup(reader->fold, key, row))
		return false;
	return is_live(reader, &row->state);
}

/* Makes the next partition the batch.  Returns false if shared memory cannot answer. */
static bool
read_partition(Reader *reader, KeyTable *table)
{
	const Writer *writer = xact_find_writer(table);
	uint32 count;

	reader->batch =
		reader_glimpse_partition(reader->store, table, reader->partition, reader->snapshot, &count);
	for (uint32 i = 0; i < count; i++)
	{
		if (judge(reader, writer, &reader->batch[i]) == READ_TOO_NEW)
			return false;
	}
	if (!visibility_sees_removals(reader->snapshot, table))
		return false;
	reader->count = count;
	reader->partition++;
	return true;
}

static void
read_fold(Reader *reader, const Writer *writer)
{
	PackedRow row;

	if (reader->folded == NULL)
	{
		for (uint32 i = 0; writer != NULL && i < writer->nheld; i++)
		{
			if (read_own_write(reader, writer, i, &row))
				fold_override(reader->fold, &row);
		}
		reader->folded = fold_rows(reader->fold, &reader->nfolded);
	}
	reader->count = reader->nfolded;
	reader->in_fold = true;
}

/* Returns false at the end of the scan. */
static pg_noinline bool
read_more(Reader *reader)
{
	MemoryContext previous;
	KeyTable *table;

	if (reader->in_fold || reader->partition == TABLE_PARTITIONS)
		return false;
	if (reader->batch_context == NULL)
		reader->batch_context =
			AllocSetContextCreate(reader->context, "stream_state scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(reader->batch_context);
	previous = MemoryContextSwitchTo(reader->batch_context);
	reader->next = reader->count = 0;
	table = table_if_any(reader);
	if (table == NULL || reader->folded != NULL || !read_partition(reader, table))
		read_fold(reader, xact_find_writer(table));
	MemoryContextSwitchTo(previous);
	return true;
}

/* The next key that has a state, in no order, or NULL.  The row lasts until the next call. */
const PackedRow *
reader_next(Reader *reader)
{
	while (reader->next < reader->count || read_more(reader))
	{
		const PackedRow *row;

		if (reader->count == 0)
			continue;
		row =
			reader->in_fold ? &reader->folded[reader->next++] : &reader->batch[reader->next++].row;
		if (is_live(reader, &row->state) &&
			(!reader->in_fold || keytable_partition_number(row->key.hash) >= reader->partition))
			return row;
	}
	return NULL;
}

void
reader_rewind(Reader *reader)
{
	reader->partition = 0;
	reader->in_fold = false;
	reader->next = reader->count = 0;
}
