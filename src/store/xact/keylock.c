/*
 * keylock.c
 *		Locking a key as UPDATE locks a row.
 *
 * As in a heap tuple, the entry names its holder, and others wait for that transaction and look
 * again.  That brings deadlock detection, lock_timeout and cancel, and takes no lock-table slot for
 * each key.  Waiters queue on a tuple lock made from the key's hash, so that none of them starves.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "store/memory/reclaim.h"
#include "store/xact/fetch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "common/clock.h"
#include "store/xact/keylock.h"

#define RELEASE_POLL_USECS 100

/*
 * Waits until "holder" has ended.  It may still have its keys then: a prepared transaction's are
 * released here, and any other is given a moment to release its own.  The caller looks again.
 */
void
keylock_await(KeyTable *table, TransactionId holder)
{
	bool had_ended = !TransactionIdIsInProgress(holder);

	Assert(InterruptHoldoffCount == 0);
	XactLockTableWait(holder, NULL, NULL, XLTW_None);
	if (!prepared_resolve(table) && had_ended)
	{
		pgstat_report_wait_start(compat_wait_event("StreamStateKeyRelease"));
		pg_usleep(RELEASE_POLL_USECS);
		pgstat_report_wait_end();
	}
	CHECK_FOR_INTERRUPTS();
}

void
keylock_report_conflict(const Store *store)
{
	ereport(ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent update"),
			 errdetail("Another transaction changed the same key of store \"%s\".", store->name),
			 errhint("The transaction might succeed if retried.")));
}

/*
 * Has a held key that has a state been written by a transaction that "snapshot" does not see?  A
 * merge hides who wrote a state, and then the snapshot's own state has to be compared with it.
 */
bool
keylock_was_written_unseen(Writer *writer, uint32 index, Snapshot snapshot)
{
	const HeldKey *held = &writer->held[index];
	PackedState earlier;

	if (visibility_sees(snapshot, held->writer))
		return false;
	return held->exact || !fetch_earlier_state(writer, index, snapshot, &earlier) ||
		   !packed_states_identical(&writer->store->priv->packing, &earlier,
									&writer->held[index].committed.state);
}

/* Did the snapshot have a live state for a key that was just claimed, and now has none? */
static bool
was_removed_unseen(Writer *writer, uint32 index, const EntryCopy *claimed, Snapshot snapshot)
{
	const Store *store = writer->store;
	PackedState earlier;

	if (TransactionIdIsValid(claimed->writer) ?
			visibility_sees(snapshot, claimed->writer) :
			visibility_sees_through(snapshot, claimed->gone_xid))
		return false;
	if (!fetch_earlier_state(writer, index, snapshot, &earlier))
		return true;
	return earlier.exists && (store->event_clock || !clock_expired(earlier.updated_at, store->ttl,
																   GetCurrentTimestamp()));
}

/*
 * Under REPEATABLE READ and above, a key cannot be locked if the snapshot misses its last change.
 */
static void
check_isolation(Writer *writer, uint32 index, const EntryCopy *claimed)
{
	Snapshot snapshot = GetTransactionSnapshot();

	if (writer->held[index].committed.state.exists ?
			keylock_was_written_unseen(writer, index, snapshot) :
			was_removed_unseen(writer, index, claimed, snapshot))
		keylock_report_conflict(writer->store);
}

/*
 * Holds a key if nobody does, as the writer's last, and returns whether that was so.  Either way
 * "before" is its entry as it was.  The caller must fetch the state unless that is known.
 */
bool
keylock_claim(Writer *writer, const PackedKey *key, EntryCopy *before)
{
	writer_reserve(writer, 1);
	for (int attempt = 0;
		 unlikely(!keytable_claim(writer->table, &writer->store->priv->packing, key,
								  GetCurrentTransactionId(), writer->nheld, before));
		 attempt++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!reclaim_for_key(writer->table, key->hash, attempt))
			arena_report_full(writer->store->name);
	}
	if (TransactionIdIsValid(before->holder))
		return false;
	writer_hold(writer, before);
	return true;
}

/*
 * Fetches the state of the writer's last key.  Keys such as 1.0 and 1.00 are equal, and a key keeps
 * the spelling of its first write.  If that is another, lets the key go and returns the right one.
 */
static pg_noinline const PackedKey *
fetch_or_respell(Writer *writer, const EntryCopy *claimed)
{
	uint32 index = writer->nheld - 1;
	Stamp stamp;
	Found found;

	fetch_state(writer, index, claimed, &found);
	if (!found.row.state.exists || index != writer->nheld - 1 ||
		packed_keys_identical(writer->table->key_by_value, &found.row.key, &claimed->row.key))
		return NULL;
	stamp = keytable_stamp(writer->table, InvalidTransactionId);
	writer_release_last(writer, NULL, &stamp);
	return memcpy(palloc(sizeof(PackedKey)), &found.row.key, sizeof(PackedKey));
}

/* Returns InvalidTransactionId once the key is the writer's, or else its holder. */
static inline TransactionId
try_claim(Writer *writer, const PackedKey *key, uint32 *index)
{
	EntryCopy before;

	do
	{
		if (!keylock_claim(writer, key, &before))
		{
			*index = before.index_or_tick;
			if (!writer_holds(writer, &before))
				return before.holder;
			writer->counts[COUNTER_HITS]++;
			return InvalidTransactionId;
		}
		*index = writer->nheld - 1;
	} while (unlikely(!before.known) && (key = fetch_or_respell(writer, &before)) != NULL);

	writer->counts[COUNTER_HITS] += before.known;
	if (IsolationUsesXactSnapshot())
		check_isolation(writer, *index, &before);
	return InvalidTransactionId;
}

static void
waiting_context(void *store)
{
	errcontext("while locking a key of store \"%s\"", ((const Store *) store)->name);
}

static void
wait_and_claim(Writer *writer, const PackedKey *key, uint32 *index)
{
	ErrorContextCallback callback = {error_context_stack, waiting_context, writer->store};
	TransactionId holder;
	LOCKTAG queue;

	writer->counts[COUNTER_WAITS]++;
	SET_LOCKTAG_TUPLE(queue, MyDatabaseId, writer->store->relid, key->hash, FirstOffsetNumber);
	error_context_stack = &callback;
	LockAcquire(&queue, ExclusiveLock, false, false);
	while (TransactionIdIsValid(holder = try_claim(writer, key, index)))
		keylock_await(writer->table, holder);
	LockRelease(&queue, ExclusiveLock, false);
	error_context_stack = callback.previous;
}

/*
 * Holds a key until the (sub)transaction ends, and sets its index in the writer.  Returns false
 * only if another transaction holds it and the policy is to skip.
 */
bool
keylock_acquire(Writer *writer, const PackedKey *key, LockWaitPolicy policy, uint32 *index)
{
	TransactionId holder;

	while (unlikely(TransactionIdIsValid(holder = try_claim(writer, key, index))))
	{
		if (policy == LockWaitBlock)
		{
			wait_and_claim(writer, key, index);
			break;
		}
		if (!TransactionIdIsInProgress(holder))
			keylock_await(writer->table, holder);
		else if (policy == LockWaitSkip)
			return false;
		else
			ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
							errmsg("could not obtain lock on a key of store \"%s\"",
								   writer->store->name)));
	}
	return true;
}
