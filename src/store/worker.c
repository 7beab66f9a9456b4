/*
 * worker.c
 *		A process that does one job for the stores of one database, and exits.
 *
 * The jobs are sweeping, which is here, and upkeep, in housekeeping.c.  One store's failure is
 * logged, and costs the others nothing.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "store/disk/load.h"
#include "store/memory/prepared.h"
#include "store/schedule.h"
#include "store/task.h"
#include "store/worker.h"
#include "store/xact/sweep.h"

/* Pauses after a job.  Nobody can see an expiry that is not delivered, so that can wait longer. */
#define SHORT_PAUSE_USECS (USECS_PER_SEC / 10)
#define LONG_PAUSE_USECS USECS_PER_SEC

/* A long sweep is done in turns of this length, so that it delays no other store for longer. */
#define SWEEP_TURN_USECS (USECS_PER_SEC / 2)

static WorkerSlot *my_slot;

/* A request that arrives from here on will cause another visit. */
static void
begin_visit(Registered *entry, Job job)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	entry->requested_at[job] = DT_NOEND;
	entry->unfinished[job] = true;
	LWLockRelease(&registry->lock);
}

/* Finds the database's stores, each of which is then due for a visit, and runs the prompt chore. */
static int64
visit_database(Registered *entry)
{
	bool installed;
	ListCell *cell;

	begin_visit(entry, JOB_SWEEP);
	task_begin_transaction();
	installed = OidIsValid(get_extension_oid("stream_state", true));
	foreach(cell, installed ? definition_list_stores() : NIL)
	{
		if (registry_find(MyDatabaseId, lfirst_oid(cell)) == NULL &&
			registry_enter(MyDatabaseId, lfirst_oid(cell)) == NULL)
			arena_report_full(catalog_relation_sql(lfirst_oid(cell)));
	}
	task_commit_transaction();

	if (installed && !entry->discovered)
		schedule_request_chore(entry, STORE_CHORE_SLOW, DT_NOBEGIN);
	entry->discovered = installed;
	if (installed)
		schedule_run_chore(entry, STORE_CHORE_PROMPT);
	entry->unfinished[JOB_SWEEP] = false;
	return SHORT_PAUSE_USECS;
}

/* Is a worker that started on it earlier at the slow chore of another database? */
static bool
slow_chore_is_taken(void)
{
	bool taken = false;

	LWLockAcquire(&registry->lock, LW_SHARED);
	for (const WorkerSlot *slot = registry->workers; slot < registry->workers + MAX_WORKERS; slot++)
		taken |= slot != my_slot && slot->job == JOB_UPKEEP && slot->in_hand != NULL &&
				 !OidIsValid(slot->in_hand->relid) && slot->taken_at <= my_slot->taken_at;
	LWLockRelease(&registry->lock);
	return taken;
}

/* One database at a time, so that compaction keeps a worker. */
static int64
run_slow_chore(Registered *entry)
{
	if (slow_chore_is_taken())
		return LONG_PAUSE_USECS;
	begin_visit(entry, JOB_UPKEEP);
	schedule_run_chore(entry, STORE_CHORE_SLOW);
	entry->unfinished[JOB_UPKEEP] = false;
	return SHORT_PAUSE_USECS;
}

/* Loads the store unless another process is doing so.  Returns NULL then. */
static KeyTable *
try_load(const Task *task)
{
	Store *store = task->store;
	KeyTable *table = task->entry->table;

	if (table != NULL || !task_try_lock(store, STORE_LOCK_LOAD))
		return table;
	table = load_table(store, true);
	UnlockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_LOAD, ExclusiveLock);
	return table;
}

/* Notes the store's settings and takes the sweep one batch on.  Returns false if it must wait. */
static bool
sweep_step(const Task *task, Sweep *sweep)
{
	Registered *entry = task->entry;
	Store *store = task->store;
	KeyTable *table;

	entry->ttl = store->ttl;
	entry->delivers = OidIsValid(store->expired_to);
	if (entry->table == NULL && !entry->delivers && store->ttl == SPAN_FOREVER)
	{
		sweep->partition = TABLE_PARTITIONS;
		return true;
	}
	if ((table = try_load(task)) == NULL)
		return false;

	prepared_settle(table);
	sweep->rule = sweep_rule(table, store->ttl);
	sweep_batch(store, sweep);
	return true;
}

