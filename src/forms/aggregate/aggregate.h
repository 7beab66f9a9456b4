/*
 * aggregate.h
 *		The final functions, by which an aggregate is known to be ours.
 */
#ifndef STREAM_STATE_AGGREGATE_H
#define STREAM_STATE_AGGREGATE_H

#include "fmgr.h"

extern PGDLLEXPORT Datum aggregate_last_value(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum aggregate_periods(PG_FUNCTION_ARGS);

#endif /* STREAM_STATE_AGGREGATE_H */
