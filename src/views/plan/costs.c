/*
 * costs.c
 *		Saying in words what a change costs at each step of a view.
 *
 * The steps are reading each source, each window function, and writing the target.  A cost grows
 * with history if it is higher for a key with more rows, for a change equally near to the key's
 *end.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "views/plan/costs.h"
#include "views/plan/indexes.h"
#include "views/plan/keys.h"

#define WHOLE_KEY "recomputes all of the key's rows"
#define READS_NOTHING "reads nothing"
#define READS_KEY "reads all of the key's rows"
#define READS_GROUP "reads the group's rows"
#define WHOLE_GROUP "recomputes all of the group's aggregates"
#define FROM_STATE "goes on from the saved state"

static List *
add(List *costs, StepCost cost)
{
	return lappend(costs, memcpy(palloc(sizeof(StepCost)), &cost, sizeof(StepCost)));
}

static char *
function_step(const WindowFunc *function)
{
	return psprintf("compute %s", get_func_name(function->winfnoid));
}

/* How to give the view a position, which it lacks. */
static char *
position_advice(const Analysis *analysis)
{
	const Branch *branch = linitial(analysis->branches);
	int leading = keys_leading_column(analysis);
	const char *column;

	if (leading == list_length(analysis->order))
		return "Give the windows an ORDER BY, and select its columns.";
	if (analysis->nshared <= leading)
		return "Start every window's ORDER BY with the same column, or materialize a view for each "
			   "order; a target can be the source of another.";
	column = keys_source_sql(branch, list_nth(branch->order, leading));
	return psprintf("Add %s to the select list, unchanged.",
					column != NULL ? column : "the first column of ORDER BY");
}

static const char *
obstacle_advice(const WindowFunc *function)
{
	if (function->wintype == RECORDOID)
		return NAME_RECORD;
	return "Apply it when you read the target, or give it a constant offset or a frame that ends "
		   "near the current row.";
}

/* Appends the functions that could resume, if the others in their step could. */
static List *
add_bystanders(List *costs, const Analysis *analysis, List *obstacles)
{
	const char *work = psprintf("recomputes it for the rows that %s reads anyway",
								get_func_name(linitial_node(WindowFunc, obstacles)->winfnoid));
	ListCell *level;
	ListCell *cell;

	foreach(level, analysis->window_levels)
	{
		foreach(cell, list_difference(analyze_window_functions(lfirst(level)), obstacles))
			costs = add(costs, (StepCost){function_step(lfirst(cell)), work, work});
	}
	return costs;
}

static List *
describe_hindrance(const Analysis *analysis, Hindrance hindrance)
{
	List *costs = NIL;
	ListCell *cell;

	if (hindrance == HINDRANCE_RECORD)
		return add(NIL,
				   (StepCost){"keep an anonymous record", WHOLE_KEY, WHOLE_KEY, true, NAME_RECORD});
	if (hindrance == HINDRANCE_POSITION)
		return add(NIL, (StepCost){"find the rows that look ahead", WHOLE_KEY, WHOLE_KEY, true,
								   position_advice(analysis)});
	foreach(cell, pipeline_obstacles(analysis))
		costs = add(costs, (StepCost){function_step(lfirst(cell)), WHOLE_KEY, WHOLE_KEY, true,
									  obstacle_advice(lfirst(cell))});
	return add_bystanders(costs, analysis, pipeline_obstacles(analysis));
}

static bool
is_leakproof(const SortGroupClause *clause)
{
	return get_func_leakproof(get_opcode(clause->eqop)) &&
		   get_func_leakproof(get_opcode(clause->sortop));
}

/* Does a security_barrier view keep the comparisons that find a stretch from reaching an index? */
static bool
is_barred(const Analysis *analysis, const Stage *first, const Branch *branch)
{
	List *compared =
		list_concat_copy(first->key_order,
						 list_truncate(list_copy(first->order), keys_leading_column(analysis) + 1));
	bool has_barrier = false;
	ListCell *cell;

	for_each_from(cell, branch->levels, analyze_depth_of(branch, linitial(analysis->window_levels)))
		has_barrier |= rt_fetch(list_nth_int(branch->entries, foreach_current_index(cell)),
								((Query *) lfirst(cell))->rtable)
						   ->security_barrier;
	foreach(cell, has_barrier ? compared : NIL)
	{
		if (!is_leakproof(lfirst(cell)))
			return true;
	}
	return false;
}

static char *
source_step(const Analysis *analysis, const Branch *branch)
{
	if (analysis->step > 0)
		return psprintf("read step %d", analysis->step);
	return psprintf("read %s", get_rel_name(branch->source->relid));
}

