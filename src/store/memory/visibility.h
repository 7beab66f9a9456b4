/*
 * visibility.h
 *		Whether a snapshot sees what is in shared memory.
 */
#ifndef STREAM_STATE_VISIBILITY_H
#define STREAM_STATE_VISIBILITY_H

#include "utils/snapshot.h"

extern uint64 visibility_full_xid(TransactionId xid);
extern bool visibility_sees(Snapshot snapshot, TransactionId xid);
extern bool visibility_sees_through(Snapshot snapshot, uint64 xid);

#endif /* STREAM_STATE_VISIBILITY_H */
