/*
 * capture.c
 *		Collecting a statement's changes to the sources, and running upkeep when it ends.
 *
 * Row triggers only collect, into one batch for each target.  The batch is applied when the
 * statement that started it ends, after all its triggers; statements nested in those add to it.
 * So an upsert, a MERGE or a statement that writes several sources locks its keys in one sorted
 * pass.  Logical replication has no statements, and its batches are applied before commit.
 *
 * Appending a captured row, without reading the source, is safe because:
 * - if the row is gone by the time its trigger fires, it is captured as changed;
 * - if it goes later, that is captured too, in this batch or a later one;
 * - if a recomputation has already seen it, it is not after its key's position;
 * - if a subtransaction added to the batch and rolled back, every row counts as changed.
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "objects/dump.h"
#include "store/store.h"
#include "views/ddl/repair.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/deferred.h"
#include "views/upkeep/fold.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/output.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"
#include "views/upkeep/upkeep.h"

/* How the rows of a leaf become rows of one source. */
typedef struct Feed
{
	int position;		  /* of the source */
	List *columns;		  /* the source's, that the view reads */
	List *leaf_columns;	  /* the same in the leaf */
	TupleTableSlot *slot; /* NULL in all other columns */
} Feed;

typedef struct Leaf
{
	Oid trigger;
	List *feeds;
} Leaf;

typedef struct Batch
{
	Oid target;
	MemoryContext context;
	uint64 serial;
	SubTransactionId started_in;
	SubTransactionId last_added_in;
	bool applying;
	bool everything; /* may any row have changed? */
	bool doubtful;	 /* may some inserted rows have been rolled back? */
	bool refresh;	 /* is it a call of refresh, which has no rows? */
	List *leaves;
	int nsources;
	List *inserted; /* a tuplestore for each source, or NIL */
	List *changed;	/* likewise: old and new versions */
} Batch;

static List *batches; /* in TopTransactionContext */
static uint64 next_serial;
static bool in_upkeep;

/* The batch to add to. */
static Batch *
batch_for(Oid target)
{
	MemoryContext previous;
	Batch *batch;
	ListCell *cell;

	foreach(cell, batches)
	{
		batch = lfirst(cell);
		if (batch->target == target && !batch->applying)
		{
			batch->last_added_in = Max(batch->last_added_in, GetCurrentSubTransactionId());
			return batch;
		}
	}

	store_require_preload();
	previous = MemoryContextSwitchTo(
		AllocSetContextCreate(TopTransactionContext, "stream_state batch", ALLOCSET_DEFAULT_SIZES));
	batch = palloc0(sizeof(Batch));
	batch->target = target;
	batch->context = CurrentMemoryContext;
	batch->serial = next_serial++;
	batch->started_in = batch->last_added_in = GetCurrentSubTransactionId();
	MemoryContextSwitchTo(TopTransactionContext);
	batches = lappend(batches, batch);
	MemoryContextSwitchTo(previous);
	return batch;
}

static void
free_batch(Batch *batch)
{
	ListCell *cell;

	batches = list_delete_ptr(batches, batch);
	foreach(cell, batch->inserted)
		tuplestore_end(lfirst(cell));
	foreach(cell, batch->changed)
		tuplestore_end(lfirst(cell));
	MemoryContextDelete(batch->context);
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
 * can meet some of the triggers.  The target's own rows cover those, or else it will be repaired.
 */
static bool
takes_dumped_rows(Oid target)
{
	if (triggers_find_guard(target) == NULL)
		return false;
	locks_take_turn_in_dump();
	return !repair_lacks_triggers(target_open(target));
}

/* A trigger that a user made on some other table feeds nothing. */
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
	return feeds;
}

