/*
 * changes.h
 *		The changes to one key, in order, to be read as often as needed.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_CHANGES_H
#define STREAM_STATE_VIEWS_UPKEEP_CHANGES_H

#include "utils/tuplestore.h"

#include "views/plan/pipeline.h"

typedef struct Changes
{
	int64 new_rows;
	int64 markers;
	TupleTableSlot *current; /* NULL after the last */
	Values position;		 /* its values of ORDER BY */

	/* The rest is private. */
	const Stage *stage;
	Tuplestorestate *rows;
	TupleTableSlot *slot;
} Changes;

extern Changes *changes_begin(const Stage *stage);
extern void changes_clear(Changes *changes);
extern void changes_add(Changes *changes, TupleTableSlot *row);
extern void changes_rewind(Changes *changes);
extern void changes_advance(Changes *changes);
extern void changes_end(Changes *changes);

#endif /* STREAM_STATE_VIEWS_UPKEEP_CHANGES_H */
