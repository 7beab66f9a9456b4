/*
 * tail.c
 *		Finding the commits that are not yet in a manifest's runs.
 *
 * A commit's blocks are indexed by its transaction's ID.  The manifest says from which ID on to
 * look, and the snapshot up to which.  So a reader passes neither the dead rows of commits that
 *have been flushed, nor those of commits that are too new for it, however many there are of each.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "store/disk/tail.h"

/* A commit with more blocks is searched through the index, as a run is. */
#define MAX_LISTED_BLOCKS 16

static void
add_block(Tail *tail, const RowAddress *address)
{
	Run *run = tail->ncommits > 0 ? &tail->commits[tail->ncommits - 1] : NULL;

	if (run == NULL || !changelog_same_run(run->id, address->run))
	{
		if (tail->ncommits == tail->room)
			tail->commits = repalloc_huge(tail->commits, (tail->room *= 2) * sizeof(Run));
		run = &tail->commits[tail->ncommits++];
		*run = (Run){address->run, .to = HASH_LIMIT, .blocks = palloc(sizeof(RowAddress))};
	}
	else
		run->blocks = repalloc(run->blocks, (run->nblocks + 1) * sizeof(RowAddress));
	run->blocks[run->nblocks++] = *address;
}

/*
 * Adds the block that the walk has come to.  Returns false if the rest of its commit is to be
 * passed over.
 */
static bool
visit_block(Tail *tail, const Manifest *manifest, const RowAddress *address)
{
	Run *run;

	if (manifest_find_run(manifest, address->run) != NULL)
		return false;
	add_block(tail, address);
	run = &tail->commits[tail->ncommits - 1];
	if (run->nblocks <= MAX_LISTED_BLOCKS)
		return true;
	run->nblocks = 0;
	return false;
}

/* Adds a transaction's commits from one sequence on.  It has several if it has spilled. */
static void
add_transaction(Tail *tail, Changelog *log, const Manifest *manifest, RunId from)
{
	RowAddress address;

	changelog_seek_sequence(log, from, ForwardScanDirection);
	while (changelog_next(log, &address))
	{
		if (!visit_block(tail, manifest, &address) && address.run.sequence < PG_INT64_MAX)
			changelog_seek_sequence(log, (RunId){from.number, address.run.sequence + 1},
									ForwardScanDirection);
	}
}

/* Newest first.  Of two commits that wrote one key, the later has the higher sequence. */
#define ST_SORT sort_commits
#define ST_ELEMENT_TYPE Run
#define ST_COMPARE(a, b)                                                                           \
	(((a)->id.sequence < (b)->id.sequence) - ((a)->id.sequence > (b)->id.sequence))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/*
 * Lists the tail's commits whose IDs are below "limit", and this transaction's, newest first.  It
 * goes by the index alone, so the snapshot may turn out not to see some.
 */
Tail
tail_list(Changelog *log, const Manifest *manifest, int64 limit)
{
	int64 own = (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	Tail tail = {.room = 8, .commits = palloc(8 * sizeof(Run))};
	int next = 0;
	RowAddress address;

	changelog_seek_from(log, manifest_next_in_tail(manifest, 0, &next));
	while (changelog_next(log, &address) && address.run.number < limit)
	{
		int64 wanted = manifest_next_in_tail(manifest, address.run.number, &next);

		if (wanted != address.run.number)
			changelog_seek_from(log, wanted);
		else if (!visit_block(&tail, manifest, &address) && address.run.sequence < PG_INT64_MAX)
		{
			add_transaction(&tail, log, manifest, (RunId){wanted, address.run.sequence + 1});
			changelog_seek_from(log, wanted + 1);
		}
	}
	if (own >= limit)
		add_transaction(&tail, log, manifest, (RunId){own, 0});

	for (int i = 0; i < tail.ncommits; i++)
		tail.commits[i].file = log->heap->rd_rel->relfilenode;

	/* IDs and sequences mostly rise together, so in reverse there is little left to sort. */
	for (int low = 0, high = tail.ncommits - 1; low < high; low++, high--)
	{
		Run run = tail.commits[low];

		tail.commits[low] = tail.commits[high];
		tail.commits[high] = run;
	}
	sort_commits(tail.commits, tail.ncommits);
	return tail;
}

/* Is a commit another transaction's, which had not ended when the snapshot was taken? */
bool
tail_is_unseen(const Run *commit, Snapshot snapshot)
{
	TransactionId xid = (TransactionId) commit->id.number;

	return TransactionIdIsNormal(xid) && XidInMVCCSnapshot(xid, snapshot) &&
		   !TransactionIdIsCurrentTransactionId(xid);
}
