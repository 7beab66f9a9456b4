/*
 * queue.h
 *		A delay queue's definition.
 *
 * A queue is an ordinary table of held values, keyed by due time and arrival.  Releasing a value
 * deletes its row in the transaction that hands it on, which makes it happen exactly once.  A value
 * leaves by one way only: the worker inserts it into release_to or, where the queue has none, a
 * call returns it.
 *
 * A queue's clock is a store with a single state.  It holds the latest event time, and a due time
 * through which no row is held.  Calls search only past that time, so they never walk over the
 * index entries of released rows, and its lock puts concurrent calls in order.  A queue on the
 * server's clock with release_to needs neither: it has no clock, and its callers never wait.
 */
#ifndef STREAM_STATE_DELAY_QUEUE_H
#define STREAM_STATE_DELAY_QUEUE_H

#include "datatype/timestamp.h"
#include "executor/spi.h"

#include "common/catalog.h"

/* The trigger that makes a table a queue. */
#define DELAY_TRIGGER "stream_state_delay"

/* A queue's links. */
#define DELAY_CLOCK_LINK "delay_clock"
#define DELAY_RELEASE_LINK "delay_release_to"

/* The kind of store that a clock is, and its state. */
#define DELAY_CLOCK_KIND "delay"

typedef enum DelayClockColumn
{
	DELAY_CLOCK_LATEST,
	DELAY_CLOCK_RELEASED_THROUGH,
	DELAY_CLOCK_COLUMNS
} DelayClockColumn;

typedef enum DelayStatement
{
	DELAY_HOLD,
	DELAY_CANCEL,
	DELAY_TAKE_RANGE,
	DELAY_TAKE_NEW,
	DELAY_TAKE_REJECTED,
	DELAY_REJECT,
	DELAY_FIND_NEW,
	DELAY_FIND_REJECTED,
	DELAY_READ_CLOCK,
	DELAY_STATEMENTS
} DelayStatement;

/* A queue's definition.  Valid until the end of the transaction. */
typedef struct DelayQueue
{
	Oid relid;
	char *name;
	Oid owner;
	ColumnSpec value;
	AttrNumber due_at;
	AttrNumber retry_at; /* only with release_to */
	Oid id_sequence;
	Interval delay;
	bool event_clock;
	Oid clock;		/* or InvalidOid */
	Oid release_to; /* or InvalidOid */

	/* Private. */
	Oid value_relid; /* of a composite value */
	MemoryContextCallback on_free;
	SPIPlanPtr plans[DELAY_STATEMENTS];
	SPIPlanPtr delivery;
} DelayQueue;

extern DelayQueue *delay_queue_open(Oid relid);
extern const char *delay_time_column(bool event_clock);
extern const Trigger *delay_find_trigger(Oid relid);
extern void delay_create_trigger(Oid relid, bool indexed);

#endif /* STREAM_STATE_DELAY_QUEUE_H */
