/*
 * jobs.c
 *		A store's background jobs: loading, expiry, retrying rejected states, and compaction.
 *
 * Each has a check, by which the launcher tells from shared memory whether there is work, and a
 * step, which a worker runs in one transaction as the store's owner.  A step waits for no lock on
 * the store.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "common/run_as.h"
#include "store/disk/changelog.h"
#include "store/disk/load.h"
#include "store/jobs.h"
#include "store/memory/notify.h"
#include "store/memory/prepared.h"
#include "store/sql/direct.h"
#include "store/xact/compact.h"
#include "store/xact/deliver.h"
#include "store/xact/sweep.h"
#include "worker/batch.h"
#include "worker/worker.h"

/* A state's key is held while it is delivered, so a slow one is soon left to the retry job. */
#define EXPIRY_PATIENCE JOB_SECOND

/* Nobody can see an expiry that is not delivered, so such sweeps can be further apart. */
#define UNDELIVERED_REST JOB_SECOND

/* Compaction rests at least this long, and at least this many times as long as it ran. */
#define COMPACTION_REST (500 * JOB_MSEC)
#define COMPACTION_REST_FACTOR 2

/* A changelog file is shortened when it is this many times the size that starts a compaction. */
#define BLOAT_FACTOR 4
#define MAX_SHRINK_ATTEMPTS 9

typedef struct ExpiryState
{
	int partition; /* where the next batch starts */
} ExpiryState;

typedef struct RetryState
{
	ItemPointerData after; /* the last changelog row that this pass has tried */
	uint64 rejected;	   /* the table's count when the pass began */
	int64 next_pass;
} RetryState;

typedef struct CompactionState
{
	int shrink_attempts; /* since the last compaction, plus one; 0 if none is wanted */
	int64 shrink_at;
	Oid to_vacuum;
} CompactionState;

typedef struct StoreJobKind
{
	JobKind kind;									   /* must be first */
	int64 (*check)(Job *job, const Registered *entry); /* for a store that is loaded */
	int64 wait_if_not_loaded;
	int64 (*step)(Job *job, Store *store, KeyTable *table); /* "table" is NULL if not loaded */
} StoreJobKind;

static const StoreJobKind *
kind_of(const Job *job)
{
	return (const StoreJobKind *) job_kind(job->key.kind);
}

static int64
check_store(Job *job)
{
	const Registered *entry = registry_lock_entry(job->key.dbid, job->key.relid);
	int64 wait = kind_of(job)->wait_if_not_loaded;

	if (entry != NULL && entry->table != NULL)
	{
		notify_rearm(entry->table, job);
		wait = kind_of(job)->check(job, entry);
	}
	registry_unlock();
	return wait;
}

static int64
step_locked_store(Job *job)
{
	Oid relid = job->key.relid;
	Oid changelog = definition_changelog(relid);
	const Registered *entry = registry_enter(job->key.dbid, relid);
	Store *store;
	RunAs saved;
	int64 wait;

	if ((OidIsValid(changelog) && !ConditionalLockRelationOid(changelog, RowExclusiveLock)) ||
		direct_is_restoring(relid))
		return JOB_WHEN_BLOCKED;
	store = store_describe(relid);
	run_as_begin(&saved, store->owner, InvalidOid);
	wait = kind_of(job)->step(job, store, entry != NULL ? entry->table : NULL);
	run_as_end(&saved);

	/* Only the readers of expired_to could notice that a crash has undone a step. */
	if (!OidIsValid(store->expired_to))
		worker_set_local("synchronous_commit", "off");
	return wait;
}

/* A store that can be locked and is not there is gone for good, so its memory is freed. */
static int64
step_store(Job *job)
{
	int64 wait = JOB_NEVER;

	worker_begin_transaction();
	if (!ConditionalLockRelationOid(job->key.relid, AccessShareLock))
		wait = JOB_WHEN_BLOCKED;
	else if (definition_is_store(job->key.relid))
		wait = step_locked_store(job);
	else
		registry_forget(job->key.dbid, job->key.relid);
	worker_commit_transaction();
	return wait;
}

static bool
try_lock(const Store *store, StoreLock which)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, store->relid, which);
	return LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

static bool
can_expire(const Store *store)
{
	return store->ttl != SPAN_FOREVER || OidIsValid(store->expired_to);
}

static int64
load_step(Job *job, Store *store, KeyTable *table)
{
	if (table != NULL || !can_expire(store))
		return JOB_NEVER;
	if (!try_lock(store, STORE_LOCK_LOAD))
		return JOB_WHEN_BLOCKED;
	load_table(store, true);
	return JOB_NEVER;
}

static const StoreJobKind load_job = {
	{.name = "loading a store", .run = step_store, .housekeeping = true}, .step = load_step};

/* Nothing announces the end of a prepared transaction, which may leave states that are due. */
static int64
expiry_check(Job *job, const Registered *entry)
{
	int64 wait;

	if (!entry->described || prepared_any_finished(entry->table))
		return JOB_AT_ONCE;
	wait = sweep_wait(entry->table, entry->ttl);
	return prepared_any(entry->table) ? Min(wait, JOB_WHEN_BLOCKED) : wait;
}

