/*
 * survey.h
 *		Reading one partition's keys from disk, to tell memory about them.
 */
#ifndef STREAM_STATE_SURVEY_H
#define STREAM_STATE_SURVEY_H

#include "store/memory/keytable.h"
#include "store/store.h"

extern void survey_partition(const Store *store, KeyTable *table, int number, bool admits);
extern int64 survey_wait(KeyTable *table, const SweepRule *rule, int number);

#endif /* STREAM_STATE_SURVEY_H */
