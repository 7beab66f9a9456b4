/*
 * cold.h
 *		What memory knows about the keys that it does not have.
 */
#ifndef STREAM_STATE_COLD_H
#define STREAM_STATE_COLD_H

#include "store/memory/keytable.h"

/* What a survey has found on disk.  The first two fields are set by cold_begin_survey. */
typedef struct SurveyResult
{
	Epoch epoch;
	uint64 evictions;
	Filter *filter; /* of all the partition's keys, if one was made */
	SweepHint hint; /* of those that it left cold */
	bool any_cold;
	bool overdue;
	int64 rest; /* before the next survey */
} SurveyResult;

extern ColdKeys cold_describe(KeyTable *table, int number);
extern bool cold_wants_filter(const ColdKeys *cold);
extern bool cold_drop_filter(Partition *partition);
extern void cold_forget(KeyTable *table);
extern void cold_begin_survey(KeyTable *table, int number, SurveyResult *result);
extern void cold_end_survey(KeyTable *table, int number, SurveyResult *result);
extern void cold_end_overdue(KeyTable *table, int number);

#endif /* STREAM_STATE_COLD_H */
