/*
 * merge.c
 *		Keeping the tail short and the runs few.
 *
 * A flush turns the tail's commits into a run.  A merge turns the newest runs into one, a range of
 * hashes at a time.  Between its steps the manifest lists the inputs for the hashes still to come
 * and the output for the rest, so a merge can be left at any step, and newer runs can be merged
 * meanwhile.  Writers never wait for either.
 *
 * The caller holds STORE_LOCK_COMPACT, and has opened the changelog with a snapshot taken since.
 */
#include "postgres.h"

#include "store/disk/builder.h"
#include "store/disk/merge.h"
#include "store/disk/runscan.h"

/* The weight that one step reads or writes, and the commits that one flush takes. */
#define STEP_WEIGHT (INT64CONST(4) * 1024 * 1024)
#define STEP_COMMITS 4096

/* A commit of this weight becomes a run as it is. */
#define LARGE_COMMIT_WEIGHT (STEP_WEIGHT / 4)

/* A record of this weight has a block to itself, which is moved and not copied. */
#define LARGE_RECORD_WEIGHT 4096

#define TOMBSTONE_COST 16

/* A store whose writers miss memory has its runs merged as if the newer weighed this much more. */
#define EAGER_FACTOR 4

/* Merging fewer at once would write each record more often. */
#define MIN_INPUTS 3

/* All runs are merged when they weigh this much more than the live records. */
#define MAX_OVERHEAD_PERCENT 60
#define OVERHEAD_SLACK (INT64CONST(32) * 1024)

/* Returns what it has cost, as a weight. */
static inline int64
move_record(RunScan *scan, Record *record, RunBuilder *builder, bool is_oldest, Merge *merge)
{
	if (record->removed && is_oldest)
		return TOMBSTONE_COST;
	if (unlikely(runscan_is_alone(scan)) && !merge->copies &&
		runscan_block(scan)->weight >= LARGE_RECORD_WEIGHT)
	{
		builder_move(builder, runscan_block(scan));
		merge->dead_bytes += runscan_block(scan)->row.length;
		return LARGE_RECORD_WEIGHT;
	}
	runscan_read_state(scan, record);
	return builder_add(builder, record);
}

/*
 * Moves the inputs' records into "output", from where that ends, until their weight reaches
 * "budget".  A tombstone is dropped only if no older run can have its key.
 */
static void
move_records(Changelog *log, Manifest *manifest, const Run *inputs, int ninputs, Run *output,
			 bool is_oldest, int64 budget, Merge *merge)
{
	RunScan *scan = runscan_begin(log, inputs, ninputs, output->to, HASH_LIMIT, true);
	RunBuilder *builder = builder_begin(log, NULL, output->id, NULL);
	int64 deleted = 0;
	RunSize size;
	Record record;

	while ((budget > 0 || !runscan_can_pause(scan)) && runscan_next(scan, &record))
		budget -= move_record(scan, &record, builder, is_oldest, merge);
	output->to = runscan_pause(scan, &deleted);
	size = builder_end(builder);
	output->weight += size.weight;
	manifest->bytes += size.bytes - deleted;
	merge->dead_bytes += deleted;
}

static Run
new_run(Manifest *manifest, const Run *inputs, int ninputs)
{
	Run run = {{manifest_next_number(manifest), PG_INT64_MAX}};

	for (int i = 0; i < ninputs; i++)
		run.id.sequence = Min(run.id.sequence, inputs[i].id.sequence);
	return run;
}

/* Makes some commits, of which the newest is first, the manifest's newest run. */
static void
flush_commits(Changelog *log, Manifest *manifest, const Run *commits, int count, Merge *merge)
{
	Run run;

	if (count == 0)
		return;
	for (int i = 0; i < count; i++)
		manifest->bytes += runs_measure(log, &commits[i]);
	if (count == 1 && commits[0].weight >= LARGE_COMMIT_WEIGHT)
		run = (Run){commits[0].id, commits[0].weight, .to = HASH_LIMIT};
	else
	{
		run = new_run(manifest, commits, count);
		move_records(log, manifest, commits, count, &run, manifest->nruns == 0, PG_INT64_MAX,
					 merge);
	}
	if (run.weight > 0)
		manifest_insert_run(manifest, 0, &run);
}

/*
 * Flushes the oldest commits that the snapshot sees.  Whichever those are, they include every
 * earlier write of their keys, because a key's writers commit in the order of their sequences.
 */
