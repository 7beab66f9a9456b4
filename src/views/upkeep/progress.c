/*
 * progress.c
 *		Telling the user how far a long rebuild has got.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "views/upkeep/progress.h"

#define PROGRESS_MILLISECONDS 3000
#define PROGRESS_CLOCK_ROWS 64

/* Counts a row.  "progress" may be NULL. */
void
progress_count(Progress *progress, const char *step)
{
	if (progress == NULL)
		return;
	if (progress->step != step)
		progress->rows = 0;
	progress->step = step;
	if (++progress->rows % PROGRESS_CLOCK_ROWS != 0 ||
		GetCurrentTimestamp() < progress->next_report)
		return;

	ereport(NOTICE, (errmsg("filling \"%s\": %lld rows %s", progress->target,
							(long long) progress->rows, step)));
	progress->next_report =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PROGRESS_MILLISECONDS);
}

Progress
progress_begin(const char *target)
{
	return (Progress){target,
					  TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PROGRESS_MILLISECONDS)};
}
