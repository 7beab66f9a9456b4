/*
 * discard.h
 *		Telling whether ON CONFLICT has discarded an INSERT's last row.
 */
#ifndef STREAM_STATE_DISCARD_H
#define STREAM_STATE_DISCARD_H

#include "nodes/execnodes.h"

typedef enum RowFate
{
	ROW_KEPT, /* inserted, updated, or dropped by a trigger */
	ROW_DISCARDED,
	ROW_UNKNOWN /* a foreign table may have discarded it */
} RowFate;

/* An INSERT ... ON CONFLICT, and its counts of rows when they were last read. */
typedef struct Discards
{
	ModifyTableState *node;
	bool sets_nothing; /* is it a DO UPDATE that cannot change the row? */
	double conflicts;
	double filtered;
	uint64 processed;
} Discards;

extern void discard_begin(Discards *discards, ModifyTableState *node);
extern RowFate discard_fate(const Discards *discards, bool was_returned);
extern ResultRelInfo *discard_updating_table(const Discards *discards);
extern bool discard_row_was_changed(const ResultRelInfo *table);

/* Call when the INSERT has fetched a row. */
static inline void
discard_next_row(Discards *discards)
{
	const PlanState *node = &discards->node->ps;

	discards->conflicts = node->instrument->ntuples2;
	discards->filtered = node->instrument->nfiltered1;
	discards->processed = node->state->es_processed;
}

#endif /* STREAM_STATE_DISCARD_H */
