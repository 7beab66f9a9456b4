/*
 * warming.h
 *		The jobs that bring a store into memory: converting and loading it, and surveys.
 */
#ifndef STREAM_STATE_WARMING_H
#define STREAM_STATE_WARMING_H

#include "store/jobs/step.h"

extern const StoreJobKind warming_load_job;
extern const StoreJobKind warming_survey_job;

#endif /* STREAM_STATE_WARMING_H */
