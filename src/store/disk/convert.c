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
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "common/hold.h"
#include "common/run_as.h"
#include "store/disk/convert.h"
#include "store/disk/runs.h"
#include "store/disk/unsorted.h"

/* Gives a changelog that has only the columns of format 1 the others. */
void
convert_add_columns(Oid changelog)
{
	StringInfoData commands;

	initStringInfo(&commands);
	for (int i = 0; i < NUM_TRAILING_COLUMNS; i++)
		appendStringInfo(&commands, "ADD %s %s, ", changelog_trailing_columns[i].name,
						 catalog_type_sql(changelog_trailing_columns[i].type, -1, InvalidOid));
	catalog_execute("ALTER TABLE %s %s ALTER numbers SET STORAGE EXTERNAL, "
					"ALTER numbers SET STATISTICS 0",
					catalog_relation_sql(changelog), commands.data);
}

void
convert_add_index(Oid changelog)
{
	const char *name = ChooseRelationName(get_rel_name(changelog), NULL, "index",
										  get_rel_namespace(changelog), false);

	catalog_execute("CREATE INDEX %s ON %s (run, sequence, last_hash, first_hash)",
					quote_identifier(name), catalog_relation_sql(changelog));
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

/* Does a store's changelog need conversion now?  Leaves no new lock that would be in its way. */
bool
convert_is_needed(const Store *store)
{
	Changelog log;
	bool needed;

	changelog_open_latest(&log, store, AccessShareLock);
	needed = !runs_list(&log, store->priv->fingerprint != 0)->converted;
	changelog_close_latest(&log);
	UnlockRelationOid(store->priv->changelog, AccessShareLock);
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

static void
complete_table(const Store *store)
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
	if (!has_index)
		convert_add_index(store->priv->changelog);
}

/*
 * Converts a changelog if it needs that, in the current transaction and as the store's owner.  It
 * waits for the transactions that have written the store, and readers do not wait for it.
 */
void
convert_changelog(const Store *store)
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
	hold_relation(store->priv->changelog, ShareRowExclusiveLock);
	run_as_begin(&saved, store->owner, InvalidOid);
	complete_table(store);
	if (convert_is_needed(store))
	{
		changelog_open_latest(&log, store, NoLock);
		rewrite_rows(&log);
		changelog_close_latest(&log);
		CommandCounterIncrement();
	}
	run_as_end(&saved);
}
