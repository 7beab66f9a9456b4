/*
 * deferred.h
 *		The log of a deferred target, and its refresh.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_DEFERRED_H
#define STREAM_STATE_VIEWS_UPKEEP_DEFERRED_H

#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"

typedef struct LogWriter LogWriter;

extern LogWriter *deferred_begin_log(Target *target);
extern void deferred_log_row(TupleTableSlot *row, void *writer);
extern void deferred_log_marker(TupleTableSlot *row, void *arg);
extern void deferred_end_log(LogWriter *writer);
extern void deferred_log_event(Target *target, Change change);
extern Work deferred_refresh(Target *target, bool rebuild);

#endif /* STREAM_STATE_VIEWS_UPKEEP_DEFERRED_H */
