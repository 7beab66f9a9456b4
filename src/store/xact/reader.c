/*
 * reader.c
 *		Reading a store as of a snapshot.
 *
 * Shared memory holds only each key's last committed state.  A reader uses it where it can prove
 * that its snapshot would see just that, and otherwise replays the changelog.  Either way it
 * applies its own transaction's earlier commands to the result, and leaves out what is due on the
 * server's clock.  It never waits for a transaction that is still running.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "store/disk/changelog.h"
#include "store/disk/replay.h"
#include "store/disk/load.h"
#include "store/xact/keylock.h"
#include "store/xact/reader.h"
#include "store/xact/xact.h"

struct SnapshotReader
{
	Store *store;
	MemoryContext context;
	CommandId command; /* the snapshot's when the reader began */
	Snapshot snapshot;
	TimestampTz now;
	Replay *replay;
	bool unloadable;

	TransactionId seen; /* the last writer that the snapshot was found to see */

	/*
	 * A scan reads memory a partition at a time.  If one is too new, the rest comes from the
	 * replay.
	 */
	int partition; /* the next to be read */
	MemoryContext batch_context;
	EntryCopy *batch;
	PackedRow *replayed; /* all of the replay, once the scan has needed it */
	Size nreplayed;
	bool in_replay;
	Size count; /* in the batch or the replay */
	Size next;
};

/* The reader lasts as long as the current memory context, and "snapshot" must too. */
SnapshotReader *
reader_begin(Store *store, Snapshot snapshot)
{
	SnapshotReader *reader = palloc0(sizeof(SnapshotReader));

	if (IsParallelWorker() && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				 errmsg("cannot read store \"%s\" in a parallel worker after a write", store->name),
				 errhint("Mark the function that reads it PARALLEL RESTRICTED.")));
	if (IsolationIsSerializable())
		changelog_note_read(store, snapshot);

	reader->store = store;
	reader->context = CurrentMemoryContext;
	reader->snapshot = snapshot;
	reader->command = snapshot->curcid;
	reader->now = store->event_clock ? DT_NOBEGIN : GetCurrentTimestamp();
	reader->replay = replay_begin(store, snapshot, reader->context);
	return reader;
}

static KeyTable *
table_if_any(SnapshotReader *reader)
{
	KeyTable *table = reader->unloadable ? NULL : load_table(reader->store, false);

	reader->unloadable = table == NULL;
	return table;
}

static inline bool
is_live(const SnapshotReader *reader, const PackedState *state)
{
	return state->exists && !clock_expired(state->updated_at, reader->store->ttl, reader->now);
}

/* Does the snapshot see the holder as ended, although the entry does not show it yet? */
static inline bool
is_unpublished(const EntryCopy *copy, Snapshot snapshot)
{
	return TransactionIdIsValid(copy->holder) && !XidInMVCCSnapshot(copy->holder, snapshot) &&
		   !TransactionIdIsCurrentTransactionId(copy->holder);
}

/* Copies a partition that shows the work of every transaction that "snapshot" sees. */
EntryCopy *
reader_copy_partition(const Store *store, KeyTable *table, int number, Snapshot snapshot,
					  uint32 *count)
{
	for (;;)
	{
		EntryCopy *entries = keytable_copy_partition(table, &store->priv->packing, number, count);
		uint32 i = 0;

		CHECK_FOR_INTERRUPTS();
		while (i < *count && !is_unpublished(&entries[i], snapshot))
			i++;
		if (i == *count)
			return entries;
		keylock_await(table, entries[i].holder);
		pfree(entries);
	}
}

/* Sets "row" to what the snapshot sees of this transaction's writes to a held key, if anything. */
static bool
read_own_write(const SnapshotReader *reader, const Writer *writer, uint32 index, PackedRow *row)
{
	const PackedState *state = writer_version_seen(&writer->held[index], reader->command);

	if (state == NULL)
		return false;
	*row = (PackedRow){writer->held[index].committed.key, *state};
	packed_detach_row(&reader->store->priv->packing, row);
	return true;
}

typedef enum Visibility
{
	READ_CERTAIN,
	READ_MISSING, /* so the snapshot has no state either, if it sees all removals */
	READ_TOO_NEW
} Visibility;

/*
 * Can the snapshot use this copy, for which is_unpublished is false?  If this transaction has
 * written the key, the copy's row is replaced by what the snapshot sees of that.
 */
