/*
 * marks.h
 *		What a store on event time records about the passing of time.
 */
#ifndef STREAM_STATE_MARKS_H
#define STREAM_STATE_MARKS_H

#include "store/disk/changelog.h"

typedef struct TimeMark
{
	TimestampTz at; /* on the server's clock */
	TimestampTz event_time;
	RowAddress address;
} TimeMark;

extern void marks_add(Changelog *log, TimestampTz now, TimestampTz latest_event);
extern TimeMark marks_find(Changelog *log, TimestampTz time, ScanDirection direction);
extern void marks_prune(Changelog *log, const TimeMark *kept);

extern void marks_add_ended(Changelog *log, TimestampTz deadline);
extern TimestampTz marks_ended_through(Changelog *log, bool prunes);

#endif /* STREAM_STATE_MARKS_H */
