/*
 * convert.c
 *		Rewriting a changelog that cannot be read by key as one that can.
 *
 * A changelog of format 1 first gains the trailing columns, and any changelog that lacks its index
 * gains that.  A restore leaves a note that its rows are not to be trusted, because neither hashes
 * nor transaction IDs survive a dump.  In all these cases the rows are then replaced by one run.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/hold.h"
#include "common/run_as.h"
#include "store/disk/convert.h"
#include "store/disk/runs.h"
#include "store/disk/unsorted.h"

static AlterTableCmd *
make_command(AlterTableType subtype, const char *column, void *definition)
{
	AlterTableCmd *command = makeNode(AlterTableCmd);

	command->subtype = subtype;
	command->name = (char *) column;
	command->def = definition;
	return command;
}

/*
 * Gives a changelog that has only the columns of format 1 the others.  Neither this nor the index
 * goes through SQL, since the store's owner may have no rights on its schema, and no DDL was asked
 * for.
 */
void
convert_add_columns(Oid changelog)
{
	const char *numbers = changelog_trailing_columns[COLUMN_NUMBERS].name;
	List *commands = NIL;

	for (int i = 0; i < NUM_TRAILING_COLUMNS; i++)
	{
		const ColumnSpec *column = &changelog_trailing_columns[i];

		commands = lappend(commands,
						   make_command(AT_AddColumn, NULL,
										makeColumnDef(column->name, column->type, -1, InvalidOid)));
	}
	commands = lappend(commands, make_command(AT_SetStorage, numbers, makeString("external")));
	commands = lappend(commands, make_command(AT_SetStatistics, numbers, makeInteger(0)));
	EventTriggerInhibitCommandCollection();
	AlterTableInternal(changelog, commands, false);
	EventTriggerUndoInhibitCommandCollection();
	CommandCounterIncrement();
}

/* Puts it into the changelog's own tablespace. */
void
convert_add_index(Oid changelog)
{
	static const char *const columns[CHANGELOG_INDEX_COLUMNS] = {"run", "sequence", "last_hash",
																 "first_hash"};
	Oid tablespace = get_rel_tablespace(changelog);
	IndexStmt *index = makeNode(IndexStmt);

	index->idxname = ChooseRelationName(get_rel_name(changelog), NULL, "index",
										get_rel_namespace(changelog), false);
	index->accessMethod = "btree";
	index->tableSpace =
		get_tablespace_name(OidIsValid(tablespace) ? tablespace : MyDatabaseTableSpace);
	for (size_t i = 0; i < lengthof(columns); i++)
	{
		IndexElem *column = makeNode(IndexElem);

		column->name = (char *) columns[i];
		index->indexParams = lappend(index->indexParams, column);
	}
	compat_define_index(changelog, index);
	CommandCounterIncrement();
}

/* Notes that a changelog has rows that its store has not written.  One of format 1 needs no note.
 */
void
convert_note_direct_write(const Store *store)
{
	StringInfoData nothing;
	Changelog log;

	changelog_open(&log, store, InvalidSnapshot, RowExclusiveLock);
	numbers_begin(&nothing);
	if (changelog_has_columns(&log))
		changelog_insert_note(&log, CHANGE_DIRECT, (RunId){NUMBER_DIRECT, 0}, &nothing);
	changelog_close(&log);
}

/* Does a store's changelog need conversion now? */
bool
convert_is_needed(const Store *store)
{
	Changelog log;
	bool needed;

	changelog_open_latest(&log, store, AccessShareLock);
	needed = !runs_list(&log, store->priv->fingerprint != 0)->converted;
	changelog_close_latest(&log);
	return needed;
}

/* Format 1 gave rejected states no order, so they are numbered by where they lie. */
static void
rewrite_rejected(Changelog *log, RunBlock *block)
{
	const ItemPointerData *tid = &block->row.address.tid;
	int64 place = (int64) ItemPointerGetBlockNumber(tid) << 16 | ItemPointerGetOffsetNumber(tid);
	RunBuilder *builder = builder_begin(log, NULL, (RunId){NUMBER_REJECTED, place}, NULL);
	Record record = {0};

	block_open(block);
	for (int i = 0; i < block->nrecords; i++)
	{
		block_read(block, i, &record);
		builder_add(builder, &record);
	}
	builder_end(builder);
}

