/*
 * streaming.c
 *		StreamState: a plan node that runs window operators on rows as they pass.
 *
 * WindowAgg copies every row into a tuplestore, because a window function may look at any row of
 * its partition.  Ours look only at the current one.  So wherever all of a window's functions are
 * ours, this node takes WindowAgg's place in the finished path, at the same cost, and the rest of
 * the plan is what it would have been.
 *
 * The node's scan tuple is the input row followed by one column for each function.  custom_exprs
 * holds the functions' arguments, and custom_private the columns, equality functions and collations
 * of PARTITION BY.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "forms/runner.h"
#include "forms/window/window.h"
#include "forms/window/streaming.h"

#define NODE_NAME "StreamState"

/* One column of PARTITION BY, and its value in the current partition. */
typedef struct PartitionColumn
{
	int index;
	int16 typlen;
	bool by_value;
	Oid collation;
	FmgrInfo equal;
	NullableDatum value;
} PartitionColumn;

typedef struct StreamingState
{
	CustomScanState scan;
	int ninputs;
	int nrunners;
	Runner **runners;

	int nkeys;
	PartitionColumn *keys;
	bool in_partition;
	MemoryContext key_context;

	int *output_columns; /* where every output is a plain column of the scan tuple; else NULL */
} StreamingState;

typedef struct FunctionSearch
{
	Index winref;
	List *functions;
} FunctionSearch;

static bool enable_streaming = true;

static inline bool
key_matches(PartitionColumn *key, Datum value, bool isnull)
{
	if (isnull || key->value.isnull)
		return isnull && key->value.isnull;
	return value == key->value.value ||
		   DatumGetBool(FunctionCall2Coll(&key->equal, key->collation, key->value.value, value));
}

static inline bool
continues_partition(StreamingState *node, const TupleTableSlot *row)
{
	if (unlikely(!node->in_partition))
		return false;
	for (int i = 0; i < node->nkeys; i++)
	{
		PartitionColumn *key = &node->keys[i];

		if (!key_matches(key, row->tts_values[key->index], row->tts_isnull[key->index]))
			return false;
	}
	return true;
}

static void
begin_partition(StreamingState *node, const TupleTableSlot *row)
{
	MemoryContext caller = MemoryContextSwitchTo(node->key_context);

	MemoryContextReset(node->key_context);
	for (int i = 0; i < node->nkeys; i++)
	{
		PartitionColumn *key = &node->keys[i];

		key->value.isnull = row->tts_isnull[key->index];
		if (!key->value.isnull)
			key->value.value = datumCopy(row->tts_values[key->index], key->by_value, key->typlen);
	}
	MemoryContextSwitchTo(caller);

	for (int i = 0; i < node->nrunners; i++)
		runner_reset(node->runners[i]);
	node->in_partition = true;
}

static inline TupleTableSlot *
project(StreamingState *node, TupleTableSlot *row)
{
	PlanState *plan = &node->scan.ss.ps;
	TupleTableSlot *result = plan->ps_ResultTupleSlot;
	int natts;

	if (plan->ps_ProjInfo == NULL)
		return row;
	if (node->output_columns == NULL)
		return ExecProject(plan->ps_ProjInfo);

	/* Clearing an unmaterialized virtual slot, and storing in it again, would change nothing. */
	if (unlikely(result->tts_flags & (TTS_FLAG_EMPTY | TTS_FLAG_SHOULDFREE)))
		ExecStoreVirtualTuple(ExecClearTuple(result));
	natts = result->tts_nvalid;
	for (int i = 0; i < natts; i++)
	{
		result->tts_values[i] = row->tts_values[node->output_columns[i]];
		result->tts_isnull[i] = row->tts_isnull[node->output_columns[i]];
	}
	return result;
}

static TupleTableSlot *
streaming_exec(CustomScanState *scan)
{
	StreamingState *node = (StreamingState *) scan;
	MemoryContext per_row = scan->ss.ps.ps_ExprContext->ecxt_per_tuple_memory;
	TupleTableSlot *row = scan->ss.ss_ScanTupleSlot;
	TupleTableSlot *input = ExecProcNode(outerPlanState(scan));
	int ninputs = node->ninputs;
	MemoryContext caller;

	if (TupIsNull(input))
		return NULL;
	if (!per_row->isReset)
		MemoryContextReset(per_row);
	if (unlikely(row->tts_flags & (TTS_FLAG_EMPTY | TTS_FLAG_SHOULDFREE)))
		ExecStoreVirtualTuple(ExecClearTuple(row));

	slot_getsomeattrs(input, ninputs);
	for (int i = 0; i < ninputs; i++)
	{
		row->tts_values[i] = input->tts_values[i];
		row->tts_isnull[i] = input->tts_isnull[i];
	}

	caller = MemoryContextSwitchTo(per_row);
	if (!continues_partition(node, row))
		begin_partition(node, row);
	for (int i = 0; i < node->nrunners; i++)
		row->tts_values[ninputs + i] = runner_step(node->runners[i], &row->tts_isnull[ninputs + i]);
	MemoryContextSwitchTo(caller);
	return project(node, row);
}

