/*
 * capture.c
 *		Collecting a statement's changes to the sources, and running upkeep when it ends.
 *
 * Row triggers only collect, into one batch for each target.  The batch is applied when the
 * statement that started it ends, after all its triggers; statements nested in those add to it.
 * So an upsert, a MERGE or a statement that writes several sources locks its keys in one sorted
 * pass.  Logical replication has no statements, and a restore may go on to fill the target's store,
 * so their batches wait for the end of the transaction.
 *
 * In both cases the server calls upkeep as a trigger (see common/events.c).  A batch that no
 * trigger has asked for, such as a rebuild after DDL, is applied by a hook when its statement ends.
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
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/events.h"
#include "objects/dump.h"
#include "store/store.h"
#include "views/plan/columns.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/deferred.h"
#include "views/upkeep/fold.h"
#include "views/upkeep/locks.h"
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

/* A table that holds rows of a source, known by its trigger for one target. */
typedef struct Leaf
{
	Oid trigger;
	List *feeds;
} Leaf;

/* What is going to apply a batch. */
typedef enum Due
{
	DUE_BY_HOOK, /* or by the upkeep that started it */
	DUE_AFTER_TRIGGERS,
	DUE_AT_COMMIT
} Due;

/* The changes that have yet to be applied to one target. */
typedef struct Batch
{
	Oid target;
	MemoryContext context;
	ResourceOwner files; /* of the tuplestores; NULL until there are any */
	uint64 serial;
	SubTransactionId started_in;
	SubTransactionId last_added_in;
	int trigger_depth; /* when it was started */
	Due due;
	CommandId queued_by; /* the current command when its statement's event was last queued */
	bool adding;		 /* is a row being written to a tuplestore? */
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

/* Each such batch has an event of its own, so a rollback to a savepoint removes both or neither. */
static void
apply_at_commit(Batch *batch)
{
	events_queue_for_commit();
	batch->due = DUE_AT_COMMIT;
}

/*
 * Is a change coming straight from a dump's COPY or from logical replication, and not from a
 * statement in a trigger?  Replication fires triggers in the replica role, with no portal.
 */
static bool
is_being_loaded(int trigger_depth)
{
	if (in_upkeep || trigger_depth > 1)
		return false;
	if (ActivePortal == NULL)
		return trigger_depth == 1 && SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;
	return dump_sent(CMDTAG_COPY);
}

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
	batch->trigger_depth = events_trigger_depth();
	MemoryContextSwitchTo(TopTransactionContext);
	batches = lappend(batches, batch);
	MemoryContextSwitchTo(previous);
	if (is_being_loaded(batch->trigger_depth))
		apply_at_commit(batch);
	return batch;
}

/*
 * Forgets a batch's rows, and cannot fail.  tuplestore_end would write out a file's buffer before
 * deleting it, which can exceed temp_file_limit or fill the disk, so the files are only closed.
 */
static void
discard_rows(Batch *batch)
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

static void
free_batch(Batch *batch)
{
	batches = list_delete_ptr(batches, batch);
	discard_rows(batch);
	MemoryContextDelete(batch->context);
}

static bool
has_work(const Batch *batch)
{
	return batch->everything || batch->refresh || batch->inserted != NIL || batch->changed != NIL;
}

/* The oldest batch of the statement whose triggers run at "depth" that is "due" so, or NULL. */
static Batch *
find_due_batch(int depth, Due due)
{
	ListCell *cell;

	foreach(cell, batches)
	{
		Batch *batch = lfirst(cell);

		if (batch->trigger_depth == depth && batch->due == due)
			return batch;
	}
	return NULL;
}

/*
 * Call from a source's trigger that has added to a batch.  One event serves all of a statement's
 * batches.  Those that upkeep starts need none, because capture_apply goes on to them.
 */
static void
apply_after_triggers(Batch *batch, const TriggerData *call)
{
	if (batch->due != DUE_BY_HOOK || in_upkeep || batch->trigger_depth != events_trigger_depth())
		return;
	if (find_due_batch(batch->trigger_depth, DUE_AFTER_TRIGGERS) == NULL)
		events_queue_for_statement(call);
	batch->due = DUE_AFTER_TRIGGERS;
	batch->queued_by = GetCurrentCommandId(false);
}

/*
 * Applies a statement's batches if its other triggers have all fired.  The action of a foreign key
 * can queue events behind ours, but only by running a command.  If one has run, ours queues again.
 */
