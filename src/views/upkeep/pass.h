/*
 * pass.h
 *		Going through keys one after another, and saving each one's states on the way.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_PASS_H
#define STREAM_STATE_VIEWS_UPKEEP_PASS_H

#include "store/store.h"
#include "views/upkeep/checkpoint.h"
#include "views/upkeep/fold.h"

typedef struct Pass
{
	Target *target;
	Output *output;
	Fold *fold;
	Step *first;			  /* of the fold */
	Checkpoints *checkpoints; /* NULL if the target has no use for them */

	/* The present key. */
	Values key;
	int64 rows;		 /* since the last checkpoint */
	int state_bytes; /* of the state that was last loaded or saved */

	/* The rest is private. */
	Store *store;
	StoreSlot slot;
	bool is_empty; /* has the key no rows left? */
	Order *key_order;
	StringInfoData state;
	MemoryContext outer_context;
	MemoryContext key_context;
	MemoryContext state_context;
} Pass;

/* What the store says of a key. */
typedef enum Latest
{
	LATEST_EMPTY, /* it has no rows */
	LATEST_LOADED,
	LATEST_LEFT_OUT, /* its state has to be worked out from its last checkpoint */
	LATEST_UNKNOWN	 /* or from its first row */
} Latest;

typedef enum Saved
{
	SAVED_ANEW,
	SAVED_ALREADY,
	SAVED_LATE /* not at all, because fold_flush returned false */
} Saved;

extern Pass *pass_begin(Target *target, Output *output);
extern void pass_end(Pass *pass);

extern void pass_begin_key(Pass *pass, const TupleTableSlot *row);
extern bool pass_has_key(Pass *pass, const TupleTableSlot *row);
extern void pass_end_key(Pass *pass);

extern void pass_reset(Pass *pass);
extern Latest pass_load_latest(Pass *pass);
extern void pass_load_checkpoint(Pass *pass, const Checkpoint *checkpoint);
extern bool pass_add(Pass *pass, const TupleTableSlot *row, int intervals);
extern Saved pass_checkpoint(Pass *pass, const Checkpoint *old);
extern bool pass_finish(Pass *pass);

#endif /* STREAM_STATE_VIEWS_UPKEEP_PASS_H */
