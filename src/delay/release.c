/*
 * release.c
 *		A queue's background jobs: moving due values to release_to, and retrying rejected ones.
 *
 * A batch deletes its rows and then inserts them, so that a trigger on release_to finds no value in
 * both places.  If some are rejected, the batch is undone and those are marked, and the next batch
 * takes the others again.  Everything that a queue's owner can influence runs as that owner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "common/run_as.h"
#include "delay/sql.h"
#include "delay/release.h"
#include "objects/restore.h"
#include "worker/batch.h"
#include "worker/worker.h"

/* A value keeps its place in the order until it has had this long, or statement_timeout. */
#define PATIENCE (5 * JOB_SECOND)

/* During a backlog, the search starts over this often, for rows that have committed late. */
#define SEARCH_AGAIN (500 * JOB_MSEC)

typedef struct ReleaseState
{
	DelayItem after;	  /* the next batch follows its due_at and id */
	int64 search_again;	  /* when to forget that */
	TimestampTz retry_at; /* what this pass writes on the rows that are rejected again */
	int accepted;		  /* rows at the head that an undone batch had inserted, or 0 */
} ReleaseState;

typedef int64 (*QueueStep)(Job *job, DelayQueue *queue);

static const JobKind retry_job;

/* The time through which a queue's values are due. */
static TimestampTz
queue_time(DelayQueue *queue)
{
	TimestampTz time = GetCurrentTimestamp();

	if (queue->event_clock)
		delay_read_clock(queue, &time);
	return time;
}

static void
search_from_start(ReleaseState *state)
{
	state->after = (DelayItem){.due_at = DT_NOBEGIN, .id = PG_INT64_MIN};
	state->search_again = job_time_after(SEARCH_AGAIN);
}

/* Tries the items, or takes the only one as rejected if it has had its time. */
static Delivery
try_items(Job *job, DelayQueue *queue, List *items)
{
	static const char *timed_out[] = {"the insert took too long"};
	bool gives_up =
		list_length(items) == 1 && job_kind(job->key.kind) != &retry_job &&
		batch_gives_up(job, StatementTimeout > 0 ? StatementTimeout * JOB_MSEC : PATIENCE);
	Delivery delivery = delay_delivery(queue, items);

	batch_begin(job);
	if (gives_up)
		return (Delivery){.nrows = 1, .ntried = 1, .errors = timed_out};
	delivery_try(&delivery);
	return delivery;
}

/* Should the accepted rows fail again, the table is fickle, and only a smaller batch can pass. */
static void
mark_rejected(ReleaseState *state, DelayQueue *queue, List *items, const Delivery *delivery)
{
	bool leading = true;

	for (int i = 0; i < delivery->ntried; i++)
	{
		const DelayItem *item = list_nth(items, i);

		leading &= delivery->errors[i] != NULL;
		if (delivery->errors[i] != NULL)
			delay_reject(queue, item, state->retry_at, delivery->errors[i]);
		if (leading)
			state->after = *item;
	}
	state->accepted = state->accepted > 0 ? (delivery->ndelivered + 1) / 2 : delivery->ndelivered;
}

/* Moves a batch of new or of rejected rows.  Returns whether more may be due. */
static bool
move_batch(Job *job, DelayQueue *queue, bool rejected)
{
	ReleaseState *state = job_state(job, ReleaseState);
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	int room = batch_size(job);
	Delivery delivery = {0};
	List *items;
	bool whole;

	if (state->accepted > 0)
		room = Min(room, state->accepted);
	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	items = delay_take_batch(queue, &state->after, queue_time(queue), room,
							 rejected ? &state->retry_at : NULL);
	if (rejected && list_length(items) == 1) /* so that the pass goes on after a timeout */
		state->after = *(DelayItem *) linitial(items);
	if (items != NIL)
		delivery = try_items(job, queue, items);
	whole = delivery.ndelivered == delivery.nrows;
	if (whole)
		ReleaseCurrentSubTransaction();
	else
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (whole)
		state->accepted = 0;
	else
		mark_rejected(state, queue, items, &delivery);
	if (items == NIL)
		return false;
	if (whole)
		state->after = *(DelayItem *) llast(items);
	else if (!rejected)
		release_note_rejected(queue, state->retry_at);
	batch_end(job, delivery.ntried, !whole);
	return !whole || list_length(items) == room;
}

