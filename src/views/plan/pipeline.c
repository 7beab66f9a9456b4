/*
 * pipeline.c
 *		Cutting a view into stages at its windows.
 *
 * A cut splits the innermost level that still has windows.  Its FROM and WHERE become the stage's
 * input query, and its select list is made to read the stage's output instead, where each window
 * function is a plain column.  Cuts go on until no window is left; what remains gives the view's
 * rows.  PostgreSQL thus evaluates everything but the window functions themselves.
 *
 * A view with a function that needs all of a key's rows at once does not resume.  It gets one cut,
 * which takes out no function, and its windows run in the output query.  Its parts have the columns
 * that they would otherwise have, since replacing a function can change whether a view resumes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/columns.h"
#include "views/plan/analyze.h"
#include "views/plan/cut.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/window/codec.h"

/* The highest limit up to which a state holds all of the rows. */
#define MAX_RETAINED_ROWS 100

/* The first function of a level, and the others that see the rows in the same order. */
static List *
first_window_functions(const Query *level)
{
	List *all = analyze_window_functions(level);
	List *order = analyze_window_of(level, linitial(all))->orderClause;
	List *functions = NIL;
	ListCell *cell;

	foreach(cell, all)
	{
		if (equal(analyze_window_of(level, lfirst(cell))->orderClause, order))
			functions = lappend(functions, lfirst(cell));
	}
	return functions;
}

static Const *
new_row_column(void)
{
	return makeConst(INT2OID, -1, InvalidOid, sizeof(int16), Int16GetDatum(CHANGE_ROW), false,
					 true);
}

static List *
input_expressions(const Query *level, List *key, List *order)
{
	List *columns = get_sortgrouplist_exprs(key, level->targetList);

	columns = lappend(columns, new_row_column());
	columns = list_concat(columns, get_sortgrouplist_exprs(order, level->targetList));
	return list_concat_unique(columns,
							  pull_var_clause((Node *) level->targetList,
											  PVC_RECURSE_WINDOWFUNCS | PVC_RECURSE_AGGREGATES));
}

static void
add_call(Stage *stage, WindowFunc *function, const WindowClause *window)
{
	Call *call = resume_describe(
		(WindowFunc *) cut_read_from_row((Node *) function, stage->input->targetList), window);
	ListCell *cell;

	stage->calls = lappend(stage->calls, call);
	stage->looks_ahead |= frame_looks_ahead(&call->frame);
	foreach(cell, resume_earlier_columns(call))
		stage->earlier_columns =
			bms_add_member(stage->earlier_columns, lfirst_node(Var, cell)->varattno - 1);
}

static bool
can_store_order(const Query *level, const WindowClause *window)
{
	ListCell *cell;

	foreach(cell, get_sortgrouplist_exprs(window->orderClause, level->targetList))
	{
		if (!codec_exists(exprType(lfirst(cell))))
			return false;
	}
	return true;
}

static void
set_input(Stage *stage, Query *level, List *columns)
{
	stage->input = cut_lower_half(level, columns);
	stage->input_desc = ExecTypeFromTL(stage->input->targetList);
	for (int i = 0; i < stage->nkeys; i++)
		stage->key_order = lappend(stage->key_order,
								   order_ascending(TupleDescAttr(stage->input_desc, i)->atttypid));
}

static void
set_output(Stage *stage, Query *level, List *columns)
{
	List *output = cut_select_list(columns);

	stage->output_desc = ExecTypeFromTL(output);
	cut_leave_upper_half(level, stage->output_desc, output);
}

/* Cuts a stage out of "level", which is changed to read that stage's output. */
static Stage *
cut_stage(Query *level, bool resuming)
{
	List *functions = first_window_functions(level);
	WindowClause *window = analyze_window_of(level, linitial(functions));
	Stage *stage = palloc0(sizeof(Stage));
	List *columns;
	ListCell *cell;

	if (!resuming)
		functions = NIL;
	stage->nkeys = list_length(window->partitionClause);
	stage->order = resuming ? window->orderClause : NIL;
	columns =
		input_expressions(level, window->partitionClause,
						  resuming || can_store_order(level, window) ? window->orderClause : NIL);
	for (int i = 0; i < list_length(stage->order); i++)
		stage->earlier_columns = bms_add_member(stage->earlier_columns, STAGE_ORDER(stage) + i);
	set_input(stage, level, columns);
	foreach(cell, functions)
		add_call(stage, lfirst(cell), analyze_window_of(level, lfirst(cell)));
	set_output(stage, level, list_concat_copy(columns, functions));
	return stage;
}

