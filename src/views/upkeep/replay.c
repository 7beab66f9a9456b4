/*
 * replay.c
 *		Applying a key's changes by reading its rows from the sources again.
 *
 * A stretch starts from the last checkpoint before a change.  The rows from there to the change
 * only bring the state up to date.  From the change on, the view's rows are computed, and each
 * checkpoint on the way is replaced.  Where one would be replaced by the same state, nothing after
 * it can differ, so the stretch stops; otherwise it runs to the key's end.  Its rows then take the
 * place of those that the target has between the same two positions.  The key's next change that
 * has not been passed starts another stretch.
 *
 * A stretch can meet a source row whose trigger has yet to fire, and take it into a state without
 * giving its results.  That is mended when the row's own change comes, since it is late by then.
 */
#include "postgres.h"

#include "views/upkeep/replay.h"

typedef struct Stretch
{
	Pass *pass;
	Changes *changes;
	bool is_whole; /* does it cover all of the key, whatever the checkpoints say? */
	Checkpoint start;
	bool has_start; /* if not, the stretch starts with the key */
	KeyScan *rows;
	TupleTableSlot *row;  /* the next one, or NULL */
	KeyScan *checkpoints; /* NULL if none comes after the start */
	Checkpoint old;		  /* the next one */
	bool has_old;
	int64 count; /* of the rows read */
} Stretch;

static Cut
cut_at(const Pass *pass, Values position, bool before)
{
	return (Cut){pass->first->position->count, order_copy(pass->first->position, position), before};
}

/* After a flush, where the rows that are final end.  If none is pending, that is "otherwise". */
static Cut
cut_after_final_rows(const Pass *pass, Cut otherwise)
{
	Values pending;

	return fold_find_pending(pass->fold, &pending) ? cut_at(pass, pending, true) : otherwise;
}

static int
compare(const Pass *pass, Values a, Values b)
{
	return order_compare(pass->first->position, a, b);
}

static Values
row_position(const Stretch *stretch)
{
	return order_values(stretch->row, STAGE_ORDER(stretch->pass->first->stage));
}

static bool
is_past(const Pass *pass, const TupleTableSlot *target_row, Cut cut)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	for (int i = 0; i < cut.count; i++)
	{
		int column = list_nth_int(pass->target->analysis->output_position, i) - 1;

		values[i] = target_row->tts_values[column];
		isnull[i] = target_row->tts_isnull[column];
	}
	return cut.count > 0 &&
		   compare(pass, (Values){values, isnull}, cut.position) >= (cut.before ? 0 : 1);
}

/* Has the new rows replace those of the key that the target has between two cuts. */
void
replay_replace(Pass *pass, Cut from, Cut to)
{
	KeyScan *scan = scan_begin(target_lookups(pass->target)->target_rows, pass->key, from);
	TupleTableSlot *row;

	while ((row = scan_next(scan)) != NULL && !is_past(pass, row, to))
		output_add_old(row, pass->output);
	scan_end(scan);
}

/*
 * Begins a scan backwards from a cut, and makes its first checkpoint, if any, the stretch's start.
 */
static KeyScan *
look_back(Stretch *stretch, Cut from)
{
	Pass *pass = stretch->pass;
	KeyScan *scan = scan_begin(target_lookups(pass->target)->earlier_checkpoints, pass->key, from);

	stretch->has_start = checkpoint_next(pass->checkpoints, scan, &stretch->start);
	return scan;
}

/*
 * Loads the last checkpoint before the next change, if there is one, and returns where it is.  Most
 * changes come after the key's last checkpoint, which is found with the fewest queries.
 */
static Cut
load_start(Stretch *stretch)
{
	Pass *pass = stretch->pass;
	KeyScan *scan = look_back(stretch, CUT_NONE);
	Cut cut = CUT_NONE;

	stretch->has_old = stretch->has_start &&
					   compare(pass, stretch->start.position, stretch->changes->position) >= 0;
	if (stretch->has_old)
	{
		scan_end(scan);
		scan = look_back(stretch, cut_at(pass, stretch->changes->position, false));
	}
	if (stretch->has_start)
	{
		pass_load_checkpoint(pass, &stretch->start);
		cut = cut_at(pass, stretch->start.position, false);
	}
	scan_end(scan);
	return cut;
}

/* A closed stage takes no more rows, so the key may as well have none. */
static void
next_row(Stretch *stretch)
{
	stretch->row = stretch->pass->first->closed ? NULL : scan_next(stretch->rows);
	stretch->count += stretch->row != NULL;
}

static void
next_checkpoint(Stretch *stretch)
{
	stretch->has_old =
		checkpoint_next(stretch->pass->checkpoints, stretch->checkpoints, &stretch->old);
}

/* Rows that come from a sort, and are flushed only between positions, are never late. */
static void
require_order(bool in_order)
{
	if (!in_order)
		elog(ERROR, "replayed rows are out of order");
}

