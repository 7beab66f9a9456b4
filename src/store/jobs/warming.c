/*
 * warming.c
 *		The jobs that bring a store into memory: converting and loading it, and surveys.
 */
#include "postgres.h"

#include "store/disk/changelog.h"
#include "store/disk/convert.h"
#include "store/jobs/warming.h"
#include "store/memory/cold.h"
#include "store/memory/notify.h"
#include "store/xact/due.h"
#include "store/xact/load.h"
#include "store/xact/survey.h"

/* A step surveys partitions for about this long. */
#define SURVEY_TIME (20 * JOB_MSEC)

/* Once a store has been warmed, its surveys rest this many times as long as they run. */
#define SURVEY_REST_FACTOR 3

typedef struct LoadState
{
	bool has_converted;
} LoadState;

typedef struct SurveyState
{
	int partition; /* the next to look at */
} SurveyState;

/* A conversion commits before the load.  An empty store is left for its first writer to load. */
static int64
load_step(Job *job, Store *store, KeyTable *table)
{
	LoadState *state = job_state(job, LoadState);

	if (table != NULL)
		return JOB_NEVER;
	if (convert_is_needed(store))
	{
		if (!definition_try_lock(store, STORE_LOCK_CONVERT))
			return JOB_WHEN_BLOCKED;
		convert_changelog(store, true);
		state->has_converted = true;
		return JOB_AT_ONCE;
	}
	if (load_find_table(store) == NULL && changelog_size(store) == 0)
		return JOB_NEVER;
	table = load_table(store);
	if (state->has_converted)
		pg_atomic_fetch_add_u64(&table->dead_bytes, changelog_size(store));
	state->has_converted = false;
	notify_table(table);
	return JOB_NEVER;
}

const StoreJobKind warming_load_job = {
	{.name = "loading a store", .run = step_run, .housekeeping = true}, .step = load_step};

static int64
survey_check(Job *job, const Registered *entry)
{
	SweepRule rule = due_rule(entry->table, entry->ttl);
	int64 wait = entry->described ? JOB_NEVER : JOB_SOON;

	for (int number = 0; entry->described && wait > 0 && number < TABLE_PARTITIONS; number++)
	{
		int64 here = survey_wait(entry->table, &rule, number);

		wait = Min(wait, here);
	}
	return wait;
}

static int64
survey_step(Job *job, Store *store, KeyTable *table)
{
	SurveyState *state = job_state(job, SurveyState);
	int64 start = clock_monotonic();
	bool warms = false;

	for (int n = 0;
		 table != NULL && n < TABLE_PARTITIONS && clock_monotonic() < start + SURVEY_TIME; n++)
	{
		SweepRule rule = due_rule(table, store->ttl);
		int number = state->partition;

		state->partition = (number + 1) % TABLE_PARTITIONS;
		if (survey_wait(table, &rule, number) > 0)
			continue;
		warms |= cold_describe(table, number).filter == NULL;
		survey_partition(store, table, number, true);
		notify_table(table);
	}
	if (!warms)
		job->not_before = job_time_after(SURVEY_REST_FACTOR * (clock_monotonic() - start));
	return JOB_AT_ONCE;
}

const StoreJobKind warming_survey_job = {
	{"surveying a store", registry_list_stores, step_check, step_run, .housekeeping = true},
	survey_check,
	JOB_NEVER,
	survey_step};