static StepCost
describe_source(const Analysis *analysis, const Pipeline *pipeline, const Branch *branch)
{
	const Stage *first = linitial(pipeline->stages);
	StepCost cost = {source_step(analysis, branch), READS_NOTHING, READS_NOTHING};
	bool barred = !first->is_rowwise && is_barred(analysis, first, branch);
	bool has_order = !barred && indexes_source_has_order(analysis, branch);

	if (first->is_rowwise)
		return cost;
	cost.grows = !has_order;
	if (first->retains)
		cost.late_row =
			psprintf("reads nothing, but an update or a delete within the limit reads %s",
					 has_order ? "the key's first rows" : "all of the key's rows");
	else if (has_order && pipeline->position != NIL)
		cost.late_row = "reads from the last checkpoint before it";
	else
		cost.late_row =
			has_order && first->limit.call != NULL ? "reads the key's first rows" : READS_KEY;

	if (barred)
		cost.advice = "Read the source without a security_barrier view, or give the key and the "
					  "order types whose comparisons are leakproof, such as bigint.";
	else if (!has_order && indexes_source_can_have_order(analysis, branch))
		cost.advice = indexes_source_sql(analysis, branch);
	else if (!has_order && analysis->order != NIL && analysis->step > 0)
		cost.advice = "Start ORDER BY with a number or a time, which always fits in an index.";
	else if (!has_order && analysis->order != NIL)
		cost.advice =
			"Start ORDER BY with a column of the source, of the same type in every branch.";
	else
		cost.grows = false; /* the step that writes the target says what is in the way */
	return cost;
}

static bool
is_time(Oid type)
{
	type = getBaseType(type);
	return type == DATEOID || type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* Does its state hold all of its input so far? */
static bool
collects_values(const Call *call)
{
	Oid function = call->function->winfnoid;

	return call->method == METHOD_RUNNING_AGGREGATE &&
		   (function == F_ARRAY_AGG_ANYNONARRAY || function == F_ARRAY_AGG_ANYARRAY ||
			function == F_STRING_AGG_TEXT_TEXT || function == F_STRING_AGG_BYTEA_BYTEA ||
			function == F_XMLAGG);
}

/* Does it depend on a key's first row, where the order is back in time, so that this is the newest?
 */
static bool
counts_from_newest(const Stage *stage, const Call *call)
{
	if (stage->order == NIL || !order_is_descending(linitial(stage->order)) ||
		!resume_has_state(call) || call->method == METHOD_OPERATOR ||
		call->function->winfnoid == F_LAST_VALUE)
		return false;
	return is_time(TupleDescAttr(stage->input_desc, STAGE_ORDER(stage))->atttypid);
}

/* "limited" says that only a key's first rows come this far. */
static StepCost
describe_call(const Stage *stage, const Call *call, bool limited)
{
	StepCost cost = {function_step(call->function), FROM_STATE,
					 "recomputes the rows after it until the state is the same again"};

	if (call == stage->limit.call)
	{
		cost.append = stage->retains ? "is compared with the rows that are kept" : FROM_STATE;
		cost.late_row = "costs nothing past the limit, and otherwise recomputes the rows up to it";
	}
	else if (!limited && counts_from_newest(stage, call))
	{
		cost.append = "of the newest row comes first in this order, and " WHOLE_KEY;
		cost.advice =
			"Order by time ascending, or keep only the first rows with a filter on a rank.";
		cost.grows = true;
	}
	else if (call->method == METHOD_RANK)
		cost.late_row = "renumbers the rows after it";
	else if (collects_values(call) || (!resume_has_state(call) && frame_is_running(&call->frame)))
	{
		cost.append = "goes over all of the key's values again, because the state has to hold them";
		cost.late_row = "does the same, and recomputes the rows after it";
		cost.advice = "Give it a frame that starts a constant distance from the current row.";
		cost.grows = !limited;
	}
	else if (!resume_has_state(call))
	{
		cost.append = frame_looks_ahead(&call->frame) ? "recomputes the rows that can see it" :
														"works from the saved rows that it can see";
		cost.late_row = "recomputes the rows that can see it";
	}
	return cost;
}

static StepCost
describe_target(const Analysis *analysis, const Pipeline *pipeline)
{
	const Stage *first = linitial(pipeline->stages);
	StepCost cost = {analysis->is_hidden ? psprintf("write step %d", analysis->step + 1) :
										   "write the target",
					 "writes the rows that are new or differ",
					 "compares the recomputed rows, and writes those that differ"};

	if (first->is_rowwise)
		cost.late_row = "writes the rows that differ, which an index finds";
	if (analyze_is_rowwise(analysis) || analyze_is_grouped(analysis) || first->limit.call != NULL ||
		pipeline->position != NIL)
		return cost;
	cost.late_row = WHOLE_KEY;
	if (keys_leading_column(analysis) == list_length(analysis->order))
		cost.append = WHOLE_KEY;
	else if (analysis->nshared <= keys_leading_column(analysis))
		cost.append = WHOLE_KEY ", unless it comes last in every window's order";
	cost.grows = true;
	cost.advice = position_advice(analysis);
	return cost;
}

/* With a time in its key, a group is taken to stop growing. */
static bool
groups_grow(const Analysis *analysis)
{
	ListCell *cell;

	foreach(cell, analysis->key)
	{
		if (is_time(exprType(lfirst(cell))))
			return false;
	}
	return true;
}

static StepCost
describe_group_source(const Analysis *analysis, bool resumes, const Branch *branch)
{
	StepCost cost = {source_step(analysis, branch), READS_GROUP, READS_GROUP};

	if (resumes)
		cost = (StepCost){cost.step, READS_NOTHING,
						  READS_NOTHING ", but an update or a delete " READS_GROUP};
	if (!indexes_source_has_whole_key(analysis, branch))
		cost.advice = indexes_source_sql(analysis, branch);
	else if (groups_grow(analysis))
		cost.advice =
			"If groups grow large, add a time bucket to GROUP BY, and add up the buckets when you read the target.";
	cost.grows = cost.advice != NULL;
	return cost;
}

static List *
add_group_costs(List *costs, const Analysis *analysis, const Pipeline *pipeline)
{
	const Stage *stage = linitial(pipeline->stages);
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		if (indexes_source_has_key(analysis, lfirst(cell), InvalidOid))
			costs = add(costs, describe_group_source(analysis, stage->is_group, lfirst(cell)));
	}
	foreach(cell, stage->calls)
	{
		const char *work =
			collects_values(lfirst(cell)) ? "goes over the group's values again" : FROM_STATE;

		costs =
			add(costs, (StepCost){function_step(((Call *) lfirst(cell))->function), work, work});
	}
	foreach(cell, pipeline_obstacles(analysis))
		costs = add(costs, (StepCost){psprintf("compute %s",
											   get_func_name(lfirst_node(Aggref, cell)->aggfnoid)),
									  WHOLE_GROUP, WHOLE_GROUP});
	return add(costs, describe_target(analysis, pipeline));
}

