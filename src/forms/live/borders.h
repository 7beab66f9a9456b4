/*
 * borders.h
 *		Finding which parts of an INSERT's plan compute the row that is about to be inserted.
 */
#ifndef STREAM_STATE_FORMS_LIVE_BORDERS_H
#define STREAM_STATE_FORMS_LIVE_BORDERS_H

#include "executor/execdesc.h"

extern void borders_mark_query(const QueryDesc *query);

#endif /* STREAM_STATE_FORMS_LIVE_BORDERS_H */
