/*
 * release.h
 *		A queue's background jobs: moving due values to release_to, and retrying rejected ones.
 */
#ifndef STREAM_STATE_DELAY_RELEASE_H
#define STREAM_STATE_DELAY_RELEASE_H

#include "delay/queue.h"

extern void release_init(void);
extern void release_note_row(const DelayQueue *queue, TimestampTz due_at);
extern void release_note_rejected(const DelayQueue *queue, TimestampTz retry_at);
extern void release_note_definition(Oid relid);

#endif /* STREAM_STATE_DELAY_RELEASE_H */