static List *
aggregates_of(const Query *level)
{
	List *aggregates = NIL;
	ListCell *cell;

	foreach(cell, get_tlist_exprs(level->targetList, true))
	{
		if (IsA(lfirst(cell), Aggref))
			aggregates = lappend(aggregates, lfirst(cell));
	}
	return aggregates;
}

/* The one stage of a GROUP BY.  Unless it resumes, the level goes on grouping the stage's rows. */
static Stage *
cut_group_stage(Query *level, bool resuming)
{
	List *aggregates = resuming ? aggregates_of(level) : NIL;
	List *columns = input_expressions(level, level->groupClause, NIL);
	Stage *stage = palloc0(sizeof(Stage));
	ListCell *cell;

	stage->nkeys = list_length(level->groupClause);
	stage->is_group = resuming;
	set_input(stage, level, columns);
	foreach(cell, aggregates)
		stage->calls = lappend(stage->calls, resume_describe_group((Aggref *) cut_read_from_row(
												 lfirst(cell), stage->input->targetList)));
	set_output(stage, level, list_concat_copy(columns, aggregates));
	if (!resuming)
		return stage;

	level->groupClause = NIL;
	level->hasAggs = false;
	foreach(cell, pull_var_clause((Node *) level->targetList, 0))
	{
		if (lfirst_node(Var, cell)->varattno <= stage->input_desc->natts)
			stage->earlier_columns =
				bms_add_member(stage->earlier_columns, lfirst_node(Var, cell)->varattno - 1);
	}
	return stage;
}

/* The one stage of a step that works row by row.  Its input rows hold the rows of the output. */
static Stage *
cut_rowwise_stage(Query *query)
{
	Stage *stage = palloc0(sizeof(Stage));

	stage->is_rowwise = true;
	stage->input =
		cut_lower_half(query, lcons(new_row_column(), get_tlist_exprs(query->targetList, false)));
	stage->input_desc = stage->output_desc = ExecTypeFromTL(stage->input->targetList);
	cut_leave_upper_half(query, stage->output_desc, stage->input->targetList);
	return stage;
}

static List *
key_columns(const Stage *stage)
{
	List *columns = NIL;

	for (int i = 0; i < stage->nkeys; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(stage->input_desc, i);

		columns = columns_add(columns, "key", attribute->atttypid, attribute->attcollation);
	}
	return columns;
}

static List *
add_position_columns(List *columns, const Analysis *analysis)
{
	for (int i = 0; i < list_length(analysis->output_position); i++)
	{
		const Node *column = list_nth(analysis->order_columns, i);

		columns = columns_add(columns, "position", exprType(column), exprCollation(column));
	}
	return columns;
}

static ColumnSpec *
state_column(const char *name)
{
	ColumnSpec *column = linitial(columns_add(NIL, name, BYTEAOID, InvalidOid));

	column->name = name;
	return column;
}

/* The level of a copy of the view's query that corresponds to one of a branch's levels. */
static Query *
find_level(Query *copy, const Branch *branch, int first_depth, const Query *original)
{
	for (int depth = first_depth; list_nth(branch->levels, depth) != original; depth++)
		copy = rt_fetch(list_nth_int(branch->entries, depth), copy->rtable)->subquery;
	return copy;
}

static Pipeline *
cut_stages(const Analysis *analysis, bool resuming)
{
	Pipeline *pipeline = palloc0(sizeof(Pipeline));
	ListCell *cell;

	pipeline->output = copyObject(analysis->query);
	if (analyze_is_rowwise(analysis))
		pipeline->stages = list_make1(cut_rowwise_stage(pipeline->output));
	foreach(cell, analysis->window_levels)
	{
		Query *level = find_level(pipeline->output, linitial(analysis->branches), 0, lfirst(cell));

		if (level->groupClause != NIL)
			pipeline->stages = list_make1(cut_group_stage(level, resuming));
		while (level->hasWindowFuncs && (resuming || pipeline->stages == NIL))
			pipeline->stages = lappend(pipeline->stages, cut_stage(level, resuming));
	}
	return pipeline;
}

/* The step's window functions, or else aggregates, that need all of a key's rows at once. */
List *
pipeline_obstacles(const Analysis *analysis)
{
	List *obstacles = NIL;
	ListCell *level;
	ListCell *cell;

	foreach(level, analysis->window_levels)
	{
		foreach(cell, aggregates_of(lfirst(level)))
		{
			if (resume_describe_group(lfirst(cell)) == NULL)
				obstacles = lappend(obstacles, lfirst(cell));
		}
		foreach(cell, analyze_window_functions(lfirst(level)))
		{
			if (resume_describe(lfirst(cell), analyze_window_of(lfirst(level), lfirst(cell))) ==
				NULL)
				obstacles = lappend(obstacles, lfirst(cell));
		}
	}
	return obstacles;
}

