/*
 * pool.c
 *		The launcher's workers: starting and ending them, and giving them jobs.
 *
 * A process can serve only the database that it has connected to.  So a job goes to an idle worker
 * of its own database if there is one, or else to a new process, for which an idle worker of
 * another database leaves if need be.  README gives the reasons for the rules of fairness.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "storage/ipc.h"

#include "worker/pace.h"
#include "worker/pool.h"
#include "worker/queue.h"
#include "worker/shared.h"

#define LINGER (5 * JOB_SECOND)			/* an idle worker stays this long */
#define WAIT_FOR_OWN (250 * JOB_MSEC)	/* for a busy worker, before starting or ending another */
#define OWN_JOBS_FIRST (50 * JOB_MSEC)	/* a new worker may take jobs out of order for this long */
#define ROUND JOB_FIRST_LIMIT			/* the limits of all waiting quick jobs add up to this, */
#define MIN_SHARE (40 * JOB_MSEC)		/* but none is shorter than this */
#define PREEMPT_AFTER (500 * JOB_MSEC)	/* a slow job runs at least this long */
#define SHORTAGE_LASTS (2 * JOB_SECOND) /* after the server has refused a process */

/* How long a job may keep its worker; see README. */
typedef enum JobClass
{
	JOB_QUICK,
	JOB_HOUSEKEEPING,
	JOB_SLOW
} JobClass;

/* What the launcher knows of a slot. */
typedef struct Worker
{
	WorkerSlot *slot;
	BackgroundWorkerHandle *handle; /* NULL if it has no process */
	bool leaving;					/* has the process been told to exit? */
	bool terminated;				/* in the middle of a job? */
	bool overdue;					/* for ignoring a time limit? */
	int64 first_done_at;			/* 0 until the process has finished a job */

	QueuedJob *job; /* NULL if it is idle */
	bool job_begun; /* false while the job waits for the process to be replaced */
	int64 since;	/* when it became busy or idle */
} Worker;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares its argument */
#define foreach_worker(worker)                                                                     \
	for (Worker *worker = workers; worker < workers + max_workers; worker++)
/* NOLINTEND(bugprone-macro-parentheses) */

static Worker *workers;

/* How many workers there can be.  That is fewer than max_workers if the server has run short. */
static int capacity;
static int64 shortage_ends;

BackgroundWorker
pool_describe_process(const char *name, const char *function)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "stream_state",
	};

	strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
	strlcpy(process.bgw_name, name, sizeof(process.bgw_name));
	strlcpy(process.bgw_type, name, sizeof(process.bgw_type));
	return process;
}

