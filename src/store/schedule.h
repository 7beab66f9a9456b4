/*
 * schedule.h
 *		What backends ask of the background worker.
 */
#ifndef STREAM_STATE_SCHEDULE_H
#define STREAM_STATE_SCHEDULE_H

#include "access/xact.h"
#include "catalog/objectaccess.h"

#include "store/memory/registry.h"
#include "store/store.h"

extern void schedule_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void schedule_end_transaction(XactEvent event);
extern void schedule_request_chore(Registered *entry, StoreChoreKind kind, TimestampTz when);
extern void schedule_run_chore(Registered *entry, StoreChoreKind kind);

#endif /* STREAM_STATE_SCHEDULE_H */
