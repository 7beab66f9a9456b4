/*
 * pairing.h
 *		Finding which new rows of a target are new versions of its old rows.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_PAIRING_H
#define STREAM_STATE_VIEWS_UPKEEP_PAIRING_H

#include "views/upkeep/target.h"

/* The caller ends the two tuplestores. */
typedef struct Pairing
{
	TupleDesc desc;
	int kilobytes;
	List *keys;
	Tuplestorestate *unpaired; /* old rows to delete, and new rows to insert */
	Tuplestorestate *updates;  /* new rows, each with the ctid of its old row */

	/* Has the target several unique or exclusion constraints, so that updates can collide? */
	bool may_collide;

	/* The indexes with ON UPDATE CASCADE in which an updated row takes another row's value. */
	List *taken_from_updated;
	List *taken_from_deleted;
} Pairing;

extern Pairing *pairing_begin(const Target *target, int kilobytes);
extern void pairing_put(const Pairing *pairing, Tuplestorestate *rows, const TupleTableSlot *row,
						ItemPointer ctid);
extern void pairing_run(Pairing *pairing);
extern ItemPointer pairing_ctid(TupleTableSlot *row);

#endif /* STREAM_STATE_VIEWS_UPKEEP_PAIRING_H */
