/*
 * users.h
 *		Finding the targets that an object matters to.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_USERS_H
#define STREAM_STATE_VIEWS_UPKEEP_USERS_H

#include "nodes/pg_list.h"

extern List *users_keep_targets(List *relations);
extern List *users_linked(Oid classid, Oid objectid);
extern List *users_reading(Oid relid);
extern List *users_owning(Oid relid);
extern List *users_including(Oid relid);
extern List *users_all(void);

#endif /* STREAM_STATE_VIEWS_UPKEEP_USERS_H */
