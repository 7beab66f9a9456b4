/*
 * collect.c
 *		Keeping the changed rows of a target's sources in a batch.
 *
 * Appending a captured row, without reading the source, is safe because:
 * - if the row is gone by the time its trigger fires, it is captured as changed;
 * - if it goes later, that is captured too, in this batch or a later one;
 * - if upkeep may have read it from the source before its trigger fired, it counts as changed;
 * - if a subtransaction added to the batch and rolled back, every row counts as changed.
 *
 * A step that works row by row needs each change exactly once, and in no order.  Its batch has the
 * new versions of rows apart from the old ones, and in the last two cases the target is rebuilt.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/columns.h"
#include "objects/dump.h"
#include "views/upkeep/collect.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

/* How the rows of a leaf become rows of one source. */
typedef struct Feed
{
	int position;		  /* of the source */
	List *columns;		  /* the source's, that the view reads */
	List *leaf_columns;	  /* the same in the leaf */
	TupleTableSlot *slot; /* NULL in all other columns */
} Feed;

/* A table that holds rows of a source, known by its trigger for one target. */
typedef struct Leaf
{
	Oid trigger;
	List *feeds;
} Leaf;

/* Upkeep has read the sources of a target, and seen the work of all commands before this one. */
typedef struct Reading
{
	Oid target;
	CommandId command;
} Reading;

static List *readings; /* this transaction's, in its memory context */

static Reading *
find_reading(Oid target)
{
	ListCell *cell;

	foreach(cell, readings)
	{
		if (((Reading *) lfirst(cell))->target == target)
			return lfirst(cell);
	}
	return NULL;
}

/* Call when upkeep has read a target's sources. */
void
collect_note_reading(Oid target)
{
	MemoryContext previous = MemoryContextSwitchTo(TopTransactionContext);
	Reading *reading = find_reading(target);

	if (reading == NULL)
		readings = lappend(readings, reading = palloc(sizeof(Reading)));
	*reading = (Reading){target, GetCurrentCommandId(false)};
	MemoryContextSwitchTo(previous);
}

void
collect_end_transaction(void)
{
	readings = NIL;
}

/* May upkeep have seen a change already?  It runs early for a statement nested in the changing one.
 */
static bool
was_read(const Batch *batch, const TriggerData *call)
{
	const Reading *reading = find_reading(batch->target);
	HeapTupleHeader row = call->tg_trigtuple->t_data;

	if (reading == NULL)
		return false;
	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		return !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row)) ||
			   HeapTupleHeaderGetCmin(row) < reading->command;
	return !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(row)) ||
		   HeapTupleHeaderGetCmax(row) < reading->command;
}

static Feed *
make_feed(const Source *source, int position, Oid leaf)
{
	Feed *feed = palloc0(sizeof(Feed));
	ListCell *cell;

	feed->position = position;
	feed->columns = list_copy(source->columns);
	feed->slot = ExecStoreAllNullTuple(
		MakeSingleTupleTableSlot(CreateTupleDescCopy(source->desc), &TTSOpsVirtual));
	foreach(cell, source->columns)
	{
		Form_pg_attribute column = TupleDescAttr(source->desc, lfirst_int(cell) - 1);

		feed->leaf_columns =
			lappend_int(feed->leaf_columns, get_attnum(leaf, NameStr(column->attname)));
	}
	return feed;
}

/*
 * Should a dump's rows be captured?  A parallel restore that loads partitions through their parent
 * can fire triggers that it has just created, while others are still missing.  Such rows are left
 * out: the target's own dumped rows account for them, or else the repair after the restore does.
 */
static bool
takes_dumped_rows(Oid target)
{
	if (triggers_find_guard(target) == NULL)
		return false;
	if (dump_sent(CMDTAG_COPY))
		locks_take_turn_in_dump();
	return target_is_fed(target_open(target));
}

/* One Feed for each source that the leaf belongs to.  None if a user put the trigger elsewhere. */
static List *
make_feeds(Batch *batch, Oid leaf)
{
	const Analysis *analysis = target_open(batch->target)->analysis;
	List *feeds = NIL;
	ListCell *cell;

	foreach(cell, triggers_fed_sources(analysis, leaf))
		feeds = lappend(feeds, make_feed(list_nth(analysis->sources, lfirst_int(cell)),
										 lfirst_int(cell), leaf));
	batch->nsources = list_length(analysis->sources);
	batch->is_exact = analyze_is_rowwise(analysis);
	return feeds;
}

