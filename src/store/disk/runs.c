/*
 * runs.c
 *		The runs that a snapshot sees, and looking up a key in them.
 *
 * All of it comes from the changelog, so it works for a snapshot of any age, on a standby, and
 * without shared memory.  A RunSet holds no resource but memory and its local runs.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "store/disk/fences.h"
#include "store/disk/runs.h"
#include "store/disk/tail.h"
#include "store/memory/visibility.h"

static bool
sees_any(Changelog *log)
{
	ChangeRow row;

	return changelog_next_visible(log, &row);
}

/* Were the keys put in order by the hashes that they have here and now? */
static bool
has_our_hashes(Changelog *log, const RunSet *set)
{
	uint32 ours = log->store->priv->fingerprint;

	if (set->manifest.exists || ours == 0)
		return set->manifest.fingerprint == ours;
	for (int i = set->ntail - 1; i >= 0; i--)
	{
		const RunBlock *block = runs_read_block(log, &set->runs[i], 0, true);

		if (block != NULL)
			return block->fingerprint == ours;
	}
	return true;
}

static void
list_runs(RunSet *set, const Tail *tail)
{
	set->ntail = tail->ncommits;
	set->nruns = tail->ncommits + set->manifest.nruns;
	set->runs = palloc_extended(set->nruns * sizeof(Run), MCXT_ALLOC_HUGE);
	for (int i = 0; i < set->nruns; i++)
		set->runs[i] = i < set->ntail ? tail->commits[i] : set->manifest.runs[i - set->ntail];
}

/*
 * Lists the runs that the changelog's snapshot sees, in the current memory context.  If it sees a
 * changelog that needs conversion, there are none, and "converted" is false.
 */
RunSet *
runs_list(Changelog *log, bool with_tail)
{
	RunSet *set = palloc0(sizeof(RunSet));
	Tail tail = {0};

	manifest_init(&set->manifest, log->store);
	set->converted = changelog_has_columns(log) && changelog_has_index(log);
	if (set->converted)
	{
		changelog_seek_sequence(log, (RunId){NUMBER_DIRECT, 0}, ForwardScanDirection);
		set->converted = !sees_any(log);
	}
	if (set->converted)
		manifest_read(log, &set->manifest);
	if (set->converted && !set->manifest.exists)
	{
		changelog_seek_unplaced(log);
		set->converted = !sees_any(log);
	}
	if (set->converted && with_tail)
		tail = tail_list(log, &set->manifest, (int64) visibility_full_xid(log->snapshot->xmax));
	list_runs(set, &tail);
	if (set->converted && !has_our_hashes(log, set))
	{
		set->converted = false;
		set->ntail = set->nruns = 0;
	}
	return set;
}

/* Likewise, for a store that is loaded.  Only the loss of its index can leave it unconverted. */
RunSet *
runs_list_loaded(Changelog *log, KeyTable *table, bool with_tail)
{
	RunSet *set = runs_list(log, with_tail);

	if (set->converted)
		return set;
	table->converted = false;
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("the changelog of store \"%s\" has lost its index", log->store->name),
					errhint("The transaction might succeed if retried, which makes it again.")));
}

/* Makes a local run the newest. */
void
runs_add_local(RunSet *set, LocalRun *local)
{
	Run *runs = palloc_extended((set->nruns + 1) * sizeof(Run), MCXT_ALLOC_HUGE);

	runs[0] = (Run){.to = HASH_LIMIT, .local = local};
	memcpy(&runs[1], set->runs, set->nruns * sizeof(Run));
	set->runs = runs;
	set->nruns++;
}

void
runs_close(RunSet *set)
{
	for (int i = 0; i < set->nruns; i++)
	{
		if (set->runs[i].local != NULL)
			local_close(set->runs[i].local);
	}
}

/* How many of a run's blocks have known addresses.  CLUSTER moves them, even in mid-transaction. */
static inline int
count_listed(const Changelog *log, const Run *run)
{
	return run->file == log->heap->rd_rel->relfilenode ? run->nblocks : 0;
}

/* The first of a commit's listed blocks whose last hash is at least "hash", or else their number.
 */
static int
find_listed(const Run *run, uint32 hash)
{
	int position = 0;

	while (position < run->nblocks && run->blocks[position].last_hash < hash)
		position++;
	return position;
}

/* Restoring a store's own dump gives each block a twin, of which a snapshot may see either. */
static bool
fetch_listed(Changelog *log, const Run *run, uint32 hash, bool copy, ChangeRow *row)
{
	int first = find_listed(run, hash);

	for (int i = first;
		 i < run->nblocks && run->blocks[i].last_hash == run->blocks[first].last_hash; i++)
	{
		if (changelog_fetch(log, &run->blocks[i], copy, row))
			return true;
	}
	return false;
}

/*
 * Besides twins, the index has the blocks of merge steps that were rolled back, and of those that
 * came after the snapshot, which all lie beyond "to".  A commit's blocks are seen all or none.
 */
