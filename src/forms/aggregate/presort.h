/*
 * presort.h
 *		Sparing our aggregates their sort where an index has already put the rows in order.
 */
#ifndef STREAM_STATE_FORMS_AGGREGATE_PRESORT_H
#define STREAM_STATE_FORMS_AGGREGATE_PRESORT_H

#include "nodes/plannodes.h"

extern void presort_plan(PlannedStmt *statement);

#endif /* STREAM_STATE_FORMS_AGGREGATE_PRESORT_H */
