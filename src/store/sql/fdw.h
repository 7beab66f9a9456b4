/*
 * fdw.h
 *		A store's face as a table: what the parts of the foreign-data wrapper share.
 */
#ifndef STREAM_STATE_FDW_H
#define STREAM_STATE_FDW_H

#include "foreign/fdwapi.h"

#include "store/memory/packed.h"
#include "store/store.h"

/*
 * How a lookup finds one key column.  A plan's fdw_private holds a boolean, true for a lookup, and
 * an integer list of these; its fdw_exprs holds their expressions.
 */
typedef enum KeyMatch
{
	MATCH_EQUAL,   /* column = expression */
	MATCH_ANY,	   /* column = ANY (expression); at most one column */
	MATCH_IS_NULL, /* the expression is a placeholder */
} KeyMatch;

extern void fdw_set_plan_routines(FdwRoutine *routine);
extern void fdw_set_scan_routines(FdwRoutine *routine);
extern void fdw_set_modify_routines(FdwRoutine *routine);

extern TupleTableSlot *fdw_store_row(const Store *store, const PackedRow *row,
									 TupleTableSlot *slot);
extern bool fdw_has_changed(const StoreSlot *slot, Snapshot snapshot);

#endif /* STREAM_STATE_FDW_H */
