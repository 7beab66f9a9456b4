/*
 * hold.h
 *		Locks that last as long as the writes that they cover.
 */
#ifndef STREAM_STATE_HOLD_H
#define STREAM_STATE_HOLD_H

#include "storage/lockdefs.h"

extern void hold_relation(Oid relid, LOCKMODE mode);
extern void hold_object(Oid relid, uint16 purpose);

#endif /* STREAM_STATE_HOLD_H */
