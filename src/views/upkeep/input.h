/*
 * input.h
 *		Sorting the input rows of a stage, by key and then in the stage's order.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_INPUT_H
#define STREAM_STATE_VIEWS_UPKEEP_INPUT_H

#include "utils/tuplesort.h"

#include "views/plan/pipeline.h"
#include "views/upkeep/progress.h"

typedef struct Input
{
	const Stage *stage;
	Progress *progress;
	int64 rows; /* how many have ever been added */
	bool has_markers;

	/* The rest is private. */
	Tuplesortstate *sort;
	TupleTableSlot *slot;
	TupleTableSlot *row;
} Input;

extern Input *input_begin(const Stage *stage, int kilobytes, Progress *progress);
extern void input_add_row(TupleTableSlot *row, void *arg);
extern void input_add_marker(TupleTableSlot *row, void *arg);
extern void input_add_key(TupleTableSlot *row, void *arg);
extern void input_mark(const Stage *stage, const TupleTableSlot *row, TupleTableSlot *marker);
extern bool input_is_marker(const Stage *stage, const TupleTableSlot *row);
extern TupleTableSlot *input_first(Input *input);
extern TupleTableSlot *input_next(Input *input);
extern void input_reset(Input *input);
extern void input_end(Input *input);

#endif /* STREAM_STATE_VIEWS_UPKEEP_INPUT_H */
