/*
 * cold.c
 *		What memory knows about the keys that it does not have.
 *
 * A partition keeps a filter of its cold keys, and a hint of when the first falls due.  Evictions
 * only ever make these less precise.  A survey reads the partition's keys from disk, and replaces
 * them.  Writers go on meanwhile, so it has to allow for the entries that go while it runs.
 */
#include "postgres.h"

#include "store/memory/cold.h"

/* A copy, whose filter must not be followed. */
ColdKeys
cold_describe(KeyTable *table, int number)
{
	Partition *partition = &table->partitions[number];
	ColdKeys cold;

	LWLockAcquire(&partition->lock, LW_SHARED);
	cold = partition->cold;
	cold.filter_is_outgrown =
		cold.filter != NULL && filter_is_outgrown(cold.filter, partition_bytes(partition));
	LWLockRelease(&partition->lock);
	return cold;
}

/* Takes a copy from cold_describe. */
bool
cold_wants_filter(const ColdKeys *cold)
{
	return cold->any && (cold->filter == NULL || cold->filter_is_outgrown);
}

static void
replace_filter(Partition *partition, Filter *filter)
{
	Assert(LWLockHeldByMeInMode(&partition->lock, LW_EXCLUSIVE));
	filter_free(partition->cold.filter);
	partition->cold.filter = filter;
	partition->cold.filter_bytes = filter_bytes(filter);
}

/* Returns false if it had none. */
bool
cold_drop_filter(Partition *partition)
{
	bool any = partition->cold.filter != NULL;

	replace_filter(partition, NULL);
	return any;
}

/* From now on any key may be cold, and may have changed on disk at any time.  Cannot fail. */
void
cold_forget(KeyTable *table)
{
	uint64 last_xid = U64FromFullTransactionId(ReadNextFullTransactionId()) - 1;

	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		Partition *partition = &table->partitions[number];

		LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
		replace_filter(partition, NULL);
		partition->cold.any = true;
		partition->cold.hint = UNKNOWN_HINT;
		partition->cold.gone_xid = last_xid;
		LWLockRelease(&partition->lock);
	}
}

/* Call before taking the survey's snapshot.  A partition has one survey at a time. */
void
cold_begin_survey(KeyTable *table, int number, SurveyResult *result)
{
	Partition *partition = &table->partitions[number];

	*result = (SurveyResult){.epoch = keytable_advance_epoch(table), .hint = EMPTY_HINT};
	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	partition->cold.evicted = EMPTY_HINT;
	result->evictions = partition->cold.evictions;
	LWLockRelease(&partition->lock);
}

/*
 * Takes over the result's filter.  That is of no use if a key may have been written and evicted
 * since the survey's snapshot, because it could lack that key.  Cannot fail.
 */
void
cold_end_survey(KeyTable *table, int number, SurveyResult *result)
{
	Partition *partition = &table->partitions[number];
	ColdKeys *cold = &partition->cold;

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	cold->any = result->any_cold || cold->evictions != result->evictions;
	if (!cold->any)
		replace_filter(partition, NULL);
	else if (result->filter != NULL && cold->gone_epoch < result->epoch)
	{
		replace_filter(partition, result->filter);
		result->filter = NULL;
	}
	cold->hint = result->hint;
	partition_lower_hint(&cold->hint, cold->evicted.updated_at, cold->evicted.touched);
	cold->overdue = result->overdue;
	cold->survey_after = clock_monotonic() + result->rest;
	LWLockRelease(&partition->lock);

	filter_free(result->filter);
	result->filter = NULL;
}

/* Call when a sweep has been through all of a partition's cold keys. */
void
cold_end_overdue(KeyTable *table, int number)
{
	Partition *partition = &table->partitions[number];

	LWLockAcquire(&partition->lock, LW_EXCLUSIVE);
	partition->cold.overdue = false;
	LWLockRelease(&partition->lock);
}
