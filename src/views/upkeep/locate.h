/*
 * locate.h
 *		Finding a row of a target by its values alone.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_LOCATE_H
#define STREAM_STATE_VIEWS_UPKEEP_LOCATE_H

#include "storage/itemptr.h"

#include "views/upkeep/target.h"

typedef struct Locator Locator;

extern uint64 locate_hash(TupleDesc desc, Values row);
extern Locator *locate_begin(Target *target);
extern ItemPointer locate_row(Locator *locator, const TupleTableSlot *wanted, uint64 hash);
extern void locate_end(Locator *locator);

#endif /* STREAM_STATE_VIEWS_UPKEEP_LOCATE_H */
