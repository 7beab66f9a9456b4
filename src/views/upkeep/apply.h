/*
 * apply.h
 *		Applying a batch to its target, or to the log of a deferred one.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_APPLY_H
#define STREAM_STATE_VIEWS_UPKEEP_APPLY_H

#include "views/upkeep/collect.h"
#include "views/upkeep/stats.h"

extern Work apply_batch(const Batch *batch);

#endif /* STREAM_STATE_VIEWS_UPKEEP_APPLY_H */
