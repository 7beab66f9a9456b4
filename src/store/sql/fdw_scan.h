/*
 * fdw_scan.h
 *		SELECT from a store, and ANALYZE.
 */
#ifndef STREAM_STATE_FDW_SCAN_H
#define STREAM_STATE_FDW_SCAN_H

#include "foreign/fdwapi.h"

#include "store/memory/packed.h"

extern void fdw_set_scan_routines(FdwRoutine *routine);
extern TupleTableSlot *fdw_store_row(const Store *store, const PackedRow *row,
									 TupleTableSlot *slot);
extern bool fdw_has_changed(const StoreSlot *slot, Snapshot snapshot);

#endif /* STREAM_STATE_FDW_SCAN_H */
