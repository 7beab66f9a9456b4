/*
 * merge.h
 *		Keeping the tail short and the runs few.
 */
#ifndef STREAM_STATE_MERGE_H
#define STREAM_STATE_MERGE_H

#include "store/disk/runs.h"

/* What a step has done.  The caller zeroes it. */
typedef struct MergeResult
{
	int64 dead_bytes;
	int64 commits; /* that were flushed, and their weight */
	int64 weight;
	bool flushed_all; /* that the snapshot sees? */
	bool finished;	  /* a merge? */
} MergeResult;

extern void merge_flush(Changelog *log, RunSet *set, MergeResult *result);
extern bool merge_is_due(const Manifest *manifest, bool eager);
extern void merge_step(Changelog *log, Manifest *manifest, bool all, bool eager,
					   MergeResult *result);

#endif /* STREAM_STATE_MERGE_H */
