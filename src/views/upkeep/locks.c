/*
 * locks.c
 *		The locks that keep upkeep apart from rebuilds, refreshes and DDL.
 *
 * Writers of an immediate target hold RowExclusiveLock on it, and a rebuild ExclusiveLock.  Writers
 * of a deferred one hold RowExclusiveLock on its log.  A refresh holds an object lock, which VACUUM
 * and ANALYZE do not wait for or give way to.
 *
 * A writer locks the leaf that it writes, then the target, and for a late row the other leaves.  A
 * command that needs both a leaf and a target to itself could thus deadlock with a writer, in
 * whichever order it took them.  So it takes all of its locks beforehand, and never waits for one
 * while it holds another.  If it does not find them all free after a few attempts, it stops new
 * writers instead, and lets the present ones finish.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/compat.h"
#include "common/hold.h"
#include "objects/dump.h"
#include "views/plan/indexes.h"
#include "views/plan/rights.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

#define MAX_ATTEMPTS 10

typedef struct Wanted
{
	Oid relid;
	LOCKMODE mode;
} Wanted;

/*
 * Takes the lock of a transaction that writes a source.  Call before evaluating any of the view's
 * expressions, so that a command which replaces one of their functions waits for the transaction.
 */
void
locks_begin_write(const Target *target)
{
	hold_relation(OidIsValid(target->links.log) ? target->links.log : target->relid,
				  RowExclusiveLock);
}

/* Waits for, and then keeps out, all others that read the sources in order to write the target. */
void
locks_exclude_upkeep(const Target *target)
{
	if (!OidIsValid(target->links.log))
	{
		hold_relation(target->relid, ExclusiveLock);
		return;
	}
	locks_begin_write(target);
	hold_object(target->relid, 0);
}

/* Has this transaction called locks_exclude_upkeep?  For assertions. */
bool
locks_upkeep_is_excluded(const Target *target)
{
	LOCKTAG tag;

	if (OidIsValid(target->links.log))
		SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId, target->relid, 0);
	else
		SET_LOCKTAG_RELATION(tag, MyDatabaseId, target->relid);
	return compat_lock_held_by_me(&tag, ExclusiveLock);
}

/* Has it called locks_begin_write?  For assertions. */
bool
locks_write_has_begun(const Target *target)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId,
						 OidIsValid(target->links.log) ? target->links.log : target->relid);
	return compat_lock_held_by_me(&tag, RowExclusiveLock);
}

/*
 * Waits for, and then keeps out, the writers of a deferred target.  Call before changing a function
 * of its view, because the rows that they log hold that function's results.
 */
void
locks_exclude_logging(Oid target)
{
	TargetLinks links;

	if (target_find_links(target, &links) && OidIsValid(links.log))
		hold_relation(links.log, ShareRowExclusiveLock);
}

/*
 * A parallel restore of data alone writes sources, targets, logs and changelogs all at once, each
 * of which goes on to lock the others.  Its transactions therefore call this first, and take turns.
 * They have all logged in as one role, so the lock is that role's, and no other waits for it.
 */
void
locks_take_turn_in_dump(void)
{
	if (dump_is_running())
		hold_object(GetAuthenticatedUserId(), PG_UINT16_MAX);
}

static List *
want(List *wanted, Oid relid, LOCKMODE mode)
{
	Wanted *lock = palloc(sizeof(Wanted));

	*lock = (Wanted){relid, mode};
	return lappend(wanted, lock);
}

/*
 * Adds the partitioned sources that a partition belongs to.  Locking those stops new writers, after
 * which the locks on their partitions and targets become free.
 */
static List *
want_sources_above(List *wanted, Oid relid)
{
	Oid parent;

	if (!get_rel_relispartition(relid))
		return wanted;
	parent = get_partition_parent(relid, true);
	wanted = want_sources_above(wanted, parent);
	if (affected_linked(RelationRelationId, parent) == NIL)
		return wanted;
	return want(wanted, parent, ShareRowExclusiveLock);
}

/*
 * Waits for one lock, and then tries all without waiting.  Returns NULL if it has them all.
 * Otherwise it releases them again, and returns the one that was busy.
 */
