/*
 * builtin.h
 *		The list of operators.
 */
#ifndef STREAM_STATE_BUILTIN_H
#define STREAM_STATE_BUILTIN_H

#include "nodes/pg_list.h"

#include "operators/operator.h"

extern const Operator state_transform_operator;
extern const Operator state_updated_operator;
extern const Operator previous_value_operator;
extern const Operator transition_operator;
extern const Operator transition_elapsed_operator;
extern const Operator transition_value_operator;
extern const Operator union_memo_operator;
extern const Operator accumulate_operator;

extern const Operator *operator_find(const char *name);
extern List *operator_kinds(void);

#endif /* STREAM_STATE_BUILTIN_H */
