/*
 * upkeep.c
 *		Applying changes to a target, in the cheapest way for each key, or rebuilding it.
 *
 * Changes arrive sorted by key, so keys are locked in one order and concurrent batches cannot
 * deadlock.  A key's lock in the store covers its rows in the target, and its checkpoints.  Whoever
 * changes a key's source rows holds that lock from upkeep until commit, so a snapshot taken after
 * the lock shows the key's committed rows and the holder's own, and every writer that it cannot see
 * has yet to run its upkeep.  That snapshot is the latest one at every isolation level.  Under
 * REPEATABLE READ the store has by then refused a key that changed since the transaction's
 *snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "views/upkeep/locks.h"
#include "views/upkeep/replay.h"
#include "views/upkeep/rowwise.h"
#include "views/upkeep/upkeep.h"

typedef struct Upkeep
{
	Pass *pass;
	Changes *changes; /* to the key that is locked */
	Snapshot sources; /* what they are read under, or NULL for the latest snapshot */
	Work work;
} Upkeep;

/* Replaces the key's rows in the target from a cut on.  Call after they have all been computed. */
static void
replace_from(Pass *pass, Cut from)
{
	query_push_latest_snapshot();
	replay_replace(pass, from, CUT_NONE);
	PopActiveSnapshot();
}

/* Adds the new rows to the latest state, if they all come after it at every stage. */
static bool
try_append(Pass *pass, Changes *changes)
{
	Cut pending = {pass->first->position->count, .before = true};
	bool has_pending;

	if (changes->markers > 0 || !step_follows(pass->first, changes->current))
		return false;
	has_pending = fold_find_pending(pass->fold, &pending.position);
	output_set_replacing(pass->output, has_pending);
	for (; changes->current != NULL; changes_advance(changes))
	{
		if (!pass_add(pass, changes->current, 1))
			return false;
	}
	if (!pass_finish(pass))
		return false;
	if (has_pending)
		replace_from(pass, pending);
	return true;
}

/*
 * Are the changes that matter to a complete state all new rows?  One that ties with a row of the
 * state may be that very row, which a replay has read before its trigger fired.
 */
static bool
are_new_to(const Step *step, Changes *changes)
{
	Rows *rows = step->rows;
	int64 n = rows->first;

	for (changes_rewind(changes); changes->current != NULL; changes_advance(changes))
	{
		int order = -1;

		while (n < rows->end && (order = order_compare(rows->order, rows_get(rows, n)->position,
													   changes->position)) < 0)
			n++;
		if (n == rows->end && step->closed)
			break;
		if (order == 0 || input_is_marker(step->stage, changes->current))
			return false;
	}
	return true;
}

/* Runs the key again from the new rows and those that its state holds, if that is all of them. */
static bool
try_merge(Pass *pass, Changes *changes)
{
	Step *step = pass->first;
	bool was_closed = step->closed;
	List *kept = NIL;
	ListCell *cell;

	if (!step->complete || !are_new_to(step, changes))
		return false;
	for (int64 n = step->rows->first; n < step->rows->end; n++)
		kept = lappend(kept, row_copy(step->rows->order, rows_get(step->rows, n)->columns,
									  CurrentMemoryContext));
	pass_reset(pass);
	output_set_replacing(pass->output, true);
	changes_rewind(changes);
	foreach(cell, kept)
	{
		const Row *row = lfirst(cell);

		for (; changes->current != NULL &&
			   order_compare(step->rows->order, changes->position, row->position) < 0;
			 changes_advance(changes))
			step_add(step, order_values(changes->current, 0));
		step_add(step, row->columns);
	}
	for (; !was_closed && changes->current != NULL; changes_advance(changes))
		step_add(step, order_values(changes->current, 0));
	if (!pass_finish(pass))
		return false;
	replace_from(pass, CUT_NONE);
	return true;
}

/* Applies the changes from the latest state alone, or returns false if the sources are needed. */
static bool
try_state(Pass *pass, Changes *changes)
{
	changes_rewind(changes);
	if (pass->first->closed && step_follows(pass->first, changes->current))
		return true;
	return try_append(pass, changes) || try_merge(pass, changes);
}

