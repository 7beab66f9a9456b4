/*
 * expiry.c
 *		The expired states that a statement has ended, on their way to expired_to.
 *
 * A write that finds its key expired must hand the old state over.  It does not do so at once, for
 * two reasons.  The write may yet be undone, if ON CONFLICT discards its row.  And each delivery
 * takes a subtransaction, so that a rejection cannot fail the write, and many of those slow down
 * every snapshot on the server.  So the states wait here until the outermost query ends, or until
 * there are enough of them for a batch.  Deferred triggers, and those that replication fires, run
 * in no query.  Their states wait for a deferred trigger of ours, which fires after them all.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "common/events.h"
#include "common/extension.h"
#include "common/undo.h"
#include "store/definition.h"
#include "store/xact/deliver.h"
#include "store/xact/expiry.h"

/* The memory that waiting states may take before they are delivered. */
#define BATCH_BYTES ((Size) 1024 * 1024)

typedef struct WaitingState
{
	Store *store;
	SubTransactionId subtransaction;
	PackedRow row;
	Size bytes; /* of this one and all before it */
} WaitingState;

int store_query_depth = 0;

static List *waiting; /* of WaitingState, oldest first, in TopTransactionContext */
static SubTransactionId trigger_queued_in; /* invalid unless our deferred trigger has yet to fire */

static Size
waiting_bytes(void)
{
	return waiting == NIL ? 0 : ((WaitingState *) llast(waiting))->bytes;
}

static void
free_expired(WaitingState *expired)
{
	packed_free_row(&expired->store->priv->packing, &expired->row);
	pfree(expired);
}

static void
drop_newest(void *unused)
{
	free_expired(llast(waiting));
	waiting = list_delete_last(waiting);
}

/* Keeps a copy of a state that this transaction has just overwritten or removed. */
void
expiry_add(Store *store, const PackedRow *row)
{
	const Packing *packing = &store->priv->packing;
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	WaitingState *expired = palloc(sizeof(WaitingState));

	*expired = (WaitingState){store, GetCurrentSubTransactionId(), *row,
							  waiting_bytes() + sizeof(WaitingState)};
	packed_detach_row(packing, &expired->row);
	expired->bytes += packing->key_by_value ? 0 : packed_image_size(row->key.datum);
	expired->bytes += packing->state_by_value ? 0 : packed_image_size(row->state.datum);
	waiting = lappend(waiting, expired);
	MemoryContextSwitchTo(caller);
	if (undo_is_recording())
		undo_record(drop_newest, 0);
}

/* Is the newest state one that the present subtransaction, or one inside it, has added? */
static bool
newest_is_since(SubTransactionId subtransaction)
{
	return waiting != NIL && ((WaitingState *) llast(waiting))->subtransaction >= subtransaction;
}

/*
 * Takes the states that the present subtransaction may deliver.  An older one must wait, because a
 * rollback would take back its delivery but not the write that ended it.
 */
static List *
take_batch(void)
{
	int first = list_length(waiting);
	List *batch;

	while (first > 0 && ((WaitingState *) list_nth(waiting, first - 1))->subtransaction >=
							GetCurrentSubTransactionId())
		first--;
	batch = list_copy_tail(waiting, first);
	waiting = list_truncate(waiting, first);
	return batch;
}

/*
 * The definition to deliver by.  Since the write, a function may have altered or dropped the store,
 * or renamed or dropped its expired_to.  Returns NULL if no table is left to take the states.
 */
static Store *
definition_for_delivery(Store *written)
{
	Store *present = definition_is_store(written->relid) ? store_describe(written->relid) : NULL;

	if (present != NULL && OidIsValid(present->expired_to))
		return present;
	return SearchSysCacheExists1(RELOID, ObjectIdGetDatum(written->expired_to)) ? written : NULL;
}

/* Delivers and frees the states of the batch's first store.  Returns the others. */
static List *
deliver_first_store(List *batch)
{
	Store *store = ((WaitingState *) linitial(batch))->store;
	Store *definition = definition_for_delivery(store);
	PackedRow *rows = palloc_extended(list_length(batch) * sizeof(PackedRow), MCXT_ALLOC_HUGE);
	List *others = NIL;
	int nrows = 0;
	ListCell *cell;

	foreach(cell, batch)
	{
		if (((WaitingState *) lfirst(cell))->store == store)
			rows[nrows++] = ((WaitingState *) lfirst(cell))->row;
		else
			others = lappend(others, lfirst(cell));
	}
	if (definition != NULL)
		deliver_expired(definition, rows, nrows);
	foreach(cell, batch)
	{
		if (((WaitingState *) lfirst(cell))->store == store)
			free_expired(lfirst(cell));
	}
	return others;
}

/* The triggers of expired_to may end more states, which are delivered in their turn. */
static void
deliver_waiting(void)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state expiry", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	store_query_depth++;
	PG_TRY();
	{
		while (newest_is_since(GetCurrentSubTransactionId()))
		{
			CHECK_FOR_INTERRUPTS();
			for (List *batch = take_batch(); batch != NIL;)
				batch = deliver_first_store(batch);
			MemoryContextReset(context);
		}
	}
	PG_FINALLY();
	{
		store_query_depth--;
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* Call before ending states in some other way, so that a key's states arrive in their order. */
void
expiry_deliver(void)
{
	if (!newest_is_since(GetCurrentSubTransactionId()) || undo_may_happen())
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	deliver_waiting();
	PopActiveSnapshot();
}

/* Leaves the waiting states to our deferred trigger, if some other trigger is running. */
static bool
defer_delivery(void)
{
	if (events_trigger_depth() == 0)
		return false;
	if (trigger_queued_in == InvalidSubTransactionId && extension_is_current())
	{
		events_queue_for_commit();
		trigger_queued_in = GetCurrentSubTransactionId();
	}
	return trigger_queued_in != InvalidSubTransactionId;
}

void
store_deliver_if_due(void)
{
	if (likely(waiting == NIL))
		return;
	if ((store_query_depth == 0 && !defer_delivery()) || waiting_bytes() >= BATCH_BYTES)
		expiry_deliver();
}

/* Call from the deferred trigger.  States that it cannot deliver yet will queue it again. */
void
store_deliver_deferred(void)
{
	trigger_queued_in = InvalidSubTransactionId;
	expiry_deliver();
}

void
expiry_abort_subtransaction(SubTransactionId aborted)
{
	while (newest_is_since(aborted))
		drop_newest(NULL);
	if (trigger_queued_in >= aborted)
		trigger_queued_in = InvalidSubTransactionId;
}

/* Delivery runs users' code, so it is too late for it here.  No state is known to get this far. */
void
expiry_end_transaction(XactEvent event)
{
	trigger_queued_in = InvalidSubTransactionId;
	if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE)
		waiting = NIL;
	else if (waiting != NIL)
		elog(ERROR, "an expired state of store \"%s\" was not delivered",
			 ((WaitingState *) linitial(waiting))->store->name);
}
