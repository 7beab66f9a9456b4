/*
 * materialize.h
 *		Creating and refreshing a target.
 */
#ifndef STREAM_STATE_VIEWS_DDL_MATERIALIZE_H
#define STREAM_STATE_VIEWS_DDL_MATERIALIZE_H

#include "views/plan/analyze.h"

extern List *materialize_lock_sources(const Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_DDL_MATERIALIZE_H */
