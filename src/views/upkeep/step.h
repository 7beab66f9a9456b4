/*
 * step.h
 *		Running the rows of one key through one stage.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_STEP_H
#define STREAM_STATE_VIEWS_UPKEEP_STEP_H

#include "utils/tuplestore.h"

#include "views/plan/pipeline.h"

typedef struct Step
{
	const Stage *stage;
	Rows *rows;
	Order *position;
	Tuplestorestate *results; /* the stage's output rows; the caller empties it */
	bool quiet;				  /* set by the caller: are those not wanted? */
	bool closed;
	bool complete; /* has "rows" all that were added, with all their columns? */

	/* The rest is private. */
	List *resumers;
	struct Codec **codecs; /* for each input column that a state can hold */
	int64 ready;		   /* the rows before this one wait for no other */
	Values result;
	MemoryContext row_context;
} Step;

extern Step *step_create(const Stage *stage, List *position, ExprContext *econtext);
extern void step_end(Step *step);
extern void step_reset(Step *step);
extern bool step_follows(Step *step, const TupleTableSlot *row);
extern void step_add(Step *step, Values row);
extern void step_finish(Step *step);
extern void step_emit_group(Step *step);
extern int64 step_count_rows(const Step *step);
extern void step_save(Step *step, StringInfo out);
extern void step_load(Step *step, StringInfo in);

#endif /* STREAM_STATE_VIEWS_UPKEEP_STEP_H */
