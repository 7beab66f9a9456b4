/*
 * edit.h
 *		Deleting, updating and inserting a target's rows as if in one statement.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_EDIT_H
#define STREAM_STATE_VIEWS_UPKEEP_EDIT_H

#include "views/upkeep/pairing.h"

/* The most rows that one statement writes, unless updates could collide. */
#define EDIT_STATEMENT_ROWS 65536

typedef struct Edit Edit;

extern Edit *edit_begin(Target *target, int kilobytes);
extern void edit_delete(Edit *edit, ItemPointer ctid);
extern void edit_update(Edit *edit, const Pairing *pairing);
extern void edit_insert(Edit *edit, TupleTableSlot *row);
extern void edit_end(Edit *edit);

#endif /* STREAM_STATE_VIEWS_UPKEEP_EDIT_H */