static void
apply_key(Upkeep *upkeep)
{
	Pass *pass = upkeep->pass;
	Latest latest = pass_load_latest(pass);
	bool has_state = latest == LATEST_LOADED || latest == LATEST_LEFT_OUT;

	if ((latest == LATEST_EMPTY || latest == LATEST_LOADED) && try_state(pass, upkeep->changes))
	{
		upkeep->work.rows_appended += upkeep->changes->new_rows;
		return;
	}
	if (upkeep->sources != NULL)
		PushActiveSnapshot(upkeep->sources);
	else
		query_push_latest_snapshot();
	upkeep->work.rows_replayed += replay_key(pass, upkeep->changes, has_state);
	upkeep->work.keys_recomputed++;
	PopActiveSnapshot();
}

static void
apply_keys(Upkeep *upkeep, Input *input)
{
	for (TupleTableSlot *row = input_first(input); row != NULL;)
	{
		pass_begin_key(upkeep->pass, row);
		changes_clear(upkeep->changes);
		do
			changes_add(upkeep->changes, row);
		while (pass_has_key(upkeep->pass, row = input_next(input)));
		apply_key(upkeep);
		pass_end_key(upkeep->pass);
	}
}

static Work
apply_by_key(Target *target, Input *input, Output *output, Snapshot sources)
{
	Upkeep upkeep = {pass_begin(target, output), changes_begin(input->stage), sources};

	apply_keys(&upkeep, input);
	changes_end(upkeep.changes);
	pass_end(upkeep.pass);
	return upkeep.work;
}

/* For a target that turns out to differ from its view, as a restored one may. */
static Work
rebuild_instead(Target *target, Snapshot sources)
{
	Work work;

	locks_exclude_upkeep(target);
	query_push_latest_snapshot();
	if (sources != NULL)
	{
		PopActiveSnapshot();
		PushCopiedSnapshot(sources);
		UpdateActiveSnapshotCommandId();
	}
	work = upkeep_rebuild(target);
	PopActiveSnapshot();
	return work;
}

/*
 * Applies changes, and frees them.  Rows are replayed from the sources as they are now, or else as
 * the active snapshot shows them.
 */
Work
upkeep_apply(Target *target, Input *input, bool as_of_active_snapshot)
{
	Snapshot sources = as_of_active_snapshot ? GetActiveSnapshot() : NULL;
	Work work = {0};

	Assert(locks_write_has_begun(target));
	if (input->rows > 0)
	{
		Output *output = output_begin(target, work_mem, NULL);

		work = input->stage->is_rowwise ? rowwise_apply(target, input, output) :
										  apply_by_key(target, input, output, sources);
		if (!output_write(output))
			work = rebuild_instead(target, sources);
	}
	input_end(input);
	return work;
}

static bool
was_ever_written(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool written = RelationGetNumberOfBlocks(rel) > 0;

	table_close(rel, NoLock);
	return written;
}

/* Runs every key from its start.  A key that has only a marker loses its state. */
static Work
rebuild_keys(Pass *pass, Input *input)
{
	Work work = {0};

	for (TupleTableSlot *row = input_first(input); row != NULL; work.keys_recomputed++)
	{
		pass_begin_key(pass, row);
		pass_reset(pass);
		do
		{
			if (input_is_marker(input->stage, row))
				continue;
			pass_add(pass, row, 1);
			progress_count(input->progress, "computed");
			work.rows_replayed++;
		} while (pass_has_key(pass, row = input_next(input)));
		pass_finish(pass);
		pass_end_key(pass);
	}
	return work;
}

static Work
rebuild_by_key(Target *target, Output *output, Progress *progress)
{
	Input *input = input_begin(linitial(target->pipeline->stages), maintenance_work_mem, progress);
	Pass *pass;
	Work work;

	query_read(target->all_keys, NULL, NULL, input_add_key, input);
	query_read(target->all_input, NULL, NULL, input_add_row, input);
	if (!target_is_outdated(target))
		query_write(target->clear_checkpoints, NULL, NULL, 0);
	pass = pass_begin(target, output);
	work = rebuild_keys(pass, input);
	input_end(input);
	pass_end(pass);
	return work;
}

/* Recomputes every key, under the active snapshot, which was taken after locks_exclude_upkeep. */
Work
upkeep_rebuild(Target *target)
{
	Progress progress = progress_begin(target->name);
	Output *output = output_begin(target, maintenance_work_mem, &progress);
	Work work;

	Assert(locks_upkeep_is_excluded(target));
	if (was_ever_written(target->relid))
	{
		output_set_replacing(output, true);
		query_read(target->all_rows, NULL, NULL, output_add_old, output);
	}
	work = analyze_is_rowwise(target->analysis) ? rowwise_rebuild(target, output) :
												  rebuild_by_key(target, output, &progress);
	output_write(output);
	return work;
}
