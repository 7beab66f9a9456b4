/*
 * reader.c
 *		Reading a store as of a snapshot.
 *
 * Shared memory holds only the last committed state of some keys.  A lookup uses it where it can
 * prove that its snapshot would see just that, and otherwise searches the runs.  A scan always
 *reads the runs.  Either way the reader applies its own transaction's earlier commands to the
 *result, and leaves out what is due on the server's clock.  It never waits for a transaction that
 *is running.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "store/disk/runscan.h"
#include "store/disk/tail.h"
#include "store/disk/unsorted.h"
#include "store/xact/changes.h"
#include "store/xact/keylock.h"
#include "store/xact/load.h"
#include "store/xact/reader.h"
#include "store/xact/xact.h"

#define COMMITS_AT_ONCE 256

/* Lookups that have searched so many runs condense a tail of more than so many commits. */
#define CONDENSE_PROBES 2000
#define MIN_CONDENSED 16

struct SnapshotReader
{
	Store *store;
	MemoryContext context;
	CommandId command; /* the snapshot's when the reader began */
	Snapshot snapshot;
	TimestampTz now;
	ReaderCounts counts;
	int64 probes;	 /* runs that its lookups have searched */
	Tail concurrent; /* for note_conflicts */

	/* The runs, once they have been needed, and any scan of them. */
	MemoryContext runs_context;
	RunSet *set;
	CommandId rewritten_at; /* the writer's when they were listed */
	MemoryContext scan_context;
	LocalRun *own; /* this transaction's versions, if the scan needs any */
	RunScan *scan;
};

/*
 * Tells SERIALIZABLE that the store has been read, so that a commit that writes it from now on
 * conflicts.  That leaves the transactions that have an ID already to note_conflicts.
 */
static void
note_read(Store *store, Snapshot snapshot)
{
	Changelog log;

	changelog_open(&log, store, snapshot, AccessShareLock);
	PredicateLockRelation(log.heap, snapshot);
	changelog_close(&log);
	if (store->priv->read_in != xact_number || !arena_exists())
		store->priv->first_later_xid =
			(int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	store->priv->read_in = xact_number;
}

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
		note_read(store, snapshot);

	reader->store = store;
	reader->context = CurrentMemoryContext;
	reader->snapshot = snapshot;
	reader->command = snapshot->curcid;
	reader->now = store->event_clock ? DT_NOBEGIN : GetCurrentTimestamp();
	return reader;
}

static void
reset_context(const SnapshotReader *reader, MemoryContext *context)
{
	if (*context == NULL)
		*context =
			AllocSetContextCreate(reader->context, "stream_state read", ALLOCSET_DEFAULT_SIZES);
	else
		MemoryContextReset(*context);
}

/* Makes sure that the reader has its runs.  A spill moves this transaction's versions into them. */
static void
list_runs(SnapshotReader *reader, Changelog *log, const Writer *writer)
{
	CommandId rewritten_at = writer != NULL ? writer->rewritten_at : 0;
	MemoryContext previous;

	if (reader->set != NULL && reader->rewritten_at == rewritten_at)
		return;
	if (reader->set != NULL)
		runs_close(reader->set);
	reader->set = NULL;
	reset_context(reader, &reader->runs_context);
	previous = MemoryContextSwitchTo(reader->runs_context);
	reader->set = runs_list(log, true);
	reader->rewritten_at = rewritten_at;
	if (!reader->set->converted)
	{
		LocalRun *sorted = local_create(work_mem);
		RunBuilder *builder = builder_begin(log, sorted, (RunId){0}, NULL);

		unsorted_write(unsorted_sort(log, work_mem, NULL), builder);
		builder_end(builder);
		runs_add_local(reader->set, sorted);
	}
	MemoryContextSwitchTo(previous);
}

/* Merges some runs into a local one, which lasts as long as the current memory context. */
static LocalRun *
merge_locally(Changelog *log, const Run *runs, int nruns, int kilobytes)
{
	LocalRun *local = local_create(kilobytes);
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state tail", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	RunBuilder *builder = builder_begin(log, local, (RunId){0}, NULL);
	RunScan *scan = runscan_begin(log, runs, nruns, 0, HASH_LIMIT, false);
	Record record;

	while (runscan_next(scan, &record))
	{
		runscan_read_state(scan, &record);
		builder_add(builder, &record);
	}
	builder_end(builder);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return local;
}

/*
 * Merges the commits of the tail in groups.  A scan needs some memory for each run, and each lookup
 * some time.
 */