/* Would the launcher have to wait for a lock? */
bool
pool_lock_is_taken(const LOCKTAG *tag, LOCKMODE mode)
{
	if (LockAcquire(tag, mode, true, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(tag, mode, true);
	return false;
}

/*
 * A command that needs a database to itself, to copy, rename or move it, locks out new connections
 * and waits only briefly for the others to leave.
 */
static bool
database_is_wanted(Oid dbid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, dbid, 0);
	return pool_lock_is_taken(&tag, RowExclusiveLock);
}

static WorkerSlot
read_slot(const Worker *worker)
{
	WorkerSlot copy;

	LWLockAcquire(worker_shared->lock, LW_SHARED);
	copy = *worker->slot;
	LWLockRelease(worker_shared->lock);
	return copy;
}

/* Tells a process to exit: after its job, or else at once. */
static void
retire(Worker *worker, bool at_once)
{
	if (at_once && worker->job != NULL && worker->job_begun)
	{
		worker->terminated = true;
		TerminateBackgroundWorker(worker->handle);
	}
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	worker->leaving = worker->slot->leaving = true;
	if (worker->slot->pid != 0)
		SetLatch(worker->slot->latch);
	LWLockRelease(worker_shared->lock);
}

void
pool_retire_all(void)
{
	foreach_worker(worker)
	{
		if (worker->handle != NULL)
			retire(worker, false);
	}
}

/* The next launcher would know nothing of these workers' jobs. */
static void
terminate_all(int code, Datum arg)
{
	foreach_worker(worker)
	{
		if (worker->handle != NULL)
			TerminateBackgroundWorker(worker->handle);
	}
}

void
pool_create(void)
{
	workers = palloc0(max_workers * sizeof(Worker));
	for (int i = 0; i < max_workers; i++)
		workers[i].slot = &worker_shared->slots[i];
	before_shmem_exit(terminate_all, 0);
}

static void
release_job(Worker *worker, int64 wait)
{
	queue_put_back(worker->job, wait);
	worker->job = NULL;
	worker->since = clock_monotonic();
}

/* Takes back a job that has ended, or whose process has. */
static void
finish_job(Worker *worker, const WorkerSlot *slot)
{
	QueuedJob *queued = worker->job;
	int64 wait = JOB_AT_ONCE;
	int64 rest = 0;

	queued->job = slot->job;
	queued->turn = 0;
	if (slot->state == SLOT_SUCCEEDED)
	{
		queued->failures = 0;
		wait = slot->wait;
		if (wait > 0)
		{
			rest = pace_rest(&queued->job);
			queued->turn = pace_next_turn(&queued->job);
		}
	}
	else if (slot->state == SLOT_TIMED_OUT || worker->overdue)
		queued->job.timeouts++;
	else if (slot->state == SLOT_FAILED || !slot->leaving)
	{
		wait = job_backoff(++queued->failures);
		rest = job_backoff(1);
	}
	queued->job.not_before = Max(slot->job.not_before, job_time_after(rest));
	release_job(worker, wait);
	if (worker->first_done_at == 0)
		worker->first_done_at = worker->since;
}

static JobClass
class_of(const QueuedJob *queued)
{
	if (job_kind(queued->job.key.kind)->housekeeping)
		return JOB_HOUSEKEEPING;
	return queued->job.timeouts > 0 ? JOB_SLOW : JOB_QUICK;
}

static int
count_running(JobClass wanted)
{
	int count = 0;

	foreach_worker(worker)
		count += worker->job != NULL && class_of(worker->job) == wanted;
	return count;
}

/* How many workers are left by the jobs that may take long. */
static int
room_for_quick_jobs(void)
{
	return capacity - count_running(JOB_SLOW) - count_running(JOB_HOUSEKEEPING);
}

static void
note_shortage(void)
{
	capacity = 0;
	foreach_worker(worker)
		capacity += worker->handle != NULL;
	shortage_ends = job_time_after(capacity > 0 ? SHORTAGE_LASTS : JOB_SOON);
	if (capacity < 2 && job_may_log(InvalidOid, ERRCODE_CONFIGURATION_LIMIT_EXCEEDED))
		ereport(WARNING, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
						  errmsg("stream_state is waiting for a background worker slot"),
						  errhint("You might need to increase max_worker_processes.")));
}

static bool
start_process(Worker *worker)
{
	BackgroundWorker process =
		pool_describe_process("stream_state worker", "stream_state_worker_main");

	process.bgw_main_arg = Int32GetDatum((int32) (worker - workers));
	process.bgw_notify_pid = MyProcPid;
	worker->leaving = worker->terminated = worker->overdue = false;
	worker->first_done_at = 0;
	return RegisterDynamicBackgroundWorker(&process, &worker->handle);
}

/*
 * The limit for a quick job that starts now.  It goes by the longest that the queue has lately
 * been, because limits that grew as it drained would add up to several rounds.
 */
static int64
fair_share(void)
{
	static int longest;
	static int64 forget_at;
	int64 share;

	if (queue_quick_length >= longest || clock_monotonic() >= forget_at)
	{
		longest = queue_quick_length;
		forget_at = job_time_after(3 * ROUND);
	}
	share = ROUND * Max(room_for_quick_jobs(), 1) / (longest + 1);
	if (queue_quick_length == 0)
		longest = 0;
	return Min(Max(share, MIN_SHARE), JOB_FIRST_LIMIT);
}

