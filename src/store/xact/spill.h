/*
 * spill.h
 *		Writing a transaction's keys to the changelog before it commits.
 */
#ifndef STREAM_STATE_SPILL_H
#define STREAM_STATE_SPILL_H

#include "access/xact.h"

#include "store/xact/writer.h"

extern void spill_check(Writer *writer);
extern void spill_before_statement(const Node *statement);
extern void spill_end_subtransaction(SubXactEvent event);

/* Call before locking a key.  Indexes of held keys are good only while "rewritten_at" is the same.
 */
static inline void
spill_if_due(Writer *writer)
{
	if (unlikely(writer->held_bytes + writer->image_bytes >= writer->check_at))
		spill_check(writer);
}

#endif /* STREAM_STATE_SPILL_H */
