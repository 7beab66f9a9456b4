/*
 * delivery.h
 *		Inserting rows into a user's table for a relation's owner.
 */
#ifndef STREAM_STATE_DELIVERY_H
#define STREAM_STATE_DELIVERY_H

#include "executor/spi.h"

#define DELIVERY_MAX_PARAMETERS 100

/* Something that goes into the table's column of the same name, if it has one. */
typedef struct DeliveryColumn
{
	const char *name;
	const char *expression; /* in terms of a row's parameters */
	bool suffices;			/* is a row worth inserting with this column alone? */
} DeliveryColumn;

/* Some rows on their way from the relation "sender" to "table". */
typedef struct Delivery
{
	Oid sender;
	Oid table;
	int nrows;
	void *source; /* for the two functions */

	/* Returns a plan from delivery_prepare, which the sender may keep. */
	SPIPlanPtr (*plan)(void *source);

	/* Gives a row's parameters, as SPI_execute_plan takes them. */
	void (*read_row)(void *source, int row, Datum *values, char *nulls);

	Oid owner; /* of the sender; needed only if that may have been dropped */

	/* Set by delivery_try. */
	int ntried;			 /* the rest were left, because inserts had to wait for locks */
	int ndelivered;		 /* of those */
	const char **errors; /* for each row: NULL if it was delivered, or else why not */
} Delivery;

extern List *delivery_offer(List *columns, const char *name, const char *expression, bool suffices);
extern SPIPlanPtr delivery_prepare(Oid table, List *columns, int nparameters, Oid *types,
								   MemoryContext lifetime);
extern void delivery_insert(Delivery *delivery);
extern void delivery_try(Delivery *delivery);

/* The time that this process's deliveries have lost in lock timeouts. */
extern int64 delivery_time_blocked;

#endif /* STREAM_STATE_DELIVERY_H */
