/*
 * due.c
 *		When the worker may end a state.
 *
 * On the server's clock, that is when its ttl has passed.  On event time, its key must have been
 * idle for the ttl, and the store's latest event time must have been past its deadline for "grace".
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "store/disk/marks.h"
#include "store/xact/due.h"

/* So many marks are kept at most, each of which can make an expiry late by its share of the grace.
 */
#define MARKS_PER_GRACE 300
#define MIN_MARK_SPACING (USECS_PER_SEC / 10)

/* The rule for what is due now, as far as the store's expiry job has last found. */
SweepRule
due_rule(KeyTable *table, int64 ttl)
{
	SweepRule rule = {ttl, GetCurrentTimestamp(), ANY_TICK};

	if (table->event_clock)
	{
		rule.touched_before = keytable_tick(ttl);
		LWLockAcquire(&table->lock, LW_SHARED);
		rule.now = table->graced_event;
		LWLockRelease(&table->lock);
	}
	return rule;
}

/* How long until a sweep could find a state that a hint covers, if nothing is written meanwhile. */
int64
due_wait(const KeyTable *table, const SweepRule *rule, SweepHint hint)
{
	if (rule->ttl == SPAN_FOREVER)
		return SPAN_FOREVER;
	if (!clock_expired(hint.updated_at, rule->ttl, rule->now))
		return table->event_clock || hint.updated_at == DT_NOEND ?
				   SPAN_FOREVER :
				   Min(clock_elapsed(clock_elapsed(hint.updated_at, rule->now), rule->ttl),
					   SPAN_FOREVER - 1) +
					   1;
	if (hint.touched < rule->touched_before)
		return 0;
	return ((int64) hint.touched - rule->touched_before + 1) * TICK_USECS;
}

/* For due_touched. */
int64
due_tick_offset(void)
{
	return (int64) keytable_tick(0) + 1 - GetCurrentTimestamp() / TICK_USECS;
}

static TimeMark
find_graced(Changelog *log, TimestampTz now)
{
	return marks_find(log, clock_elapsed(log->store->grace, now), BackwardScanDirection);
}

/* The store's latest event time as it was "grace" ago, or earlier. */
TimestampTz
due_read_graced_event(const Store *store, KeyTable *table)
{
	Changelog log;
	TimeMark graced;

	if (store->grace == 0)
		return keytable_latest_event(table);
	changelog_open_latest(&log, store, AccessShareLock);
	graced = find_graced(&log, GetCurrentTimestamp());
	changelog_close_latest(&log);
	return graced.event_time;
}

/* Adds a mark if the latest event time has moved and the last one is not too recent. */
static void
add_mark_if_due(Changelog *log, TimestampTz latest, TimestampTz now, GraceSchedule *schedule)
{
	int64 spacing = Max(log->store->grace / MARKS_PER_GRACE, MIN_MARK_SPACING);
	TimeMark last = marks_find(log, now, BackwardScanDirection);

	if (latest > last.event_time && clock_elapsed(last.at, now) >= spacing)
	{
		marks_add(log, now, latest);
		last = (TimeMark){now, latest};
		schedule->until_graced = Min(schedule->until_graced, log->store->grace);
	}
	schedule->marked_event = last.event_time;
	schedule->until_mark = Max(clock_elapsed(clock_elapsed(last.at, now), spacing), 0);
}

/*
 * Keeps the marks of a store on event time, and tells due_rule what they say now.  Only for the
 * store's expiry job, which is to call this again as the result says.
 */
GraceSchedule
due_advance_grace(const Store *store, KeyTable *table)
{
	TimestampTz latest = keytable_latest_event(table);
	TimestampTz now = GetCurrentTimestamp();
	GraceSchedule schedule = {latest, 0, SPAN_FOREVER};
	TimeMark graced = {now, latest};
	Changelog log;

	changelog_open_latest(&log, store, RowExclusiveLock);
	if (store->grace > 0)
	{
		TimeMark next =
			marks_find(&log, clock_elapsed(store->grace, now) + 1, ForwardScanDirection);

		if (!TIMESTAMP_IS_NOBEGIN(next.at))
			schedule.until_graced = clock_elapsed(clock_elapsed(next.at, now), store->grace);
		graced = find_graced(&log, now);
		add_mark_if_due(&log, latest, now, &schedule);
	}
	marks_prune(&log, &graced);
	marks_ended_through(&log, true);
	changelog_close_latest(&log);

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	table->graced_event = graced.event_time;
	LWLockRelease(&table->lock);
	return schedule;
}
