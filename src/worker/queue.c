/*
 * queue.c
 *		The launcher's queue of jobs.
 *
 * A job waits in a heap until it is due.  It then joins the quick jobs, which run in order of
 * arrival, or the slow ones, of which those with the shortest limit go first.  A hash table finds
 * a job by its key, so nothing that happens to one job costs time for each of the others.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "worker/queue.h"

/* An idle job's limit and batch size are remembered for this long. */
#define FORGET_AFTER (60 * JOB_SECOND)

/* A slow job lets those with shorter limits pass until it has waited this many times its limit. */
#define SLOW_PATIENCE 32

dlist_head queue_quick = DLIST_STATIC_INIT(queue_quick);
int queue_quick_length;

static HTAB *jobs;
static pairingheap *waiting; /* also has the idle jobs */
static pairingheap *slow;

static int
earliest_first(const pairingheap_node *a, const pairingheap_node *b, void *unused)
{
	int64 left = pairingheap_const_container(QueuedJob, heap_node, a)->time;
	int64 right = pairingheap_const_container(QueuedJob, heap_node, b)->time;

	return (left < right) - (left > right);
}

void
queue_create(void)
{
	HASHCTL control = {.keysize = sizeof(JobKey), .entrysize = sizeof(QueuedJob)};

	jobs = hash_create("stream_state jobs", 256, &control, HASH_ELEM | HASH_BLOBS);
	waiting = pairingheap_allocate(earliest_first, NULL);
	slow = pairingheap_allocate(earliest_first, NULL);
}

static void
change_state(QueuedJob *queued, QueueState state, int64 time)
{
	if (queued->state == QUEUE_QUICK)
		dlist_delete(&queued->list_node);
	else if (queued->state != QUEUE_RUNNING)
		pairingheap_remove(queued->state == QUEUE_SLOW ? slow : waiting, &queued->heap_node);

	queue_quick_length += (state == QUEUE_QUICK) - (queued->state == QUEUE_QUICK);
	queued->state = state;
	queued->time = time;

	if (state == QUEUE_QUICK)
		dlist_push_tail(&queue_quick, &queued->list_node);
	else if (state != QUEUE_RUNNING)
		pairingheap_add(state == QUEUE_SLOW ? slow : waiting, &queued->heap_node);
}

static void
schedule(QueuedJob *queued, int64 due)
{
	if (due == JOB_NEVER)
		change_state(queued, QUEUE_IDLE, job_time_after(FORGET_AFTER));
	else
		change_state(queued, QUEUE_WAITING, Max(due, queued->job.not_before));
}

/* Takes a job out of the queue, to be run. */
void
queue_take(QueuedJob *queued)
{
	change_state(queued, QUEUE_RUNNING, 0);
}

/* Returns a job to the queue after a run.  A request that came meanwhile may shorten the wait. */
void
queue_put_back(QueuedJob *queued, int64 wait)
{
	int64 due = job_time_after(wait);

	Assert(queued->state == QUEUE_RUNNING);
	schedule(queued, Min(due, queued->requested));
}

/* Has a job that is due wait until "time", whatever requests come meanwhile. */
void
queue_postpone(QueuedJob *queued, int64 time)
{
	Assert(queued->state == QUEUE_QUICK);
	queued->job.not_before = time;
	schedule(queued, time);
}

/* Sees to it that a job runs at "due" or earlier.  A run finds out for itself what is due later. */
void
queue_request(const JobKey *key, int64 due)
{
	bool found;
	QueuedJob *queued = hash_search(jobs, key, HASH_ENTER, &found);

	if (!found)
		*queued = (QueuedJob){.job.key = *key, .state = QUEUE_RUNNING, .requested = JOB_NEVER};
	queued->requested = Min(queued->requested, due);
	if (!found || queued->state == QUEUE_IDLE ||
		(queued->state == QUEUE_WAITING && due < queued->time))
		schedule(queued, due);
}

static void
forget(QueuedJob *queued)
{
	queue_take(queued);
	hash_search(jobs, &queued->job.key, HASH_REMOVE, NULL);
}

static void
fall_due(QueuedJob *queued, int64 now)
{
	const JobKind *kind = job_kind(queued->job.key.kind);
	int64 wait = kind->check != NULL ? kind->check(&queued->job) : JOB_AT_ONCE;

	queued->requested = JOB_NEVER;
	if (wait > 0)
		schedule(queued, job_time_after(wait));
	else if (queued->job.timeouts > 0)
		change_state(queued, QUEUE_SLOW, now + SLOW_PATIENCE * job_limit(&queued->job));
	else
		change_state(queued, QUEUE_QUICK, now);
}

/* Moves on the jobs whose time has come.  Returns when that is next needed. */
int64
queue_advance(void)
{
	int64 now = clock_monotonic();

	while (!pairingheap_is_empty(waiting))
	{
		QueuedJob *queued = pairingheap_container(QueuedJob, heap_node, pairingheap_first(waiting));

		if (queued->time > now)
			return queued->time;
		if (queued->state == QUEUE_IDLE)
			forget(queued);
		else
			fall_due(queued, now);
	}
	return JOB_NEVER;
}

/* Returns NULL if no slow job needs a worker. */
QueuedJob *
queue_first_slow(void)
{
	if (pairingheap_is_empty(slow))
		return NULL;
	return pairingheap_container(QueuedJob, heap_node, pairingheap_first(slow));
}

/* Forgets the jobs of databases that are gone, but for any that is running. */
void
queue_keep_databases(bool (*exists)(Oid dbid))
{
	HASH_SEQ_STATUS scan;
	QueuedJob *queued;

	hash_seq_init(&scan, jobs);
	while ((queued = hash_seq_search(&scan)) != NULL)
	{
		if (queued->state != QUEUE_RUNNING && !exists(queued->job.key.dbid))
			forget(queued);
	}
}
