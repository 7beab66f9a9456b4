/*
 * fetch.c
 *		Reading from disk what a writer needs to know about a key that it holds.
 *
 * Nobody else can write the key meanwhile, so the latest snapshot shows its latest state.  A
 * transaction that misses many keys lists the runs again only when its snapshot has changed.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/xact/fetch.h"

typedef struct KnownRuns
{
	MemoryContext context;
	RunSet *set; /* NULL if none is known */
	bool with_tail;

	/* Any snapshot that agrees in these sees the same rows of the changelog. */
	TransactionId xmax;
	uint32 nrunning;
	TransactionId *running;
	CommandId command;
} KnownRuns;

enum
{
	LATEST,
	EARLIER
};

static const RunSet *
known_runs(Writer *writer, int which, Changelog *log, bool with_tail)
{
	Snapshot snapshot = log->snapshot;
	CommandId command = Min(snapshot->curcid, writer->rewritten_at);
	Size size = snapshot->xcnt * sizeof(TransactionId);
	KnownRuns *known = writer->known_runs[which];
	MemoryContext previous;

	if (known == NULL)
	{
		known = MemoryContextAllocZero(TopTransactionContext, sizeof(KnownRuns));
		known->context = AllocSetContextCreate(TopTransactionContext, "stream_state runs",
											   ALLOCSET_DEFAULT_SIZES);
		writer->known_runs[which] = known;
	}
	if (known->set != NULL && (known->with_tail || !with_tail) && known->xmax == snapshot->xmax &&
		known->command == command && known->nrunning == snapshot->xcnt &&
		(size == 0 || memcmp(known->running, snapshot->xip, size) == 0))
		return known->set;

	*known =
		(KnownRuns){known->context, NULL, with_tail, snapshot->xmax, snapshot->xcnt, NULL, command};
	MemoryContextReset(known->context);
	previous = MemoryContextSwitchTo(known->context);
	if (size > 0)
		known->running = memcpy(palloc(size), snapshot->xip, size);
	known->set = which == LATEST ? runs_list_loaded(log, writer->table, with_tail) :
								   runs_list(log, with_tail);
	MemoryContextSwitchTo(previous);
	return known->set;
}

/* Call after a rollback to a savepoint, which may have taken rows out of the changelog. */
void
fetch_forget_runs(Writer *writer)
{
	for (size_t i = 0; i < lengthof(writer->known_runs); i++)
	{
		if (writer->known_runs[i] == NULL)
			continue;
		MemoryContextDelete(writer->known_runs[i]->context);
		pfree(writer->known_runs[i]);
		writer->known_runs[i] = NULL;
	}
}

/* How many of the tail's newest commits are by transactions after "xid". */
static int
count_later(const RunSet *set, uint64 xid)
{
	int count = 0;

	while (count < set->ntail && (uint64) set->runs[count].id.number > xid)
		count++;
	return count;
}

/*
 * Reads the state of a key that was just claimed without one, into "found" and the writer.  Its
 * last write is among those that have left its partition.  So later commits can be skipped, and the
 * whole tail if those had been flushed.
 */
void
fetch_state(Writer *writer, uint32 index, const EntryCopy *claimed, Found *found)
{
	bool with_tail = claimed->gone_epoch >= pg_atomic_read_u64(&writer->table->flushed_epoch);
	const RunSet *set;
	Changelog log;
	int first;

	pg_read_barrier();
	PushActiveSnapshot(GetLatestSnapshot());
	changelog_open(&log, writer->store, GetActiveSnapshot(), NoLock);
	set = known_runs(writer, LATEST, &log, with_tail);
	first = with_tail ? count_later(set, claimed->gone_xid) : set->ntail;
	runs_look_up(&log, set->runs + first, set->nruns - first, &claimed->row.key, found);
	changelog_close(&log);
	PopActiveSnapshot();

	writer_set_fetched(writer, index, &found->row.state, found->writer, found->exact);
	writer->counts[COUNTER_MISSES]++;
	writer->tail_probes += Min(found->probes, set->ntail - first);
	writer->run_probes += Max(found->probes - (set->ntail - first), 0);
}

/* Reads a held key's state as an earlier snapshot sees it.  Returns false if it cannot. */
bool
fetch_earlier_state(Writer *writer, uint32 index, Snapshot snapshot, PackedState *state)
{
	const RunSet *set;
	Changelog log;
	Found found;

	PushActiveSnapshot(snapshot);
	changelog_open(&log, writer->store, GetActiveSnapshot(), NoLock);
	set = known_runs(writer, EARLIER, &log, true);
	runs_look_up(&log, set->runs, set->nruns, &writer->held[index].committed.key, &found);
	changelog_close(&log);
	PopActiveSnapshot();
	*state = found.row.state;
	return set->converted;
}
