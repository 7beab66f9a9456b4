/*
 * expiring.c
 *		The jobs that end a store's states when they are due, and retry those that were rejected.
 */
#include "postgres.h"

#include "storage/lmgr.h"

#include "store/jobs/expiring.h"
#include "store/jobs/warming.h"
#include "store/memory/cold.h"
#include "store/memory/notify.h"
#include "store/memory/prepared.h"
#include "store/xact/deliver.h"
#include "store/xact/due.h"
#include "store/xact/sweep.h"
#include "worker/batch.h"

/* A state's key is held while it is delivered, so a slow one is soon left to the retry job. */
#define EXPIRY_PATIENCE JOB_SECOND

/* Nobody can see an expiry that is not delivered, so such sweeps can be further apart. */
#define UNDELIVERED_REST JOB_SECOND

typedef struct ExpiryState
{
	int partition;	  /* where the next batch starts in memory */
	uint64 cold_hash; /* and among the cold keys */

	/* The last GraceSchedule, with times in place of its waits. */
	TimestampTz marked_event;
	int64 mark_at;
	int64 graced_at;
} ExpiryState;

typedef struct RetryState
{
	int64 next;		 /* the sequence from which this pass goes on */
	uint64 rejected; /* the table's count when the pass began */
	int64 next_pass;
} RetryState;

/* How long until the time marks of a store need attention. */
static int64
grace_wait(const ExpiryState *state, KeyTable *table, int64 ttl)
{
	int64 time = state->graced_at;

	if (!table->event_clock || ttl == SPAN_FOREVER)
		return JOB_NEVER;
	if (keytable_latest_event(table) > state->marked_event)
		time = Min(time, state->mark_at);
	return time == JOB_NEVER ? JOB_NEVER : time - clock_monotonic();
}

/* Nothing announces the end of a prepared transaction, which may leave states that are due. */
static int64
expiry_check(Job *job, const Registered *entry)
{
	int64 until_grace;
	int64 wait;

	if (!entry->described || prepared_any_finished(entry->table))
		return JOB_AT_ONCE;
	until_grace = grace_wait(job_state(job, ExpiryState), entry->table, entry->ttl);
	wait = sweep_wait(entry->table, entry->ttl);
	wait = Min(wait, until_grace);
	return prepared_any(entry->table) ? Min(wait, JOB_WHEN_BLOCKED) : wait;
}

static void
advance_grace(ExpiryState *state, const Store *store, KeyTable *table)
{
	GraceSchedule schedule = due_advance_grace(store, table);

	state->marked_event = schedule.marked_event;
	state->mark_at = job_time_after(schedule.until_mark);
	state->graced_at = job_time_after(schedule.until_graced);
	notify_table(table);
}

/* Goes on with the next partition that has overdue cold keys.  Returns false if there is none. */
static bool
sweep_overdue(ExpiryState *state, Store *store, KeyTable *table, Sweep *sweep, int room, int *count)
{
	for (int n = 0; n < TABLE_PARTITIONS; n++)
	{
		uint64 hash = state->cold_hash % (UINT64CONST(1) << 32);
		int number = keytable_partition_number((uint32) hash);

		if (!cold_describe(table, number).overdue)
		{
			state->cold_hash = keytable_first_hash(number + 1);
			continue;
		}
		*count += sweep_cold_batch(store, sweep, &hash, room);
		state->cold_hash = hash;
		if (hash == keytable_first_hash(number + 1))
			cold_end_overdue(table, number);
		return true;
	}
	return false;
}

static int64
sweep_step(Job *job, Store *store, KeyTable *table)
{
	ExpiryState *state = job_state(job, ExpiryState);
	bool delivers = OidIsValid(store->expired_to);
	Sweep sweep = {due_rule(table, store->ttl), state->partition};
	int room = BATCH_MAX_ROWS;
	int count;
	bool more;

	if (delivers)
	{
		if (!ConditionalLockRelationOid(store->expired_to, RowExclusiveLock))
			return JOB_WHEN_BLOCKED;
		sweep.sets_aside = batch_gives_up(job, EXPIRY_PATIENCE);
		room = batch_size(job);
		batch_begin(job);
	}
	count = sweep_batch(store, &sweep, room);
	more = count == room || sweep_overdue(state, store, table, &sweep, room - count, &count);
	if (delivers)
		batch_end(job, count, false);
	else if (count > 0 && !more)
		job->not_before = job_time_after(UNDELIVERED_REST);

	state->partition = sweep.partition;
	return more ? JOB_AT_ONCE : JOB_SOON;
}

/* Marks are kept in a step of their own, so that a delivery that fails does not undo them. */
static int64
expiry_step(Job *job, Store *store, KeyTable *table)
{
	ExpiryState *state = job_state(job, ExpiryState);

	if (table == NULL)
	{
		job_request(&warming_load_job.kind, store->relid, JOB_AT_ONCE);
		return JOB_NEVER;
	}
	if (registry_describe(store->relid, store->ttl, OidIsValid(store->expired_to)))
		state->graced_at = 0;
	prepared_resolve(table);
	if (grace_wait(state, table, store->ttl) <= 0)
	{
		advance_grace(state, store, table);
		if (store->grace > 0)
			return JOB_AT_ONCE;
	}
	return sweep_step(job, store, table);
}

/* A store that was dropped has its entry in the registry still to be freed. */
static List *
find_stores(void)
{
	return list_concat(definition_list_stores(), registry_list_stores());
}

const StoreJobKind expiring_job = {
	{"expiring states", find_stores, step_check, step_run}, expiry_check, JOB_AT_ONCE, expiry_step};

/* States that have been rejected since the last pass began are tried at once. */
static int64
retry_check(Job *job, const Registered *entry)
{
	const RetryState *state = job_state(job, RetryState);
	uint64 rejected = pg_atomic_read_u64(&entry->table->rejected);

	if (!entry->delivers || rejected == pg_atomic_read_u64(&entry->table->retried))
		return JOB_NEVER;
	return rejected != state->rejected ? JOB_AT_ONCE : state->next_pass - clock_monotonic();
}

static int64
retry_step(Job *job, Store *store, KeyTable *table)
{
	RetryState *state = job_state(job, RetryState);
	bool remain;
	int64 wait;

	if (table == NULL || !OidIsValid(store->expired_to))
		return JOB_NEVER;
	if (!ConditionalLockRelationOid(store->expired_to, RowExclusiveLock) ||
		!definition_try_lock(store, STORE_LOCK_RETRY))
		return JOB_WHEN_BLOCKED;
	if (batch_begin_pass(job))
		*state = (RetryState){.rejected = pg_atomic_read_u64(&table->rejected)};
	if (deliver_retry_batch(store, job, &state->next))
		return JOB_AT_ONCE;

	remain = deliver_any_rejected(store);
	if (!remain)
		pg_atomic_write_u64(&table->retried, state->rejected);
	wait = batch_end_pass(job, remain);
	state->next_pass = job_time_after(remain ? wait : 0);
	return JOB_SOON;
}

const StoreJobKind expiring_retry_job = {
	{"retrying rejected states", registry_list_stores, step_check, step_run},
	retry_check,
	JOB_NEVER,
	retry_step};