/* Can a state hold a stage's input rows: whole, or else as they are kept after their results? */
static bool
can_save_rows(const Stage *stage, bool whole)
{
	for (int i = 0; i < stage->input_desc->natts; i++)
	{
		if ((whole || bms_is_member(i, stage->earlier_columns)) &&
			!codec_exists(TupleDescAttr(stage->input_desc, i)->atttypid))
			return false;
	}
	return true;
}

/* What keeps these stages from resuming, though each of their functions could. */
static Hindrance
find_hindrance(const Analysis *analysis, List *stages)
{
	ListCell *cell;

	foreach(cell, stages)
	{
		const Stage *stage = lfirst(cell);

		if (!can_save_rows(stage, stage->looks_ahead))
			return HINDRANCE_RECORD;
		if (stage->looks_ahead && analysis->output_position == NIL)
			return HINDRANCE_POSITION;
	}
	return HINDRANCE_NONE;
}

/* Can a table have columns of these types? */
bool
pipeline_can_store(List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		if (get_typtype(((ColumnSpec *) lfirst(cell))->type) == TYPTYPE_PSEUDO)
			return false;
	}
	return true;
}

/* The name under which captured_input reads the rows of the analysis's nth source. */
char *
pipeline_source_name(int source)
{
	return psprintf("source %d", source);
}

static int
position_in(const List *list, const void *item)
{
	int position = 0;

	while (list_nth(list, position) != item)
		position++;
	return position;
}

/* The table stays in the range table, unused, so that the executor checks the right to read it. */
static void
read_captured_rows(Query *input, const Analysis *analysis, const Branch *branch)
{
	int depth = analyze_is_rowwise(analysis) ?
					0 :
					analyze_depth_of(branch, linitial(analysis->window_levels));
	Query *level = find_level(input, branch, depth, llast(branch->levels));
	int index = llast_int(branch->entries);
	char *name = pipeline_source_name(position_in(analysis->sources, branch->source));

	level->rtable = lappend(level->rtable, rt_fetch(index, level->rtable));
	lfirst(list_nth_cell(level->rtable, index - 1)) = query_rows_entry(name, branch->source->desc);
}

static Pipeline *
cut_view(const Analysis *analysis)
{
	Hindrance hindrance = HINDRANCE_FUNCTION;
	Pipeline *pipeline;

	if (pipeline_obstacles(analysis) == NIL)
	{
		pipeline = cut_stages(analysis, true);
		hindrance = find_hindrance(analysis, pipeline->stages);
		if (hindrance == HINDRANCE_NONE)
			return pipeline;
	}
	pipeline = cut_stages(analysis, false);
	pipeline->hindrance = hindrance;
	return pipeline;
}

Pipeline *
pipeline_build(const Analysis *analysis)
{
	Pipeline *pipeline = cut_view(analysis);
	Stage *first = linitial(pipeline->stages);
	ListCell *cell;

	first->limit = limit_find(pipeline_reader(pipeline, 0), first->calls, first->input_desc->natts);
	first->retains = first->limit.call != NULL && first->limit.highest <= MAX_RETAINED_ROWS &&
					 can_save_rows(first, true);
	if (pipeline->hindrance == HINDRANCE_NONE)
		pipeline->position =
			list_truncate(list_copy(first->order), list_length(analysis->output_position));
	pipeline->key_columns = key_columns(first);
	pipeline->checkpoint_columns = add_position_columns(list_copy(pipeline->key_columns), analysis);
	pipeline->checkpoint_columns = lappend(pipeline->checkpoint_columns, state_column("state"));
	pipeline->state_columns = list_make1(state_column("value"));
	pipeline->captured_input = copyObject(first->input);
	foreach(cell, analysis->branches)
	{
		if (OidIsValid(((Branch *) lfirst(cell))->source->relid))
			read_captured_rows(pipeline->captured_input, analysis, lfirst(cell));
	}
	return pipeline;
}

/* The query that reads the output of the nth stage. */
Query *
pipeline_reader(const Pipeline *pipeline, int n)
{
	if (n + 1 == list_length(pipeline->stages))
		return pipeline->output;
	return ((Stage *) list_nth(pipeline->stages, n + 1))->input;
}