/*
 * Until the plan's references are set, the scan tuple has to be described by the expressions that
 * other nodes ask for.  EXPLAIN cannot print a WindowFunc that has no WindowAgg, so afterwards they
 * become references to the input and ordinary calls.  Only EXPLAIN can tell the difference.
 */
static void
describe_scan_tuple(CustomScan *plan, int ninputs)
{
	MemoryContext caller;
	ListCell *cell;

	if (!IsA(llast_node(TargetEntry, plan->custom_scan_tlist)->expr, WindowFunc))
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(plan));
	foreach(cell, plan->custom_scan_tlist)
	{
		TargetEntry *entry = lfirst(cell);
		int index = foreach_current_index(cell);
		WindowFunc *function = (WindowFunc *) entry->expr;

		if (index < ninputs)
			entry->expr = (Expr *) makeVarFromTargetEntry(OUTER_VAR, entry);
		else if (IsA(function, WindowFunc))
			entry->expr = (Expr *) makeFuncExpr(function->winfnoid, function->wintype,
												list_nth(plan->custom_exprs, index - ninputs),
												function->wincollid, function->inputcollid,
												COERCE_EXPLICIT_CALL);
	}
	MemoryContextSwitchTo(caller);
}

static void
begin_runners(StreamingState *node, CustomScan *plan)
{
	PlanState *parent = &node->scan.ss.ps;

	node->runners = palloc(sizeof(Runner *) * node->nrunners);
	for (int i = 0; i < node->nrunners; i++)
	{
		TargetEntry *entry = list_nth(plan->custom_scan_tlist, node->ninputs + i);
		FuncExpr *call = castNode(FuncExpr, entry->expr);
		CallSite site = {.collation = call->inputcollid, .result_type = call->funcresulttype};

		operator_check_execute(call->funcid);
		site_read(&site, site_operator(call->funcid), copyObject(call->args), false);
		node->runners[i] = runner_create_at(&site, parent, parent->ps_ExprContext);
	}
}

static void
begin_keys(StreamingState *node, CustomScan *plan)
{
	TupleDesc desc = node->scan.ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	node->nkeys = list_length(plan->custom_private);
	node->keys = palloc0(sizeof(PartitionColumn) * node->nkeys);
	node->key_context =
		AllocSetContextCreate(CurrentMemoryContext, NODE_NAME " key", ALLOCSET_SMALL_SIZES);
	for (int i = 0; i < node->nkeys; i++)
	{
		List *column = list_nth(plan->custom_private, i);
		PartitionColumn *key = &node->keys[i];

		key->index = (int) linitial_oid(column) - 1;
		key->typlen = TupleDescAttr(desc, key->index)->attlen;
		key->by_value = TupleDescAttr(desc, key->index)->attbyval;
		fmgr_info(lsecond_oid(column), &key->equal);
		key->collation = lthird_oid(column);
	}
}

static int *
plain_output_columns(List *targetlist)
{
	int *columns = palloc(sizeof(int) * list_length(targetlist));
	ListCell *cell;

	foreach(cell, targetlist)
	{
		Var *var = (Var *) lfirst_node(TargetEntry, cell)->expr;

		if (!IsA(var, Var) || var->varattno <= 0)
			return NULL;
		columns[foreach_current_index(cell)] = var->varattno - 1;
	}
	return columns;
}

static void
streaming_begin(CustomScanState *scan, EState *estate, int eflags)
{
	StreamingState *node = (StreamingState *) scan;
	CustomScan *plan = (CustomScan *) scan->ss.ps.plan;

	outerPlanState(scan) = ExecInitNode(outerPlan(plan), estate, eflags);
	scan->ss.ps.ps_ExprContext->ecxt_scantuple = scan->ss.ss_ScanTupleSlot;
	node->nrunners = list_length(plan->custom_exprs);
	node->ninputs = list_length(plan->custom_scan_tlist) - node->nrunners;
	node->output_columns = plain_output_columns(plan->scan.plan.targetlist);

	describe_scan_tuple(plan, node->ninputs);
	begin_runners(node, plan);
	begin_keys(node, plan);
}

static void
streaming_end(CustomScanState *scan)
{
	ExecEndNode(outerPlanState(scan));
}

