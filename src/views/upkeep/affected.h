/*
 * affected.h
 *		Finding the targets that an object matters to.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_AFFECTED_H
#define STREAM_STATE_VIEWS_UPKEEP_AFFECTED_H

#include "nodes/pg_list.h"

extern List *affected_among(List *relations);
extern List *affected_linked(Oid classid, Oid objectid);
extern List *affected_reading(Oid relid);
extern Oid affected_last_step(Oid relid);
extern List *affected_owning(Oid relid);
extern List *affected_including(Oid relid);
extern List *affected_all(void);

#endif /* STREAM_STATE_VIEWS_UPKEEP_AFFECTED_H */
