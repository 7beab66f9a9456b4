/*
 * worker.c
 *		The background worker's chore: moving due values to release_to.
 *
 * Values move in batches, each a transaction with a time limit.  Batches start from one row and
 * grow, so that a slow release_to gets small ones.  Where it rejects a row or takes too long, the
 * batch rolls back, the row is marked for a retry, and batches start small again.  Rejected rows
 * are retried only after all others, and each queue has a limited turn, so neither holds up the
 * rest. Everything that a queue's owner can influence runs as that owner.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "common/run_as.h"
#include "delay/delay.h"
#include "store/store.h"
#include "store/task.h"

#define NO_ROW PG_INT64_MIN
#define MAX_BATCH 1000
#define BATCH_GROWTH 4
#define LOCK_WAIT "100ms"
#define TURN_MS 500			/* after which a queue gives way to the next */
#define PAUSE_MS 100		/* at least, between looks at a queue that has no backlog */
#define POLL_MS 1000		/* between looks for a change that nothing announces */
#define RETRY_MS 5000		/* after an error */
#define LIMIT_MS 5000		/* for a transaction, unless statement_timeout is set */
#define SLOW_RETRY_MS 60000 /* for a row that ran into the limit */

/* A queue's turn. */
typedef struct Turn
{
	Oid relid;
	char *name;
	bool rejected;	 /* retrying rejected rows, rather than trying new ones? */
	DelayItem after; /* where the next batch starts */
	int limit;
	bool exhausted;	   /* did the last batch find fewer rows than its limit? */
	DelayItem current; /* the row being delivered; its id is NO_ROW before the first */
	ErrorData *error;
	TimestampTz next; /* when the queue needs another turn */
} Turn;

typedef void (*Work)(Turn *turn, DelayQueue *queue);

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
deliver_batch(Turn *turn, DelayQueue *queue)
{
	List *items =
		delay_take_batch(queue, &turn->after, queue_time(queue), turn->limit, turn->rejected);

	/* A deferred constraint must fail while the row can still be told. */
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	delay_deliver(queue, items, &turn->current);
	turn->exhausted = list_length(items) < turn->limit;
}

static void
mark_rejected(Turn *turn, DelayQueue *queue)
{
	bool slow = turn->error->sqlerrcode == ERRCODE_QUERY_CANCELED;

	ereport(LOG, (errmsg("release_to rejected value " INT64_FORMAT " of delay queue \"%s\": %s",
						 turn->current.id, queue->name, turn->error->message),
				  errdetail("The value is kept, and will be retried.")));
	delay_reject(queue, &turn->current, task_from_now(slow ? SLOW_RETRY_MS : RETRY_MS),
				 turn->error->message);
}

/* On event time a value becomes due only by a call, which wakes the worker itself. */
static void
plan_next_turn(Turn *turn, DelayQueue *queue)
{
	TimestampTz now = queue_time(queue);
	TimestampTz due_at;
	TimestampTz retry_at;

	delay_find_next(queue, now, &due_at, &retry_at);
	if (queue->event_clock)
		due_at = due_at <= now ? DT_NOBEGIN : DT_NOEND;
	turn->next = Max(Min(due_at, retry_at), task_from_now(PAUSE_MS));
}

/* Until a restore is over, release_to may lack its rows or triggers.  Wait as for a lock. */
static void
yield_to_restore(Turn *turn)
{
	if (!store_restore_in_progress(STORE_RESTORE_QUIET_SECONDS))
		return;
	turn->current.id = NO_ROW;
	ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("a restore is in progress")));
}

static void
work_as_owner(Turn *turn, Work work)
{
	DelayQueue *queue;
	RunAs saved;

	task_set_local("lock_timeout", LOCK_WAIT);
	if (work != deliver_batch)
		task_set_local("synchronous_commit", "off");
	enable_timeout_after(STATEMENT_TIMEOUT, StatementTimeout > 0 ? StatementTimeout : LIMIT_MS);
	PushActiveSnapshot(GetTransactionSnapshot());

	if (work == deliver_batch)
		yield_to_restore(turn);
	queue = delay_queue_open(turn->relid);

	SPI_connect();
	run_as_begin(&saved, queue->owner, InvalidOid);
	work(turn, queue);
	run_as_end(&saved);
	SPI_finish();

	/* The rows may have come from a restore that began since. */
	if (work == deliver_batch && turn->current.id != NO_ROW)
		yield_to_restore(turn);
	PopActiveSnapshot();
	disable_timeout(STATEMENT_TIMEOUT, true);
	CHECK_FOR_INTERRUPTS();
}

