/*
 * step.h
 *		The expressions that state_step carries to state_transform_agg.
 */
#ifndef STREAM_STATE_STEP_H
#define STREAM_STATE_STEP_H

#include "fmgr.h"
#include "nodes/primnodes.h"

/* In a step's arguments, the Vars for its inputs start here.  The aggregate's own come first. */
#define STEP_FIRST_INPUT 2

extern void step_open(const Aggref *aggregate, List **args, List **inputs);
extern PGDLLEXPORT Datum step_misplaced(PG_FUNCTION_ARGS);

extern void step_unpack(Datum step, Datum *values, bool *isnull, int ninputs);

#endif /* STREAM_STATE_STEP_H */
