/*
 * report.h
 *		Showing each target's upkeep in EXPLAIN ANALYZE.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_REPORT_H
#define STREAM_STATE_VIEWS_UPKEEP_REPORT_H

#include "executor/execdesc.h"
#include "portability/instr_time.h"

#include "views/upkeep/stats.h"

/* The upkeep that one statement has caused.  Its fields are private. */
typedef struct Report
{
	QueryDesc *query;
	List *entries;
	struct Report *outer;
} Report;

extern void report_begin(Report *report, QueryDesc *query);
extern void report_end(const Report *report);
extern void report_publish(const Report *report);
extern void report_batch(Oid target, Work work, instr_time started);

#endif /* STREAM_STATE_VIEWS_UPKEEP_REPORT_H */