static Leaf *
add_leaf(Batch *batch, Relation rel, const Trigger *trigger)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);
	Leaf *leaf = palloc0(sizeof(Leaf));
	uint64 held = target_position();

	leaf->trigger = trigger->tgoid;
	if (!dump_is_running() || takes_dumped_rows(batch->target))
		leaf->feeds = make_feeds(batch, RelationGetRelid(rel));
	target_release(held);
	batch->leaves = lappend(batch->leaves, leaf);
	MemoryContextSwitchTo(previous);
	return leaf;
}

static const Leaf *
find_leaf(Batch *batch, const TriggerData *call)
{
	ListCell *cell;

	foreach(cell, batch->leaves)
	{
		if (((Leaf *) lfirst(cell))->trigger == call->tg_trigger->tgoid)
			return lfirst(cell);
	}
	return add_leaf(batch, call->tg_relation, call->tg_trigger);
}

/* Tuplestores whose files outlive the present subtransaction, as the batch may. */
static List *
make_tuplestores(Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);
	ResourceOwner owner = CurrentResourceOwner;
	List *stores = NIL;

	if (batch->files == NULL)
		batch->files = ResourceOwnerCreate(TopTransactionResourceOwner, "stream_state batch");
	CurrentResourceOwner = batch->files;
	for (int i = 0; i < batch->nsources; i++)
		stores = lappend(stores, tuplestore_begin_heap(false, false, work_mem));
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(previous);
	Assert(stores != NIL);
	return stores;
}

static void
add_row(Batch *batch, List **stores, const Feed *feed, TupleTableSlot *row)
{
	TupleTableSlot *slot = feed->slot;
	ListCell *to;
	ListCell *from;

	if (*stores == NIL)
		*stores = make_tuplestores(batch);
	forboth(to, feed->columns, from, feed->leaf_columns)
		slot->tts_values[lfirst_int(to) - 1] =
			slot_getattr(row, lfirst_int(from), &slot->tts_isnull[lfirst_int(to) - 1]);
	batch->adding = true;
	tuplestore_puttupleslot(list_nth(*stores, feed->position), slot);
	batch->adding = false;
}

/* Did an update change a column that the view reads? */
static bool
update_matters(const Feed *feed, TupleTableSlot *before, TupleTableSlot *after)
{
	ListCell *cell;

	slot_getallattrs(before);
	slot_getallattrs(after);
	foreach(cell, feed->leaf_columns)
	{
		if (!columns_are_identical(before, after, lfirst_int(cell) - 1))
			return true;
	}
	return false;
}

static bool
is_new_row(const Batch *batch, const TriggerData *call)
{
	return TRIGGER_FIRED_BY_INSERT(call->tg_event) &&
		   (batch->is_exact ||
			(!was_read(batch, call) &&
			 table_tuple_satisfies_snapshot(call->tg_relation, call->tg_trigslot, SnapshotSelf)));
}

static void
collect_for_source(Batch *batch, const Feed *feed, const TriggerData *call)
{
	TupleTableSlot *row = call->tg_trigslot;

	if (batch->is_exact && was_read(batch, call))
		batch->everything = true;
	else if (is_new_row(batch, call))
		add_row(batch, &batch->inserted, feed, row);
	else if (!TRIGGER_FIRED_BY_UPDATE(call->tg_event))
		add_row(batch, &batch->changed, feed, row);
	else if (update_matters(feed, row, call->tg_newslot))
	{
		add_row(batch, &batch->changed, feed, row);
		add_row(batch, batch->is_exact ? &batch->inserted : &batch->changed, feed,
				call->tg_newslot);
	}
}

/* Adds the row that a source's trigger has fired for, unless the whole target is to be rebuilt. */
void
collect_row(Batch *batch, const TriggerData *call)
{
	const Leaf *leaf = find_leaf(batch, call);
	ListCell *cell;

	foreach(cell, batch->everything ? NIL : leaf->feeds)
		collect_for_source(batch, lfirst(cell), call);
}

/*
 * Forgets a batch's rows, and cannot fail.  tuplestore_end would write out a file's buffer before
 * deleting it, which can exceed temp_file_limit or fill the disk, so the files are only closed.
 */
void
collect_discard(Batch *batch)
{
	batch->inserted = batch->changed = NIL;
	if (batch->files == NULL)
		return;
	ResourceOwnerRelease(batch->files, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
	ResourceOwnerRelease(batch->files, RESOURCE_RELEASE_LOCKS, false, false);
	ResourceOwnerRelease(batch->files, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
	ResourceOwnerDelete(batch->files);
	batch->files = NULL;
}
