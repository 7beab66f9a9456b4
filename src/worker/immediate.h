/*
 * immediate.h
 *		Checking deferrable constraints at once during a delivery.
 */
#ifndef STREAM_STATE_WORKER_IMMEDIATE_H
#define STREAM_STATE_WORKER_IMMEDIATE_H

#include "executor/execdesc.h"

/* Is a delivery running?  Whoever sets this puts it back, also after an error. */
extern bool immediate_is_wanted;

extern void immediate_begin_query(const QueryDesc *query);

#endif /* STREAM_STATE_WORKER_IMMEDIATE_H */
