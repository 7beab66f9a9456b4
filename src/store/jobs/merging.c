/*
 * merging.c
 *		The jobs that keep a changelog in proportion to its store: merging, and vacuuming.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/vacuum.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "store/jobs/merging.h"
#include "store/xact/compact.h"
#include "store/xact/xact.h"
#include "worker/worker.h"

/* A tail of so many commits is flushed after a while, although it is not due. */
#define IDLE_FLUSH_COMMITS 16
#define IDLE_FLUSH_DELAY (5 * JOB_SECOND)

/* A changelog is vacuumed once merges have deleted this part of its runs' size, and this much. */
#define VACUUM_FRACTION 4
#define VACUUM_MIN_BYTES (UINT64CONST(256) * 1024)

/* Vacuuming rests at least this long, and at least this many times as long as it ran. */
#define VACUUM_REST (100 * JOB_MSEC)
#define VACUUM_REST_FACTOR 4

/*
 * Files are shortened when they are this many times the size of the runs, and this much more.  The
 * runs have dead records too, so it takes the lower factor to keep within three times the live
 * data.
 */
#define BUSY_BLOAT_FACTOR 3.0
#define IDLE_BLOAT_FACTOR 1.75
#define BLOAT_SLACK (UINT64CONST(1024) * 1024)
#define MAX_SHRINK_ATTEMPTS 9

typedef struct MergeState
{
	int64 flush_at;	  /* 0 until the tail has IDLE_FLUSH_COMMITS */
	bool has_flushed; /* in the last step? */
} MergeState;

typedef struct VacuumState
{
	uint64 last_sequence; /* the table's at the last step */
	int shrink_attempts;  /* since the store was last written, plus one; 0 if none is wanted */
	int64 shrink_at;
	Oid to_vacuum;
	bool truncates;
	bool has_truncated; /* since rows were last moved forward */
} VacuumState;

static int64
flush_wait(MergeState *state, KeyTable *table)
{
	if (compact_tail_pressure(table) > 0)
		return JOB_AT_ONCE;
	if ((int64) pg_atomic_read_u64(&table->tail_commits) < IDLE_FLUSH_COMMITS)
		return JOB_NEVER;
	if (state->flush_at == 0)
		state->flush_at = job_time_after(IDLE_FLUSH_DELAY);
	return state->flush_at - clock_monotonic();
}

static int64
merge_check(Job *job, const Registered *entry)
{
	return entry->table->merge_is_due ? JOB_AT_ONCE :
										flush_wait(job_state(job, MergeState), entry->table);
}

/* Flushes and merges take turns, so that neither can starve the other. */
static int64
merge_job_step(Job *job, Store *store, KeyTable *table)
{
	MergeState *state = job_state(job, MergeState);

	if (table == NULL)
		return JOB_NEVER;
	if (!definition_try_lock(store, STORE_LOCK_COMPACT))
		return JOB_WHEN_BLOCKED;
	state->has_flushed =
		flush_wait(state, table) <= 0 && !(state->has_flushed && table->merge_is_due);
	if (state->has_flushed)
		state->flush_at = 0;
	return compact_step(xact_writer(store), state->has_flushed, false) ? JOB_AT_ONCE : JOB_SOON;
}

const StoreJobKind merging_job = {
	{"merging a changelog", registry_list_stores, step_check, step_run, .housekeeping = true},
	merge_check,
	JOB_NEVER,
	merge_job_step};

static bool
has_much_dead(KeyTable *table)
{
	return pg_atomic_read_u64(&table->dead_bytes) >=
		   Max(pg_atomic_read_u64(&table->run_bytes) / VACUUM_FRACTION, VACUUM_MIN_BYTES);
}

static int64
vacuum_check(Job *job, const Registered *entry)
{
	const VacuumState *state = job_state(job, VacuumState);

	if (has_much_dead(entry->table))
		return JOB_AT_ONCE;
	return state->shrink_attempts > 0 ? state->shrink_at - clock_monotonic() : JOB_NEVER;
}

