/*
 * compact.c
 *		Running flushes and merges in a transaction.
 *
 * The worker does that a step at a time.  If it falls far behind, or is not there, committing
 * transactions take steps too, much as an insert into a GIN index cleans up its pending list.
 *
 * A step works under the latest snapshot, and its transaction sees the result from then on.  So a
 * transaction that keeps an older snapshot may take one only at its commit, or if that snapshot
 * sees all that the step does.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_publication.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/hold.h"
#include "store/disk/merge.h"
#include "store/disk/tail.h"
#include "store/xact/compact.h"

/* A read that memory cannot answer looks at each commit of the tail, and then at each run. */
#define FLUSH_COMMITS 128
#define FLUSH_WEIGHT (INT64CONST(1024) * 1024)
#define OVERDUE_FACTOR 64
#define OVERDUE_RUNS 48

/* A miss costs a probe of each run.  With more than one for this weight written, fewer runs pay. */
#define WEIGHT_PER_MISS 512

/* What a step costs, as a number of probes of a run: so many, and one for each such weight. */
#define STEP_PROBES 1000
#define WEIGHT_PER_PROBE 512
#define USUAL_RUNS 6

/* A spill merges only beyond this many runs, since VACUUM cannot yet reclaim what it deletes. */
#define MAX_SPILLED_RUNS 24

typedef enum StepKind
{
	STEP_FLUSH,
	STEP_MERGE,
	STEP_MERGE_ALL
} StepKind;

/* How many times over is the tail due to be flushed? */
int64
compact_tail_pressure(KeyTable *table)
{
	return Max((int64) pg_atomic_read_u64(&table->tail_commits) / FLUSH_COMMITS,
			   (int64) pg_atomic_read_u64(&table->tail_weight) / FLUSH_WEIGHT);
}

/* Tells the jobs how the runs stand.  A rollback only makes that bad advice. */
void
compact_note_manifest(KeyTable *table, const Manifest *manifest)
{
	pg_atomic_write_u32(&table->nruns, manifest->nruns);
	pg_atomic_write_u64(&table->run_bytes, Max(manifest->bytes, 0));
	table->merge_is_due = merge_is_due(manifest, table->merges_eagerly);
}

static void
flush_tail(Writer *writer, Changelog *log, RunSet *set, const CommitEffects *if_all, Merge *result)
{
	CommitEffects *effects = &writer->effects;
	KeyTable *table = writer->table;
	uint64 misses = pg_atomic_read_u64(&writer->registered->counters[COUNTER_MISSES]);

	merge_flush(log, set, result);
	table->merges_eagerly =
		(int64) (misses - table->misses_at_flush) > result->weight / WEIGHT_PER_MISS;
	table->misses_at_flush = misses;
	effects->tail_commits =
		result->flushed_all ? if_all->tail_commits : effects->tail_commits - result->commits;
	effects->tail_weight =
		result->flushed_all ? if_all->tail_weight : effects->tail_weight - result->weight;
	if (result->flushed_all)
		effects->flushed_epoch = if_all->flushed_epoch;
}

/* A subscriber could not apply the UPDATE that moves a block. */
static bool
publishes_updates(Relation changelog)
{
	PublicationDesc publications;

	RelationBuildPublicationDesc(changelog, &publications);
	return publications.pubactions.pubupdate;
}

static Merge
take_step(Writer *writer, StepKind kind)
{
	KeyTable *table = writer->table;
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	Merge result = {kind == STEP_MERGE_ALL, .flushed_all = true};
	CommitEffects if_all;
	Changelog log;
	RunSet *set;

	hold_object(writer->store->relid, STORE_LOCK_COMPACT);
	writer_reserve(writer, 0);

	/* The snapshot that is taken next sees every commit that these count. */
	if_all.tail_commits = -(int64) pg_atomic_read_u64(&table->tail_commits);
	if_all.tail_weight = -(int64) pg_atomic_read_u64(&table->tail_weight);
	if_all.flushed_epoch = keytable_advance_epoch(table);

	changelog_open_latest(&log, writer->store, RowExclusiveLock);
	RelationSetTargetBlock(log.heap, InvalidBlockNumber); /* so that it fills from the start */
	set = runs_list_loaded(&log, table, kind == STEP_FLUSH);

	/* A merge of all runs is to shorten the files, so its later steps copy as well. */
	table->merges_copy |= result.all;
	result.copies = table->merges_copy || publishes_updates(log.heap);
	result.eager = table->merges_eagerly;
	if (kind == STEP_FLUSH)
		flush_tail(writer, &log, set, &if_all, &result);
	else
		merge_step(&log, &set->manifest, &result);
	changelog_close_latest(&log);

	CommandCounterIncrement();
	writer->rewritten_at = GetCurrentCommandId(false);
	compact_note_manifest(table, &set->manifest);
	table->merges_copy &= table->merge_is_due;
	pg_atomic_fetch_add_u64(&table->dead_bytes, result.dead_bytes);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return result;
}

