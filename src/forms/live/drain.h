/*
 * drain.h
 *		Finishing the live calls of a subquery that a join stopped reading.
 */
#ifndef STREAM_STATE_FORMS_LIVE_DRAIN_H
#define STREAM_STATE_FORMS_LIVE_DRAIN_H

#include "executor/execdesc.h"

extern void live_drain(QueryDesc *query, uint64 count);
extern void live_keep_rows(QueryDesc *query);

#endif /* STREAM_STATE_FORMS_LIVE_DRAIN_H */