static void
condense_tail(SnapshotReader *reader, Changelog *log)
{
	MemoryContext previous = MemoryContextSwitchTo(reader->runs_context);
	RunSet *set = reader->set;
	int count = 0;

	for (int first = 0, size; first < set->ntail; first += Max(size, 1))
	{
		Run run = set->runs[first];

		/* A large commit, whose blocks are not listed, stays as it is. */
		for (size = 0; size < Min(set->ntail - first, COMMITS_AT_ONCE) &&
					   set->runs[first + size].nblocks > 0;)
			size++;
		if (size > 1)
			run = (Run){.to = HASH_LIMIT,
						.local = merge_locally(log, &set->runs[first], size,
											   (int) ((int64) work_mem * size / set->ntail))};
		set->runs[count++] = run;
	}
	memmove(&set->runs[count], &set->runs[set->ntail], (set->nruns - set->ntail) * sizeof(Run));
	set->nruns += count - set->ntail;
	set->ntail = 0;
	MemoryContextSwitchTo(previous);
}

/* Has a commit, which may be dead or in progress, a key with this hash? */
static bool
commit_has_hash(Changelog *log, const Run *commit, uint32 hash)
{
	RunBlock *block =
		runs_may_cover(commit, hash) ? runs_read_block(log, commit, hash, false) : NULL;
	int position;
	bool has_it;

	if (block == NULL)
		return false;
	position = block_seek(block, hash);
	has_it = position < block->nrecords && block_hash(block, position) == hash;
	changelog_release(&block->row);
	pfree(block);
	return has_it;
}

/*
 * Tells SERIALIZABLE of the commits that the snapshot does not see, and that have written a key or,
 * if "key" is NULL, any.  Their rows are still there even if they have been flushed.
 */
static void
note_conflicts(SnapshotReader *reader, Changelog *log, const PackedKey *key)
{
	const Tail *tail = &reader->concurrent;

	if (tail->commits == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(reader->context);

		reader->concurrent =
			tail_list(log, &reader->set->manifest, reader->store->priv->first_later_xid);
		MemoryContextSwitchTo(previous);
	}
	log->snapshot = SnapshotAny;
	for (const Run *commit = tail->commits; commit < tail->commits + tail->ncommits; commit++)
	{
		if (tail_is_unseen(commit, reader->snapshot) &&
			(key == NULL || commit_has_hash(log, commit, key->hash)))
			CheckForSerializableConflictOut(log->heap, (TransactionId) commit->id.number,
											reader->snapshot);
	}
	log->snapshot = reader->snapshot;
}

static inline bool
is_expired(const SnapshotReader *reader, TimestampTz updated_at)
{
	return clock_expired(updated_at, reader->store->ttl, reader->now);
}

/* Does the snapshot see the holder as ended, although the entry does not show it yet? */
static inline bool
is_unpublished(const EntryCopy *copy, Snapshot snapshot)
{
	return TransactionIdIsValid(copy->holder) && !XidInMVCCSnapshot(copy->holder, snapshot) &&
		   !TransactionIdIsCurrentTransactionId(copy->holder);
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

typedef enum Answer
{
	ANSWER_FOUND,
	ANSWER_COLD,  /* the snapshot sees the key's last write, which is only on disk */
	ANSWER_UNSURE /* there may be a write that the snapshot does not see */
} Answer;

static Answer
look_up_in_table(const SnapshotReader *reader, KeyTable *table, const Writer *writer,
				 const PackedKey *key, PackedRow *row)
{
	EntryCopy copy;

	for (;;)
	{
		keytable_copy_key(table, &reader->store->priv->packing, key, &copy);
		if (!is_unpublished(&copy, reader->snapshot))
			break;
		keylock_await(table, copy.holder);
	}
	if (TransactionIdIsValid(copy.holder))
	{
		bool own = writer_holds(writer, &copy);

		if (own && read_own_write(reader, writer, copy.index_or_tick, row))
			return ANSWER_FOUND;

		/* The holder may already have checked for conflicting readers. */
		if (!own && IsolationIsSerializable())
			return ANSWER_UNSURE;
	}
	if (TransactionIdIsValid(copy.writer) ?
			!visibility_sees(reader->snapshot, copy.writer) :
			!visibility_sees_through(reader->snapshot, copy.gone_xid))
		return ANSWER_UNSURE;
	*row = copy.row;
	return copy.known ? ANSWER_FOUND : ANSWER_COLD;
}

/* Do two snapshots see the same transactions?  On a standby, those that run are all in "subxip". */
static bool
snapshots_agree(Snapshot a, Snapshot b)
{
	return a->xmax == b->xmax && a->xcnt == b->xcnt && a->subxcnt == b->subxcnt &&
		   (a->xcnt == 0 || memcmp(a->xip, b->xip, a->xcnt * sizeof(TransactionId)) == 0) &&
		   (a->subxcnt == 0 ||
			memcmp(a->subxip, b->subxip, a->subxcnt * sizeof(TransactionId)) == 0);
}

/*
 * A transaction that keeps one snapshot, and has written nothing, lists a store's runs only once
 * for all its lookups.  Returns NULL for any other.
 */
static const RunSet *
transaction_runs(const SnapshotReader *reader, Changelog *log)
{
	StorePrivate *priv = reader->store->priv;

	if (!IsolationUsesXactSnapshot() || IsolationIsSerializable() || !arena_exists() ||
		IsInParallelMode() || TransactionIdIsValid(GetTopTransactionIdIfAny()) ||
		!snapshots_agree(reader->snapshot, GetTransactionSnapshot()))
		return NULL;
	if (priv->listed_in != xact_number)
	{
		MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);

		priv->listed = runs_list(log, true);
		priv->listed_in = xact_number;
		MemoryContextSwitchTo(previous);
	}
	return priv->listed->converted ? priv->listed : NULL;
}

