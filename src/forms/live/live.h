/*
 * live.h
 *		The SQL functions in live.c, for the files that recognise a call by its address.
 */
#ifndef STREAM_STATE_FORMS_LIVE_LIVE_H
#define STREAM_STATE_FORMS_LIVE_LIVE_H

#include "fmgr.h"

extern PGDLLEXPORT Datum live_keyed(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_call(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_begin(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_give(PG_FUNCTION_ARGS);

#endif /* STREAM_STATE_FORMS_LIVE_LIVE_H */
