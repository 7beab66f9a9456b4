/*
 * layout.h
 *		Creating a target and its parts.
 */
#ifndef STREAM_STATE_VIEWS_DDL_LAYOUT_H
#define STREAM_STATE_VIEWS_DDL_LAYOUT_H

#include "views/upkeep/target.h"

extern Oid layout_create(List *steps, const RangeVar *name, bool deferred);
extern char *layout_missing_index(const Analysis *analysis, const Pipeline *pipeline, Oid target);
extern Target *layout_renew(Target *target);

#endif /* STREAM_STATE_VIEWS_DDL_LAYOUT_H */
