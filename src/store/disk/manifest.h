/*
 * manifest.h
 *		The row that lists a store's runs, and says where its tail begins.
 */
#ifndef STREAM_STATE_MANIFEST_H
#define STREAM_STATE_MANIFEST_H

#include "store/disk/block.h"
#include "store/disk/local.h"

typedef struct Run
{
	RunId id;
	int64 weight;

	/* It counts only for these hashes.  That is all of them, except during a merge. */
	uint64 from;
	uint64 to;	 /* not included */
	int ninputs; /* how many of the runs just before it are being merged into it */

	/* Where its blocks are.  If these are all zero, the index is searched for them. */
	int nblocks;
	RowAddress *blocks;
	Oid file; /* that those addresses are in */
	LocalRun *local;
} Run;

typedef struct Manifest
{
	bool exists;
	RowAddress address;

	uint32 fingerprint;
	RunSummary summary;
	int64 bytes; /* of the blocks of its runs */
	int64 last_sequence;
	int64 last_number;

	/* The tail is what these transactions have committed, less the runs that are listed below. */
	int64 tail_from;
	int npending;
	int64 *pending; /* lower IDs, in ascending order */

	int nruns;
	Run *runs; /* newest first */
} Manifest;

extern void manifest_init(Manifest *manifest, const Store *store);
extern void manifest_parse(const ChangeRow *row, Manifest *manifest);
extern void manifest_read(Changelog *log, Manifest *manifest);
extern void manifest_write(Changelog *log, const Manifest *manifest);

extern void manifest_cut_tail(Manifest *manifest, Snapshot snapshot, int64 from);
extern int64 manifest_next_in_tail(const Manifest *manifest, int64 xid, int *next);
extern const Run *manifest_find_run(const Manifest *manifest, RunId id);
extern Run *manifest_insert_run(Manifest *manifest, int position, const Run *run);
extern void manifest_remove_runs(Manifest *manifest, int position, int count);
extern int64 manifest_next_number(Manifest *manifest);

#endif /* STREAM_STATE_MANIFEST_H */
