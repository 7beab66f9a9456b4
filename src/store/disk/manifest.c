/*
 * manifest.c
 *		The row that lists a store's runs, and says where its tail begins.
 *
 * Each step of a merge replaces the manifest in the same transaction as the blocks, so a snapshot
 * sees one manifest and exactly the blocks that go with it.  Its sequence is the ID of the
 * transaction that wrote it.  That lets a snapshot of any age find its own with one search.
 */
#include "postgres.h"

#include "access/xact.h"

#include "store/disk/manifest.h"
#include "store/memory/visibility.h"

/* An empty store has this one, though no row says so. */
void
manifest_init(Manifest *manifest, const Store *store)
{
	*manifest = (Manifest){
		.fingerprint = store->priv->fingerprint, .summary = EMPTY_SUMMARY, .tail_from = 1};
}

static void
read_run(NumberReader *in, Run *run, int nnewer)
{
	run->id.number = numbers_get(in, PG_INT64_MIN, PG_INT64_MAX);
	run->id.sequence = numbers_get(in, 0, PG_INT64_MAX / 2);
	run->weight = numbers_get(in, 0, MAX_TOTAL);
	run->from = numbers_get(in, 0, HASH_LIMIT);
	run->to = numbers_get(in, 0, HASH_LIMIT);
	run->ninputs = (int) numbers_get(in, 0, nnewer);
}

void
manifest_parse(const ChangeRow *row, Manifest *manifest)
{
	NumberReader in = numbers_open(row->numbers);

	*manifest = (Manifest){.exists = true, .address = row->address};
	manifest->fingerprint = (uint32) numbers_get(&in, 0, PG_UINT32_MAX);
	manifest->summary = block_get_summary(&in);
	manifest->bytes = numbers_get(&in, -MAX_TOTAL, MAX_TOTAL);
	manifest->last_sequence = numbers_get(&in, 0, PG_INT64_MAX / 2);
	manifest->last_number = numbers_get(&in, PG_INT64_MIN / 2, 0);
	manifest->tail_from = numbers_get(&in, 1, PG_INT64_MAX);
	manifest->npending = (int) numbers_get(&in, 0, in.left);
	manifest->pending = palloc(manifest->npending * sizeof(int64));
	for (int i = 0; i < manifest->npending; i++)
		manifest->pending[i] = manifest->tail_from - numbers_get(&in, 1, manifest->tail_from);
	manifest->nruns = (int) numbers_get(&in, 0, in.left);
	manifest->runs = palloc0(manifest->nruns * sizeof(Run));
	for (int i = 0; i < manifest->nruns; i++)
		read_run(&in, &manifest->runs[i], i);
	if (in.damaged || row->kind != CHANGE_MANIFEST)
		changelog_report_damage(row, "It is not a whole manifest.");
}

static bool
find_own(Changelog *log, int64 xid, ChangeRow *row)
{
	RowAddress address;

	changelog_seek_sequence(log, (RunId){NUMBER_MANIFEST, xid}, BackwardScanDirection);
	while (changelog_next(log, &address) && address.run.sequence == xid)
	{
		if (changelog_fetch(log, &address, true, row))
			return true;
	}
	return false;
}

