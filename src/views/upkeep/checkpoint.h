/*
 * checkpoint.h
 *		The table of a target's checkpoints.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_CHECKPOINT_H
#define STREAM_STATE_VIEWS_UPKEEP_CHECKPOINT_H

#include "storage/itemptr.h"

#include "views/upkeep/target.h"

typedef struct Checkpoint
{
	Values position;
	const bytea *state;
	ItemPointerData ctid;
} Checkpoint;

/* One batch's use of the table. */
typedef struct Checkpoints Checkpoints;

extern void checkpoint_init(void);
extern int64 checkpoint_interval(int state_bytes);

extern Checkpoints *checkpoint_begin(Target *target);
extern bool checkpoint_next(const Checkpoints *checkpoints, KeyScan *scan, Checkpoint *next);
extern void checkpoint_add(Checkpoints *checkpoints, Values key, Values position,
						   const StringInfoData *state);
extern void checkpoint_remove(Checkpoints *checkpoints, const Checkpoint *checkpoint);
extern void checkpoint_end(Checkpoints *checkpoints);

#endif /* STREAM_STATE_VIEWS_UPKEEP_CHECKPOINT_H */
