/*
 * builder.h
 *		Writing a run: cutting records that come in order of their hashes into blocks.
 */
#ifndef STREAM_STATE_BUILDER_H
#define STREAM_STATE_BUILDER_H

#include "store/disk/block.h"
#include "store/disk/local.h"

typedef struct RunBuilder RunBuilder;

typedef struct RunSize
{
	int64 weight;
	int64 bytes;
} RunSize;

extern RunBuilder *builder_begin(Changelog *log, LocalRun *local, RunId id,
								 const RunSummary *summary);
extern int64 builder_add(RunBuilder *builder, const Record *record);
extern void builder_move(RunBuilder *builder, RunBlock *block);
extern RunSize builder_end(RunBuilder *builder);

#endif /* STREAM_STATE_BUILDER_H */
