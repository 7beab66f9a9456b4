/*
 * batch.c
 *		Pacing the jobs that deliver rows.
 *
 * Each run of such a job delivers one batch, in one transaction, under the job's time limit.
 * Batches start from one row and grow until they take about BATCH_TIME, so that a slow table keeps
 * neither a worker nor the rows' locks for long.  After a timeout they start from one row again.
 *
 * Rejected rows have a job of their own, which goes through them all in a pass of many batches, and
 * then backs off.
 */
#include "postgres.h"

#include "commands/trigger.h"

#include "worker/batch.h"
#include "worker/delivery.h"
#include "worker/worker.h"

#define BATCH_TIME (100 * JOB_MSEC)
#define BATCH_GROWTH 4
#define LOCK_WAIT "100ms"

/* New rejections bring a pass forward, but it rests this many times as long as the last wasted. */
#define REST_FACTOR 10

/* The batch that is running. */
static int allowed_rows;
static int64 began_at;

/* A clock that stops while inserts wait for locks in vain, since smaller batches would not help. */
static int64
working_time(void)
{
	return clock_monotonic() - delivery_time_blocked;
}

/* How many rows the next batch may have. */
int
batch_size(const Job *job)
{
	int64 rows = Min(BATCH_TIME, job->share / 3) / Max(job->row_time, 1);

	return (int) Max(Min(rows, Min(job->last_rows * BATCH_GROWTH, BATCH_MAX_ROWS)), 1);
}

/*
 * Starts a batch in the current transaction, or subtransaction.  Constraints become immediate, so
 * that a row is rejected while it can still be told from the others.  The limit doubles only once
 * in a pass, however many of its rows time out.
 */
void
batch_begin(Job *job)
{
	allowed_rows = batch_size(job);
	job->last_rows = 0;
	if (job->max_timeouts > 0)
		job->timeouts = Min(job->timeouts, job->max_timeouts);

	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	worker_set_local("lock_timeout", LOCK_WAIT);
	worker_begin_limit(job);
	began_at = working_time();
}

void
batch_end(Job *job, int nrows, bool any_rejected)
{
	int64 elapsed = working_time() - began_at;

	worker_end_limit();
	job->last_rows = Max(nrows, (allowed_rows + BATCH_GROWTH - 1) / BATCH_GROWTH);
	if (nrows > 0)
		job->row_time = elapsed / nrows;
	if (any_rejected)
		job->wasted += elapsed;

	/* A pass keeps its limit, because a later row may be the one that needs it. */
	while (job->max_timeouts == 0 && job->timeouts > 0 && nrows > 0 &&
		   elapsed <= job_limit_after(job, job->timeouts - 1) / 2)
		job->timeouts--;
}

/*
 * Has the job's next row timed out, alone, under a limit of "patience" or more?  It is then to
 * count as rejected without another try, so that the rows behind it can go on.
 */
bool
batch_gives_up(Job *job, int64 patience)
{
	if (job->timeouts < 2 || job_limit_after(job, job->timeouts - 1) < patience)
		return false;
	job->timeouts = 0;
	return true;
}

/* Call before each batch of rejected rows.  Returns whether it starts a pass. */
bool
batch_begin_pass(Job *job)
{
	if (job->max_timeouts > 0)
		return false;
	job->max_timeouts = job->timeouts + 1;
	job->wasted = 0;
	return true;
}

/* Returns how long the next pass can wait. */
int64
batch_end_pass(Job *job, bool rows_remain)
{
	job->max_timeouts = 0;
	job->passes = rows_remain ? job->passes + 1 : 0;
	job->not_before = job_time_after(Min(REST_FACTOR * job->wasted, job_backoff(INT_MAX)));
	return rows_remain ? job_backoff(job->passes) : JOB_NEVER;
}