/* On event time a value becomes due only by a call, which requests the job itself. */
static int64
release_step(Job *job, DelayQueue *queue)
{
	ReleaseState *state = job_state(job, ReleaseState);
	TimestampTz due_at;
	TimestampTz now;

	if (clock_monotonic() >= state->search_again)
		search_from_start(state);
	state->retry_at = GetCurrentTimestamp() + job_backoff(1);
	if (move_batch(job, queue, false))
		return JOB_AT_ONCE;

	state->search_again = 0;
	worker_begin_limit(job);
	now = queue_time(queue);
	if (!delay_find_first(queue, false, &due_at) || (queue->event_clock && due_at > now))
		return JOB_NEVER;
	return queue->event_clock ? JOB_SOON : Max(clock_elapsed(now, due_at), 1);
}

static int64
retry_step(Job *job, DelayQueue *queue)
{
	ReleaseState *state = job_state(job, ReleaseState);
	TimestampTz due_at;

	if (batch_begin_pass(job))
	{
		search_from_start(state);
		state->retry_at = GetCurrentTimestamp() + job_backoff(job->passes + 1);
	}
	if (move_batch(job, queue, true))
		return JOB_AT_ONCE;
	worker_begin_limit(job);
	return batch_end_pass(job, delay_find_first(queue, true, &due_at));
}

/* Is a locked relation a queue with release_to, whose trigger has not been disabled? */
static bool
is_releasing(Oid relid)
{
	const Trigger *trigger = delay_find_trigger(relid);

	return trigger != NULL && trigger->tgenabled != TRIGGER_DISABLED &&
		   get_attnum(relid, "retry_at") != InvalidAttrNumber;
}

static int64
step_locked_queue(Job *job, QueueStep step)
{
	DelayQueue *queue = delay_queue_open(job->key.relid);
	RunAs saved;
	int64 wait;

	if (!ConditionalLockRelationOid(queue->release_to, RowExclusiveLock) ||
		(queue->event_clock && !ConditionalLockRelationOid(queue->clock, AccessShareLock)))
		return JOB_WHEN_BLOCKED;
	SPI_connect();
	run_as_begin(&saved, queue->owner, InvalidOid);
	worker_begin_limit(job);
	wait = step(job, queue);
	worker_end_limit();
	run_as_end(&saved);
	SPI_finish();
	return wait;
}

/* Until a restore is over, release_to may lack its rows or triggers. */
static int64
step_queue(Job *job, QueueStep step)
{
	Oid relid = job->key.relid;
	int64 wait = JOB_WHEN_BLOCKED;

	worker_begin_transaction();
	if (ConditionalLockRelationOid(relid, RowExclusiveLock))
	{
		if (!is_releasing(relid))
			wait = JOB_NEVER;
		else if (!restore_holds_back(relid, RESTORE_PAUSE))
			wait = step_locked_queue(job, step);
	}

	/* The rows may have come from a restore that has begun since. */
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		restore_holds_back(relid, RESTORE_PAUSE))
	{
		worker_abort_transaction();
		return JOB_WHEN_BLOCKED;
	}
	worker_commit_transaction();
	return wait;
}

static List *
find_queues(void)
{
	return catalog_search(TriggerRelationId, InvalidOid, Anum_pg_trigger_tgname, F_NAMEEQ,
						  CStringGetDatum(DELAY_TRIGGER), Anum_pg_trigger_tgrelid);
}

static int64
run_release(Job *job)
{
	return step_queue(job, release_step);
}

static int64
run_retry(Job *job)
{
	return step_queue(job, retry_step);
}

static const JobKind release_job = {
	.name = "releasing held values", .find = find_queues, .run = run_release, .punctual = true};
static const JobKind retry_job = {
	.name = "retrying rejected values", .find = find_queues, .run = run_retry};

/*
 * Call for a row without a retry_at that this transaction has written to a queue with release_to.
 */
void
release_note_row(const DelayQueue *queue, TimestampTz due_at)
{
	job_request_at_commit(&release_job, queue->relid,
						  queue->event_clock ? JOB_AT_ONCE :
											   clock_elapsed(GetCurrentTimestamp(), due_at));
}

/* Likewise for a row with one. */
void
release_note_rejected(const DelayQueue *queue, TimestampTz retry_at)
{
	int64 wait = clock_elapsed(GetCurrentTimestamp(), retry_at);

	job_request_at_commit(&retry_job, queue->relid, Min(wait, job_backoff(INT_MAX)));
}

/* Call after DDL on a queue, which may have mended or restored it. */
void
release_note_definition(Oid relid)
{
	if (get_attnum(relid, "retry_at") == InvalidAttrNumber)
		return;
	job_request_at_commit(&release_job, relid, JOB_AT_ONCE);
	job_request_at_commit(&retry_job, relid, JOB_AT_ONCE);
}

void
release_init(void)
{
	job_register_kind(&release_job);
	job_register_kind(&retry_job);
}
