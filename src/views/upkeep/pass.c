/*
 * pass.c
 *		Going through keys one after another, and saving each one's states on the way.
 *
 * A key's value in the store is the format of its states, a count of the rows since its last
 * checkpoint, and its latest state.  That state is left out if it holds a wide frame, which each
 * append would have to write again; the append then replays from the last checkpoint instead.
 *
 * Every checkpoint lies at an earlier position than the key's last row, so a row that is appended
 * comes after them all.  A key with few rows has none.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "views/upkeep/pass.h"
#include "views/window/codec.h"

Pass *
pass_begin(Target *target, Output *output)
{
	const Stage *stage = linitial(target->pipeline->stages);
	Pass *pass = palloc0(sizeof(Pass));

	pass->target = target;
	pass->output = output;
	pass->store = store_open(target->links.store);
	pass->slot.values = palloc0(pass->store->state_desc->natts * sizeof(Datum));
	pass->slot.isnull = palloc(pass->store->state_desc->natts * sizeof(bool));
	pass->fold = fold_begin(target, output);
	pass->first = fold_first(pass->fold);
	pass->key_order = order_create(stage->input_desc, 0, stage->key_order);
	if (target_keeps_state(target) && target->pipeline->position != NIL && !stage->retains)
		pass->checkpoints = checkpoint_begin(target);
	initStringInfo(&pass->state);
	pass->outer_context = CurrentMemoryContext;
	pass->key_context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state key", ALLOCSET_DEFAULT_SIZES);
	pass->state_context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state state", ALLOCSET_DEFAULT_SIZES);
	return pass;
}

void
pass_end(Pass *pass)
{
	fold_end(pass->fold);
	if (pass->checkpoints != NULL)
		checkpoint_end(pass->checkpoints);
}

/* Locks the key that a row starts with.  The current memory context lasts until pass_end_key. */
void
pass_begin_key(Pass *pass, const TupleTableSlot *row)
{
	MemoryContextSwitchTo(pass->key_context);
	pass->key = order_copy(pass->key_order, order_values(row, 0));
	store_lock_key(pass->store, pass->key.values, pass->key.isnull, &pass->slot);
	pass->is_empty = false;
}

/* Is there a row, and has it the key? */
bool
pass_has_key(Pass *pass, const TupleTableSlot *row)
{
	return row != NULL && order_compare(pass->key_order, pass->key, order_values(row, 0)) == 0;
}

/* The key is written even if its state is the same, for REPEATABLE READ to see the conflict. */
void
pass_end_key(Pass *pass)
{
	StoreSlot *slot = &pass->slot;

	if (!pass->is_empty)
		store_put(slot, slot->values, slot->isnull, slot->now);
	else if (slot->exists)
		store_remove(slot);
	MemoryContextSwitchTo(pass->outer_context);
	MemoryContextReset(pass->key_context);
}

/* Starts from before the key's first row. */
void
pass_reset(Pass *pass)
{
	fold_reset(pass->fold);
	pass->rows = pass->state_bytes = 0;
}

static StringInfoData
begin_reading(const bytea *bytes)
{
	return (StringInfoData){.data = VARDATA_ANY(bytes), .len = (int) VARSIZE_ANY_EXHDR(bytes)};
}

static void
load(Pass *pass, StringInfo in, int64 rows)
{
	MemoryContext previous = MemoryContextSwitchTo(pass->state_context);

	pass->rows = rows;
	pass->state_bytes = in->len;
	fold_load(pass->fold, in);
	codec_require(rows_last(pass->first->rows) != NULL);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(pass->state_context);
}

