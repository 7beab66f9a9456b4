/*
 * capture.h
 *		The triggers on a target's sources, and when the changes that they see are applied.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_CAPTURE_H
#define STREAM_STATE_VIEWS_UPKEEP_CAPTURE_H

#include "access/xact.h"

extern uint64 capture_position(void);
extern void capture_apply(uint64 since);
extern void capture_end_transaction(XactEvent event);
extern void capture_abort_subtransaction(SubTransactionId ended);

extern void capture_everything(Oid target);
extern void capture_refresh(Oid target, bool rebuild);

#endif /* STREAM_STATE_VIEWS_UPKEEP_CAPTURE_H */