/*
 * Takes one step of a flush, or else of a merge.  With "all", a merge that it starts takes every
 * run. Returns whether another step should follow at once.
 */
bool
compact_step(Writer *writer, bool flushes, bool all)
{
	Merge result = take_step(writer, flushes ? STEP_FLUSH : all ? STEP_MERGE_ALL : STEP_MERGE);

	writer->counts[COUNTER_COMPACTIONS] += result.finished || result.commits > 0;
	return !result.flushed_all || writer->table->merge_is_due;
}

/*
 * Call before a commit writes its own changes.  It takes a step if the worker is far behind, or if
 * the transaction's own misses have already lost more time for want of one than it would take.
 */
void
compact_if_overdue(Writer *writer)
{
	KeyTable *table = writer->table;
	int64 flush_cost =
		STEP_PROBES + (int64) pg_atomic_read_u64(&table->tail_weight) / WEIGHT_PER_PROBE;
	bool flushes =
		compact_tail_pressure(table) >= OVERDUE_FACTOR || writer->tail_probes > flush_cost;
	bool merges =
		pg_atomic_read_u32(&table->nruns) >= OVERDUE_RUNS ||
		writer->run_probes > STEP_PROBES + (int64) writer->counts[COUNTER_MISSES] * USUAL_RUNS;

	if (likely(!flushes && !(merges && table->merge_is_due)) ||
		!definition_try_lock(writer->store, STORE_LOCK_COMPACT))
		return;
	if (flushes)
		compact_step(writer, true, false);
	if (merges && table->merge_is_due)
		compact_step(writer, false, false);
}

static void
flush_all(Writer *writer)
{
	while (!take_step(writer, STEP_FLUSH).flushed_all)
		CHECK_FOR_INTERRUPTS();
}

/* Does the transaction's snapshot see all that has been committed to a store that it has locked? */
static bool
sees_all_commits(Writer *writer)
{
	Snapshot snapshot = GetTransactionSnapshot();
	Changelog log;
	RunSet *set;
	bool sees;

	Assert(CheckRelationOidLockedByMe(writer->store->relid, AccessExclusiveLock, false));
	changelog_open_latest(&log, writer->store, NoLock);
	set = runs_list_loaded(&log, writer->table, true);
	sees = !set->manifest.exists ||
		   !tail_is_unseen(&(Run){.id.number = set->manifest.address.run.sequence}, snapshot);
	for (int i = 0; sees && i < set->ntail; i++)
		sees = !tail_is_unseen(&set->runs[i], snapshot);
	changelog_close_latest(&log);
	return sees;
}

/* Only for speed: what has been spilled can also be read from the tail. */
void
compact_after_spill(Writer *writer)
{
	if (IsolationUsesXactSnapshot() && !sees_all_commits(writer))
		return;
	flush_all(writer);
	while (pg_atomic_read_u32(&writer->table->nruns) > MAX_SPILLED_RUNS &&
		   writer->table->merge_is_due)
		take_step(writer, STEP_MERGE);
}

/* Leaves one run, with no tombstones, for all that has committed. */
void
compact_store(Writer *writer)
{
	Assert(!IsolationUsesXactSnapshot());
	flush_all(writer);
	while (pg_atomic_read_u32(&writer->table->nruns) > 0)
	{
		if (take_step(writer, STEP_MERGE_ALL).finished &&
			pg_atomic_read_u32(&writer->table->nruns) == 1)
			break;
	}
	writer->counts[COUNTER_COMPACTIONS]++;
}
