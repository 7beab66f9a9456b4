/*
 * visibility.h
 *		Whether a snapshot sees what is in shared memory.
 */
#ifndef STREAM_STATE_VISIBILITY_H
#define STREAM_STATE_VISIBILITY_H

#include "utils/snapshot.h"

#include "store/memory/keytable.h"

extern uint64 visibility_full_xid(TransactionId xid, FullTransactionId next);
extern bool visibility_sees(Snapshot snapshot, TransactionId xid);

extern uint64 visibility_removal_ticket(KeyTable *table);
extern void visibility_note_remover(KeyTable *table, uint64 xid, uint64 ticket);
extern bool visibility_sees_removals(Snapshot snapshot, KeyTable *table);

#endif /* STREAM_STATE_VISIBILITY_H */
