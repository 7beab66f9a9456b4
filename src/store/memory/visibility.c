/*
 * visibility.c
 *		Whether a snapshot sees what is in shared memory.
 *
 * An entry names its writer.  A removed key leaves no entry, so the table names its removers.  It
 * need not name them all: a snapshot that sees one transaction sees any that committed before it,
 * so each remover replaces those that had published before it committed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "store/memory/visibility.h"

/* Widens an ID that precedes or equals "next".  A frozen one becomes 0. */
uint64
visibility_full_xid(TransactionId xid, FullTransactionId next)
{
	if (!TransactionIdIsNormal(xid))
		return 0;
	return U64FromFullTransactionId(next) - (uint32) (XidFromFullTransactionId(next) - xid);
}

/*
 * Does the snapshot see "xid", which has committed or is the caller's own?
 *
 * Entries are never frozen, so one may keep an ID that has since wrapped around.  That is taken for
 * recent only while it lies between the snapshot's xmin and the next ID, and a wrong "no" merely
 * costs a slower read or a retry.
 */
bool
visibility_sees(Snapshot snapshot, TransactionId xid)
{
	return !XidInMVCCSnapshot(xid, snapshot) || TransactionIdIsCurrentTransactionId(xid) ||
		   !TransactionIdPrecedes(xid, ReadNextTransactionId());
}

/*
 * A transaction that removes keys calls this before it commits.  Every remover whose ticket is at
 * most the result has committed by then, so visibility_note_remover can drop it from the list.
 */
uint64
visibility_removal_ticket(KeyTable *table)
{
	uint64 ticket;

	LWLockAcquire(&table->lock, LW_SHARED);
	ticket = table->removers.tickets;
	LWLockRelease(&table->lock);
	return ticket;
}

/* Lists a remover, after its commit and before its first entry is removed.  Cannot fail. */
void
visibility_note_remover(KeyTable *table, uint64 xid, uint64 ticket)
{
	Removers *removers = &table->removers;
	int kept = 0;

	LWLockAcquire(&table->lock, LW_EXCLUSIVE);
	for (int i = 0; i < removers->nrecent; i++)
	{
		if (removers->recent[i].ticket > ticket)
			removers->recent[kept++] = removers->recent[i];
	}
	if (kept < TABLE_REMOVERS)
	{
		removers->recent[kept].xid = xid;
		removers->recent[kept++].ticket = ++removers->tickets;
	}
	else
		removers->floor = Max(removers->floor, xid);
	removers->nrecent = kept;
	LWLockRelease(&table->lock);
}

/* Is each key that was missing from the table before this call also missing for the snapshot? */
bool
visibility_sees_removals(Snapshot snapshot, KeyTable *table)
{
	Removers removers;

	LWLockAcquire(&table->lock, LW_SHARED);
	removers = table->removers;
	LWLockRelease(&table->lock);

	for (int i = 0; i < removers.nrecent; i++)
	{
		if (!visibility_sees(snapshot, (TransactionId) removers.recent[i].xid))
			return false;
	}
	return removers.floor == 0 ||
		   removers.floor < visibility_full_xid(snapshot->xmin, ReadNextFullTransactionId());
}