/* Reads the manifest that the changelog's snapshot sees, into the current memory context. */
void
manifest_read(Changelog *log, Manifest *manifest)
{
	int64 own = (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	int64 xmax = (int64) visibility_full_xid(log->snapshot->xmax);
	ChangeRow row;
	bool found = own >= xmax && find_own(log, own, &row);

	if (!found)
	{
		changelog_seek_sequence(log, (RunId){NUMBER_MANIFEST, xmax - 1}, BackwardScanDirection);
		found = changelog_next_visible(log, &row);
	}
	if (found)
		manifest_parse(&row, manifest);
	else
		manifest_init(manifest, log->store);
}

/* Replaces the row that the manifest was read from, if any. */
void
manifest_write(Changelog *log, const Manifest *manifest)
{
	RunId id = {NUMBER_MANIFEST, (int64) U64FromFullTransactionId(GetTopFullTransactionId())};
	StringInfoData out;

	numbers_begin(&out);
	numbers_put(&out, manifest->fingerprint);
	block_put_summary(&out, &manifest->summary);
	numbers_put(&out, manifest->bytes);
	numbers_put(&out, manifest->last_sequence);
	numbers_put(&out, manifest->last_number);
	numbers_put(&out, manifest->tail_from);
	numbers_put(&out, manifest->npending);
	for (int i = 0; i < manifest->npending; i++)
		numbers_put(&out, manifest->tail_from - manifest->pending[i]);
	numbers_put(&out, manifest->nruns);
	for (const Run *run = manifest->runs; run < manifest->runs + manifest->nruns; run++)
	{
		numbers_put(&out, run->id.number);
		numbers_put(&out, run->id.sequence);
		numbers_put(&out, run->weight);
		numbers_put(&out, (int64) run->from);
		numbers_put(&out, (int64) run->to);
		numbers_put(&out, run->ninputs);
	}
	if (manifest->exists)
		changelog_delete(log, &manifest->address);
	changelog_insert_note(log, CHANGE_MANIFEST, id, &out);
}

static int
compare_xids(const void *a, const void *b)
{
	return (*(const int64 *) a > *(const int64 *) b) - (*(const int64 *) a < *(const int64 *) b);
}

/*
 * Leaves in the tail only the transactions that "snapshot" does not see, this one, and all from
 * "from" on.
 */
void
manifest_cut_tail(Manifest *manifest, Snapshot snapshot, int64 from)
{
	int64 xmax = (int64) visibility_full_xid(snapshot->xmax);
	int64 own = (int64) U64FromFullTransactionId(GetTopFullTransactionId());

	manifest->tail_from = Min(from, xmax);
	manifest->pending = palloc((snapshot->xcnt + 1) * sizeof(int64));
	manifest->npending = 0;
	for (uint32 i = 0; i <= snapshot->xcnt; i++)
	{
		int64 xid = i < snapshot->xcnt ? xmax - (uint32) (snapshot->xmax - snapshot->xip[i]) : own;

		if (xid < manifest->tail_from)
			manifest->pending[manifest->npending++] = xid;
	}
	qsort(manifest->pending, manifest->npending, sizeof(int64), compare_xids);
}

/* The lowest ID from "xid" on that belongs to the tail.  "next" only ever moves forward. */
int64
manifest_next_in_tail(const Manifest *manifest, int64 xid, int *next)
{
	while (*next < manifest->npending && manifest->pending[*next] < xid)
		(*next)++;
	return *next < manifest->npending ? manifest->pending[*next] : Max(xid, manifest->tail_from);
}

const Run *
manifest_find_run(const Manifest *manifest, RunId id)
{
	for (int i = 0; i < manifest->nruns; i++)
	{
		if (changelog_same_run(manifest->runs[i].id, id))
			return &manifest->runs[i];
	}
	return NULL;
}

/* Puts a run into the list, before the one at "position". */
Run *
manifest_insert_run(Manifest *manifest, int position, const Run *run)
{
	Run *runs = palloc((manifest->nruns + 1) * sizeof(Run));

	for (int i = 0; i < manifest->nruns; i++)
		runs[i + (i >= position)] = manifest->runs[i];
	runs[position] = *run;
	manifest->runs = runs;
	manifest->nruns++;
	return &runs[position];
}

void
manifest_remove_runs(Manifest *manifest, int position, int count)
{
	manifest->nruns -= count;
	memmove(&manifest->runs[position], &manifest->runs[position + count],
			(manifest->nruns - position) * sizeof(Run));
}

/*
 * A number for a new run.  It goes by the clock, so that the dead rows of a restore or of a merge
 * that was rolled back do not have it too.
 */
int64
manifest_next_number(Manifest *manifest)
{
	TimestampTz now = GetCurrentTimestamp();

	manifest->last_number = Min(Min(manifest->last_number, NUMBER_ENDED) - 1, -now);
	return manifest->last_number;
}
