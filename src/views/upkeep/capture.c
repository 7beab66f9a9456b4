/*
 * capture.c
 *		The triggers on a target's sources, and when the changes that they see are applied.
 *
 * Row triggers only collect, into one batch for each target.  The batch is applied when the
 * statement that started it ends, after all its triggers; statements nested in those add to it.
 * So an upsert, a MERGE or a statement that writes several sources locks its keys in one sorted
 * pass.  Logical replication has no statements, and a restore may go on to fill the target's store,
 * so their batches wait for the end of the transaction.
 *
 * In both cases the server calls upkeep as a trigger (see common/events.c).  A batch that no
 * trigger has asked for, such as a rebuild after DDL, is applied by a hook when its statement ends.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/catalog.h"
#include "common/events.h"
#include "objects/dump.h"
#include "store/store.h"
#include "views/upkeep/apply.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/report.h"
#include "views/upkeep/triggers.h"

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

static void
free_batch(Batch *batch)
{
	batches = list_delete_ptr(batches, batch);
	collect_discard(batch);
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

	collect_row(batch, call);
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

static void
run_upkeep(Batch *batch)
{
	MemoryContext previous = MemoryContextSwitchTo(batch->context);

	batch->applying = true;
	CommandCounterIncrement();
	if (has_work(batch) && get_rel_relkind(batch->target) != '\0')
	{
		instr_time started;

		INSTR_TIME_SET_CURRENT(started);
		PushActiveSnapshot(GetTransactionSnapshot());
		report_batch(batch->target, apply_batch(batch), started);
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
	{
		batches = NIL;
		collect_end_transaction();
	}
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
			collect_discard(batch);
			batch->adding = false;
			batch->everything = true;
		}
		else if (batch->last_added_in >= ended)
		{
			batch->doubtful = true;
			batch->everything |= batch->is_exact;
		}
	}
}
