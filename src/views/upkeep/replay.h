/*
 * replay.h
 *		Applying a key's changes by reading its rows from the sources again.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_REPLAY_H
#define STREAM_STATE_VIEWS_UPKEEP_REPLAY_H

#include "views/upkeep/changes.h"
#include "views/upkeep/pass.h"

extern int64 replay_key(Pass *pass, Changes *changes, bool has_state);
extern void replay_replace(Pass *pass, Cut from, Cut to);

#endif /* STREAM_STATE_VIEWS_UPKEEP_REPLAY_H */
