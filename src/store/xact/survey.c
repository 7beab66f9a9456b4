/*
 * survey.c
 *		Reading one partition's keys from disk, to tell memory about them.
 *
 * While memory is free, a survey brings the keys into it, which is how a store is warmed after a
 * restart.  For the keys that stay cold it makes a new filter and hint.  And it brings in those
 *that will fall due first, so that a sweep finds them in memory, and the next survey is far off.
 */
#include "postgres.h"

#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "store/disk/runscan.h"
#include "store/memory/cold.h"
#include "store/memory/reclaim.h"
#include "store/xact/due.h"
#include "store/xact/survey.h"

/* The keys that are read ahead may take this part of a partition's share of memory. */
#define AHEAD_FRACTION 8

#define MIN_FILTER_KEYS 512
#define MIN_AHEAD_KEYS 4
#define READ_AHEAD_SPAN (10 * USECS_PER_MINUTE)
#define ADMIT_ATTEMPTS 4

/* A partition is left alone so long, or far longer if its hint stays due with no key that is. */
#define SURVEY_REST (USECS_PER_SEC / 2)
#define FRUITLESS_REST_FACTOR (INT64CONST(10) * TABLE_PARTITIONS)
#define MAX_REST (32 * USECS_PER_SEC)

typedef struct Candidate
{
	PackedRow row;
	Stamp stamp;
} Candidate;

typedef struct Survey
{
	const Store *store;
	KeyTable *table;
	int number;
	uint64 share; /* of memory, for the partition */
	bool warms;
	SweepRule rule;
	int64 tick_offset;
	binaryheap *ahead; /* of the Candidates that fall due first, the last on top; optional */
	MemoryContext scratch;
	SurveyResult result;
} Survey;

static int
compare_candidates(Datum a, Datum b, void *unused)
{
	return timestamptz_cmp_internal(((Candidate *) DatumGetPointer(a))->row.state.updated_at,
									((Candidate *) DatumGetPointer(b))->row.state.updated_at);
}

static void
leave_cold(Survey *survey, TimestampTz updated_at, Tick touched)
{
	survey->result.any_cold = true;
	survey->result.overdue |= keytable_is_due(&survey->rule, updated_at, touched);
	partition_lower_hint(&survey->result.hint, updated_at, touched);
}

static Admission
admit(Survey *survey, const Candidate *candidate, bool due_soon)
{
	MemoryContext previous = MemoryContextSwitchTo(survey->scratch);
	Admission admission = keytable_admit(survey->table, &survey->store->priv->packing,
										 &candidate->row, &candidate->stamp, due_soon);

	MemoryContextSwitchTo(previous);
	MemoryContextReset(survey->scratch);
	return admission;
}

static void
free_candidate(const Survey *survey, Candidate *candidate)
{
	packed_free_row(&survey->store->priv->packing, &candidate->row);
	pfree(candidate);
}

static bool
falls_due_early(Survey *survey, TimestampTz updated_at)
{
	binaryheap *heap = survey->ahead;

	return heap != NULL &&
		   clock_expired(updated_at, survey->rule.ttl - READ_AHEAD_SPAN, survey->rule.now) &&
		   (heap->bh_size < heap->bh_space ||
			updated_at <
				((Candidate *) DatumGetPointer(binaryheap_first(heap)))->row.state.updated_at);
}

static void
add_candidate(Survey *survey, Candidate *candidate)
{
	if (survey->ahead->bh_size == survey->ahead->bh_space)
	{
		Candidate *last = (Candidate *) DatumGetPointer(binaryheap_remove_first(survey->ahead));

		leave_cold(survey, last->row.state.updated_at, last->stamp.now);
		free_candidate(survey, last);
	}
	binaryheap_add(survey->ahead, PointerGetDatum(candidate));
}

static void
visit_record(Survey *survey, const RunScan *scan, Record *record)
{
	const ChangeRow *from = &runscan_block(scan)->row;
	TimestampTz updated_at = record_updated_at(survey->store, record);
	Tick touched = due_touched(survey->table, survey->tick_offset, record->written);
	bool is_early = falls_due_early(survey, updated_at);
	Admission admission = ADMISSION_FULL;
	Candidate *candidate;

	if (survey->result.filter != NULL)
		filter_add(survey->result.filter, record->hash);
	if (!survey->warms && !is_early)
	{
		leave_cold(survey, updated_at, touched);
		return;
	}

	candidate = palloc(sizeof(Candidate));
	candidate->stamp =
		(Stamp){survey->result.epoch, touched, from->xmin, from->address.run.number > 0};
	runscan_read_state(scan, record);
	record_to_row(survey->store, record, &candidate->row);
	if (survey->warms)
		admission = admit(survey, candidate, false);
	survey->warms = admission != ADMISSION_FULL &&
					partition_bytes(&survey->table->partitions[survey->number]) <= survey->share;
	if (admission != ADMITTED && is_early)
	{
		add_candidate(survey, candidate);
		return;
	}
	if (admission != ADMITTED)
		leave_cold(survey, updated_at, touched);
	free_candidate(survey, candidate);
}

