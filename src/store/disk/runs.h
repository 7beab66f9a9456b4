/*
 * runs.h
 *		The runs that a snapshot sees, and looking up a key in them.
 */
#ifndef STREAM_STATE_RUNS_H
#define STREAM_STATE_RUNS_H

#include "store/disk/manifest.h"

typedef struct RunSet
{
	bool converted;
	Manifest manifest;

	/* Newest first: any local runs, the tail's commits, and then the manifest's runs. */
	int nruns;
	int ntail;
	Run *runs;
} RunSet;

/* The result of a lookup. */
typedef struct Found
{
	PackedRow row;
	int64 written;
	TransactionId writer; /* these two are as in an Entry */
	bool exact;
	int probes; /* runs that were searched */
} Found;

typedef struct StoreTotals
{
	RunSummary summary;
	int64 last_sequence;
	int64 tail_commits;
	int64 tail_weight;
} StoreTotals;

extern RunSet *runs_list(Changelog *log, bool with_tail);
extern RunSet *runs_list_loaded(Changelog *log, KeyTable *table, bool with_tail);
extern void runs_add_local(RunSet *set, LocalRun *local);
extern void runs_close(RunSet *set);

extern RunBlock *runs_read_block(Changelog *log, const Run *run, uint32 hash, bool copy);
extern bool runs_may_cover(const Run *run, uint32 hash);
extern bool runs_look_up(Changelog *log, const Run *runs, int nruns, const PackedKey *key,
						 Found *found);

extern bool runs_summarize(Changelog *log, Run *commit, RunSummary *summary);
extern int64 runs_measure(Changelog *log, const Run *run);
extern StoreTotals runs_total(Changelog *log, RunSet *set);

#endif /* STREAM_STATE_RUNS_H */