static const Wanted *
try_all(List *wanted, const Wanted *awaited)
{
	const Wanted *busy = NULL;
	int held = 0;

	Assert(list_member_ptr(wanted, awaited));
	LockRelationOid(awaited->relid, awaited->mode);
	while (busy == NULL && held < list_length(wanted))
	{
		const Wanted *lock = list_nth(wanted, held);

		if (ConditionalLockRelationOid(lock->relid, lock->mode))
			held++;
		else
			busy = lock;
	}
	while (busy != NULL && held > 0)
	{
		const Wanted *lock = list_nth(wanted, --held);

		UnlockRelationOid(lock->relid, lock->mode);
	}
	UnlockRelationOid(awaited->relid, awaited->mode);
	return busy;
}

/* Takes locks that keep out writers but not readers, so that upkeep under way can end. */
static void
drain_writers(List *wanted)
{
	ListCell *cell;

	foreach(cell, wanted)
	{
		const Wanted *lock = lfirst(cell);

		LockRelationOid(lock->relid,
						lock->mode == AccessExclusiveLock ? ShareRowExclusiveLock : lock->mode);
	}
}

/*
 * Takes all of the locks, or failing that stops the writers that keep them busy.  "wanted" must
 * have parents before their partitions, and targets last, which is the order in which writers lock
 * them.
 */
static void
take_all(List *wanted)
{
	const Wanted *awaited = linitial(wanted);

	for (int attempt = 0; awaited != NULL && attempt < MAX_ATTEMPTS; attempt++)
	{
		CHECK_FOR_INTERRUPTS();
		awaited = try_all(wanted, awaited);
	}
	if (awaited != NULL)
		drain_writers(wanted);
}

/*
 * Call before a permitted command takes these tables for itself, and then the targets that they
 * feed.  One that a parallel restore is about to fill has no triggers yet, and so feeds none.
 */
void
locks_before_rebuild(List *relations)
{
	List *wanted = NIL;
	List *targets = NIL;
	ListCell *cell;

	foreach(cell, relations)
	{
		TargetLinks links;
		ListCell *target;

		foreach(target, triggers_targets(catalog_copy_triggers(lfirst_oid(cell))))
		{
			if (target_find_links(lfirst_oid(target), &links) && !OidIsValid(links.log))
				targets = list_append_unique_oid(targets, lfirst_oid(target));
		}
	}
	if (targets == NIL)
		return;
	foreach(cell, relations)
		wanted = want(want_sources_above(wanted, lfirst_oid(cell)), lfirst_oid(cell),
					  AccessExclusiveLock);
	list_sort(targets, list_oid_cmp);
	foreach(cell, targets)
		wanted = want(wanted, lfirst_oid(cell), ExclusiveLock);
	take_all(wanted);
}

/* Call before DROP locks these targets.  Their triggers go too, which locks the leaves. */
void
locks_before_drop(List *targets)
{
	List *wanted = NIL;
	ListCell *target;
	ListCell *cell;

	targets = target_with_steps(targets);
	foreach(target, targets)
	{
		foreach(cell, catalog_dependents(RelationRelationId, lfirst_oid(target)))
		{
			const ObjectAddress *part = lfirst(cell);
			Oid leaf = part->classId == TriggerRelationId ?
						   catalog_relation_of(part->classId, part->objectId) :
						   InvalidOid;

			if (OidIsValid(leaf) && leaf != lfirst_oid(target))
				wanted = want(want_sources_above(wanted, leaf), leaf, AccessExclusiveLock);
		}
	}
	foreach(target, targets)
		wanted = want(wanted, lfirst_oid(target), AccessExclusiveLock);
	if (wanted != NIL)
		take_all(wanted);
}

/*
 * Checks that the current user may keep a target of the view, stops writes to the sources until the
 * transaction ends, and returns their leaves.
 */
List *
locks_stop_writers(const Analysis *analysis)
{
	List *leaves;
	ListCell *cell;

	rights_require(analysis, GetUserId());
	leaves = target_lock_leaves(analysis, ShareRowExclusiveLock);
	foreach(cell, leaves)
	{
		Relation leaf;

		analyze_check_leaf(analysis->view, lfirst_oid(cell));
		leaf = table_open(lfirst_oid(cell), NoLock);
		CheckTableNotInUse(leaf, "materialize a view of");
		table_close(leaf, NoLock);
	}
	indexes_require_on_sources(analysis, InvalidOid);
	return leaves;
}
