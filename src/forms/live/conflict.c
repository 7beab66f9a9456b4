/*
 * conflict.c
 *		Making a row that ON CONFLICT discards no event.
 *
 * An INSERT works a row at a time: it fetches the row from its plan, fires the BEFORE triggers,
 * inserts it or meets a conflict, and computes RETURNING.  So the calls made between one fetch and
 * the next are that row's, and are then undone or kept; see common/undo.c.
 *
 * That holds only for the part of the plan that computes one row for each row inserted.  borders.c
 * finds where that part ends, and has the nodes and expressions there wrapped by the functions in
 * this file, which set undo_scope while they run.
 *
 * An error leaves undo_scope as it is, for statement.c to put back.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"

#include "common/events.h"
#include "forms/live/conflict.h"
#include "forms/live/discard.h"
#include "store/store.h"

/* One INSERT ... ON CONFLICT. */
typedef struct Insert
{
	UndoLog log; /* must be first */
	Discards discards;
	Region each_row;
	Region one_row;
	Region untied;
	bool has_row; /* has it fetched one that is yet to be undone or kept? */
	int trigger_depth;
	ResultRelInfo *updated; /* if a BEFORE UPDATE trigger has made a call for the row */
} Insert;

/* What a wrapped node needs. */
typedef struct Wrapper
{
	Region *region;		 /* NULL where calls are kept */
	Insert *ends_row_of; /* whose last row is over when this node is asked for another */
	Region *shared;		 /* of the WITH query that this node is the top of */
	bool is_filter;		 /* does this node filter or join rows in a subquery? */
	Region *reader;		 /* the region that has asked such a node for a row */
	ExecProcNodeMtd node;
} Wrapper;

/* What a wrapped projection needs. */
typedef struct Projection
{
	ProjectionInfo copy; /* takes the original's place */
	ExprState *original;
	Region *region;
	const Wrapper *filter; /* if set, the region is that of this node's reader */
} Projection;

/* One execution of a statement that has such INSERTs.  It lives in the executor's memory. */
struct Execution
{
	EState *estate;
	List *wrappers; /* by plan_node_id; NULL for a node that has none */
	dlist_node link;
	MemoryContextCallback on_reset;
};

static dlist_head executions = DLIST_STATIC_INIT(executions);

static void
refuse(UndoObstacle obstacle)
{
	static const char *const reasons[] = {
		[UNDO_TABLE_WRITTEN] =
			"A table was written after one of the calls, and would count the event twice.",
		[UNDO_VALUE_RELEASED] = "A delay queue has released a value.",
		[UNDO_NOT_TIED] =
			"The calls cannot be tied to one row, because the query computes them ahead of the rows or for several at once.",
		[UNDO_FATE_UNKNOWN] = "A foreign table does not say whether it discarded this row.",
	};

	ereport(
		ERROR,
		(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		 errmsg("cannot undo the calls for a row that ON CONFLICT discards"),
		 errdetail("%s", reasons[obstacle]),
		 errhint(
			 "Make the calls in an AFTER trigger, which fires only for rows that are written.")));
}

static bool
has_untied_calls(const Region *region)
{
	ListCell *cell;

	foreach(cell, region->shared)
	{
		if (has_untied_calls(lfirst(cell)))
			return true;
	}
	return region->scope.mode == UNDO_UNTIED && region->scope.changed;
}

static bool
has_any_untied_calls(const Insert *insert)
{
	return has_untied_calls(&insert->untied) || has_untied_calls(&insert->each_row) ||
		   has_untied_calls(&insert->one_row);
}

static pg_noinline void
decide_row(Insert *insert, bool was_returned)
{
	RowFate fate = discard_fate(&insert->discards, was_returned);

	if (fate != ROW_KEPT && has_any_untied_calls(insert))
		refuse(UNDO_NOT_TIED);
	if (fate == ROW_UNKNOWN && undo_has_changes(&insert->log))
		refuse(UNDO_FATE_UNKNOWN);
	if (fate != ROW_DISCARDED)
		return;
	if (undo_obstacle(&insert->log) != UNDO_POSSIBLE)
		refuse(undo_obstacle(&insert->log));
	if (insert->updated != NULL && discard_row_was_changed(insert->updated))
		refuse(UNDO_TABLE_WRITTEN);
	undo_roll_back(&insert->log);
}

/* Undoes or keeps the calls of the row that the INSERT has just dealt with, if there is one. */
static void
end_row(Insert *insert, bool was_returned)
{
	if (insert->has_row && (insert->log.newest != NULL || has_any_untied_calls(insert)))
		decide_row(insert, was_returned);
	insert->has_row = false;
	if (insert->log.newest == NULL && insert->log.row == 0)
		return;
	undo_keep(&insert->log);
	insert->updated = NULL;
	store_deliver_if_due();
}

