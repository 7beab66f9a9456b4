/*
 * conflict.h
 *		Making a row that ON CONFLICT discards no event.
 */
#ifndef STREAM_STATE_FORMS_LIVE_CONFLICT_H
#define STREAM_STATE_FORMS_LIVE_CONFLICT_H

#include "nodes/execnodes.h"

#include "common/undo.h"

/* A part of a plan whose calls are not simply kept. */
typedef struct Region
{
	UndoScope scope;		/* must be first */
	struct Insert *insert;	/* NULL for a WITH query that has several readers */
	struct Region *untied;	/* for what is computed here once, and serves many rows */
	struct Region *one_row; /* for expressions that serve one row only, as those of VALUES do */
	List *shared; /* the Regions of the WITH queries with several readers that this reads */
} Region;

typedef struct Execution Execution;

extern Execution *conflict_begin_execution(EState *estate);
extern Region *conflict_wrap_insert(Execution *execution, ModifyTableState *node);
extern void conflict_wrap_node(Execution *execution, PlanState *node, Region *region);
extern void conflict_mark_source(Execution *execution, PlanState *node, const Region *rows);
extern void conflict_mark_skippable(Execution *execution, PlanState *node, const Region *rows);
extern void conflict_mark_shared(Execution *execution, PlanState *node, Region *shared);
extern void conflict_wrap_once(Execution *execution, PlanState *node);
extern void conflict_wrap_output(PlanState *node, Region *region);
extern void conflict_wrap_filter(Execution *execution, PlanState *node);

#endif /* STREAM_STATE_FORMS_LIVE_CONFLICT_H */