/* The number of the rows of a kind that a conversion keeps as they are, or else 0. */
static int64
kept_number(const ChangeRow *row)
{
	switch (row->format == 1 ? 0 : row->kind)
	{
		case CHANGE_REJECTED:
			return NUMBER_REJECTED;
		case CHANGE_TIME_MARK:
			return NUMBER_TIME_MARK;
		case CHANGE_ENDED:
			return NUMBER_ENDED;
		default:
			return 0;
	}
}

static void
replace_row(Changelog *log, RunBlock *block)
{
	const ChangeRow *row = &block->row;

	if (kept_number(row) != 0 && kept_number(row) != row->address.run.number)
		changelog_report_damage(row, "Its run does not fit its kind.");
	if (kept_number(row) != 0)
		return;
	if (row->kind == CHANGE_REJECTED)
		rewrite_rejected(log, block);
	changelog_delete(log, &row->address);
}

static void
rewrite_rows(Changelog *log)
{
	Unsorted *unsorted = unsorted_sort(log, maintenance_work_mem, replace_row);
	Manifest manifest;
	Run run = {.to = HASH_LIMIT};
	RunBuilder *builder;
	RunSize size;

	manifest_init(&manifest, log->store);
	run.id = (RunId){manifest_next_number(&manifest), unsorted->first_sequence};
	builder = builder_begin(log, NULL, run.id, NULL);
	unsorted_write(unsorted, builder);
	size = builder_end(builder);

	run.weight = size.weight;
	if (run.weight > 0)
		manifest_insert_run(&manifest, 0, &run);
	manifest.summary = unsorted->summary;
	manifest.bytes = size.bytes;
	manifest.last_sequence = unsorted->last_sequence;
	manifest_cut_tail(&manifest, log->snapshot, PG_INT64_MAX);
	manifest_write(log, &manifest);
}

/* Returns false if it has left the index to the next step. */
static bool
complete_table(const Store *store, bool in_steps)
{
	Changelog log;
	bool has_columns;
	bool has_index;

	changelog_open(&log, store, InvalidSnapshot, NoLock);
	has_columns = changelog_has_columns(&log);
	has_index = changelog_has_index(&log);
	changelog_close(&log);
	if (!has_columns)
		convert_add_columns(store->priv->changelog);
	if (!has_columns && in_steps)
		return false;
	if (!has_index)
		convert_add_index(store->priv->changelog);
	return true;
}

/* The transaction will see the run that it writes, so its snapshot must see the restore too. */
static void
require_seen(const Store *store)
{
	Changelog log;

	PushActiveSnapshot(GetTransactionSnapshot());
	changelog_open(&log, store, GetActiveSnapshot(), AccessShareLock);
	if (runs_list(&log, true)->converted)
		ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
						errmsg("could not serialize access due to concurrent update"),
						errdetail("Store \"%s\" has been restored.", store->name),
						errhint("The transaction might succeed if retried.")));
	changelog_close(&log);
	PopActiveSnapshot();
}

/*
 * Converts a changelog if it needs that, in the current transaction and as the store's owner.  It
 * waits for the transactions that have written the store.  Readers wait only if it adds
 * the columns.  With "in_steps" it stops after that, so that the caller can commit and call again.
 */
void
convert_changelog(const Store *store, bool in_steps)
{
	Changelog log;
	RunAs saved;

	/* Those who find that another has done it must not be left with a lock. */
	LockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_CONVERT, ExclusiveLock);
	if (!convert_is_needed(store))
	{
		UnlockDatabaseObject(RelationRelationId, store->relid, STORE_LOCK_CONVERT, ExclusiveLock);
		return;
	}
	if (IsolationUsesXactSnapshot())
		require_seen(store);
	hold_relation(store->priv->changelog, ShareRowExclusiveLock);
	run_as_begin(&saved, store->owner, InvalidOid);
	if (complete_table(store, in_steps) && convert_is_needed(store))
	{
		changelog_open_latest(&log, store, NoLock);
		rewrite_rows(&log);
		changelog_close_latest(&log);
		CommandCounterIncrement();
	}
	run_as_end(&saved);
}
