/*
 * commit.c
 *		What one writer does before and after its transaction's commit record.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/snapmgr.h"

#include "store/disk/marks.h"
#include "store/memory/cold.h"
#include "store/memory/reclaim.h"
#include "store/xact/changes.h"
#include "store/xact/commit.h"

/*
 * Has the transaction only read some key that it holds?  Writing back the same state counts as
 * that, since after a merge nobody can tell that it was written.
 */
static bool
has_only_read(const Writer *writer)
{
	for (uint32 i = 0; i < writer->nheld; i++)
	{
		PackedRow row = writer_row(writer, i);

		if (packed_states_identical(&writer->store->priv->packing, &row.state,
									&writer->held[i].committed.state))
			return true;
	}
	return false;
}

/* Adds the writer's changes to the tail. */
void
commit_write(Writer *writer)
{
	CommitEffects *effects = &writer->effects;
	Changelog log;

	changelog_open(&log, writer->store, InvalidSnapshot, NoLock);
	changes_write(writer, &log, &(ChangeRange){.before = InvalidCommandId}, NULL);
	if (effects->ended_through > (TimestampTz) pg_atomic_read_u64(&writer->table->ended_through))
		marks_add_ended(&log, effects->ended_through);
	effects->xid = GetTopTransactionIdIfAny();

	/* No later writer of such a key would know that it was read. */
	if (IsolationIsSerializable() && has_only_read(writer))
		PredicateLockRelation(log.heap, GetTransactionSnapshot());
	changelog_close(&log);
}

/* Gives a held key's entry a state whose image is in local memory, if there is room for it. */
static inline void
publish_state(Writer *writer, const HeldKey *held, PackedState state, const Stamp *stamp)
{
	KeyTable *table = writer->table;
	const PackedRow *old = &held->committed;
	bool is_ready = table->state_by_value || !state.exists ||
					(old->state.exists && !held->fetched &&
					 packed_image_size(old->state.datum) == packed_image_size(state.datum));

	if (is_ready || reclaim_share_state(table, old->key.hash, &state))
		keytable_release(table, &old->key, &state, stamp);
	else
		keytable_release_to_disk(table, &old->key, &state, stamp);
}

/* Releases the keys, after the commit.  Those that were only fetched stay in memory too.  Cannot
 * fail. */
void
commit_publish(Writer *writer)
{
	Stamp stamp = keytable_stamp(writer->table, writer->effects.xid);

	prepared_publish_effects(writer->table, &writer->effects);
	for (uint32 i = 0; i < writer->nheld; i++)
	{
		const HeldKey *held = &writer->held[i];

		if (i + PREFETCH_DISTANCE < writer->nheld)
			keytable_prefetch(writer->table, held[PREFETCH_DISTANCE].committed.key.hash);
		if (writer_has_changed(held))
			publish_state(writer, held, held->newest.state, &stamp);
		else if (held->fetched && held->committed.state.exists)
			publish_state(writer, held, held->committed.state,
						  &(Stamp){stamp.epoch, stamp.now, held->writer, held->exact});
		else
			keytable_release(writer->table, &held->committed.key, NULL, &stamp);
	}
}

/* Call before PREPARE TRANSACTION's record, to take the memory that commit_hand_over needs. */
void
commit_reserve_prepared(Writer *writer)
{
	while ((writer->prepared = prepared_alloc(writer->nheld)) == NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (!reclaim_any())
			arena_report_full(writer->store->name);
	}
}

/* Leaves the keys and their new states to whoever finds the transaction ended.  Cannot fail. */
void
commit_hand_over(Writer *writer)
{
	Prepared *prepared = writer->prepared;

	prepared->effects = writer->effects;
	for (; prepared->nkeys < writer->nheld; prepared->nkeys++)
	{
		const HeldKey *held = &writer->held[prepared->nkeys];
		PreparedKey *key = &prepared->keys[prepared->nkeys];

		*key = (PreparedKey){held->committed.key, held->newest.state, writer_has_changed(held)};
		key->shared =
			key->written && reclaim_share_state(writer->table, key->key.hash, &key->state);
	}

	/* What it has spilled may yet be rolled back. */
	if (writer->spilled_level > 0)
		cold_forget(writer->table);
	prepared_hand_over(writer->table, prepared);
}