/* Brings the state up to the next change, and returns from where the target's rows can differ. */
static Cut
catch_up(Stretch *stretch)
{
	Pass *pass = stretch->pass;

	fold_set_quiet(pass->fold, true);
	for (; stretch->row != NULL &&
		   compare(pass, row_position(stretch), stretch->changes->position) < 0;
		 next_row(stretch))
	{
		step_add(pass->first, order_values(stretch->row, 0));
		pass->rows++;
	}
	require_order(fold_flush(pass->fold));
	fold_set_quiet(pass->fold, false);
	return cut_after_final_rows(pass, cut_at(pass, stretch->changes->position, true));
}

/*
 * Keeps or replaces the old checkpoint that the rows have reached, and returns whether it is kept.
 * One that has come too near to the one before it is only removed.
 */
static bool
renew_checkpoint(Stretch *stretch)
{
	Pass *pass = stretch->pass;
	Saved saved = SAVED_ANEW;

	if (pass->rows * 2 >= checkpoint_interval(pass->state_bytes))
		saved = pass_checkpoint(pass, &stretch->old);
	require_order(saved != SAVED_LATE);
	if (saved == SAVED_ANEW)
		checkpoint_remove(pass->checkpoints, &stretch->old);
	return saved == SAVED_ALREADY;
}

/*
 * At a checkpoint that is kept, passes the changes before it and says whether to stop.  Where no
 * index gives the order each stretch reads much of the key, so one has to do for all changes.
 */
static bool
may_stop(Stretch *stretch)
{
	const Lookups *lookups = target_lookups(stretch->pass->target);
	Changes *changes = stretch->changes;

	if (stretch->is_whole)
		return false;
	while (changes->current != NULL &&
		   compare(stretch->pass, changes->position, stretch->old.position) <= 0)
		changes_advance(changes);
	return changes->current == NULL || (scan_is_frugal(stretch->rows) && lookups->target_has_order);
}

/*
 * Runs rows through the stages, and returns true if it stopped before the key's end.  Between old
 * checkpoints new ones are twice as far apart, so that one late row does not move them all.
 */
static bool
run_rows(Stretch *stretch)
{
	for (; stretch->row != NULL; next_row(stretch))
	{
		for (; stretch->has_old &&
			   compare(stretch->pass, stretch->old.position, row_position(stretch)) < 0;
			 next_checkpoint(stretch))
		{
			if (renew_checkpoint(stretch) && may_stop(stretch))
				return true;
		}
		require_order(pass_add(stretch->pass, stretch->row, stretch->has_old ? 2 : 1));
	}
	return false;
}

/* Removes the checkpoints that no row comes after, and saves the key's latest state. */
static void
finish_key(Stretch *stretch)
{
	Pass *pass = stretch->pass;

	for (; stretch->has_old; next_checkpoint(stretch))
		checkpoint_remove(pass->checkpoints, &stretch->old);
	if (stretch->count == 0 && stretch->has_start)
	{
		checkpoint_remove(pass->checkpoints, &stretch->start);
		pass->rows = checkpoint_interval(pass->state_bytes);
	}
	require_order(pass_finish(pass));
	stretch->changes->current = NULL;
}

static int64
replay_stretch(Pass *pass, Changes *changes, bool is_whole)
{
	Stretch stretch = {pass, changes, is_whole, .has_old = pass->checkpoints != NULL};
	Cut start = CUT_NONE;
	Cut from = CUT_NONE;
	Cut to = CUT_NONE;

	pass_reset(pass);
	if (!is_whole)
		start = load_start(&stretch);
	stretch.rows = scan_begin(target_lookups(pass->target)->source_rows, pass->key, start);
	next_row(&stretch);
	if (stretch.has_old)
	{
		stretch.checkpoints =
			scan_begin(target_lookups(pass->target)->later_checkpoints, pass->key, start);
		next_checkpoint(&stretch);
	}
	if (!is_whole)
		from = catch_up(&stretch);
	if (run_rows(&stretch))
		to = cut_after_final_rows(pass, cut_at(pass, stretch.old.position, false));
	else
		finish_key(&stretch);
	scan_end(stretch.rows);
	if (stretch.checkpoints != NULL)
		scan_end(stretch.checkpoints);
	replay_replace(pass, from, to);
	return stretch.count;
}

/*
 * Applies the changes to the key that "pass" has locked, under the active snapshot.  Returns how
 * many source rows that took.  Unless "has_state", the key's checkpoints are not trusted either.
 */
int64
replay_key(Pass *pass, Changes *changes, bool has_state)
{
	int64 count = 0;

	output_set_replacing(pass->output, true);
	for (changes_rewind(changes); changes->current != NULL;)
		count += replay_stretch(pass, changes, !has_state || pass->checkpoints == NULL);
	return count;
}