/* Hands a worker its job, starting a process if it has none. */
static void
begin_job(Worker *worker)
{
	WorkerSlot *slot = worker->slot;
	Job *job = &worker->job->job;

	job->share = fair_share();
	worker->job_begun = true;

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	if (worker->handle == NULL)
		*slot = (WorkerSlot){.dbid = job->key.dbid};
	slot->job = *job;
	slot->state = SLOT_RUNNING;
	if (slot->pid != 0)
		SetLatch(slot->latch);
	LWLockRelease(worker_shared->lock);

	if (worker->handle == NULL && !start_process(worker))
	{
		note_shortage();
		release_job(worker, JOB_AT_ONCE);
	}
}

/* Ends a process that ignores its time limit, is in a command's way or has long been idle. */
static void
supervise(Worker *worker, const WorkerSlot *slot, int64 now)
{
	if (slot->kill_at != 0 && now > slot->kill_at && !worker->overdue)
	{
		worker->overdue = true;
		retire(worker, true);
	}
	else if (database_is_wanted(slot->dbid))
		retire(worker, true);
	else if (worker->job == NULL && now > worker->since + LINGER)
		retire(worker, false);
}

/* Takes note of what the workers have done.  Returns whether one has exited during a job. */
bool
pool_collect(void)
{
	static int64 supervised_at;
	int64 now = clock_monotonic();
	bool supervising = now - supervised_at >= LAUNCHER_TICK / 2;
	bool any_lost = false;

	if (supervising)
		supervised_at = now;
	if (now >= shortage_ends)
		capacity = max_workers;
	foreach_worker(worker)
	{
		WorkerSlot slot;
		bool exited;
		pid_t pid;

		if (worker->handle == NULL)
			continue;
		exited = GetBackgroundWorkerPid(worker->handle, &pid) == BGWH_STOPPED;
		slot = read_slot(worker);
		worker->leaving |= slot.leaving;
		if (worker->job != NULL && worker->job_begun && (exited || slot.state != SLOT_RUNNING))
		{
			any_lost |= slot.state == SLOT_RUNNING;
			finish_job(worker, &slot);
		}
		if (exited)
		{
			pfree(worker->handle);
			worker->handle = NULL;
			if (worker->job != NULL)
				begin_job(worker);
		}
		else if (supervising)
			supervise(worker, &slot, now);
	}
	return any_lost;
}

static bool
serves(const Worker *worker, const QueuedJob *queued)
{
	return worker->handle != NULL && !worker->leaving && worker->slot->dbid == queued->job.key.dbid;
}

static void
assign(Worker *worker, QueuedJob *queued)
{
	worker->job = queued;
	worker->job_begun = false;
	worker->since = clock_monotonic();
	queue_take(queued);

	if (!serves(worker, queued) && database_is_wanted(queued->job.key.dbid))
		release_job(worker, JOB_SOON);
	else if (worker->handle == NULL || serves(worker, queued))
		begin_job(worker);
	else
		retire(worker, false);
}

/* The best worker without a job for this one, or NULL. */
static Worker *
choose_worker(const QueuedJob *queued)
{
	Worker *unused = NULL;
	Worker *longest_idle = NULL;
	int processes = 0;

	foreach_worker(worker)
	{
		processes += worker->handle != NULL;
		if (worker->job != NULL)
			continue;
		if (serves(worker, queued))
			return worker;
		if (worker->handle != NULL)
		{
			if (longest_idle == NULL || worker->since < longest_idle->since)
				longest_idle = worker;
		}
		else if (unused == NULL && read_slot(worker).pid == 0) /* not an earlier launcher's */
			unused = worker;
	}
	return unused != NULL && processes < capacity ? unused : longest_idle;
}

/* Is a worker of the job's database likely to be free before a new process would pay? */
static bool
can_wait_for_own(const QueuedJob *queued, int64 now)
{
	if (now - queued->time > WAIT_FOR_OWN)
		return false;
	foreach_worker(worker)
	{
		if (worker->job != NULL && worker->job->job.key.dbid == queued->job.key.dbid &&
			now - worker->since < WAIT_FOR_OWN)
			return true;
	}
	return false;
}

/*
 * Ends the slow job that has least to lose, among those whose limit is longer than "limit".  The
 * one that has run longest is spared, so that every job gets its whole limit in the end, unless it
 * is the only one and quick jobs have no worker.
 */