/* A retry whose SET changes nothing still fires BEFORE UPDATE triggers, and those can. */
static void
note_update_trigger(UndoLog *log)
{
	Insert *insert = (Insert *) log;

	if (insert->updated == NULL && events_trigger_depth() > insert->trigger_depth)
		insert->updated = discard_updating_table(&insert->discards);
}

static Wrapper *
wrapper_of(const Execution *execution, const PlanState *node)
{
	int id = node->plan->plan_node_id;

	return id < list_length(execution->wrappers) ? list_nth(execution->wrappers, id) : NULL;
}

static Wrapper *
find_wrapper(const PlanState *node)
{
	dlist_iter iter;

	dlist_foreach(iter, &executions)
	{
		const Execution *execution = dlist_container(Execution, link, iter.cur);

		if (execution->estate == node->state)
			return wrapper_of(execution, node);
	}
	elog(ERROR, "plan node %d has no wrapper", node->plan->plan_node_id);
}

/* False for a node that drain.c is reading after its INSERT has ended. */
static inline bool
is_running(const Insert *insert)
{
	return insert != NULL && undo_current_log() == &insert->log;
}

/* The scope in which to run a region.  "kept" is room for one. */
static inline UndoScope *
enter_region(Region *region, UndoScope *kept)
{
	*kept = (UndoScope){UNDO_KEEP, undo_current_log()};
	if (region == NULL || (region->insert != NULL && !is_running(region->insert)))
		return kept;
	region->scope.log = kept->log;
	return &region->scope;
}

/* The region that is running, or NULL if calls are being kept. */
static Region *
current_region(void)
{
	return undo_scope != NULL &&
				   (undo_scope->mode == UNDO_RECORD || undo_scope->mode == UNDO_UNTIED) ?
			   (Region *) undo_scope :
			   NULL;
}

static inline TupleTableSlot *
run_in_region(PlanState *node, const Wrapper *wrapper, Region *region)
{
	UndoScope *outer = undo_scope;
	UndoScope kept;
	TupleTableSlot *row;

	undo_scope = enter_region(region, &kept);
	row = wrapper->node(node);
	undo_scope = outer;
	return row;
}

/* The wrapper of a node at a border. */
static TupleTableSlot *
run_node(PlanState *node)
{
	const Wrapper *wrapper = find_wrapper(node);

	if (is_running(wrapper->ends_row_of))
		end_row(wrapper->ends_row_of, false);
	return run_in_region(node, wrapper, wrapper->region);
}

/* The wrapper of the node from which an INSERT fetches its rows. */
static TupleTableSlot *
run_source(PlanState *node)
{
	const Wrapper *wrapper = find_wrapper(node);
	Insert *insert = wrapper->ends_row_of;
	TupleTableSlot *row;

	if (!is_running(insert))
		return wrapper->node(node);
	end_row(insert, false);
	row = run_in_region(node, wrapper, wrapper->region);
	insert->has_row = !TupIsNull(row);
	discard_next_row(&insert->discards);
	return row;
}

/* The wrapper of the INSERT's own node.  Whoever reads its RETURNING makes calls of their own. */
static TupleTableSlot *
run_insert(PlanState *node)
{
	const Wrapper *wrapper = find_wrapper(node);
	Insert *insert = wrapper->ends_row_of;
	UndoScope *outer = undo_scope;
	TupleTableSlot *row;

	insert->log.level = GetCurrentTransactionNestLevel();
	insert->log.outer = undo_current_log();
	undo_scope = &insert->each_row.scope;
	row = wrapper->node(node);
	end_row(insert, !TupIsNull(row));
	undo_scope = outer;
	return row;
}

/* Runs a node of a subquery for a region.  If it is a filter, only its output is that region's. */
static TupleTableSlot *
run_for_reader(PlanState *node, Region *reader)
{
	Wrapper *wrapper = find_wrapper(node);

	wrapper->reader = reader;
	return run_in_region(node, wrapper, wrapper->is_filter ? NULL : reader);
}

/* The wrapper of a node that filters or joins rows in a subquery. */
static TupleTableSlot *
run_filter(PlanState *node)
{
	return run_for_reader(node, current_region());
}

/* The wrapper of a plan that runs once, for all the rows that use its result. */
static TupleTableSlot *
run_once(PlanState *node)
{
	Region *reader = current_region();

	return run_for_reader(node, reader != NULL ? reader->untied : NULL);
}

/* The wrapper of a WITH query that has several readers.  Whichever comes first makes its calls. */
static TupleTableSlot *
run_shared(PlanState *node)
{
	const Wrapper *wrapper = find_wrapper(node);
	Region *reader = current_region();

	if (reader != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);

		reader->shared = list_append_unique_ptr(reader->shared, wrapper->shared);
		MemoryContextSwitchTo(caller);
	}
	return run_in_region(node, wrapper, wrapper->region);
}

