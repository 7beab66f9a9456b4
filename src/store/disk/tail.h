/*
 * tail.h
 *		Finding the commits that are not yet in a manifest's runs.
 */
#ifndef STREAM_STATE_TAIL_H
#define STREAM_STATE_TAIL_H

#include "store/disk/manifest.h"

typedef struct Tail
{
	int ncommits;
	int room;
	Run *commits; /* their weights are not filled in */
} Tail;

extern Tail tail_list(Changelog *log, const Manifest *manifest, int64 limit);
extern bool tail_is_unseen(const Run *commit, Snapshot snapshot);

#endif /* STREAM_STATE_TAIL_H */
