/*
 * frame.h
 *		Which rows a window function's result for the current row depends on.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_FRAME_H
#define STREAM_STATE_VIEWS_WINDOW_FRAME_H

#include "views/window/rows.h"

typedef enum BoundUnit
{
	BOUND_NONE, /* UNBOUNDED PRECEDING */
	BOUND_ROWS,
	BOUND_GROUPS, /* also RANGE CURRENT ROW */
	BOUND_RANGE
} BoundUnit;

typedef struct Bound
{
	BoundUnit unit;
	int64 offset; /* negative for PRECEDING; in a RANGE, only the sign counts */

	/* For a RANGE. */
	Datum distance;
	Oid in_range;
} Bound;

typedef struct FrameShape
{
	Bound start;
	Bound end;
	int exclusion; /* one of the FRAMEOPTION_EXCLUDE flags, or 0 */

	/* For a RANGE, as in its WindowClause. */
	Oid collation;
	bool ascending;
	bool nulls_first;
} FrameShape;

/* The rows from "head" up to, but without, "tail". */
typedef struct Frame
{
	const FrameShape *shape;
	Rows *rows;
	int64 head;
	int64 tail;
	FmgrInfo start_in_range;
	FmgrInfo end_in_range;
} Frame;

extern FrameShape frame_of_row(int64 offset);
extern bool frame_describe(FrameShape *shape, const WindowClause *window);
extern void frame_begin(Frame *frame, const FrameShape *shape, Rows *rows);
extern bool frame_is_complete(Frame *frame, int64 row);
extern void frame_advance(Frame *frame);
extern bool frame_excludes(const Frame *frame, int64 row);
extern int64 frame_first_to_come(const Frame *frame);

/* Does the frame start at the key's first row?  Otherwise it is a sliding one. */
static inline bool
frame_is_running(const FrameShape *shape)
{
	return shape->start.unit == BOUND_NONE;
}

/* Can it hold rows that come after the current row and its peers? */
static inline bool
frame_looks_ahead(const FrameShape *shape)
{
	return shape->end.offset > 0;
}

#endif /* STREAM_STATE_VIEWS_WINDOW_FRAME_H */