static void
streaming_rescan(CustomScanState *scan)
{
	((StreamingState *) scan)->in_partition = false;
	if (outerPlanState(scan)->chgParam == NULL)
		ExecReScan(outerPlanState(scan));
}

static const CustomExecMethods exec_methods = {
	.CustomName = NODE_NAME,
	.BeginCustomScan = streaming_begin,
	.ExecCustomScan = streaming_exec,
	.EndCustomScan = streaming_end,
	.ReScanCustomScan = streaming_rescan,
};

static Node *
streaming_create_state(CustomScan *plan)
{
	CustomScanState *scan = (CustomScanState *) newNode(sizeof(StreamingState), T_CustomScanState);

	scan->methods = &exec_methods;
	return (Node *) scan;
}

static const CustomScanMethods scan_methods = {
	.CustomName = NODE_NAME,
	.CreateCustomScanState = streaming_create_state,
};

static List *
add_scan_column(List *tlist, Expr *expr)
{
	return lappend(tlist, makeTargetEntry(copyObject(expr), (AttrNumber) (list_length(tlist) + 1),
										  NULL, false));
}

/* The path's custom_private is its WindowClause and the list of its functions. */
static Plan *
streaming_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			   List *inputs)
{
	CustomScan *plan = makeNode(CustomScan);
	Plan *input = linitial(inputs);
	ListCell *cell;

	plan->scan.plan.targetlist = tlist;
	outerPlan(plan) = input;
	plan->flags = path->flags;
	plan->methods = &scan_methods;

	foreach(cell, input->targetlist)
		plan->custom_scan_tlist =
			add_scan_column(plan->custom_scan_tlist, lfirst_node(TargetEntry, cell)->expr);
	foreach(cell, (List *) lsecond(path->custom_private))
	{
		plan->custom_scan_tlist = add_scan_column(plan->custom_scan_tlist, lfirst(cell));
		plan->custom_exprs =
			lappend(plan->custom_exprs, copyObject(lfirst_node(WindowFunc, cell)->args));
	}
	foreach(cell, linitial_node(WindowClause, path->custom_private)->partitionClause)
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *entry = get_sortgroupclause_tle(clause, input->targetlist);

		plan->custom_private =
			lappend(plan->custom_private, list_make3_oid(entry->resno, get_opcode(clause->eqop),
														 exprCollation((Node *) entry->expr)));
	}
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = NODE_NAME,
	.PlanCustomPath = streaming_plan,
};

/* Collects a window's functions.  Returns true on finding one that needs WindowAgg. */
static bool
collect_functions(Node *node, FunctionSearch *search)
{
	WindowFunc *function = (WindowFunc *) node;

	if (node == NULL)
		return false;
	if (!IsA(node, WindowFunc))
		return expression_tree_walker(node, collect_functions, search);
	if (function->winref != search->winref)
		return false;

	/* Equal calls share a column here, which volatile ones must not. */
	if (list_member(search->functions, function))
		return contain_volatile_functions(node);
	search->functions = lappend(search->functions, function);
	return window_operator(function->winfnoid) == NULL;
}

static Path *
streaming_path(WindowAggPath *window, List *functions)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = window->path;
	path->path.type = T_CustomPath;
	path->path.pathtype = T_CustomScan;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(window->subpath);
	path->custom_private = list_make2(window->winclause, functions);
	path->methods = &path_methods;
	return &path->path;
}

/* Replaces what it can in a stack of windows and the sorts between them. */
static Path *
replace_windows(Path *path)
{
	WindowAggPath *window = (WindowAggPath *) path;
	FunctionSearch search = {0, NIL};

	if (IsA(path, SortPath) || IsA(path, IncrementalSortPath))
		((SortPath *) path)->subpath = replace_windows(((SortPath *) path)->subpath);
	if (!IsA(path, WindowAggPath))
		return path;

	window->subpath = replace_windows(window->subpath);
	search.winref = window->winclause->winref;
	if (window->qual != NIL || collect_functions((Node *) path->pathtarget->exprs, &search) ||
		search.functions == NIL)
		return path;
	return streaming_path(window, search.functions);
}

/* Call when the planner has made the paths of a query's windows. */
void
streaming_replace_paths(RelOptInfo *windows)
{
	ListCell *cell;

	foreach(cell, enable_streaming ? windows->pathlist : NIL)
		lfirst(cell) = replace_windows(lfirst(cell));
}

void
streaming_init(void)
{
	DefineCustomBoolVariable("stream_state.enable_streaming",
							 "Runs window operators on rows as they pass, without WindowAgg.", NULL,
							 &enable_streaming, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	RegisterCustomScanMethods(&scan_methods);
}
