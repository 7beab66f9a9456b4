/*
 * fold.c
 *		Running the rows of one key through all of a view's stages.
 *
 * Rows are added to the first stage.  A flush hands what has come out of each stage to the next,
 * by way of the query between them, and from the last to the output.  The stages then agree on
 * where they are in the key, and their states together are the key's state.
 *
 * Each query is started once and restarted for each flush, which costs about as much as one row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "views/upkeep/fold.h"
#include "views/upkeep/input.h"
#include "views/window/codec.h"

/* Must change whenever the bytes of a state do. */
#define STATE_FORMAT 1

/* A stage whose state holds more rows than this is bulky. */
#define BULKY_ROWS 256

/* A stage, and the way on from it. */
typedef struct Link
{
	Step *step;
	QueryDesc *reader; /* of the step's results */
	Input *next;	   /* sorts the reader's rows for the next stage; NULL after the last */
} Link;

struct Fold
{
	Output *output;
	ExprContext *econtext;
	uint64 format;
	int nlinks;
	Link links[FLEXIBLE_ARRAY_MEMBER];
};

static uint64
state_format(const Pipeline *pipeline)
{
	uint64 format = STATE_FORMAT;
	ListCell *stage;
	ListCell *call;

	foreach(stage, pipeline->stages)
	{
		foreach(call, ((Stage *) lfirst(stage))->calls)
			format += 100 * ((Call *) lfirst(call))->format;
	}
	return format;
}

Fold *
fold_begin(Target *target, Output *output)
{
	const Pipeline *pipeline = target->pipeline;
	int count = list_length(pipeline->stages);
	Fold *fold = palloc0(offsetof(Fold, links) + count * sizeof(Link));

	fold->output = output;
	fold->econtext = CreateStandaloneExprContext();
	fold->format = state_format(pipeline);
	fold->nlinks = count;
	for (int i = 0; i < count; i++)
	{
		const Stage *stage = list_nth(pipeline->stages, i);
		Link *link = &fold->links[i];

		link->step = step_create(stage, pipeline->position, fold->econtext);
		link->reader = query_start(
			list_nth(target->readers, i),
			query_provide(NULL, QUERY_ROWS, stage->output_desc, link->step->results), NULL, 0);
		if (i + 1 < count)
			link->next = input_begin(list_nth(pipeline->stages, i + 1), work_mem, NULL);
	}
	return fold;
}

void
fold_end(Fold *fold)
{
	for (int i = 0; i < fold->nlinks; i++)
	{
		query_end(fold->links[i].reader);
		step_end(fold->links[i].step);
		if (fold->links[i].next != NULL)
			input_end(fold->links[i].next);
	}
	FreeExprContext(fold->econtext, true);
}

/* The step that the key's rows are added to. */
Step *
fold_first(const Fold *fold)
{
	return fold->links[0].step;
}

/* Says whether the view's rows are to be left out, when only the state is wanted. */
void
fold_set_quiet(Fold *fold, bool quiet)
{
	fold->links[fold->nlinks - 1].step->quiet = quiet;
}

/* Starts a key from its first row. */
void
fold_reset(Fold *fold)
{
	for (int i = 0; i < fold->nlinks; i++)
		step_reset(fold->links[i].step);
}

/* A number that tells whether this fold can load a state: it is that of the fold that saved it. */
uint64
fold_format(const Fold *fold)
{
	return fold->format;
}

/* Starts a key from a state. */
void
fold_load(Fold *fold, StringInfo state)
{
	fold_reset(fold);
	for (int i = 0; i < fold->nlinks; i++)
		step_load(fold->links[i].step, state);
	codec_require(state->cursor == state->len);
}

/*
 * Is the state large, and yet cheap to work out again from rows?  That is so if only the last stage
 * holds many rows, since being quiet spares only that one the work on its frames.
 */
bool
fold_is_bulky(const Fold *fold)
{
	int n = 0;

	while (n < fold->nlinks && step_count_rows(fold->links[n].step) <= BULKY_ROWS)
		n++;
	return n == fold->nlinks - 1;
}

/* Appends the state.  Call right after fold_flush. */
void
fold_save(Fold *fold, StringInfo state)
{
	for (int i = 0; i < fold->nlinks; i++)
		step_save(fold->links[i].step, state);
}

static void
read_results(const Link *link, RowConsumer consume, void *arg)
{
	TupleTableSlot *row;

	query_restart(link->reader);
	while ((row = query_next(link->reader)) != NULL)
		consume(row, arg);
	tuplestore_clear(link->step->results);
}

/* Adds a stage's results to the next, unless they do not all come after that one's last row. */
static bool
hand_on(const Link *link, Step *next)
{
	TupleTableSlot *row;
	bool follows;

	read_results(link, input_add_row, link->next);
	row = input_first(link->next);
	follows = row == NULL || step_follows(next, row);
	for (; follows && row != NULL; row = input_next(link->next))
		step_add(next, order_values(row, 0));
	input_reset(link->next);
	return follows;
}

static bool
flush(Fold *fold, bool pending_too)
{
	for (int i = 0; i < fold->nlinks; i++)
	{
		const Link *link = &fold->links[i];

		if (pending_too || !link->step->stage->looks_ahead)
			step_finish(link->step);
		if (pending_too && link->step->stage->is_group)
			step_emit_group(link->step);
		if (tuplestore_tuple_count(link->step->results) == 0)
			continue;
		if (link->next == NULL)
			read_results(link, output_add_new, fold->output);
		else if (!hand_on(link, fold->links[i + 1].step))
			return false;
	}
	return true;
}

/*
 * Gives the output all of the view's rows that are final.  The next row to be added must come
 * strictly later.  Returns false, with no row given and the state spoiled, if a later stage finds
 * its rows late.  That cannot happen if their position differs from that of the state's last row.
 */
bool
fold_flush(Fold *fold)
{
	return flush(fold, false);
}

/* After fold_flush, gives the output the pending rows as the key's last.  Spoils the state. */
void
fold_finish(Fold *fold)
{
	if (!flush(fold, true))
		elog(ERROR, "pending rows are out of order");
}

/*
 * After fold_flush, copies the position of the first pending row.  Returns false if there is none.
 */
bool
fold_find_pending(const Fold *fold, Values *position)
{
	for (int i = fold->nlinks - 1; i >= 0; i--)
	{
		const Step *step = fold->links[i].step;

		if (step->stage->is_group)
			return rows_last(step->rows) != NULL;
		if (step->rows->current < step->rows->end)
		{
			*position =
				order_copy(step->position, rows_get(step->rows, step->rows->current)->position);
			return true;
		}
	}
	return false;
}