static bool
is_bloated(const Store *store, KeyTable *table, bool is_idle)
{
	double runs = (double) pg_atomic_read_u64(&table->run_bytes);
	double tail = (double) Max((int64) pg_atomic_read_u64(&table->tail_weight), 0);
	Datum size = DirectFunctionCall1(pg_table_size, ObjectIdGetDatum(store->priv->changelog));

	return (double) DatumGetInt64(size) - BLOAT_SLACK >
		   (is_idle ? IDLE_BLOAT_FACTOR * runs : BUSY_BLOAT_FACTOR * (runs + tail));
}

/* Could rows be moved forward in a table's file, or in that of its toasted values? */
static bool
has_room_in_front(Oid relid)
{
	Relation table = table_open(relid, AccessShareLock);
	Oid toast = table->rd_rel->reltoastrelid;
	bool has_room =
		GetPageWithFreeSpace(table, BLCKSZ * 3 / 4) < RelationGetNumberOfBlocks(table) / 2;

	RelationSetTargetBlock(table, InvalidBlockNumber);
	table_close(table, AccessShareLock);
	return (OidIsValid(toast) && has_room_in_front(toast)) || has_room;
}

/*
 * The first merge after many keys have gone lands at the end of the file.  A second, into the space
 * that is then free, lets the file be cut short.  That needs a moment without writers or old
 * snapshots, so it waits for a lull in merges, and is tried several times.
 */
static int64
vacuum_step(Job *job, Store *store, KeyTable *table)
{
	VacuumState *state = job_state(job, VacuumState);
	bool is_idle;

	if (table == NULL)
		return JOB_NEVER;
	state->truncates = !has_much_dead(table);
	if (state->truncates &&
		(state->shrink_attempts > MAX_SHRINK_ATTEMPTS || !is_bloated(store, table, true)))
	{
		state->shrink_attempts = 0;
		return JOB_SOON;
	}
	is_idle = state->last_sequence == pg_atomic_read_u64(&table->last_sequence);
	state->last_sequence = pg_atomic_read_u64(&table->last_sequence);
	if (!is_idle && !state->truncates)
		state->shrink_attempts = 0;
	else if (!is_idle && !is_bloated(store, table, false))
	{
		state->shrink_at = job_time_after(JOB_SECOND);
		return JOB_SOON;
	}

	/* Every other attempt only cuts off what the one before has freed. */
	if (state->truncates && state->has_truncated && has_room_in_front(store->priv->changelog) &&
		definition_try_lock(store, STORE_LOCK_COMPACT))
	{
		compact_step(xact_writer(store), true, false);
		compact_step(xact_writer(store), false, true);
		state->has_truncated = false;
	}
	else if (state->truncates)
		state->has_truncated = true;

	pg_atomic_write_u64(&table->dead_bytes, 0);
	state->to_vacuum = store->priv->changelog;
	state->shrink_attempts += state->truncates || state->shrink_attempts == 0;
	state->shrink_at = job_time_after(job_backoff(state->shrink_attempts));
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

	/* VACUUM leaves a few dead line pointers alone by default, and the file cannot end before them.
	 */
	if (truncate)
		statement->options = lappend(statement->options,
									 makeDefElem("index_cleanup", (Node *) makeString("on"), -1));
	PortalContext = CurrentMemoryContext;
	worker_begin_transaction();
	ExecVacuum(make_parsestate(NULL), statement, true);
	worker_commit_transaction();
}

static int64
run_vacuum(Job *job)
{
	VacuumState *state = job_state(job, VacuumState);
	int64 start = clock_monotonic();
	int64 wait;

	state->to_vacuum = InvalidOid;
	wait = step_run(job);
	if (OidIsValid(state->to_vacuum))
		vacuum_changelog(state->to_vacuum, state->truncates);
	job->not_before =
		job_time_after(Max(VACUUM_REST, VACUUM_REST_FACTOR * (clock_monotonic() - start)));
	return wait;
}

const StoreJobKind merging_vacuum_job = {
	{"vacuuming a changelog", registry_list_stores, step_check, run_vacuum, .housekeeping = true},
	vacuum_check,
	JOB_NEVER,
	vacuum_step};
