/*
 * pipeline.c
 *		Cutting a view into stages at its windows.
 *
 * A cut splits the innermost level that still has windows.  Its FROM and WHERE become the stage's
 * input query, and its select list is made to read the stage's output instead, where each window
 * function is a plain column.  Cuts go on until no window is left; what remains gives the view's
 * rows.  PostgreSQL thus evaluates everything but the window functions themselves.
 *
 * If any function cannot resume, there is one cut, which takes out no function and has no position.
 * The windows then run in the output query, and no row is ever after its key's position.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/columns.h"
#include "store/store.h"
#include "views/plan/analyze.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/plan/resume.h"

static List *
target_list(List *expressions)
{
	List *entries = NIL;
	ListCell *cell;

	foreach(cell, expressions)
		entries = lappend(entries, makeTargetEntry(copyObject(lfirst(cell)),
												   (AttrNumber) (list_length(entries) + 1),
												   pstrdup("column"), false));
	return entries;
}

/* Makes an expression read each of its Vars and WindowFuncs from the row, where that has them. */
static Node *
read_from_row(Node *node, List *row)
{
	ListCell *cell;

	if (node != NULL && (IsA(node, Var) || IsA(node, WindowFunc)))
	{
		foreach(cell, row)
		{
			if (equal(node, ((TargetEntry *) lfirst(cell))->expr))
				return (Node *) makeVarFromTargetEntry(1, lfirst(cell));
		}
	}
	return expression_tree_mutator(node, read_from_row, row);
}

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

static List *
input_expressions(const Query *level, List *key, List *order)
{
	List *columns = get_sortgrouplist_exprs(key, level->targetList);

	columns = lappend(columns, makeConst(INT2OID, -1, InvalidOid, sizeof(int16),
										 Int16GetDatum(CHANGE_ROW), false, true));
	columns = list_concat(columns, get_sortgrouplist_exprs(order, level->targetList));
	return list_concat_unique(columns,
							  pull_var_clause((Node *) level->targetList, PVC_RECURSE_WINDOWFUNCS));
}

/* The FROM and WHERE of a level, under another select list. */
static Query *
input_query(Query *level, List *columns)
{
	Query *input = copyObject(level);

	input->targetList = target_list(columns);
	input->windowClause = NIL;
	input->hasWindowFuncs = false;
	input->hasTargetSRFs = false;
	input->canSetTag = true;
	return input;
}

static void
read_stage_output(Query *level, const Stage *stage, List *row)
{
	RangeTblRef *from = makeNode(RangeTblRef);

	from->rtindex = 1;
	level->rtable = list_make1(query_rows_entry(QUERY_ROWS, stage->output_desc));
	level->jointree = makeFromExpr(list_make1(from), NULL);
	level->targetList = (List *) read_from_row((Node *) level->targetList, row);
	level->hasWindowFuncs = analyze_window_functions(level) != NIL;
	if (!level->hasWindowFuncs)
		level->windowClause = NIL;
}

/* Cuts a stage out of "level", which is changed to read that stage's output. */
static Stage *
cut_stage(Query *level, bool resuming)
{
	List *functions = first_window_functions(level);
	WindowClause *window = analyze_window_of(level, linitial(functions));
	Stage *stage = palloc0(sizeof(Stage));
	List *columns;
	List *output;

	if (!resuming)
		functions = NIL;
	stage->nkeys = list_length(window->partitionClause);
	stage->order = resuming ? window->orderClause : NIL;
	columns = input_expressions(level, window->partitionClause, stage->order);
	stage->input = input_query(level, columns);
	stage->input_desc = ExecTypeFromTL(stage->input->targetList);
	stage->functions = (List *) read_from_row((Node *) functions, stage->input->targetList);

	output = target_list(list_concat_copy(columns, functions));
	stage->output_desc = ExecTypeFromTL(output);
	read_stage_output(level, stage, output);
	return stage;
}

static List *
add_input_columns(List *columns, const char *prefix, const Stage *stage, int first, int count)
{
	for (int i = first; i < first + count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(stage->input_desc, i);

		columns = columns_add(columns, prefix, attribute->atttypid, attribute->attcollation);
	}
	return columns;
}

static void
add_stage(Pipeline *pipeline, Stage *stage)
{
	List *columns = pipeline->state_columns;
	ListCell *cell;

	stage->first_state = list_length(columns);
	columns = columns_add(columns, "rows", INT8OID, InvalidOid);
	columns = add_input_columns(columns, "position", stage, STAGE_POSITION(stage),
								list_length(stage->order));
	foreach(cell, stage->functions)
		columns = resume_add_columns(columns, lfirst(cell));
	pipeline->state_columns = columns;
	pipeline->stages = lappend(pipeline->stages, stage);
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
	foreach(cell, analysis->window_levels)
	{
		Query *level = find_level(pipeline->output, linitial(analysis->branches), 0, lfirst(cell));

		while (level->hasWindowFuncs && (resuming || pipeline->stages == NIL))
			add_stage(pipeline, cut_stage(level, resuming));
	}
	((ColumnSpec *) linitial(pipeline->state_columns))->name = "value";
	return pipeline;
}

static bool
all_functions_resume(const Analysis *analysis)
{
	ListCell *level;
	ListCell *function;

	foreach(level, analysis->window_levels)
	{
		foreach(function, analyze_window_functions(lfirst(level)))
		{
			if (!resume_is_possible(lfirst(function)))
				return false;
		}
	}
	return true;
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
	int depth = position_in(branch->levels, linitial(analysis->window_levels));
	Query *level = find_level(input, branch, depth, llast(branch->levels));
	int index = llast_int(branch->entries);
	char *name = pipeline_source_name(position_in(analysis->sources, branch->source));

	level->rtable = lappend(level->rtable, rt_fetch(index, level->rtable));
	lfirst(list_nth_cell(level->rtable, index - 1)) = query_rows_entry(name, branch->source->desc);
}

Pipeline *
pipeline_build(const Analysis *analysis)
{
	Pipeline *pipeline = cut_stages(analysis, all_functions_resume(analysis));
	Stage *first;
	ListCell *cell;

	if (!pipeline_can_store(pipeline->state_columns) ||
		list_length(pipeline->state_columns) > STORE_MAX_STATE_COLUMNS)
		pipeline = cut_stages(analysis, false);

	first = linitial(pipeline->stages);
	pipeline->key_columns = add_input_columns(NIL, "key", first, 0, first->nkeys);
	pipeline->captured_input = copyObject(first->input);
	foreach(cell, analysis->branches)
		read_captured_rows(pipeline->captured_input, analysis, lfirst(cell));
	return pipeline;
}
