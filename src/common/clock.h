/*
 * clock.h
 *		The rules of time that every form and the store share.
 *
 * A span is an interval in microseconds, which is how intervals compare: a day is 24 hours and a
 * month is 30 days.
 */
#ifndef STREAM_STATE_CLOCK_H
#define STREAM_STATE_CLOCK_H

#include "common/int.h"
#include "datatype/timestamp.h"

/* Longer than any time that can pass: the ttl of a state that never expires. */
#define SPAN_FOREVER PG_INT64_MAX

extern int64 clock_span(const Interval *interval);
extern int64 clock_positive_span(const Interval *interval, const char *name);
extern void clock_check_finite(TimestampTz time, const char *name);
extern int64 clock_monotonic(void);

/* The span from one time to another, saturating. */
static inline int64
clock_elapsed(TimestampTz from, TimestampTz to)
{
	int64 span;

	if (unlikely(pg_sub_s64_overflow(to, from, &span)))
		return to > from ? SPAN_FOREVER : PG_INT64_MIN;
	return span;
}

/* A state has expired when more than its ttl has passed since its last update. */
static inline bool
clock_expired(TimestampTz updated_at, int64 ttl, TimestampTz now)
{
	return clock_elapsed(updated_at, now) > ttl;
}

/* When an event counts as happening: a late one, at the state's last update. */
static inline TimestampTz
clock_effective_time(TimestampTz updated_at, TimestampTz event_time)
{
	return Max(updated_at, event_time);
}

#endif /* STREAM_STATE_CLOCK_H */
