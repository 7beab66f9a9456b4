/*
 * upkeep.h
 *		Bringing a target up to date.
 *
 * Everything here runs between target_become_owner and run_as_end.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_H
#define STREAM_STATE_VIEWS_UPKEEP_H

#include "views/upkeep/input.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"

extern Work upkeep_apply(Target *target, Input *input, bool as_of_active_snapshot);
extern Work upkeep_rebuild(Target *target);

#endif /* STREAM_STATE_VIEWS_UPKEEP_H */
