/*
 * repair.h
 *		Making a target right after a restore.
 */
#ifndef STREAM_STATE_VIEWS_DDL_REPAIR_H
#define STREAM_STATE_VIEWS_DDL_REPAIR_H

#include "views/upkeep/target.h"
#include "worker/job.h"

extern void repair_mark_target(Oid relid);
extern void repair_mark_new_triggers(Oid relid, const TriggerDesc *before);
extern void repair_after_update(Oid relid);
extern bool repair_target(Oid relid, bool in_worker);

extern const JobKind repair_job;

#endif /* STREAM_STATE_VIEWS_DDL_REPAIR_H */
