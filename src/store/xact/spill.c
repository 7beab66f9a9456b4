/*
 * spill.c
 *		Writing a transaction's keys to the changelog before it commits.
 *
 * A transaction that has locked a store exclusively, as by creating or truncating it, needs no
 *locks on its keys.  So when it holds many, it writes their states as it would at its commit, and
 *lets them go.  It reads them back from disk like any cold key, and a rollback takes back the rows.
 *
 * Only the keys of the present savepoint can go, because rows cannot be written for an outer one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "common/undo.h"
#include "store/memory/cold.h"
#include "store/xact/changes.h"
#include "store/xact/compact.h"
#include "store/xact/spill.h"
#include "store/xact/survey.h"

#define MAX_SPILL_BYTES (UINT64CONST(256) * 1024 * 1024)

/* Each running query must go on seeing the versions that it saw, so each gets a run of its own. */
static void
write_versions(Writer *writer, uint32 first)
{
	ChangeRange range = {first};
	Changelog log;

	changelog_open(&log, writer->store, InvalidSnapshot, RowExclusiveLock);
	for (; range.from != InvalidCommandId; range.from = range.before)
	{
		range.before = writer_next_pinned(range.from);
		log.command = range.before != InvalidCommandId ? range.before - 1 : InvalidCommandId;
		changes_write(writer, &log, &range, NULL);
	}
	changelog_close(&log);
}

static void
release_keys(Writer *writer, uint32 first)
{
	Stamp stamp = keytable_stamp(writer->table, GetCurrentTransactionId());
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
}

static void
spill_keys(Writer *writer)
{
	uint32 first = writer->savepoint->nheld;

	writer->spilled_level = writer->savepoint->level;
	write_versions(writer, first);

	/* A flush in this transaction does not count until it commits, so reads go on to look in the
	 * tail. */
	release_keys(writer, first);
	GetCurrentCommandId(true);
	CommandCounterIncrement();
	writer->rewritten_at = GetCurrentCommandId(false);
	compact_after_spill(writer);

	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		ColdKeys cold = cold_describe(writer->table, number);

		if (cold_wants_filter(&cold))
			survey_partition(writer->store, writer->table, number, false);
	}
}

/* The slow path of spill_if_due. */
void
spill_if_possible(Writer *writer)
{
	uint64 interval = Min(arena_size() / 4, MAX_SPILL_BYTES);

	if (undo_may_happen())
		return;
	writer_reserve(writer, 0);
	if (writer->spill_at > 0 && writer->nheld > writer->savepoint->nheld &&
		CheckRelationOidLockedByMe(writer->store->relid, AccessExclusiveLock, false) &&
		!writer_is_being_changed(writer))
		spill_keys(writer);
	else if (writer->spill_at > 0)
		interval /= 16;
	writer->spill_at = writer->held_bytes + writer->image_bytes + interval;
}
