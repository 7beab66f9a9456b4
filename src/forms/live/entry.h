/*
 * entry.h
 *		The C entry points of the live form's SQL functions, by whose addresses calls are
 *recognized.
 */
#ifndef STREAM_STATE_FORMS_LIVE_ENTRY_H
#define STREAM_STATE_FORMS_LIVE_ENTRY_H

#include "fmgr.h"

extern PGDLLEXPORT Datum live_keyed(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_call(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_begin(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum live_give(PG_FUNCTION_ARGS);

#endif /* STREAM_STATE_FORMS_LIVE_ENTRY_H */