/* Sweeps a store, loading it if anything in it can expire. */
static int64
sweep_entry(Registered *entry)
{
	Task task = {.entry = entry};
	Sweep sweep = {.partition = entry->sweep_from};
	TimestampTz turn_ends = GetCurrentTimestamp() + SWEEP_TURN_USECS;

	begin_visit(entry, JOB_SWEEP);
	do
	{
		bool stepped;

		if (!task_begin(&task))
			return LONG_PAUSE_USECS / 2;
		stepped = sweep_step(&task, &sweep);
		run_as_end(&task.saved);

		/* Only expired_to's readers could notice that a crash has undone a sweep. */
		if (!entry->delivers)
			task_set_local("synchronous_commit", "off");
		task_commit_transaction();
		if (!stepped)
			return LONG_PAUSE_USECS / 2;
	} while (sweep.partition < TABLE_PARTITIONS && GetCurrentTimestamp() < turn_ends);

	entry->sweep_from = sweep.partition % TABLE_PARTITIONS;
	if (sweep.partition < TABLE_PARTITIONS)
		return 0;
	entry->unfinished[JOB_SWEEP] = false;
	return entry->delivers || entry->ttl == SPAN_FOREVER ? SHORT_PAUSE_USECS : LONG_PAUSE_USECS;
}

/* Does the job, and sets when it may be done again.  That comes first, in case the worker dies. */
static void
do_job(Registered *entry, Job job)
{
	volatile int64 pause = worker_backoff(++entry->attempts[job]);

	entry->not_before[job] = GetCurrentTimestamp() + pause;
	PG_TRY();
	{
		if (job == JOB_UPKEEP)
			pause = OidIsValid(entry->relid) ? housekeeping_run(entry) : run_slow_chore(entry);
		else
			pause = OidIsValid(entry->relid) ? sweep_entry(entry) : visit_database(entry);
		entry->attempts[job] = 0;
	}
	PG_CATCH();
	{
		task_recover_from_error();
	}
	PG_END_TRY();
	entry->not_before[job] = GetCurrentTimestamp() + pause;
}

/* The next entry that the launcher has assigned to this worker, which has it "in hand". */
static Registered *
take_entry(void)
{
	Registered *taken = NULL;
	dlist_iter iter;

	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	dlist_foreach(iter, &registry->entries)
	{
		Registered *entry = dlist_container(Registered, node, iter.cur);

		if (entry->dbid == MyDatabaseId && entry->assigned[my_slot->job])
		{
			entry->assigned[my_slot->job] = false;
			taken = entry;
			break;
		}
	}
	my_slot->in_hand = taken;
	my_slot->taken_at = GetCurrentTimestamp();
	LWLockRelease(&registry->lock);
	return taken;
}

/* Is the store gone, and no transaction still at work on it? */
static bool
is_dropped(Oid relid)
{
	bool dropped;

	task_begin_transaction();
	dropped = ConditionalLockRelationOid(relid, AccessShareLock) && !definition_is_store(relid);
	task_commit_transaction();
	return dropped;
}

static void
leave_slot(int code, Datum arg)
{
	LWLockAcquire(&registry->lock, LW_EXCLUSIVE);
	my_slot->pid = 0;
	my_slot->in_hand = NULL;
	LWLockRelease(&registry->lock);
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
	Registered *entry;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	my_slot = &registry->workers[DatumGetInt32(slot)];
	my_slot->pid = MyProcPid;
	on_shmem_exit(leave_slot, 0);
	BackgroundWorkerInitializeConnectionByOid(my_slot->dbid, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
	arena_attach();
	pin_settings();
	pgstat_report_activity(STATE_RUNNING, my_slot->job == JOB_SWEEP ? "sweeping" : "housekeeping");

	while ((entry = take_entry()) != NULL)
	{
		Job job = my_slot->job;

		if (job == JOB_SWEEP && OidIsValid(entry->relid) && is_dropped(entry->relid))
			registry_forget(entry, my_slot);
		else
			do_job(entry, job);
	}
	proc_exit(0);
}