/* The wrapper of a projection. */
static Datum
run_projection(ExprState *state, ExprContext *econtext, bool *isnull)
{
	const Projection *projection = state->evalfunc_private;
	Region *region = projection->filter != NULL ? projection->filter->reader : projection->region;
	UndoScope *outer = undo_scope;
	UndoScope kept;
	Datum result;

	undo_scope = enter_region(region, &kept);
	result = projection->original->evalfunc(projection->original, econtext, isnull);
	undo_scope = outer;
	return result;
}

static void
end_execution(void *execution)
{
	dlist_delete(&((Execution *) execution)->link);
}

/* This and the functions below allocate in the current memory context, which is the executor's. */
Execution *
conflict_begin_execution(EState *estate)
{
	Execution *execution = palloc0(sizeof(Execution));

	Assert(CurrentMemoryContext == estate->es_query_cxt);
	execution->estate = estate;
	execution->on_reset = (MemoryContextCallback){.func = end_execution, .arg = execution};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &execution->on_reset);
	dlist_push_head(&executions, &execution->link);
	return execution;
}

/* Has "run" take a node's place.  A node that is wrapped again keeps the rest of its wrapper. */
static Wrapper *
wrap_node(Execution *execution, PlanState *node, ExecProcNodeMtd run)
{
	Wrapper *wrapper = wrapper_of(execution, node);

	if (wrapper == NULL)
	{
		wrapper = palloc0(sizeof(Wrapper));
		wrapper->node = node->ExecProcNodeReal;
		while (list_length(execution->wrappers) <= node->plan->plan_node_id)
			execution->wrappers = lappend(execution->wrappers, NULL);
		lfirst(list_nth_cell(execution->wrappers, node->plan->plan_node_id)) = wrapper;
	}
	ExecSetExecProcNode(node, run);
	return wrapper;
}

/* Wraps an INSERT ... ON CONFLICT.  Returns the region in which each of its rows is computed. */
Region *
conflict_wrap_insert(Execution *execution, ModifyTableState *node)
{
	Insert *insert = palloc0(sizeof(Insert));

	insert->log.parent = CurrentMemoryContext;
	insert->untied =
		(Region){{UNDO_UNTIED, &insert->log}, insert, &insert->untied, &insert->untied};
	insert->one_row =
		(Region){{UNDO_RECORD, &insert->log}, insert, &insert->one_row, &insert->one_row};
	insert->each_row =
		(Region){{UNDO_RECORD, &insert->log}, insert, &insert->untied, &insert->one_row};
	discard_begin(&insert->discards, node);
	if (insert->discards.sets_nothing)
	{
		insert->log.on_change = note_update_trigger;
		insert->trigger_depth = events_trigger_depth();
	}
	wrap_node(execution, &node->ps, run_insert)->ends_row_of = insert;
	return &insert->each_row;
}

/* Makes a node run in a region or, if that is NULL, with its calls kept. */
void
conflict_wrap_node(Execution *execution, PlanState *node, Region *region)
{
	wrap_node(execution, node, run_node)->region = region;
}

/* Marks a wrapped node as the source of an INSERT's rows. */
void
conflict_mark_source(Execution *execution, PlanState *node, const Region *rows)
{
	wrap_node(execution, node, run_source)->ends_row_of = rows->insert;
}

/* Marks a wrapped node as one whose rows may be passed over, and then keep their calls. */
void
conflict_mark_skippable(Execution *execution, PlanState *node, const Region *rows)
{
	if (rows->scope.mode == UNDO_RECORD)
		wrapper_of(execution, node)->ends_row_of = rows->insert;
}

/* Marks a wrapped node as the top of a WITH query that has several readers. */
void
conflict_mark_shared(Execution *execution, PlanState *node, Region *shared)
{
	wrap_node(execution, node, run_shared)->shared = shared;
}

/* Wraps the top of a plan that runs only once, unless it has been given a region. */
void
conflict_wrap_once(Execution *execution, PlanState *node)
{
	const Wrapper *wrapper = wrapper_of(execution, node);

	if (wrapper == NULL || wrapper->is_filter)
		wrap_node(execution, node, run_once);
}

static void
wrap_projection(PlanState *node, Region *region, const Wrapper *filter)
{
	Projection *projection;

	if (node->ps_ProjInfo == NULL)
		return;
	projection = palloc(sizeof(Projection));
	*projection = (Projection){*node->ps_ProjInfo, &node->ps_ProjInfo->pi_state, region, filter};
	projection->copy.pi_state.evalfunc = run_projection;
	projection->copy.pi_state.evalfunc_private = projection;
	node->ps_ProjInfo = &projection->copy;
}

/* Makes a node's projection run in a region, whatever the rest of it runs in. */
void
conflict_wrap_output(PlanState *node, Region *region)
{
	wrap_projection(node, region, NULL);
}

/* Keeps the calls below a filter or a join in a subquery, whichever region runs the subquery. */
void
conflict_wrap_filter(Execution *execution, PlanState *node)
{
	Wrapper *wrapper = wrap_node(execution, node, run_filter);

	wrapper->is_filter = true;
	wrap_projection(node, NULL, wrapper);
}
