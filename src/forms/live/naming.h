/*
 * naming.h
 *		Sending a call to the store or queue that has its name when the call gets its lock.
 */
#ifndef STREAM_STATE_FORMS_LIVE_NAMING_H
#define STREAM_STATE_FORMS_LIVE_NAMING_H

#include "nodes/primnodes.h"

extern void naming_prepare_call(FuncExpr *call, const char *statement);

#endif /* STREAM_STATE_FORMS_LIVE_NAMING_H */
