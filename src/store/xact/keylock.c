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
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "store/disk/replay.h"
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
		pg_usleep(RELEASE_POLL_USECS);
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

/* Did the transaction's snapshot have a live state for a key that now has none? */
static bool
was_removed_unseen(Writer *writer, Snapshot snapshot, const PackedKey *key)
{
	const Store *store = writer->store;
	PackedRow row;

	if (visibility_sees_removals(snapshot, writer->table))
		return false;
	if (writer->replay == NULL)
		writer->replay = replay_begin(store, snapshot, TopTransactionContext);
	return replay_lookup(writer->replay, key, &row) &&
		   (store->event_clock ||
			!clock_expired(row.state.updated_at, store->ttl, GetCurrentTimestamp()));
}

/*
 * Under REPEATABLE READ and above, a key cannot be locked if the snapshot misses its last change.
 */
static void
check_isolation(Writer *writer, const EntryCopy *claimed)
{
	Snapshot snapshot = GetTransactionSnapshot();

	if (claimed->row.state.exists ? !visibility_sees(snapshot, claimed->writer) :
									was_removed_unseen(writer, snapshot, &claimed->row.key))
		keylock_report_conflict(writer->store);
}

/* Returns InvalidTransactionId once the key is the writer's, or else its holder. */
static inline TransactionId
try_claim(Writer *writer, const PackedKey *key, uint32 *index)
{
	EntryCopy before;

	writer_reserve(writer, 1);
	if (!keytable_claim(writer->table, &writer->store->priv->packing, key,
						GetCurrentTransactionId(), writer->nheld, &before))
		arena_report_full(writer->store->name);
	if (TransactionIdIsValid(before.holder))
	{
		*index = before.held;
		return writer_holds(writer, &before) ? InvalidTransactionId : before.holder;
	}

	*index = writer->nheld;
	writer_hold(writer, &before);
	if (IsolationUsesXactSnapshot())
		check_isolation(writer, &before);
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
