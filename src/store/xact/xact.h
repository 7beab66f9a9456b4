/*
 * xact.h
 *		Tying stores to the transaction: commit, prepare, rollback and savepoints.
 */
#ifndef STREAM_STATE_XACT_H
#define STREAM_STATE_XACT_H

#include "access/xact.h"
#include "executor/execdesc.h"

#include "store/xact/writer.h"

/* Changes whenever a cached writer or privilege check may have ceased to hold. */
extern uint64 xact_epoch;

/* Changes only as a transaction ends. */
extern uint64 xact_number;

extern void xact_init(void);
extern void xact_begin_query(const QueryDesc *query);
extern void xact_end_transaction(XactEvent event);
extern void xact_end_subtransaction(SubXactEvent event);

extern Writer *xact_begin_writing(Store *store);
extern List *xact_list_writers(void);
extern Writer *xact_find_writer(const KeyTable *table);
extern void xact_detach_table(Oid relid);

/* This transaction's writer for a store, which is locked and loaded on first use. */
static inline Writer *
xact_writer(Store *store)
{
	return likely(store->priv->epoch == xact_epoch) ? store->priv->writer :
													  xact_begin_writing(store);
}

#endif /* STREAM_STATE_XACT_H */