static Leaf *
add_leaf(Batch *batch, Relation rel, const Trigger *trigger)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);
	Leaf *leaf = palloc0(sizeof(Leaf));

	leaf->trigger = trigger->tgoid;
	if (!dump_is_running() || takes_dumped_rows(batch->target))
		leaf->feeds = make_feeds(batch, RelationGetRelid(rel));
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
make_tuplestores(const Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);
	ResourceOwner owner = CurrentResourceOwner;
	List *stores = NIL;

	CurrentResourceOwner = TopTransactionResourceOwner;
	for (int i = 0; i < batch->nsources; i++)
		stores = lappend(stores, tuplestore_begin_heap(false, false, work_mem));
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(previous);
	Assert(stores != NIL);
	return stores;
}

static void
add_row(const Batch *batch, List **stores, const Feed *feed, TupleTableSlot *row)
{
	TupleTableSlot *slot = feed->slot;
	ListCell *to;
	ListCell *from;

	if (*stores == NIL)
		*stores = make_tuplestores(batch);
	forboth(to, feed->columns, from, feed->leaf_columns)
		slot->tts_values[lfirst_int(to) - 1] =
			slot_getattr(row, lfirst_int(from), &slot->tts_isnull[lfirst_int(to) - 1]);
	tuplestore_puttupleslot(list_nth(*stores, feed->position), slot);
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

static void
capture_row(Batch *batch, const Feed *feed, const TriggerData *call)
{
	TupleTableSlot *row = call->tg_trigslot;

	if (TRIGGER_FIRED_BY_INSERT(call->tg_event) &&
		table_tuple_satisfies_snapshot(call->tg_relation, row, SnapshotSelf))
		add_row(batch, &batch->inserted, feed, row);
	else if (!TRIGGER_FIRED_BY_UPDATE(call->tg_event))
		add_row(batch, &batch->changed, feed, row);
	else if (update_matters(feed, row, call->tg_newslot))
	{
		add_row(batch, &batch->changed, feed, row);
		add_row(batch, &batch->changed, feed, call->tg_newslot);
	}
}

static const TriggerData *
trigger_call(FunctionCallInfo fcinfo, bool for_rows)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(call->tg_event) ||
		(for_rows &&
		 (!OidIsValid(call->tg_trigger->tgconstrrelid) || call->tg_trigger->tgdeferrable)))
		ereport(ERROR, (errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
						errmsg("only stream_state.materialize can use this trigger function")));
	return call;
}

PG_FUNCTION_INFO_V1(views_capture_row);

Datum
views_capture_row(PG_FUNCTION_ARGS)
{
	const TriggerData *call = trigger_call(fcinfo, true);
	Batch *batch = batch_for(call->tg_trigger->tgconstrrelid);
	const Leaf *leaf = find_leaf(batch, call);
	ListCell *cell;

	foreach(cell, leaf->feeds)
		capture_row(batch, lfirst(cell), call);
	return PointerGetDatum(NULL);
}

/* Has the target rebuilt when the present statement ends. */
void
capture_everything(Oid target)
{
	batch_for(target)->everything = true;
}

PG_FUNCTION_INFO_V1(views_capture_truncate);

Datum
views_capture_truncate(PG_FUNCTION_ARGS)
{
	Oid leaf = RelationGetRelid(trigger_call(fcinfo, false)->tg_relation);
	ListCell *cell;

	foreach(cell, triggers_targets(catalog_copy_triggers(leaf)))
		capture_everything(lfirst_oid(cell));
	return PointerGetDatum(NULL);
}

/* Turns captured rows into input rows of the first stage. */
static void
read_captured(Target *target, List *stores, RowConsumer consume, void *arg)
{
	QueryEnvironment *env = NULL;
	ListCell *source;
	ListCell *rows;

	forboth(source, target->analysis->sources, rows, stores)
		env = query_provide(env, pipeline_source_name(foreach_current_index(source)),
							((Source *) lfirst(source))->desc, lfirst(rows));
	if (stores != NIL)
		query_read(target->captured_input, env, NULL, consume, arg);
}

static void
read_batch(Target *target, const Batch *batch, RowConsumer add, RowConsumer mark, void *arg)
{
	read_captured(target, batch->inserted, batch->doubtful ? mark : add, arg);
	read_captured(target, batch->changed, mark, arg);
}