/* Starts from after its last row, unless the answer says that this cannot be done. */
Latest
pass_load_latest(Pass *pass)
{
	StringInfoData in;
	int64 rows;

	if (!pass->slot.exists)
	{
		pass_reset(pass);
		return LATEST_EMPTY;
	}
	if (!target_keeps_state(pass->target) || pass->slot.isnull[0])
		return LATEST_UNKNOWN;
	in = begin_reading(DatumGetByteaPP(pass->slot.values[0]));
	if (codec_read_number(&in, PG_UINT64_MAX) != fold_format(pass->fold))
		return LATEST_UNKNOWN;
	rows = (int64) codec_read_number(&in, PG_INT64_MAX / 4);
	if (in.cursor == in.len)
		return LATEST_LEFT_OUT;
	load(pass, &in, rows);
	return LATEST_LOADED;
}

/* Starts from a checkpoint.  Those of a key whose latest state is unknown may be in any format. */
void
pass_load_checkpoint(Pass *pass, const Checkpoint *checkpoint)
{
	StringInfoData in = begin_reading(checkpoint->state);

	load(pass, &in, 0);
}

static bool
leaves_latest_out(Pass *pass)
{
	return pass->checkpoints != NULL && fold_is_bulky(pass->fold) &&
		   target_lookups(pass->target)->source_has_order;
}

/* Flushes, and sets "state".  Returns false as fold_flush does. */
static bool
save(Pass *pass, bool is_latest)
{
	MemoryContext previous = MemoryContextSwitchTo(pass->state_context);
	bool flushed = fold_flush(pass->fold);

	resetStringInfo(&pass->state);
	if (is_latest)
	{
		codec_write_number(&pass->state, fold_format(pass->fold));
		codec_write_number(&pass->state, pass->rows);
	}
	if (flushed && target_keeps_state(pass->target) && !(is_latest && leaves_latest_out(pass)))
		fold_save(pass->fold, &pass->state);
	pass->state_bytes = pass->state.len;
	MemoryContextSwitchTo(previous);
	MemoryContextReset(pass->state_context);
	return flushed;
}

/*
 * Makes a checkpoint after the last row, unless "old" is that very one.  The next row must have
 * another position.  Returns what became of it.
 */
Saved
pass_checkpoint(Pass *pass, const Checkpoint *old)
{
	MemoryContext previous;

	if (!save(pass, false))
		return SAVED_LATE;
	pass->rows = 0;
	if (old != NULL && (int) VARSIZE_ANY_EXHDR(old->state) == pass->state.len &&
		memcmp(VARDATA_ANY(old->state), pass->state.data, pass->state.len) == 0)
		return SAVED_ALREADY;
	previous = MemoryContextSwitchTo(pass->state_context);
	checkpoint_add(pass->checkpoints, pass->key, rows_last(pass->first->rows)->position,
				   &pass->state);
	MemoryContextSwitchTo(previous);
	return SAVED_ANEW;
}

/*
 * Adds the key's next row, after a checkpoint if "intervals" of the usual number of rows have gone
 * by.  Returns false as fold_flush does.
 */
bool
pass_add(Pass *pass, const TupleTableSlot *row, int intervals)
{
	Step *first = pass->first;

	if (pass->checkpoints != NULL && !first->closed &&
		pass->rows >= intervals * checkpoint_interval(pass->state_bytes) &&
		order_compare(first->position, rows_last(first->rows)->position,
					  order_values(row, STAGE_ORDER(first->stage))) != 0 &&
		pass_checkpoint(pass, NULL) == SAVED_LATE)
		return false;
	step_add(first, order_values(row, 0));
	pass->rows++;
	return true;
}

/* Call after the key's last row.  Returns false as fold_flush does. */
bool
pass_finish(Pass *pass)
{
	StoreSlot *slot = &pass->slot;

	if (!save(pass, true))
		return false;
	pass->is_empty = rows_last(pass->first->rows) == NULL;
	memset(slot->isnull, true, pass->store->state_desc->natts * sizeof(bool));
	if (target_keeps_state(pass->target))
	{
		slot->values[0] =
			PointerGetDatum(cstring_to_text_with_len(pass->state.data, pass->state.len));
		slot->isnull[0] = false;
	}
	fold_finish(pass->fold);
	return true;
}
