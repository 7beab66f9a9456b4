/*
 * keylock.h
 *		Locking a key as UPDATE locks a row.
 */
#ifndef STREAM_STATE_KEYLOCK_H
#define STREAM_STATE_KEYLOCK_H

#include "nodes/lockoptions.h"

#include "store/xact/writer.h"

extern bool keylock_acquire(Writer *writer, const PackedKey *key, LockWaitPolicy policy,
							uint32 *index);
extern bool keylock_claim(Writer *writer, const PackedKey *key, EntryCopy *before);
extern bool keylock_was_written_unseen(Writer *writer, uint32 index, Snapshot snapshot);
extern void keylock_await(KeyTable *table, TransactionId holder);
extern void keylock_report_conflict(const Store *store);

#endif /* STREAM_STATE_KEYLOCK_H */
