/*
 * marks.c
 *		What a store on event time records about the passing of time.
 *
 * A time mark says that by some moment of the server's clock, the store's latest event time had
 * reached some value.  The newest mark that is at least "grace" old tells the worker which states
 *it may end.  Marks are written after the fact, so they can only make that late.
 *
 * An "ended" row has the latest deadline among the states that one sweep has ended.  An event from
 * before then that finds no state may have missed one.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "store/disk/marks.h"

static void
add_row(Changelog *log, ChangeKind kind, int64 number, TimestampTz now, TimestampTz event_time)
{
	StringInfoData out;

	numbers_begin(&out);
	numbers_put(&out, event_time);
	changelog_insert_note(log, kind, (RunId){number, Max(now, 0)}, &out);
}

static bool
next_mark(Changelog *log, TimeMark *mark)
{
	ChangeRow row;
	NumberReader in;

	if (!changelog_next_visible(log, &row))
		return false;
	in = numbers_open(row.numbers);
	*mark = (TimeMark){row.address.run.sequence, numbers_get(&in, PG_INT64_MIN, PG_INT64_MAX),
					   row.address};
	if (in.damaged)
		changelog_report_damage(&row, "It has no time.");
	return true;
}

void
marks_add(Changelog *log, TimestampTz now, TimestampTz latest_event)
{
	add_row(log, CHANGE_TIME_MARK, NUMBER_TIME_MARK, now, latest_event);
}

/* The nearest mark at or after a time, or at or before it.  Without one, both its times are
 * -infinity. */
TimeMark
marks_find(Changelog *log, TimestampTz time, ScanDirection direction)
{
	TimeMark mark = {DT_NOBEGIN, DT_NOBEGIN};

	changelog_seek_sequence(log, (RunId){NUMBER_TIME_MARK, time}, direction);
	next_mark(log, &mark);
	return mark;
}

void
marks_add_ended(Changelog *log, TimestampTz deadline)
{
	add_row(log, CHANGE_ENDED, NUMBER_ENDED, GetCurrentTimestamp(), deadline);
}

/*
 * The latest deadline of any state that has been ended, or -infinity.  With "prunes", which is only
 * for the store's expiry job, deletes the rows that have an earlier one.
 */
TimestampTz
marks_ended_through(Changelog *log, bool prunes)
{
	TimeMark latest = {DT_NOBEGIN, DT_NOBEGIN};
	TimeMark mark;

	changelog_seek_sequence(log, (RunId){NUMBER_ENDED, 0}, ForwardScanDirection);
	while (next_mark(log, &mark))
	{
		bool is_later = mark.event_time > latest.event_time;

		if (prunes && !(is_later && TIMESTAMP_IS_NOBEGIN(latest.at)))
			changelog_delete(log, is_later ? &latest.address : &mark.address);
		if (is_later)
			latest = mark;
	}
	return latest.event_time;
}

/* Deletes the marks from before one that is old enough.  Only for the store's expiry job. */
void
marks_prune(Changelog *log, const TimeMark *kept)
{
	TimeMark mark;

	changelog_seek_sequence(log, (RunId){NUMBER_TIME_MARK, 0}, ForwardScanDirection);
	while (next_mark(log, &mark) && mark.at < kept->at)
		changelog_delete(log, &mark.address);
}