/* Appends the sources that no target could do with. */
static List *
add_missing_indexes(List *costs, const Analysis *analysis)
{
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		const Branch *branch = lfirst(cell);

		if (!indexes_source_has_key(analysis, branch, InvalidOid))
			costs = add(
				costs, (StepCost){psprintf("find a key in %s", get_rel_name(branch->source->relid)),
								  "is refused without an index", "is refused without an index",
								  true, indexes_source_sql(analysis, branch)});
	}
	return costs;
}

/* A list of StepCost for one step of a chain, in the order in which rows pass through it. */
List *
costs_describe(const Analysis *analysis, const Pipeline *pipeline)
{
	List *costs = add_missing_indexes(NIL, analysis);
	bool limited = ((Stage *) linitial(pipeline->stages))->limit.call != NULL;
	ListCell *cell;
	ListCell *call;

	if (analyze_is_grouped(analysis))
		return add_group_costs(costs, analysis, pipeline);
	if (pipeline->hindrance != HINDRANCE_NONE)
		return list_concat(costs, describe_hindrance(analysis, pipeline->hindrance));
	foreach(cell, analysis->branches)
	{
		if (indexes_source_has_key(analysis, lfirst(cell), InvalidOid))
			costs = add(costs, describe_source(analysis, pipeline, lfirst(cell)));
	}
	foreach(cell, pipeline->stages)
	{
		foreach(call, ((Stage *) lfirst(cell))->calls)
			costs = add(costs, describe_call(lfirst(cell), lfirst(call), limited));
	}
	return add(costs, describe_target(analysis, pipeline));
}

/* Appends the cost of a target that has no index on the order.  "command" would create one. */
List *
costs_add_target_index(List *costs, const Pipeline *pipeline, Oid target, const char *command)
{
	StepCost cost = {psprintf("find rows in %s", get_rel_name(target)), READS_NOTHING, READS_KEY,
					 true, command};
	ListCell *cell;

	foreach(cell, pipeline->stages)
	{
		if (((Stage *) lfirst(cell))->looks_ahead)
			cost.append = READS_KEY;
	}
	return add(costs, cost);
}
