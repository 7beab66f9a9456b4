/*
 * clock.c
 *		Checks on the intervals and times that users give, and a clock for waiting.
 */
#include "postgres.h"

#include "common/int128.h"
#include "portability/instr_time.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "common/clock.h"

/* An interval as a span, saturating. */
int64
clock_span(const Interval *interval)
{
	INT128 span = int64_to_int128(interval->time);

	int128_add_int64_mul_int64(&span, (int64) interval->month * DAYS_PER_MONTH + interval->day,
							   USECS_PER_DAY);
	if (int128_compare(span, int64_to_int128(SPAN_FOREVER)) > 0)
		return SPAN_FOREVER;
	if (int128_compare(span, int64_to_int128(PG_INT64_MIN)) < 0)
		return PG_INT64_MIN;
	return int128_to_int64(span);
}

/* The span of the argument called "name", which must be positive. */
int64
clock_positive_span(const Interval *interval, const char *name)
{
	int64 span = clock_span(interval);

	if (span <= 0)
		ereport(
			ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("%s must be positive, not \"%s\"", name,
					DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(interval)))),
			 errhint("Pass NULL for no limit.")));
	return span;
}

/* Refuses an infinite value of the argument or column called "name". */
void
clock_check_finite(TimestampTz time, const char *name)
{
	if (TIMESTAMP_NOT_FINITE(time))
		ereport(ERROR,
				(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE), errmsg("%s must be finite", name),
				 errhint("Filter such rows out, or give them a real time.")));
}

/* Microseconds since some moment before the server started.  Setting the time does not move it. */
int64
clock_monotonic(void)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	return (int64) INSTR_TIME_GET_MICROSEC(now);
}
