/*
 * frame.c
 *		Which rows a window function's result for the current row depends on.
 *
 * Both ends of a frame only ever move forward.  That holds even where adding an offset does not
 * keep the order of values, as with a month at the end of one, and so it does in the server.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "utils/timestamp.h"

#include "views/window/frame.h"

/* No key has this many rows, and adding it to a row's number cannot overflow. */
#define MAX_OFFSET (PG_INT64_MAX / 4)

/* The frame of a function that reads one row, this many after the current one. */
FrameShape
frame_of_row(int64 offset)
{
	Bound bound = {BOUND_ROWS, offset};

	return (FrameShape){bound, bound};
}

/* An interval such as '1 month -30 days' leads forward from some dates and back from others. */
static bool
has_negative_field(const Const *offset)
{
	const Interval *span;

	if (offset->consttype != INTERVALOID)
		return false;
	span = DatumGetIntervalP(offset->constvalue);
	return span->month < 0 || span->day < 0 || span->time < 0;
}

/* Returns false if the offset is not a constant, or is negative in whole or in part. */
static bool
describe_offset(Bound *bound, Node *expression, bool preceding)
{
	const Const *offset = (Const *) eval_const_expressions(NULL, expression);

	if (!IsA(offset, Const) || offset->constisnull || has_negative_field(offset))
		return false;
	bound->distance = offset->constvalue;
	bound->offset =
		bound->unit == BOUND_RANGE ? 1 : Min(DatumGetInt64(bound->distance), MAX_OFFSET);
	if (bound->offset < 0)
		return false;
	if (preceding)
		bound->offset = -bound->offset;
	return true;
}

static bool
describe_bound(Bound *bound, int options, Node *offset, bool preceding)
{
	if (options & FRAMEOPTION_ROWS)
		bound->unit = BOUND_ROWS;
	else
		bound->unit = offset != NULL && (options & FRAMEOPTION_RANGE) ? BOUND_RANGE : BOUND_GROUPS;
	return offset == NULL || describe_offset(bound, offset, preceding);
}

/*
 * A state cannot leave rows out, so this ends a frame earlier, if EXCLUDE takes just its last rows.
 */
static bool
end_before_excluded(FrameShape *shape)
{
	bool by_group = shape->exclusion == FRAMEOPTION_EXCLUDE_GROUP;

	if (shape->end.offset != 0 ||
		!(by_group ||
		  (shape->exclusion == FRAMEOPTION_EXCLUDE_CURRENT_ROW && shape->end.unit == BOUND_ROWS)))
		return false;
	shape->end = (Bound){by_group ? BOUND_GROUPS : BOUND_ROWS, -1};
	shape->exclusion = 0;
	return true;
}

/* Returns false if the frame cannot be told from rows near the current one, and from a state. */
bool
frame_describe(FrameShape *shape, const WindowClause *window)
{
	int options = window->frameOptions;

	*shape = (FrameShape){.exclusion = options & FRAMEOPTION_EXCLUSION,
						  .collation = window->inRangeColl,
						  .ascending = window->inRangeAsc,
						  .nulls_first = window->inRangeNullsFirst};
	shape->start.in_range = window->startInRangeFunc;
	shape->end.in_range = window->endInRangeFunc;
	if ((options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) ||
		(window->orderClause == NIL && !(options & FRAMEOPTION_ROWS)) ||
		!describe_bound(&shape->end, options, window->endOffset,
						options & FRAMEOPTION_END_OFFSET_PRECEDING))
		return false;
	if (options & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		return shape->exclusion == 0 || end_before_excluded(shape);
	return describe_bound(&shape->start, options, window->startOffset,
						  options & FRAMEOPTION_START_OFFSET_PRECEDING);
}

void
frame_begin(Frame *frame, const FrameShape *shape, Rows *rows)
{
	*frame = (Frame){shape, rows};
	if (shape->start.unit == BOUND_RANGE)
		fmgr_info(shape->start.in_range, &frame->start_in_range);
	if (shape->end.unit == BOUND_RANGE)
		fmgr_info(shape->end.in_range, &frame->end_in_range);
}

/* Is a row outside a RANGE bound of another's frame?  A NULL is within reach only of a NULL. */
static bool
is_out_of_range(Frame *frame, bool is_end, Values row, Values base)
{
	const FrameShape *shape = frame->shape;
	const Bound *bound = is_end ? &shape->end : &shape->start;

	if (row.isnull[0] || base.isnull[0])
		return row.isnull[0] != base.isnull[0] && (row.isnull[0] == shape->nulls_first) != is_end;
	return !DatumGetBool(FunctionCall5Coll(
		is_end ? &frame->end_in_range : &frame->start_in_range, shape->collation, row.values[0],
		base.values[0], bound->distance, BoolGetDatum((bound->offset < 0) == shape->ascending),
		BoolGetDatum(is_end == shape->ascending)));
}

/* Is a row after the end, or else before the start, of the frame of the row "base"? */
static bool
is_outside(Frame *frame, bool is_end, int64 row, int64 base)
{
	const Bound *bound = is_end ? &frame->shape->end : &frame->shape->start;
	const Rows *rows = frame->rows;
	int64 distance = row - base;

	if (bound->unit == BOUND_RANGE)
		return is_out_of_range(frame, is_end, rows_get(rows, row)->position,
							   rows_get(rows, base)->position);
	if (bound->unit == BOUND_GROUPS)
		distance = rows_get(rows, row)->group - rows_get(rows, base)->group;
	return is_end ? distance > bound->offset : distance < bound->offset;
}

/* Can no row that is still to be added belong to the frame of this one? */
bool
frame_is_complete(Frame *frame, int64 row)
{
	if (frame->shape->end.unit == BOUND_ROWS)
		return row + frame->shape->end.offset < frame->rows->end;
	return is_outside(frame, true, frame->rows->end - 1, row);
}

/* Moves the frame to the current row. */
void
frame_advance(Frame *frame)
{
	const Rows *rows = frame->rows;

	if (!frame_is_running(frame->shape))
	{
		frame->head = Max(frame->head, rows->first);
		while (frame->head < rows->end && is_outside(frame, false, frame->head, rows->current))
			frame->head++;
	}
	frame->tail = Max(frame->tail, rows->first);
	while (frame->tail < rows->end && !is_outside(frame, true, frame->tail, rows->current))
		frame->tail++;
}

/* Does EXCLUDE take a row out of the current row's frame? */
bool
frame_excludes(const Frame *frame, int64 row)
{
	const Rows *rows = frame->rows;
	int exclusion = frame->shape->exclusion;

	if (exclusion == 0)
		return false;
	if (row == rows->current)
		return exclusion != FRAMEOPTION_EXCLUDE_TIES;
	return exclusion != FRAMEOPTION_EXCLUDE_CURRENT_ROW &&
		   rows_get(rows, row)->group == rows_get(rows, rows->current)->group;
}

/* The first row that can be in a frame from the current row's on. */
int64
frame_first_to_come(const Frame *frame)
{
	if (frame->shape->start.unit == BOUND_ROWS)
		return frame->rows->current + frame->shape->start.offset;
	return frame->head;
}
