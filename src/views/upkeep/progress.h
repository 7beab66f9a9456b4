/*
 * progress.h
 *		Telling the user how far a long rebuild has got.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_PROGRESS_H
#define STREAM_STATE_VIEWS_UPKEEP_PROGRESS_H

#include "datatype/timestamp.h"

/* Tells the user, every few seconds, how far a long rebuild has got. */
typedef struct Progress
{
	const char *target;
	TimestampTz next_report;
	const char *step; /* "read", and so on */
	int64 rows;
} Progress;

extern Progress progress_begin(const char *target);
extern void progress_count(Progress *progress, const char *step);

#endif /* STREAM_STATE_VIEWS_UPKEEP_PROGRESS_H */
