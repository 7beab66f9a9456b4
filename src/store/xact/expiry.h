/*
 * expiry.h
 *		The expired states that a statement has ended, on their way to expired_to.
 */
#ifndef STREAM_STATE_EXPIRY_H
#define STREAM_STATE_EXPIRY_H

#include "access/xact.h"

#include "store/memory/packed.h"
#include "store/store.h"

/* How many queries are running, one inside the other.  The hooks keep count. */
extern int expiry_query_depth;

extern void expiry_add(Store *store, const PackedRow *row);
extern void expiry_deliver(void);
extern void expiry_deliver_if_due(void);
extern void expiry_abort_subtransaction(SubTransactionId aborted);
extern void expiry_end_transaction(XactEvent event);

#endif /* STREAM_STATE_EXPIRY_H */