static void
look_up_on_disk(SnapshotReader *reader, const Writer *writer, const PackedKey *key, Answer answer,
				PackedRow *row)
{
	const RunSet *set;
	Changelog log;
	Found found;

	changelog_open(&log, reader->store, reader->snapshot, AccessShareLock);
	if (reader->probes > CONDENSE_PROBES || (set = transaction_runs(reader, &log)) == NULL)
	{
		list_runs(reader, &log, writer);
		if (reader->probes > CONDENSE_PROBES && reader->set->ntail > MIN_CONDENSED)
			condense_tail(reader, &log);
		set = reader->set;
	}
	if (answer == ANSWER_UNSURE && IsolationIsSerializable() && changelog_has_index(&log))
		note_conflicts(reader, &log, key);
	runs_look_up(&log, set->runs, set->nruns, key, &found);
	changelog_close(&log);
	*row = found.row;
	reader->counts.misses++;
	reader->probes += found.probes;
}

/* Returns whether the key has a state.  The row lasts as long as the current memory context. */
bool
reader_lookup(SnapshotReader *reader, const PackedKey *key, PackedRow *row)
{
	KeyTable *table = load_find_table(reader->store);
	const Writer *writer = xact_find_writer(table);
	Answer answer =
		table != NULL ? look_up_in_table(reader, table, writer, key, row) : ANSWER_UNSURE;

	if (answer == ANSWER_FOUND)
		reader->counts.hits++;
	else
		look_up_on_disk(reader, writer, key, answer, row);
	return row->state.exists && !is_expired(reader, row->state.updated_at);
}

/* The scan takes a copy of this transaction's versions, so a later spill does not disturb it. */
static pg_noinline void
begin_scan(SnapshotReader *reader)
{
	Writer *writer = xact_find_writer(load_find_table(reader->store));
	MemoryContext previous;
	Changelog log;
	RunSet scanned;

	reset_context(reader, &reader->scan_context);
	previous = MemoryContextSwitchTo(reader->scan_context);
	changelog_open(&log, reader->store, reader->snapshot, AccessShareLock);
	list_runs(reader, &log, writer);
	if (IsolationIsSerializable() && changelog_has_index(&log))
		note_conflicts(reader, &log, NULL);

	if (reader->set->ntail > COMMITS_AT_ONCE)
		condense_tail(reader, &log);
	scanned = *reader->set;
	if (writer != NULL && writer->nheld > 0)
	{
		reader->own = local_create(work_mem);
		changes_write(writer, &log, &(ChangeRange){.before = reader->command}, reader->own);
		runs_add_local(&scanned, reader->own);
	}
	reader->scan = runscan_begin(&log, scanned.runs, scanned.nruns, 0, HASH_LIMIT, false);
	reader->counts.runs = Max(reader->counts.runs, reader->set->nruns);
	changelog_close(&log);
	MemoryContextSwitchTo(previous);
}

/* Reads the next key that has a state, in no useful order.  It lasts until the next call. */
bool
reader_next(SnapshotReader *reader, bool with_state, Record *record)
{
	if (unlikely(reader->scan == NULL))
		begin_scan(reader);
	while (runscan_next(reader->scan, record))
	{
		if (record->removed || is_expired(reader, record_updated_at(reader->store, record)))
			continue;
		if (with_state)
			runscan_read_state(reader->scan, record);
		return true;
	}
	return false;
}

void
reader_rewind(SnapshotReader *reader)
{
	if (reader->own != NULL)
		local_close(reader->own);
	reader->own = NULL;
	reader->scan = NULL;
}

const ReaderCounts *
reader_counts(const SnapshotReader *reader)
{
	return &reader->counts;
}

/* Closes any temporary files, and adds to the store's statistics. */
void
reader_end(SnapshotReader *reader)
{
	Registered *registered = reader->store->priv->registered;

	reader_rewind(reader);
	if (reader->set != NULL)
		runs_close(reader->set);
	if (registered != NULL && reader->counts.hits > 0)
		pg_atomic_fetch_add_u64(&registered->counters[COUNTER_HITS], reader->counts.hits);
	if (registered != NULL && reader->counts.misses > 0)
		pg_atomic_fetch_add_u64(&registered->counters[COUNTER_MISSES], reader->counts.misses);
}
