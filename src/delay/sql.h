/*
 * sql.h
 *		The statements that read and write a queue and its release_to.
 */
#ifndef STREAM_STATE_DELAY_SQL_H
#define STREAM_STATE_DELAY_SQL_H

#include "delay/queue.h"

#include "worker/delivery.h"

/* A value, as the statements that take rows from a queue return it. */
typedef struct DelayItem
{
	NullableDatum value;
	TimestampTz time; /* its event time, or when it was held */
	TimestampTz due_at;
	int64 id;
} DelayItem;

/* The caller of these is connected to SPI. */
extern void delay_hold(DelayQueue *queue, DelayItem *item, const Interval *delay);
extern void delay_cancel(DelayQueue *queue, const DelayItem *item);
extern List *delay_take_range(DelayQueue *queue, TimestampTz from, TimestampTz through);
extern List *delay_take_batch(DelayQueue *queue, const DelayItem *after, TimestampTz through,
							  int limit, const TimestampTz *other_than);
extern void delay_reject(DelayQueue *queue, const DelayItem *item, TimestampTz retry_at,
						 const char *error);
extern bool delay_find_first(DelayQueue *queue, bool rejected, TimestampTz *due_at);
extern bool delay_read_clock(DelayQueue *queue, TimestampTz *latest);

extern Delivery delay_delivery(DelayQueue *queue, List *items);
extern void delay_deliver(DelayQueue *queue, List *items);

#endif /* STREAM_STATE_DELAY_SQL_H */
