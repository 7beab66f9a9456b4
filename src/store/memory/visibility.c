/*
 * visibility.c
 *		Whether a snapshot sees what is in shared memory.
 *
 * An entry names its writer.  For the entries that have gone, a partition keeps only the latest
 * writer, so a snapshot is known to agree with their absence only if it sees all up to that one.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "store/memory/visibility.h"

/* Widens an ID that has been assigned, or is the next to be.  A frozen one becomes 0. */
uint64
visibility_full_xid(TransactionId xid)
{
	FullTransactionId next;

	if (!TransactionIdIsNormal(xid))
		return 0;
	next = ReadNextFullTransactionId();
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

/* Does the snapshot see every committed transaction whose ID is at most "xid"? */
bool
visibility_sees_through(Snapshot snapshot, uint64 xid)
{
	return xid == 0 || xid < visibility_full_xid(snapshot->xmin);
}
