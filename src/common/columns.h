/*
 * columns.h
 *		Describing the columns of a store or a log, and comparing and copying those of rows.
 */
#ifndef STREAM_STATE_COMMON_COLUMNS_H
#define STREAM_STATE_COMMON_COLUMNS_H

#include "executor/tuptable.h"
#include "nodes/pg_list.h"

extern List *columns_add(List *columns, const char *prefix, Oid type, Oid collation);
extern bool columns_are_identical(const TupleTableSlot *a, const TupleTableSlot *b, int column);
extern bool columns_all_identical(const TupleTableSlot *a, const TupleTableSlot *b, int count);
extern void columns_copy(TupleTableSlot *to, const TupleTableSlot *from, int count);

#endif /* STREAM_STATE_COMMON_COLUMNS_H */
