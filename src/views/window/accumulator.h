/*
 * accumulator.h
 *		Running an aggregate through its own support functions.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_ACCUMULATOR_H
#define STREAM_STATE_VIEWS_WINDOW_ACCUMULATOR_H

#include "lib/stringinfo.h"
#include "nodes/execnodes.h"

typedef struct Accumulator Accumulator;

extern bool accumulator_is_possible(const WindowFunc *function, bool sliding);
extern bool accumulator_can_save(const WindowFunc *function);
extern uint64 accumulator_format(const WindowFunc *function);

extern Accumulator *accumulator_create(const WindowFunc *function, bool sliding,
									   ExprContext *econtext);
extern void accumulator_reset(Accumulator *accumulator);
extern void accumulator_add(Accumulator *accumulator, ExprContext *row);
extern bool accumulator_remove(Accumulator *accumulator, ExprContext *row);
extern Datum accumulator_result(Accumulator *accumulator, bool *isnull);
extern void accumulator_save(Accumulator *accumulator, StringInfo out);
extern void accumulator_load(Accumulator *accumulator, StringInfo in);

#endif /* STREAM_STATE_VIEWS_WINDOW_ACCUMULATOR_H */