static void
preempt(int64 limit, bool for_quick_job, int64 now)
{
	Worker *oldest = NULL;
	Worker *victim = NULL;

	foreach_worker(worker)
	{
		if (worker->job == NULL || class_of(worker->job) != JOB_SLOW)
			continue;
		if (worker->terminated) /* its place is about to be free */
			return;
		if (oldest == NULL || worker->since < oldest->since)
			oldest = worker;
		if (job_limit(&worker->job->job) > limit && now - worker->since > PREEMPT_AFTER &&
			(victim == NULL || worker->since > victim->since))
			victim = worker;
	}
	if (victim != NULL && (victim != oldest || (for_quick_job && count_running(JOB_SLOW) == 1)))
		retire(victim, true);
}

/* Will a worker soon be free?  A quick job can outlast its limit, as in a commit that must wait. */
static bool
quick_job_is_running(int64 now)
{
	foreach_worker(worker)
	{
		if (worker->job != NULL && class_of(worker->job) == JOB_QUICK &&
			now - worker->since < 2 * JOB_FIRST_LIMIT)
			return true;
	}
	return false;
}

/* Housekeeping leaves one worker to the other quick jobs, and one to a slow job that has begun. */
static bool
may_start(const QueuedJob *queued)
{
	return class_of(queued) != JOB_HOUSEKEEPING ||
		   count_running(JOB_HOUSEKEEPING) < Max(capacity - 1 - Min(count_running(JOB_SLOW), 1), 1);
}

/* Starts slow jobs until "most" of them are running, or only "spare" workers are left. */
static void
dispatch_slow(int most, int spare)
{
	QueuedJob *queued;
	Worker *worker;

	while ((queued = queue_first_slow()) != NULL && count_running(JOB_SLOW) < most &&
		   room_for_quick_jobs() > spare && (worker = choose_worker(queued)) != NULL)
		assign(worker, queued);
}

/* A process that has just started takes the other jobs of its database before it has to leave. */
static void
dispatch_to_new_worker(Worker *worker)
{
	dlist_iter iter;

	dlist_foreach(iter, &queue_quick)
	{
		QueuedJob *queued = dlist_container(QueuedJob, list_node, iter.cur);

		if (serves(worker, queued) && may_start(queued))
		{
			assign(worker, queued);
			return;
		}
	}
}

static void
dispatch_quick(int64 now)
{
	dlist_mutable_iter iter;

	foreach_worker(worker)
	{
		if (worker->job == NULL && now - worker->first_done_at < OWN_JOBS_FIRST)
			dispatch_to_new_worker(worker);
	}
	dlist_foreach_modify(iter, &queue_quick)
	{
		QueuedJob *queued = dlist_container(QueuedJob, list_node, iter.cur);
		Worker *worker;

		if (!may_start(queued))
			continue;
		if ((worker = choose_worker(queued)) == NULL)
		{
			if (now - queued->time > WAIT_FOR_OWN && !quick_job_is_running(now))
				preempt(0, true, now);
			return;
		}
		if (!serves(worker, queued) && can_wait_for_own(queued, now))
			continue;
		if (!serves(worker, queued) && worker->handle != NULL && now < queued->turn)
			queue_postpone(queued, queued->turn);
		else
			assign(worker, queued);
	}
}

/*
 * Gives out the jobs that are due.  Slow ones get one worker ahead of the quick ones, and all but
 * one after them.  Returns whether there is any process, or any job without one.
 */
bool
pool_dispatch(void)
{
	int64 now = clock_monotonic();
	bool active;

	dispatch_slow(1, 1);
	dispatch_quick(now);
	dispatch_slow(capacity, capacity > 1 ? 1 : 0);
	if (queue_first_slow() != NULL && room_for_quick_jobs() <= 1)
		preempt(job_limit(&queue_first_slow()->job), false, now);

	active = queue_quick_length > 0 || queue_first_slow() != NULL;
	foreach_worker(worker)
		active |= worker->handle != NULL;
	return active;
}