static inline Visibility
check_visibility(SnapshotReader *reader, const Writer *writer, EntryCopy *copy)
{
	if (TransactionIdIsValid(copy->holder))
	{
		bool own = writer_holds(writer, copy);

		if (own && read_own_write(reader, writer, copy->held, &copy->row))
			return READ_CERTAIN;

		/*
		 * The holder may already have checked for conflicting readers.  A scan of the changelog
		 * lets PostgreSQL find the conflict instead.
		 */
		if (!own && IsolationIsSerializable())
			return READ_TOO_NEW;
	}
	if (!copy->row.state.exists)
		return READ_MISSING;
	if (copy->writer != reader->seen && !visibility_sees(reader->snapshot, copy->writer))
		return READ_TOO_NEW;
	reader->seen = copy->writer;
	return READ_CERTAIN;
}

/* Returns false if shared memory cannot answer. */
static bool
lookup_in_table(SnapshotReader *reader, KeyTable *table, const PackedKey *key, PackedRow *row)
{
	Visibility visibility = READ_MISSING;
	EntryCopy copy;

	row->state.exists = false;
	keytable_prefetch(table, key->hash);
	while (keytable_copy_key(table, &reader->store->priv->packing, key, &copy))
	{
		if (!is_unpublished(&copy, reader->snapshot))
		{
			visibility = check_visibility(reader, xact_find_writer(table), &copy);
			*row = copy.row;
			break;
		}
		keylock_await(table, copy.holder);
	}
	return visibility == READ_CERTAIN ||
		   (visibility == READ_MISSING && visibility_sees_removals(reader->snapshot, table));
}

/* Returns whether the key has a state.  The row lasts as long as the current memory context. */
bool
reader_lookup(SnapshotReader *reader, const PackedKey *key, PackedRow *row)
{
	KeyTable *table = table_if_any(reader);

	if ((table == NULL || !lookup_in_table(reader, table, key, row)) &&
		!replay_lookup(reader->replay, key, row))
		return false;
	return is_live(reader, &row->state);
}

/* Makes the next partition the batch.  Returns false if shared memory cannot answer. */
static bool
read_partition(SnapshotReader *reader, KeyTable *table)
{
	const Writer *writer = xact_find_writer(table);
	uint32 count;

	reader->batch =
		reader_copy_partition(reader->store, table, reader->partition, reader->snapshot, &count);
	for (uint32 i = 0; i < count; i++)
	{
		if (check_visibility(reader, writer, &reader->batch[i]) == READ_TOO_NEW)
			return false;
	}
	if (!visibility_sees_removals(reader->snapshot, table))
		return false;
	reader->count = count;
	reader->partition++;
	return true;
}

static void
read_replay(SnapshotReader *reader, const Writer *writer)
{
	PackedRow row;

	if (reader->replayed == NULL)
	{
		for (uint32 i = 0; writer != NULL && i < writer->nheld; i++)
		{
			if (read_own_write(reader, writer, i, &row))
				replay_override(reader->replay, &row);
		}
		reader->replayed = replay_rows(reader->replay, &reader->nreplayed);
	}
	reader->count = reader->nreplayed;
	reader->in_replay = true;
}

/* Returns false at the end of the scan. */
static pg_noinline bool
read_more(SnapshotReader *reader)
{
	MemoryContext previous;
	KeyTable *table;

	if (reader->in_replay || reader->partition == TABLE_PARTITIONS)
		return false;
	if (reader->batch_context == NULL)
		reader->batch_context =
			AllocSetContextCreate(reader->context, "stream_state scan", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(reader->batch_context);
	previous = MemoryContextSwitchTo(reader->batch_context);
	reader->next = reader->count = 0;
	table = table_if_any(reader);
	if (table == NULL || reader->replayed != NULL || !read_partition(reader, table))
		read_replay(reader, xact_find_writer(table));
	MemoryContextSwitchTo(previous);
	return true;
}

/* The next key that has a state, in no order, or NULL.  The row lasts until the next call. */
const PackedRow *
reader_next(SnapshotReader *reader)
{
	while (reader->next < reader->count || read_more(reader))
	{
		const PackedRow *row;

		if (reader->count == 0)
			continue;
		row = reader->in_replay ? &reader->replayed[reader->next++] :
								  &reader->batch[reader->next++].row;
		if (is_live(reader, &row->state) &&
			(!reader->in_replay || keytable_partition_number(row->key.hash) >= reader->partition))
			return row;
	}
	return NULL;
}

void
reader_rewind(SnapshotReader *reader)
{
	reader->partition = 0;
	reader->in_replay = false;
	reader->next = reader->count = 0;
}