static bool
fetch_indexed(Changelog *log, const Run *run, uint32 hash, bool copy, ChangeRow *row)
{
	uint32 limit = PG_UINT32_MAX;
	RowAddress address;

	changelog_seek_hash(log, run->id, hash);
	while (changelog_next(log, &address) && address.first_hash < run->to &&
		   address.last_hash <= limit)
	{
		if (changelog_fetch(log, &address, copy, row))
			return true;
		if (run->id.number > 0)
			limit = address.last_hash;
	}
	return false;
}

static bool
fetch_row(Changelog *log, const Run *run, uint32 hash, bool copy, ChangeRow *row)
{
	HeapTuple tuple;

	if (run->local == NULL)
		return count_listed(log, run) > 0 ? fetch_listed(log, run, hash, copy, row) :
											fetch_indexed(log, run, hash, copy, row);
	if ((tuple = local_find(run->local, hash)) != NULL)
		changelog_read_tuple(log->store, tuple, row);
	return tuple != NULL;
}

/*
 * A run's first block whose last hash is at least "hash", or NULL.  It is in the current memory
 * context.  See changelog_fetch about "copy".
 */
RunBlock *
runs_read_block(Changelog *log, const Run *run, uint32 hash, bool copy)
{
	RunBlock *block = block_create(log->store);

	if (!fetch_row(log, run, hash, copy, &block->row))
	{
		pfree(block);
		return NULL;
	}
	block_open(block);
	return block;
}

/* False if it is known, without reading the run, that it has no such hash. */
bool
runs_may_cover(const Run *run, uint32 hash)
{
	int listed = find_listed(run, hash);

	if (run->nblocks > 0)
		return listed < run->nblocks && run->blocks[listed].first_hash <= hash;
	return hash >= run->from && hash < run->to;
}

/* Reads the block of a run that would have "hash", if there is one.  Leaves it pinned. */
static bool
fetch_covering(Changelog *log, const Run *run, uint32 hash, ChangeRow *row)
{
	bool has_fences = run->weight > 0 && run->nblocks == 0; /* so it is in the manifest */
	const RowAddress *known = has_fences ? fences_find(log, run, hash) : NULL;

	if (known != NULL && changelog_fetch(log, known, false, row))
		return true;
	if (!fetch_row(log, run, hash, false, row))
		return false;
	if (has_fences)
		fences_learn(log, run, hash, row);
	return true;
}

/* Looks for a key in one run.  The result's images are made in "context". */
static bool
find_in_run(Changelog *log, const Run *run, const Record *key, RunBlock *block,
			MemoryContext context, Found *found)
{
	Record record;
	bool is_there;

	if (!runs_may_cover(run, key->hash) || !fetch_covering(log, run, key->hash, &block->row))
		return false;
	block_open(block);
	is_there = block_find(block, key, &record);
	if (is_there)
	{
		MemoryContext previous = MemoryContextSwitchTo(context);

		record_to_row(log->store, &record, &found->row);
		found->written = record.written;
		found->writer = block->row.xmin;
		found->exact = run->id.number > 0;
		MemoryContextSwitchTo(previous);
	}
	changelog_release(&block->row);
	return is_there;
}

/*
 * Finds a key's newest record in "nruns" runs, which may be a tombstone.  Returns false if there is
 * none.  The result's images are in the current memory context.
 */
bool
runs_look_up(Changelog *log, const Run *runs, int nruns, const PackedKey *key, Found *found)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state lookup", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	RunBlock *block = block_create(log->store);
	bool is_there = false;
	Record wanted;

	*found = (Found){.row.key = *key};
	record_from_row(log->store, &found->row, &wanted);
	while (!is_there && found->probes < nruns)
		is_there = find_in_run(log, &runs[found->probes++], &wanted, block, caller, found);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return is_there;
}

/* Reads a commit's summary and weight.  Returns false if the snapshot does not see the commit. */
bool
runs_summarize(Changelog *log, Run *commit, RunSummary *summary)
{
	RunBlock *block = runs_read_block(log, commit, 0, false);

	if (block == NULL)
		return false;
	*summary = block->summary;
	commit->weight = summary->weight;
	changelog_release(&block->row);
	pfree(block);
	return true;
}

/* The size of a run's blocks. */
int64
runs_measure(Changelog *log, const Run *run)
{
	int64 bytes = 0;
	ChangeRow row;

	for (uint64 hash = 0; hash < HASH_LIMIT && fetch_row(log, run, (uint32) hash, false, &row);
		 hash = (uint64) row.address.last_hash + 1)
	{
		bytes += row.bytes;
		changelog_release(&row);
	}
	return bytes;
}

/* Adds up what the set's manifest and tail say. */
StoreTotals
runs_total(Changelog *log, RunSet *set)
{
	StoreTotals totals = {set->manifest.summary, set->manifest.last_sequence};

	for (int i = 0; i < set->ntail; i++)
	{
		RunSummary summary;

		if (!runs_summarize(log, &set->runs[i], &summary))
			continue;
		block_add_summary(&totals.summary, &summary);
		totals.last_sequence = Max(totals.last_sequence, set->runs[i].id.sequence);
		totals.tail_commits++;
		totals.tail_weight += block_flush_gain(&summary);
	}
	return totals;
}
