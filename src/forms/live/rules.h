/*
 * rules.h
 *		Finding the live calls of a write that its table's rules copy.
 */
#ifndef STREAM_STATE_FORMS_LIVE_RULES_H
#define STREAM_STATE_FORMS_LIVE_RULES_H

#include "nodes/parsenodes.h"

extern List *rules_copied_parts(const Query *statement);

#endif /* STREAM_STATE_FORMS_LIVE_RULES_H */