static void
end_statement_triggers(const TriggerData *call)
{
	int depth = events_trigger_depth();
	Batch *first = find_due_batch(depth, DUE_AFTER_TRIGGERS);
	const Batch *other = find_due_batch(depth, DUE_BY_HOOK);

	if (first == NULL)
		return;
	if (first->queued_by == GetCurrentCommandId(false))
		capture_apply(other != NULL ? Min(first->serial, other->serial) : first->serial);
	else
	{
		first->queued_by = GetCurrentCommandId(false);
		events_queue_for_statement(call);
	}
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

static void
capture_event(const TriggerData *call)
{
	Batch *batch = batch_for(call->tg_trigger->tgconstrrelid);
	const Leaf *leaf = find_leaf(batch, call);
	ListCell *cell;

	foreach(cell, batch->everything ? NIL : leaf->feeds)
		capture_row(batch, lfirst(cell), call);
	apply_after_triggers(batch, call);
}

PG_FUNCTION_INFO_V1(views_capture_row);

Datum
views_capture_row(PG_FUNCTION_ARGS)
{
	const TriggerData *call = trigger_call(fcinfo, true);

	if (events_end_statement(call))
		end_statement_triggers(call);
	else
		capture_event(call);
	return PointerGetDatum(NULL);
}

/*
 * Has the target rebuilt when the present utility command ends.  The one other caller is a dump's
 * INSERT into the changelog of the target's store, which is treated like its COPY.
 */
void
capture_everything(Oid target)
{
	Batch *batch = batch_for(target);

	batch->everything = true;
	if (batch->due == DUE_BY_HOOK && !in_upkeep && dump_sent(CMDTAG_INSERT))
		apply_at_commit(batch);
}

static void
capture_truncation(const TriggerData *call)
{
	ListCell *cell;

	foreach(cell, triggers_targets(catalog_copy_triggers(RelationGetRelid(call->tg_relation))))
	{
		Batch *batch = batch_for(lfirst_oid(cell));

		batch->everything = true;
		apply_after_triggers(batch, call);
	}
}

PG_FUNCTION_INFO_V1(views_capture_truncate);

Datum
views_capture_truncate(PG_FUNCTION_ARGS)
{
	const TriggerData *call = trigger_call(fcinfo, false);

	if (events_end_statement(call))
		end_statement_triggers(call);
	else
		capture_truncation(call);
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

/* Opens a target for upkeep.  A rebuild locks the leaves before the target, as TRUNCATE does. */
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

/*
 * Does upkeep have to leave the replica role for the target's triggers to fire?  The target's rows
 * are made here and not replicated, so they should.  But whoever runs a restore in that role is
 * also restoring what the triggers wrote.  A change of role discards the session's cached plans, so
 * it is made only where it matters.
 */
static bool
needs_origin_role(const Target *target)
{
	const TriggerDesc *triggers;

	if (SessionReplicationRole != SESSION_REPLICATION_ROLE_REPLICA || dump_is_running())
		return false;
	triggers = catalog_copy_triggers(target->relid);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		if (triggers->triggers[i].tgfoid != target->plans.guard_function)
			return true;
	}
	return false;
}

static void
apply_as_owner(const Batch *batch)
{
	uint64 held = target_position();
	Target *target = lock_target(batch);
	bool as_origin = needs_origin_role(target);
	RunAs saved;

	target_require_rights(target);
	target_become_owner(target, &saved);
	if (as_origin)
		run_as_origin();
	query_push_latest_snapshot();
	apply_batch(target, batch);
	PopActiveSnapshot();
	run_as_end(&saved);
	target_release(held);
}

static void
run_upkeep(Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);

	batch->applying = true;
	CommandCounterIncrement();
	if (has_work(batch) && get_rel_relkind(batch->target) != '\0')
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		apply_as_owner(batch);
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

		if (batch->serial >= since && batch->due != DUE_AT_COMMIT &&
			(next == NULL || batch->target < next->target))
			next = batch;
	}
	return next;
}

/*
 * Applies the batches started since a serial number, and those that their upkeep starts in turn,
 * unless they wait for the commit.
 */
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

PG_FUNCTION_INFO_V1(views_run_upkeep);

/*
 * The deferred trigger, which applies all batches.  SET CONSTRAINTS can fire it early: in the
 * middle of a statement, or under a savepoint whose rollback would undo the upkeep and keep the
 * sources' rows.  It then queues again.
 */
Datum
views_run_upkeep(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	trigger_call(fcinfo, false);
	store_deliver_deferred();
	if (batches != NIL && (in_upkeep || IsSubTransaction() || events_trigger_depth() > 1))
		events_queue_for_commit();
	else
	{
		foreach(cell, batches)
			((Batch *) lfirst(cell))->due = DUE_BY_HOOK;
		capture_apply(0);
	}
	return PointerGetDatum(NULL);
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
	batch->due = DUE_BY_HOOK;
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

/* It is too late to run users' code, and a commit would leave the target without these changes. */
static pg_noinline void
refuse_pending_work(void)
{
	ListCell *cell;

	foreach(cell, batches)
	{
		const Batch *batch = lfirst(cell);
		const char *name = get_rel_name(batch->target);

		if (has_work(batch) && name != NULL)
			ereport(ERROR, (errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
							errmsg("cannot commit before \"%s\" is up to date", name),
							errdetail("Its sources were changed outside any statement, or after "
									  "the transaction's deferred triggers."),
							errhint("Make the change with an SQL statement.")));
	}
}

void
capture_end_transaction(XactEvent event)
{
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		batches = NIL;
	else if (batches != NIL)
		refuse_pending_work();
}

/* Must not fail, and so must not write a file. */
void
capture_abort_subtransaction(SubTransactionId ended)
{
	for (int i = list_length(batches) - 1; i >= 0; i--)
	{
		Batch *batch = list_nth(batches, i);

		if (batch->started_in >= ended)
			free_batch(batch);
		else if (batch->adding)
		{
			/* A write that failed can leave half a row in the file, so none of it is read. */
			discard_rows(batch);
			batch->adding = false;
			batch->everything = true;
		}
		else if (batch->last_added_in >= ended)
			batch->doubtful = true;
	}
}