void
merge_flush(Changelog *log, RunSet *set, Merge *merge)
{
	Manifest *manifest = &set->manifest;
	Run *batch = palloc_extended(set->ntail * sizeof(Run), MCXT_ALLOC_HUGE);
	int first = set->ntail; /* the batch grows from the end of its array */
	int end = set->ntail;
	int64 tail_from = PG_INT64_MAX;

	for (Run *commit = set->runs + set->ntail; commit-- > set->runs;)
	{
		RunSummary summary;
		bool is_large;

		if (merge->weight >= STEP_WEIGHT || merge->commits == STEP_COMMITS)
		{
			tail_from = Min(tail_from, commit->id.number);
			continue;
		}
		if (!runs_summarize(log, commit, &summary))
			continue;
		is_large = summary.weight >= LARGE_COMMIT_WEIGHT;
		batch[--first] = *commit;
		if (is_large)
		{
			flush_commits(log, manifest, &batch[first + 1], end - first - 1, merge);
			flush_commits(log, manifest, &batch[first], 1, merge);
			end = first;
		}
		block_add_summary(&manifest->summary, &summary);
		manifest->last_sequence = Max(manifest->last_sequence, commit->id.sequence);
		merge->commits++;
		merge->weight += summary.weight;
	}
	flush_commits(log, manifest, &batch[first], end - first, merge);
	merge->flushed_all = tail_from == PG_INT64_MAX;
	if (merge->commits == 0 && merge->flushed_all)
		return;
	manifest_cut_tail(manifest, log->snapshot, tail_from);
	manifest_write(log, manifest);
}

/* The position of the output of the newest merge that is under way, or the number of runs. */
static int
find_unfinished(const Manifest *manifest)
{
	int position = 0;

	while (position < manifest->nruns && manifest->runs[position].ninputs == 0)
		position++;
	return position;
}

/*
 * How many of the newest runs are due to be merged, if any.  A run is due once the newer ones
 * together weigh as much.  So there are about as many runs, and each record is written about as
 * often, as the logarithm of the store's size.
 */
static int
count_due(const Manifest *manifest, bool eager)
{
	int unfinished = find_unfinished(manifest);
	int nfree =
		unfinished - (unfinished < manifest->nruns ? manifest->runs[unfinished].ninputs : 0);
	int64 live = manifest->summary.weight_added;
	int64 weight = 0;
	int count = 0;

	for (int i = 0; i < nfree; i++)
	{
		if (eager ? manifest->runs[i].weight <= weight * EAGER_FACTOR :
					i + 1 >= MIN_INPUTS && manifest->runs[i].weight <= weight)
			count = i > 0 ? i + 1 : 0;
		weight += manifest->runs[i].weight;
	}
	if (nfree == manifest->nruns && nfree > 1 &&
		weight > live + live / 100 * MAX_OVERHEAD_PERCENT + OVERHEAD_SLACK)
		return nfree;
	return count;
}

/* Has merge_step anything to do? */
bool
merge_is_due(const Manifest *manifest, bool eager)
{
	return count_due(manifest, eager) > 0 || find_unfinished(manifest) < manifest->nruns;
}

/*
 * Takes one step of the newest merge, after starting one if that is due.
 */
void
merge_step(Changelog *log, Manifest *manifest, Merge *merge)
{
	int position = find_unfinished(manifest);
	int count = merge->all ? (position == manifest->nruns ? position : 0) :
							 count_due(manifest, merge->eager);
	Run *output;
	Run *inputs;

	if (count > 0)
	{
		Run run = new_run(manifest, manifest->runs, count);

		run.ninputs = position = count;
		manifest_insert_run(manifest, position, &run);
	}
	else if (position == manifest->nruns)
		return;

	output = &manifest->runs[position];
	inputs = output - output->ninputs;
	move_records(log, manifest, inputs, output->ninputs, output, position == manifest->nruns - 1,
				 STEP_WEIGHT, merge);
	for (int i = 0; i < output->ninputs; i++)
		inputs[i].from = output->to;
	if (output->to == HASH_LIMIT)
	{
		count = output->ninputs;
		output->ninputs = 0;
		merge->finished = true;
		manifest_remove_runs(manifest, position - count, count + (output->weight == 0));
	}
	manifest_write(log, manifest);
}
