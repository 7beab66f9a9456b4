/*
 * rowwise.h
 *		The upkeep of a step that has no key, and so works row by row.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_ROWWISE_H
#define STREAM_STATE_VIEWS_UPKEEP_ROWWISE_H

#include "views/upkeep/input.h"
#include "views/upkeep/output.h"
#include "views/upkeep/stats.h"

extern Work rowwise_apply(Target *target, Input *input, Output *output);
extern Work rowwise_rebuild(Target *target, Output *output);

#endif /* STREAM_STATE_VIEWS_UPKEEP_ROWWISE_H */
