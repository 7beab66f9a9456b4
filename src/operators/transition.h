/*
 * transition.h
 *		transition, transition_elapsed and transition_value: watching a value for changes.
 */
#ifndef STREAM_STATE_OPERATORS_TRANSITION_H
#define STREAM_STATE_OPERATORS_TRANSITION_H

#include "operators/operator.h"

/* Like transition, but the result says whether a new period began: see transition_period. */
extern const Operator transition_period_operator;

extern TimestampTz transition_period(OperatorCall *call, NullableDatum *value,
									 NullableDatum *previous_value);

#endif /* STREAM_STATE_OPERATORS_TRANSITION_H */
