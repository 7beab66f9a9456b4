/*
 * locks.h
 *		The locks that keep upkeep apart from rebuilds, refreshes and DDL.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_LOCKS_H
#define STREAM_STATE_VIEWS_UPKEEP_LOCKS_H

#include "views/upkeep/target.h"

extern void locks_begin_write(const Target *target);
extern void locks_exclude_upkeep(const Target *target);
extern bool locks_upkeep_is_excluded(const Target *target);
extern bool locks_write_has_begun(const Target *target);
extern void locks_exclude_logging(Oid target);
extern void locks_take_turn_in_dump(void);
extern void locks_before_rebuild(List *relations);
extern void locks_before_drop(List *targets);
extern List *locks_stop_writers(const Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_UPKEEP_LOCKS_H */