/* Opens a target for upkeep.  Leaves are locked first, as a TRUNCATE of one would have it. */
static Target *
lock_target(const Batch *batch)
{
	const Target *target = target_open(batch->target);

	if (batch->refresh || (batch->everything && !OidIsValid(target->links.log)))
	{
		target_lock_leaves(target->analysis, AccessShareLock);
		locks_exclude_upkeep(target);
	}
	else
		locks_begin_write(target);
	return target_open(batch->target);
}

static void
apply_batch(Target *target, const Batch *batch)
{
	bool deferred = OidIsValid(target->links.log);

	if (batch->refresh && deferred)
		deferred_refresh(target, batch->everything);
	else if (batch->everything && deferred)
		deferred_log_event(target, CHANGE_ALL);
	else if (batch->everything)
		upkeep_rebuild(target);
	else if (deferred)
	{
		LogWriter *writer = deferred_begin_log(target);

		read_batch(target, batch, deferred_log_row, deferred_log_key, writer);
		deferred_end_log(writer);
	}
	else
	{
		Input *changes = input_begin(linitial(target->pipeline->stages), work_mem, NULL);

		read_batch(target, batch, input_add_row, input_add_key, changes);
		upkeep_apply(target, changes, false);
	}
}

static void
run_upkeep(Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);

	batch->applying = true;
	CommandCounterIncrement();
	if ((batch->everything || batch->refresh || batch->inserted != NIL || batch->changed != NIL) &&
		get_rel_relkind(batch->target) != '\0')
	{
		Target *target;
		RunAs saved;

		PushActiveSnapshot(GetTransactionSnapshot());
		target = lock_target(batch);
		target_require_rights(target);
		target_become_owner(target, &saved);
		query_push_latest_snapshot();
		apply_batch(target, batch);
		PopActiveSnapshot();
		run_as_end(&saved);
		PopActiveSnapshot();
	}
	MemoryContextSwitchTo(previous);
	free_batch(batch);
}

/* Every backend takes targets in the same order, so that their keys cannot deadlock. */
static Batch *
next_batch(uint64 since)
{
	Batch *next = NULL;
	ListCell *cell;

	foreach(cell, batches)
	{
		Batch *batch = lfirst(cell);

		if (batch->serial >= since && (next == NULL || batch->target < next->target))
			next = batch;
	}
	return next;
}

/* Applies the batches started since a serial number, and those that their upkeep starts in turn. */
void
capture_apply(uint64 since)
{
	if (batches == NIL || in_upkeep)
		return;

	in_upkeep = true;
	PG_TRY();
	{
		Batch *batch;

		while ((batch = next_batch(since)) != NULL)
			run_upkeep(batch);
	}
	PG_FINALLY();
	{
		in_upkeep = false;
	}
	PG_END_TRY();
}

/* Brings a target up to date now, with a deferred one's log applied. */
void
capture_refresh(Oid target, bool rebuild)
{
	uint64 since = next_serial;
	Batch *batch = batch_for(target);

	if (in_upkeep || batch->serial < since)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("cannot refresh \"%s\" from a trigger on a source or a target",
							   get_rel_name(target)),
						errhint("Refresh it in a statement of its own.")));
	batch->refresh = true;
	batch->everything = rebuild;
	capture_apply(since);
}

/* What to pass to capture_apply, to apply the batches that are started from now on. */
uint64
capture_position(void)
{
	return next_serial;
}

/* A restore may go on to the store's changelog, so the store is left alone until commit. */
void
capture_end_utility(const Node *command, uint64 since)
{
	if (!(IsA(command, CopyStmt) && dump_is_running()))
		capture_apply(since);
}

void
capture_end_transaction(XactEvent event)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		capture_apply(0);
	else
		batches = NIL;
}

void
capture_abort_subtransaction(SubTransactionId ended)
{
	for (int i = list_length(batches) - 1; i >= 0; i--)
	{
		Batch *batch = list_nth(batches, i);

		if (batch->started_in >= ended)
			free_batch(batch);
		else if (batch->last_added_in >= ended)
			batch->doubtful = true;
	}
}
