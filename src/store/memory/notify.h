/*
 * notify.h
 *		Telling a store's jobs that it has changed.
 */
#ifndef STREAM_STATE_STORE_MEMORY_NOTIFY_H
#define STREAM_STATE_STORE_MEMORY_NOTIFY_H

#include "store/memory/keytable.h"
#include "worker/job.h"

extern void notify_register_kind(const JobKind *kind);
extern void notify_store(Oid relid);
extern void notify_table(KeyTable *table);
extern void notify_rearm(KeyTable *table, const Job *job);

#endif /* STREAM_STATE_STORE_MEMORY_NOTIFY_H */
