/*
 * call.h
 *		delay(), flush_delay() and the trigger on a queue.
 */
#ifndef STREAM_STATE_DELAY_CALL_H
#define STREAM_STATE_DELAY_CALL_H

#include "fmgr.h"

extern PGDLLEXPORT Datum delay_event(PG_FUNCTION_ARGS);

#endif /* STREAM_STATE_DELAY_CALL_H */
