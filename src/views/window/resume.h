/*
 * resume.h
 *		Window functions that can go on from where they stopped.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_RESUME_H
#define STREAM_STATE_VIEWS_WINDOW_RESUME_H

#include "lib/stringinfo.h"

#include "views/window/frame.h"

typedef enum MethodKind
{
	METHOD_RANK, /* row_number, rank and dense_rank */
	METHOD_OPERATOR,
	METHOD_RUNNING_AGGREGATE,
	METHOD_RUNNING_PICK,	  /* first_value, last_value and nth_value */
	METHOD_AGGREGATE_OF_ROWS, /* over a sliding frame, or with a state that cannot be saved */
	METHOD_PICK_OF_ROWS		  /* lag, lead, and a pick from a sliding frame */
} MethodKind;

#define NTH_LAST 0

/* A call of a window function, and how it resumes. */
typedef struct Call
{
	WindowFunc *function;
	MethodKind method;
	FrameShape frame;
	int64 nth;			  /* which row of the frame it picks, from 1 */
	TupleDesc state_desc; /* of an operator */
	uint64 format;		  /* of a running aggregate's saved state, and otherwise 0 */
} Call;

typedef struct Resumer Resumer;

extern Call *resume_describe(WindowFunc *function, const WindowClause *window);
extern Call *resume_describe_group(const Aggref *aggregate);
extern bool resume_has_state(const Call *call);
extern List *resume_earlier_columns(const Call *call);

extern Resumer *resume_create(const Call *call, Rows *rows);
extern void resume_reset(Resumer *resumer);
extern bool resume_is_ready(Resumer *resumer, int64 row);
extern Datum resume_step(Resumer *resumer, bool wanted, bool *isnull);
extern Datum resume_aggregate_result(Resumer *resumer, bool *isnull);
extern int64 resume_first_needed(const Resumer *resumer);
extern void resume_save(Resumer *resumer, int64 first, StringInfo out);
extern void resume_load(Resumer *resumer, StringInfo in);

#endif /* STREAM_STATE_VIEWS_WINDOW_RESUME_H */
