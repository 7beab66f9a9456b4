/*
 * spill.c
 *		Writing a transaction's keys to the changelog before it commits.
 *
 * A transaction that has locked a store exclusively, as by creating or truncating it, needs no
 *locks on its keys.  So when it holds many, it writes their states as it would at its commit, and
 *lets them go.  It reads them back from disk like any cold key, and a rollback takes back the rows.
 *
 * Rows belong to the subtransaction that writes them, so only its own keys can go at any time.
 * Where each row is loaded under a savepoint of its own, the parent's keys go as one of those
 * commits: they are written before that, and released once it is certain.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/parsenodes.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "common/undo.h"
#include "store/memory/cold.h"
#include "store/memory/reclaim.h"
#include "store/xact/changes.h"
#include "store/xact/compact.h"
#include "store/xact/spill.h"
#include "store/xact/survey.h"
#include "store/xact/xact.h"

/* A writer spills when its keys take a quarter of the arena or this much, or all held keys half. */
#define MAX_SPILL_BYTES (UINT64CONST(256) * 1024 * 1024)
#define CHECKS_PER_ARENA 64

/* Each running query must go on seeing the versions that it saw, so each gets a run of its own. */
static void
write_versions(Writer *writer, uint32 first)
{
	ChangeRange range = {first};
	Changelog log;

	writer->spilled_level = writer->savepoint->level;
	GetCurrentCommandId(true); /* so that the next command sees the rows */
	changelog_open(&log, writer->store, InvalidSnapshot, RowExclusiveLock);
	for (; range.from != InvalidCommandId; range.from = range.before)
	{
		range.before = writer_next_pinned(range.from);
		log.command = range.before != InvalidCommandId ? range.before - 1 : InvalidCommandId;
		changes_write(writer, &log, &range, NULL);
	}
	changelog_close(&log);
}

/* Releases the keys of the writer's present savepoint.  Cannot fail. */
static void
release_keys(Writer *writer)
{
	Stamp stamp = keytable_stamp(writer->table, GetTopTransactionId());
	uint32 first = writer->savepoint->nheld;
	uint32 kept = writer->savepoint->njournal;

	for (uint32 i = kept; i < writer->njournal; i++)
	{
		if (writer->journal[i] < first)
			writer->journal[kept++] = writer->journal[i];
	}
	writer->njournal = kept;
	while (writer->nheld > first)
	{
		const HeldKey *held = &writer->held[writer->nheld - 1];

		writer_release_last(writer, held->newest.level != 0 ? &held->newest.state : NULL, &stamp);
	}
	writer->rewritten_at = GetCurrentCommandId(false);
	writer->spill_phase = SPILL_RELEASED;
	writer->check_at = 0;
}

static bool
may_spill(const Writer *writer)
{
	return writer_is_current(writer) && !undo_may_happen() &&
		   CheckRelationOidLockedByMe(writer->store->relid, AccessExclusiveLock, false) &&
		   !writer_is_being_changed(writer);
}

/* Keeps the keys that are still to come from costing more than those before. */
static void
tidy_up(Writer *writer)
{
	writer->spill_phase = SPILL_NONE;
	if (!may_spill(writer))
		return; /* a rollback to a savepoint has taken the lock */
	writer_reserve(writer, 0);
	writer->spilled_level = writer->savepoint->level;
	compact_after_spill(writer);
	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		ColdKeys cold = cold_describe(writer->table, number);

		if (cold_wants_filter(&cold))
			survey_partition(writer->store, writer->table, number, false);
	}
}

/* Are most of the writer's keys from "first" on? */
static bool
is_worth_spilling(const Writer *writer, uint32 first)
{
	return writer->nheld - first > first;
}

static bool
holds_too_much(const Writer *writer)
{
	return writer->held_bytes + writer->image_bytes >= Min(arena_size() / 4, MAX_SPILL_BYTES);
}

/* Unless this is the last chance for the present savepoint's keys, waits until they are many. */
static void
spill_writer(Writer *writer, bool is_last_chance)
{
	if (writer->nheld == 0 || !may_spill(writer))
		return;
	writer_reserve(writer, 0);
	writer->spill_phase = SPILL_WANTED;
	if (is_last_chance ? writer->nheld == writer->savepoint->nheld :
						 !is_worth_spilling(writer, writer->savepoint->nheld))
		return;
	write_versions(writer, writer->savepoint->nheld);
	CommandCounterIncrement();
	release_keys(writer);
	tidy_up(writer);
}

/* The slow path of spill_if_due. */
void
spill_check(Writer *writer)
{
	ListCell *cell;

	if (undo_may_happen())
		return;
	if (writer->spill_phase == SPILL_RELEASED)
		tidy_up(writer);
	if (holds_too_much(writer))
		spill_writer(writer, false);
	else if (writer->check_at > 0 && reclaim_held_bytes() > arena_size() / 2)
	{
		foreach(cell, xact_list_writers())
			spill_writer(lfirst(cell), false);
	}
	writer->check_at = writer->held_bytes + writer->image_bytes +
					   Min(arena_size(), MAX_SPILL_BYTES) / CHECKS_PER_ARENA;
}

/* Call before a utility statement.  Some drivers set a savepoint for each statement, and release
 * none. */
void
spill_before_statement(const Node *statement)
{
	ListCell *cell;

	if (!IsA(statement, TransactionStmt) ||
		((const TransactionStmt *) statement)->kind != TRANS_STMT_SAVEPOINT)
		return;
	foreach(cell, xact_list_writers())
	{
		if (!holds_too_much(lfirst(cell)))
			continue;
		PushActiveSnapshot(GetTransactionSnapshot());
		spill_writer(lfirst(cell), true);
		PopActiveSnapshot();
	}
}

static void
write_for_parent(Writer *writer)
{
	const Savepoint *parent = writer->savepoint->outer;

	if (writer->savepoint->level != GetCurrentTransactionNestLevel() || parent == NULL ||
		parent->level != writer->savepoint->level - 1 ||
		!is_worth_spilling(writer, parent->nheld) || !may_spill(writer))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	write_versions(writer, parent->nheld);
	PopActiveSnapshot();
	writer->spill_phase = SPILL_WRITTEN;
}

/* Call after xact_end_subtransaction. */
void
spill_end_subtransaction(SubXactEvent event)
{
	ListCell *cell;

	foreach(cell, xact_list_writers())
	{
		Writer *writer = lfirst(cell);

		if (writer->spill_phase == SPILL_WANTED && event == SUBXACT_EVENT_PRE_COMMIT_SUB)
			write_for_parent(writer);
		else if (writer->spill_phase == SPILL_WRITTEN && event == SUBXACT_EVENT_COMMIT_SUB)
			release_keys(writer);
		else if (writer->spill_phase == SPILL_WRITTEN && event == SUBXACT_EVENT_ABORT_SUB)
			writer->spill_phase = SPILL_NONE;
	}
}
