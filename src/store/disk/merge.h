/*
 * merge.h
 *		Keeping the tail short and the runs few.
 */
#ifndef STREAM_STATE_MERGE_H
#define STREAM_STATE_MERGE_H

#include "store/disk/runs.h"

/* One step of a flush or a merge. */
typedef struct Merge
{
	bool all;	 /* is a new merge to take every run?  It waits for any that is under way */
	bool eager;	 /* are runs to be merged sooner? */
	bool copies; /* must large states be copied too, rather than left where they are? */

	/* What it has done.  The caller zeroes these. */
	int64 dead_bytes;
	int64 commits; /* that were flushed, and their weight */
	int64 weight;
	bool flushed_all; /* that the snapshot sees? */
	bool finished;	  /* a merge? */
} Merge;

extern void merge_flush(Changelog *log, RunSet *set, Merge *merge);
extern bool merge_is_due(const Manifest *manifest, bool eager);
extern void merge_step(Changelog *log, Manifest *manifest, Merge *merge);

#endif /* STREAM_STATE_MERGE_H */