static int64
expiry_step(Job *job, Store *store, KeyTable *table)
{
	ExpiryState *state = job_state(job, ExpiryState);
	bool delivers = OidIsValid(store->expired_to);
	Sweep sweep = {.partition = state->partition};
	int room = BATCH_MAX_ROWS;
	int count;

	if (table == NULL)
	{
		if (can_expire(store))
			job_request(&load_job.kind, store->relid, JOB_AT_ONCE);
		return JOB_NEVER;
	}
	registry_describe(store->relid, store->ttl, delivers);
	prepared_resolve(table);
	sweep.rule = sweep_rule(table, store->ttl);

	if (delivers)
	{
		if (!ConditionalLockRelationOid(store->expired_to, RowExclusiveLock))
			return JOB_WHEN_BLOCKED;
		sweep.sets_aside = batch_gives_up(job, EXPIRY_PATIENCE);
		room = batch_size(job);
		batch_begin(job);
	}
	count = sweep_batch(store, &sweep, room);
	if (delivers)
		batch_end(job, count, false);
	else if (count > 0 && count < room)
		job->not_before = job_time_after(UNDELIVERED_REST);

	state->partition = sweep.partition;
	return count == room ? JOB_AT_ONCE : JOB_SOON;
}

/* A store that was dropped has its entry in the registry still to be freed. */
static List *
find_stores(void)
{
	return list_concat(definition_list_stores(), registry_list_stores());
}

static const StoreJobKind expiry_job = {{"expiring states", find_stores, check_store, step_store},
										expiry_check,
										JOB_AT_ONCE,
										expiry_step};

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
		!try_lock(store, STORE_LOCK_RETRY))
		return JOB_WHEN_BLOCKED;
	if (batch_begin_pass(job))
		*state = (RetryState){.rejected = pg_atomic_read_u64(&table->rejected)};
	if (deliver_retry_batch(store, job, &state->after))
		return JOB_AT_ONCE;

	remain = deliver_any_rejected(store);
	if (!remain)
		pg_atomic_write_u64(&table->retried, state->rejected);
	wait = batch_end_pass(job, remain);
	state->next_pass = job_time_after(remain ? wait : 0);
	return JOB_SOON;
}

static const StoreJobKind retry_job = {
	{"retrying rejected states", registry_list_stores, check_store, step_store},
	retry_check,
	JOB_NEVER,
	retry_step};

static int64
compaction_check(Job *job, const Registered *entry)
{
	const CompactionState *state = job_state(job, CompactionState);

	if (compact_is_due(entry->table))
		return JOB_AT_ONCE;
	return state->shrink_attempts > 0 ? state->shrink_at - clock_monotonic() : JOB_NEVER;
}

/* Is the file far too long?  "has_room" says whether its rows could be moved forward. */
static bool
is_bloated(const Store *store, const KeyTable *table, bool *has_room)
{
	Relation changelog = changelog_open(store, AccessShareLock);
	BlockNumber blocks = RelationGetNumberOfBlocks(changelog);

	*has_room = GetPageWithFreeSpace(changelog, BLCKSZ * 3 / 4) < blocks / 2;
	table_close(changelog, NoLock);
	return (uint64) blocks * BLCKSZ > BLOAT_FACTOR * compact_threshold(table);
}

/*
 * The first compaction after many keys have gone lands at the end of the file.  A second, into the
 * space that is then free, lets the file be cut short.  That needs a moment without writers or old
 * snapshots, so it waits for a lull in compactions, and is tried several times.
 */
static int64
compaction_step(Job *job, Store *store, KeyTable *table)
{
	CompactionState *state = job_state(job, CompactionState);
	bool compacts = true;

	if (!try_lock(store, STORE_LOCK_COMPACT))
		return JOB_WHEN_BLOCKED;
	if (table != NULL && compact_is_due(table))
		state->shrink_attempts = 0;
	else if (table == NULL || state->shrink_attempts > MAX_SHRINK_ATTEMPTS ||
			 !is_bloated(store, table, &compacts))
	{
		state->shrink_attempts = 0;
		return JOB_SOON;
	}
	if (compacts)
		compact_store(store);
	state->to_vacuum = store->priv->changelog;
	state->shrink_at = job_time_after(job_backoff(++state->shrink_attempts + 1));
	return JOB_SOON;
}

/* Autovacuum comes by too seldom for a busy changelog. */
static void
vacuum_changelog(Oid changelog, bool truncate)
{
	VacuumStmt *statement = makeNode(VacuumStmt);

	statement->is_vacuumcmd = true;
	statement->rels = list_make1(makeVacuumRelation(NULL, changelog, NIL));
	statement->options = list_make2(makeDefElem("skip_locked", NULL, -1),
									makeDefElem("truncate", (Node *) makeBoolean(truncate), -1));
	PortalContext = CurrentMemoryContext;
	worker_begin_transaction();
	ExecVacuum(make_parsestate(NULL), statement, true);
	worker_commit_transaction();
}

static int64
run_compaction(Job *job)
{
	CompactionState *state = job_state(job, CompactionState);
	int64 start = clock_monotonic();
	int64 wait;

	state->to_vacuum = InvalidOid;
	wait = step_store(job);
	if (OidIsValid(state->to_vacuum))
		vacuum_changelog(state->to_vacuum, state->shrink_attempts > 1);
	job->not_before =
		job_time_after(Max(COMPACTION_REST, COMPACTION_REST_FACTOR * (clock_monotonic() - start)));
	return wait;
}

static const StoreJobKind compaction_job = {{"compacting a changelog", registry_list_stores,
											 check_store, run_compaction, .housekeeping = true},
											compaction_check,
											JOB_NEVER,
											compaction_step};

/* Call after DDL on a store, because the checks go by a copy of its settings. */
void
jobs_note_definition(Oid relid)
{
	registry_forget_description(relid);
	job_request_at_commit(&expiry_job.kind, relid, JOB_SOON);
}

void
jobs_init(void)
{
	job_register_kind(&load_job.kind);
	notify_register_kind(&expiry_job.kind);
	notify_register_kind(&retry_job.kind);
	notify_register_kind(&compaction_job.kind);
}
