/*
 * worker.c
 *		The process that runs jobs, and what a job may ask of it.
 *
 * A worker connects to one database as a superuser, and runs the jobs that the launcher puts in its
 * slot until it is told to leave.  A job must become its relation's owner before anything that
 * could run a user's code.  An error ends the job, not the process.
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "common/compat.h"
#include "worker/shared.h"
#include "worker/worker.h"

/* Code that catches the cancel gets as long again, but at most this, before its process ends. */
#define MAX_GRACE (500 * JOB_MSEC)

static WorkerSlot *my_slot;
static MemoryContext job_context; /* is reset after each job */
static int64 limit_ends = JOB_NEVER;

void
worker_begin_transaction(void)
{
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* Leaves the caller in a memory context that lasts until the job returns. */
void
worker_commit_transaction(void)
{
	if (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	MemoryContextSwitchTo(job_context);
}

void
worker_abort_transaction(void)
{
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(job_context);
}

/* Changes a setting until the transaction ends. */
void
worker_set_local(const char *name, const char *value)
{
	set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static void
set_kill_time(int64 time)
{
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	my_slot->kill_at = time;
	LWLockRelease(worker_shared->lock);
}

/* Has the job cancelled, as by statement_timeout, unless worker_end_limit comes in time. */
void
worker_begin_limit(const Job *job)
{
	int64 limit = job_limit(job);

	limit_ends = job_time_after(limit);
	set_kill_time(limit_ends + Min(limit, MAX_GRACE));
	enable_timeout_after(STATEMENT_TIMEOUT, (int) Min(limit / JOB_MSEC + 1, INT_MAX));
}

/* Work that has been done is not thrown away for a cancel that has yet to be noticed. */
void
worker_end_limit(void)
{
	if (limit_ends == JOB_NEVER)
		return;
	disable_timeout(STATEMENT_TIMEOUT, true);
	if (get_timeout_indicator(STATEMENT_TIMEOUT, true))
		QueryCancelPending = false;
	limit_ends = JOB_NEVER;
	set_kill_time(0);
}

/* A prepared transaction may bring work that cannot be seen yet. */
static void
await_prepared_transactions(void)
{
	bool isnull;

	SPI_connect();
	SPI_execute("SELECT transaction FROM pg_prepared_xacts WHERE database = current_database()",
				true, 0);
	for (uint64 i = 0; i < SPI_processed; i++)
		job_request_patiently(&worker_discovery, InvalidOid,
							  DatumGetTransactionId(SPI_getbinval(
								  SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull)));
	SPI_finish();
}

static int64
discover_jobs(Job *job)
{
	bool installed;

	worker_begin_transaction();
	await_prepared_transactions();
	InvalidateCatalogSnapshot();
	installed = OidIsValid(get_extension_oid("stream_state", true));
	for (int number = 0; installed && number < job_kind_count(); number++)
	{
		const JobKind *kind = job_kind(number);
		List *relations = kind->find != NULL ? kind->find() : NIL;
		ListCell *cell;

		foreach(cell, relations)
			job_request_patiently(kind, lfirst_oid(cell), InvalidTransactionId);
	}
	worker_commit_transaction();

	/* There is no reason to stay in a database without the extension. */
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	my_slot->leaving |= !installed;
	LWLockRelease(worker_shared->lock);
	return JOB_NEVER;
}

const JobKind worker_discovery = {.name = "looking for jobs", .run = discover_jobs};

static void
job_error_context(void *activity)
{
	errcontext("stream_state job: %s", (const char *) activity);
}

/* For PG_CATCH: logs the error, and leaves the worker outside any transaction. */
static SlotState
recover_from_error(const Job *job)
{
	bool timed_out = clock_monotonic() >= limit_ends;
	int sqlerrcode = timed_out ? ERRCODE_SUCCESSFUL_COMPLETION : geterrcode();

	/* Work that cannot be divided is expected to outlast its first limit. */
	bool is_routine = timed_out && job->timeouts == 0 && job_kind(job->key.kind)->second_limit > 0;

	HOLD_INTERRUPTS();
	disable_all_timeouts(false);
	QueryCancelPending = false;
	LWLockReleaseAll();
	worker_end_limit();
	if (!is_routine && job_may_log(job->key.relid, sqlerrcode))
		EmitErrorReport();
	worker_abort_transaction();
	FlushErrorState();
	RESUME_INTERRUPTS();
	return timed_out ? SLOT_TIMED_OUT : SLOT_FAILED;
}

static void
run_job(Job *job)
{
	const JobKind *kind = job_kind(job->key.kind);
	ErrorContextCallback callback = {error_context_stack, job_error_context};
	volatile SlotState state = SLOT_SUCCEEDED;
	volatile int64 wait = JOB_NEVER;

	MemoryContextSwitchTo(job_context);
	callback.arg = OidIsValid(job->key.relid) ?
					   psprintf("%s, relation %u", kind->name, job->key.relid) :
					   pstrdup(kind->name);
	SetCurrentStatementStartTimestamp();
	pgstat_report_activity(STATE_RUNNING, callback.arg);
	PG_TRY();
	{
		error_context_stack = &callback;
		wait = kind->run(job);
	}
	PG_CATCH();
	{
		state = recover_from_error(job);
	}
	PG_END_TRY();
	Assert(!IsTransactionState() && limit_ends == JOB_NEVER);

	/* A trigger's advisory locks must not outlast its job. */
	LockReleaseSession(USER_LOCKMETHOD);
	MemoryContextReset(job_context);
	pgstat_report_stat(false);
	pgstat_report_activity(STATE_IDLE, NULL);

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	my_slot->state = state;
	my_slot->wait = wait;
	shared_wake_launcher();
	LWLockRelease(worker_shared->lock);
}

/* Returns false if the worker is to leave instead. */
static bool
await_job(void)
{
	for (;;)
	{
		bool has_job;
		bool leaving;

		QueryCancelPending = false;
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
		LWLockAcquire(worker_shared->lock, LW_SHARED);
		has_job = my_slot->state == SLOT_RUNNING;
		leaving = my_slot->leaving;
		LWLockRelease(worker_shared->lock);
		if (leaving || has_job)
			return !leaving;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, 0,
						 compat_wait_event("StreamStateWorker"));
		ResetLatch(MyLatch);
	}
}

static void
leave_slot(int code, Datum arg)
{
	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	my_slot->pid = 0;
	LWLockRelease(worker_shared->lock);
}

/* The slot can be taken only where an earlier launcher had started a process for it too. */
static bool
take_slot(void)
{
	bool is_free;

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	is_free = my_slot->pid == 0;
	if (is_free)
	{
		my_slot->pid = MyProcPid;
		my_slot->latch = MyLatch;
		on_shmem_exit(leave_slot, 0);
	}
	LWLockRelease(worker_shared->lock);
	return is_free;
}

/*
 * A database's owner can give its sessions any of these settings.  The lock timeout is below the
 * default deadlock_timeout, so that in a deadlock it is the worker that gives way.
 */
static void
pin_settings(void)
{
	static const char *const settings[][2] = {
		{"search_path", "pg_catalog, pg_temp"},
		{"default_transaction_isolation", "read committed"},
		{"default_transaction_read_only", "off"},
		{"exit_on_error", "off"},
		{"lock_timeout", "500ms"},
		{"role", "none"},
		{"transaction_timeout", "0"},
	};

	for (size_t i = 0; i < lengthof(settings); i++)
	{
		if (GetConfigOption(settings[i][0], true, false) != NULL)
			SetConfigOption(settings[i][0], settings[i][1], PGC_SUSET, PGC_S_OVERRIDE);
	}
}

void
stream_state_worker_main(Datum slot)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	my_slot = &worker_shared->slots[DatumGetInt32(slot)];
	if (!take_slot())
		proc_exit(0);
	BackgroundWorkerInitializeConnectionByOid(my_slot->dbid, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	pin_settings();
	job_context =
		AllocSetContextCreate(TopMemoryContext, "stream_state job", ALLOCSET_DEFAULT_SIZES);

	while (await_job())
		run_job(&my_slot->job);
	proc_exit(0);
}