/* Logs an error that is not about a row, and puts the queue's next turn off. */
static void
give_up(Turn *turn)
{
	const ErrorData *error = turn->error;
	bool locked = error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE;

	if (!locked)
		ereport(LOG, (errmsg("could not release values of delay queue \"%s\": %s", turn->name,
							 error->message),
					  error->detail ? errdetail_internal("%s", error->detail) : 0));
	turn->next = task_from_now(locked ? POLL_MS : RETRY_MS);
}

/*
 * Runs "work" in a transaction of its own.  On an error, returns false with turn->error set, in
 * the caller's memory context.  Unless that is about turn->current, turn->next is set too.
 */
static bool
attempt(Turn *turn, Work work)
{
	MemoryContext context = CurrentMemoryContext;
	volatile bool failed = false;

	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PG_TRY();
	{
		work_as_owner(turn, work);
		CommitTransactionCommand();
	}
	PG_CATCH();
	{
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		MemoryContextSwitchTo(context);
		turn->error = CopyErrorData();
		FlushErrorState();
		AbortOutOfAnyTransaction();
		RESUME_INTERRUPTS();
		failed = true;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);

	if (failed && (work != deliver_batch || turn->current.id == NO_ROW))
		give_up(turn);
	return !failed;
}

/* Delivers new or rejected rows.  Returns false, with turn->next set, if some may be left. */
static bool
drain(Turn *turn, bool rejected)
{
	TimestampTz deadline = task_from_now(TURN_MS);

	turn->rejected = rejected;
	turn->after = (DelayItem){.due_at = DT_NOBEGIN, .id = NO_ROW};
	turn->limit = 1;
	turn->exhausted = false;
	while (!turn->exhausted)
	{
		if (GetCurrentTimestamp() > deadline)
		{
			turn->next = GetCurrentTimestamp();
			return false;
		}
		turn->current.id = NO_ROW;
		if (attempt(turn, deliver_batch))
		{
			turn->after = turn->current;
			turn->limit = Min(turn->limit * BATCH_GROWTH, MAX_BATCH);
		}
		else if (turn->current.id == NO_ROW || !attempt(turn, mark_rejected))
			return false;
		else
			turn->limit = 1;
	}
	return true;
}

/* Returns when the queue needs another turn. */
static TimestampTz
take_turn(Turn *turn)
{
	if (drain(turn, false) && drain(turn, true))
		attempt(turn, plan_next_turn);
	return turn->next;
}

/* A Turn for each queue that has a release_to, unless its trigger is disabled. */
static List *
list_queues(void)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	List *queues = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum(DELAY_TRIGGER));
	scan = systable_beginscan(triggers, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);

		if (trigger->tgenabled != TRIGGER_DISABLED &&
			get_attnum(trigger->tgrelid, "retry_at") != InvalidAttrNumber)
		{
			Turn *turn = palloc0(sizeof(Turn));

			turn->relid = trigger->tgrelid;
			turn->name = get_rel_name(turn->relid);
			if (turn->name != NULL)
				queues = lappend(queues, turn);
		}
	}
	systable_endscan(scan);
	table_close(triggers, AccessShareLock);
	return queues;
}

TimestampTz
delay_chore(void)
{
	MemoryContext context = CurrentMemoryContext;
	TimestampTz next = DT_NOEND;
	List *queues;
	ListCell *cell;

	task_begin_transaction();
	MemoryContextSwitchTo(context);
	if (store_has_prepared_transactions())
		next = task_from_now(POLL_MS);
	queues = list_queues();
	task_commit_transaction();
	MemoryContextSwitchTo(context);

	foreach(cell, queues)
	{
		TimestampTz wanted = take_turn(lfirst(cell));

		next = Min(next, wanted);
	}
	return next;
}
