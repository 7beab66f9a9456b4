/*
 * hold.c
 *		Locks that last as long as the writes that they cover.
 *
 * A lock taken while a cursor runs belongs to the cursor.  If that fails in a later savepoint, its
 * locks are released although its earlier writes stay.  These belong to the (sub)transaction.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "storage/lmgr.h"
#include "utils/resowner.h"

#include "common/hold.h"

void
hold_relation(Oid relid, LOCKMODE mode)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	LockRelationOid(relid, mode);
	CurrentResourceOwner = owner;
}

/* An exclusive lock for one "purpose" on a relation, which conflicts with no relation lock. */
void
hold_object(Oid relid, uint16 purpose)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = CurTransactionResourceOwner;
	LockDatabaseObject(RelationRelationId, relid, purpose, ExclusiveLock);
	CurrentResourceOwner = owner;
}
