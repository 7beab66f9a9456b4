/*
 * limit.h
 *		Finding a filter that keeps only the first rows of each key, such as row_number() <= 3.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_LIMIT_H
#define STREAM_STATE_VIEWS_PLAN_LIMIT_H

#include "views/window/resume.h"

/* Once the rank that "call" gives is above "highest", no more of a key's rows reach the output. */
typedef struct RankLimit
{
	const Call *call; /* NULL if there is no limit */
	int64 highest;
} RankLimit;

extern RankLimit limit_find(const Query *reader, List *calls, int first_result);
extern bool limit_exists(const Query *reader, Call *call);

#endif /* STREAM_STATE_VIEWS_PLAN_LIMIT_H */
