/*
 * fold.h
 *		Running rows through a view's stages, key by key, from and back to the store.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_FOLD_H
#define STREAM_STATE_VIEWS_UPKEEP_FOLD_H

#include "utils/tuplesort.h"

#include "views/upkeep/output.h"

/* Input rows of a stage, in any order, on their way through the windows. */
typedef struct Input
{
	const Stage *stage;
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	Progress *progress;
	int64 rows;
} Input;

extern Input *input_begin(const Stage *stage, int kilobytes, Progress *progress);
extern void input_add_row(TupleTableSlot *row, void *arg);
extern void input_add_key(TupleTableSlot *row, void *arg);
extern void input_mark_key(const Stage *stage, const TupleTableSlot *row, TupleTableSlot *marker);
extern int64 fold_append(Target *target, Input *input, Output *output, Tuplestorestate *late_keys);
extern int64 fold_from_scratch(Target *target, Input *input, Output *output);

#endif /* STREAM_STATE_VIEWS_UPKEEP_FOLD_H */
