/*
 * expiry.h
 *		The expired states that a statement has ended, on their way to expired_to.
 */
#ifndef STREAM_STATE_EXPIRY_H
#define STREAM_STATE_EXPIRY_H

#include "access/xact.h"

#include "store/memory/packed.h"
#include "store/store.h"

extern void expiry_add(Store *store, const PackedRow *row);
extern void expiry_deliver(void);
extern void expiry_abort_subtransaction(SubTransactionId aborted);
extern void expiry_end_transaction(XactEvent event);

#endif /* STREAM_STATE_EXPIRY_H */
