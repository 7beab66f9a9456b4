/*
 * spill.h
 *		Writing a transaction's keys to the changelog before it commits.
 */
#ifndef STREAM_STATE_SPILL_H
#define STREAM_STATE_SPILL_H

#include "store/xact/writer.h"

extern void spill_if_possible(Writer *writer);

/* Call before locking a key.  Indexes of held keys are good only while "rewritten_at" is the same.
 */
static inline void
spill_if_due(Writer *writer)
{
	if (unlikely(writer->held_bytes + writer->image_bytes >= writer->spill_at))
		spill_if_possible(writer);
}

#endif /* STREAM_STATE_SPILL_H */