static void
admit_candidates(Survey *survey)
{
	while (survey->ahead != NULL && !binaryheap_empty(survey->ahead))
	{
		Candidate *candidate =
			(Candidate *) DatumGetPointer(binaryheap_remove_first(survey->ahead));
		Admission admission;

		for (int attempt = 0; (admission = admit(survey, candidate, true)) == ADMISSION_FULL &&
							  attempt < ADMIT_ATTEMPTS;
			 attempt++)
			reclaim_for_key(survey->table, candidate->row.key.hash, attempt);
		if (admission != ADMITTED)
			leave_cold(survey, candidate->row.state.updated_at, candidate->stamp.now);
	}
}

/* It has room for half as many keys again.  Leaves it NULL if transactions hold all the memory. */
static void
create_filter(Survey *survey, int64 nkeys)
{
	int64 room = nkeys + nkeys / 2 + MIN_FILTER_KEYS;

	while ((survey->result.filter = filter_create(room, survey->share)) == NULL && reclaim_any())
		CHECK_FOR_INTERRUPTS();
}

static void
read_partition(Survey *survey, bool admits)
{
	ColdKeys cold = cold_describe(survey->table, survey->number);
	RunSummary totals;
	Changelog log;
	RunSet *set;
	RunScan *scan;
	Record record;

	changelog_open_latest(&log, survey->store, AccessShareLock);
	set = runs_list_loaded(&log, survey->table, true);
	totals = runs_total(&log, set).summary;
	if (cold_wants_filter(&cold))
		create_filter(survey, Max(totals.keys_added, 0) / TABLE_PARTITIONS);
	if (admits && survey->rule.ttl != SPAN_FOREVER)
	{
		int64 each =
			(int64) sizeof(Entry) * 2 + Max(totals.weight_added, 0) / Max(totals.keys_added, 1);

		survey->ahead =
			binaryheap_allocate((int) (survey->share / AHEAD_FRACTION / each) + MIN_AHEAD_KEYS,
								compare_candidates, NULL);
	}

	scan = runscan_begin(&log, set->runs, set->nruns, keytable_first_hash(survey->number),
						 keytable_first_hash(survey->number + 1), false);
	while (runscan_next(scan, &record))
	{
		if (!record.removed)
			visit_record(survey, scan, &record);
	}
	admit_candidates(survey);
	changelog_close_latest(&log);
}

static void
abandon_filter(int code, Datum survey)
{
	/* The error may have come while the arena was locked. */
	LWLockReleaseAll();
	filter_free(((Survey *) DatumGetPointer(survey))->result.filter);
}

/*
 * Surveys a partition.  It is for the store's survey job, or for a transaction that has the store
 * to itself.  Such a one may have spilled states that are not committed, so it "admits" none.
 */
void
survey_partition(const Store *store, KeyTable *table, int number, bool admits)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state survey", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	uint64 bytes = keytable_measure(table).bytes + (arena_size() - arena_used());
	Survey survey = {store,
					 table,
					 number,
					 bytes / TABLE_PARTITIONS,
					 admits,
					 due_rule(table, store->ttl),
					 due_tick_offset()};
	SurveyResult *result = &survey.result;
	int64 start = clock_monotonic();

	survey.scratch = AllocSetContextCreate(context, "stream_state key", ALLOCSET_SMALL_SIZES);
	cold_begin_survey(table, number, result);
	PG_ENSURE_ERROR_CLEANUP(abandon_filter, PointerGetDatum(&survey));
	{
		read_partition(&survey, admits);
	}
	PG_END_ENSURE_ERROR_CLEANUP(abandon_filter, PointerGetDatum(&survey));

	result->rest = SURVEY_REST;
	if (!result->overdue && due_wait(table, &survey.rule, result->hint) == 0)
		result->rest += Min((clock_monotonic() - start) * FRUITLESS_REST_FACTOR, MAX_REST);
	cold_end_survey(table, number, result);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/*
 * How long until a partition needs a survey.  An entry that another store evicts tells nobody, so
 * this also allows for those in memory.
 */
int64
survey_wait(KeyTable *table, const SweepRule *rule, int number)
{
	ColdKeys cold = cold_describe(table, number);
	int64 in_memory = due_wait(table, rule, keytable_hint(table, number));
	int64 wait = cold_wants_filter(&cold) ? 0 : due_wait(table, rule, cold.hint);

	if (cold.overdue)
		return SURVEY_REST;
	wait = Max(wait, cold.survey_after - clock_monotonic());
	return Min(wait, Max(in_memory, SURVEY_REST));
}
