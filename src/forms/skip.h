/*
 * skip.h
 *		Reporting skipped events.
 */
#ifndef STREAM_STATE_SKIP_H
#define STREAM_STATE_SKIP_H

#include "operators/operator.h"

extern bool skip_is_first(void);
extern bool skip_is_first_ahead(void);
extern char *skip_null_reason(const Operator *op, int parameter);
extern void skip_warn(const Operator *op, const char *reason, const char *store, const char *key);

/* The output of a skipped event. */
static inline NullableDatum
skip_result(const Operator *op)
{
	return op->false_if_skipped ? operator_datum(BoolGetDatum(false)) : operator_null();
}

#endif /* STREAM_STATE_SKIP_H */
