/*
 * housekeeping.c
 *		The worker's upkeep of a changelog: compacting, shrinking, and retrying parked states.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/vacuum.h"
#include "nodes/makefuncs.h"
#include "parser/parse_node.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/disk/changelog.h"
#include "store/task.h"
#include "store/worker.h"
#include "store/xact/compact.h"
#include "store/xact/deliver.h"

#define MIN_REST_USECS (USECS_PER_SEC / 2)

/* Upkeep rests at least this many times as long as it ran. */
#define UPKEEP_REST_FACTOR 2

/* A changelog file is shortened when it is this many times the size that starts a compaction. */
#define BLOAT_FACTOR 4
#define MAX_SHRINK_ATTEMPTS 8

/* Autovacuum comes by too seldom for a busy changelog. */
static void
vacuum_changelog(Oid changelog, bool truncate)
{
	VacuumStmt *statement = makeNode(VacuumStmt);

	statement->is_vacuumcmd = true;
	statement->rels = list_make1(makeVacuumRelation(NULL, changelog, NIL));
	statement->options = list_make2(makeDefElem("skip_locked", NULL, -1),
									makeDefElem("truncate", (Node *) makeBoolean(truncate), -1));
	PortalContext = TopMemoryContext;
	task_begin_transaction();
	ExecVacuum(make_parsestate(NULL), statement, true);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);
}

/* Compacts and vacuums a store's changelog if it is loaded and "wanted".  Says whether it did. */
static bool
compact_entry(Registered *entry, bool (*wanted)(const Task *task), bool truncate)
{
	Task task = {.entry = entry};
	Oid changelog;
	bool compacts;

	if (!task_begin(&task))
		return false;
	changelog = task.store->priv->changelog;
	compacts =
		entry->table != NULL && wanted(&task) && task_try_lock(task.store, STORE_LOCK_COMPACT);
	if (compacts)
		compact_store(task.store);
	task_end(&task);
	if (compacts)
		vacuum_changelog(changelog, truncate);
	return compacts;
}

static bool
has_grown(const Task *task)
{
	return compact_is_due(task->entry->table);
}

static bool
is_bloated(const Task *task)
{
	Relation changelog = changelog_open(task->store, AccessShareLock);
	uint64 bytes = (uint64) RelationGetNumberOfBlocks(changelog) * BLCKSZ;

	table_close(changelog, NoLock);
	return bytes > BLOAT_FACTOR * compact_threshold(task->entry->table);
}

/* Would a compaction move a bloated file's rows forward?  Not while an old snapshot fills it. */
static bool
can_move_forward(const Task *task)
{
	Relation changelog = changelog_open(task->store, AccessShareLock);
	BlockNumber free_page = GetPageWithFreeSpace(changelog, BLCKSZ * 3 / 4);
	bool has_room = free_page < RelationGetNumberOfBlocks(changelog) / 2;

	table_close(changelog, NoLock);
	return has_room && is_bloated(task);
}

static void
plan_shrink(Registered *entry, int attempts)
{
	entry->shrink_attempts = attempts <= MAX_SHRINK_ATTEMPTS ? attempts : 0;
	entry->shrink_not_before = GetCurrentTimestamp() + worker_backoff(attempts + 1);
}

/*
 * The first compaction after many keys have gone lands at the end of the file.  A second, into the
 * space that is then free, lets the file be cut short.  That needs a moment without writers or old
 * snapshots, so it waits for a lull in compactions, and is tried several times.
 */
static void
shrink_entry(Registered *entry)
{
	Task task = {.entry = entry};
	Oid changelog;
	bool bloated;

	if (!task_begin(&task))
		return;
	changelog = task.store->priv->changelog;
	bloated = entry->table != NULL && is_bloated(&task);
	task_end(&task);

	plan_shrink(entry, bloated ? entry->shrink_attempts + 1 : 0);
	if (bloated)
	{
		vacuum_changelog(changelog, true);
		compact_entry(entry, can_move_forward, true);
	}
}

/* A retry that delivers nothing puts the next one further off. */
static void
unpark(Registered *entry, Store *store)
{
	uint64 parked = pg_atomic_read_u64(&entry->table->parked);
	uint64 found;

	if (deliver_parked(store, &found) > 0 || found == 0)
		entry->parked_attempts = 0;
	if (found == 0)
		pg_atomic_write_u64(&entry->table->unparked, parked);
	else
		entry->parked_attempts++;
	entry->parked_tried = parked;
	entry->parked_not_before = GetCurrentTimestamp() + worker_backoff(entry->parked_attempts);
}

/* Returns how long the store is then to be left alone. */
int64
housekeeping_run(Registered *entry)
{
	TimestampTz start = GetCurrentTimestamp();
	Task task = {.entry = entry};

	if (compact_entry(entry, has_grown, false))
		plan_shrink(entry, 1);
	else if (worker_should_shrink(entry, start))
		shrink_entry(entry);
	if (task_begin(&task))
	{
		if (entry->table != NULL && OidIsValid(task.store->expired_to) &&
			worker_should_unpark(entry, start) && task_try_lock(task.store, STORE_LOCK_UNPARK))
			unpark(entry, task.store);
		task_end(&task);
	}
	return Max(MIN_REST_USECS, UPKEEP_REST_FACTOR * (GetCurrentTimestamp() - start));
}
