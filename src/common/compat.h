/*
 * compat.h
 *		Every difference between the supported PostgreSQL versions, 15 to 18.
 */
#ifndef STREAM_STATE_COMPAT_H
#define STREAM_STATE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "stream_state needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define compat_form_minimal_tuple(desc, values, isnull)                                            \
	heap_form_minimal_tuple(desc, values, isnull, 0)
#else
#define compat_form_minimal_tuple heap_form_minimal_tuple
#endif

#if PG_VERSION_NUM >= 170000
#define compat_estimate_array_length estimate_array_length
#else
#define compat_estimate_array_length(root, array) estimate_array_length(array)
#endif

#if PG_VERSION_NUM >= 170000
#define compat_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define compat_lock_held_by_me LockHeldByMe
#endif

/* Adds a row to the indexes of a table, and checks its unique and exclusion constraints. */
#if PG_VERSION_NUM >= 160000
#define compat_insert_index_tuples(table, row, estate)                                             \
	ExecInsertIndexTuples(table, row, estate, false, false, NULL, NIL, false)
#else
#define compat_insert_index_tuples(table, row, estate)                                             \
	ExecInsertIndexTuples(table, row, estate, false, false, NULL, NIL)
#endif

/* Is an AlterTableCmd SET EXPRESSION? */
#if PG_VERSION_NUM >= 170000
#define compat_sets_generation_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define compat_sets_generation_expression(command) false
#endif

/* What get_ordering_op_properties tells a direction by, and a SortGroupClause's own note of it. */
#if PG_VERSION_NUM >= 180000
#define CompatStrategy CompareType
#define compat_set_sort_direction(clause, descending) ((clause)->reverse_sort = (descending))
#else
#define CompatStrategy int16
#define compat_set_sort_direction(clause, descending) ((void) 0)
#endif

#if PG_VERSION_NUM >= 160000
#define compat_function_aclcheck(function, role, mode)                                             \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#else
#define compat_function_aclcheck pg_proc_aclcheck
#endif

/* Rebuilds an index, without checking any privilege. */
#if PG_VERSION_NUM >= 170000
#define compat_reindex_index(index, persistence)                                                   \
	reindex_index(NULL, index, false, persistence, &(ReindexParams){0})
#else
#define compat_reindex_index(index, persistence)                                                   \
	reindex_index(index, false, persistence, &(ReindexParams){0})
#endif

#if PG_VERSION_NUM >= 180000
#define compat_index_beginscan(table, index, snapshot, nkeys)                                      \
	index_beginscan(table, index, snapshot, NULL, nkeys, 0)
#else
#define compat_index_beginscan(table, index, snapshot, nkeys)                                      \
	index_beginscan(table, index, snapshot, nkeys, 0)
#endif

/* For an update that changes an indexed column. */
#if PG_VERSION_NUM >= 160000
#define compat_simple_heap_update(table, tid, tuple)                                               \
	simple_heap_update(table, tid, tuple, &(TU_UpdateIndexes){0})
#else
#define compat_simple_heap_update simple_heap_update
#endif

/* Creates a plain index, without checking any privilege. */
#if PG_VERSION_NUM >= 160000
#define compat_define_index(table, index)                                                          \
	DefineIndex(table, index, InvalidOid, InvalidOid, InvalidOid, -1, false, false, true, false,   \
				true)
#else
#define compat_define_index(table, index)                                                          \
	DefineIndex(table, index, InvalidOid, InvalidOid, InvalidOid, false, false, true, false, true)
#endif

/* Runs a query to its end. */
#if PG_VERSION_NUM >= 180000
#define compat_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define compat_executor_run(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

/* What ExecutorRun_hook has after "count". */
#if PG_VERSION_NUM >= 180000
#define COMPAT_RUN_PARAMETERS
#define COMPAT_RUN_ARGUMENTS
#else
#define COMPAT_RUN_PARAMETERS , bool execute_once
#define COMPAT_RUN_ARGUMENTS , execute_once
#endif

/* An unordered path with no private data. */
#if PG_VERSION_NUM >= 180000
#define compat_foreignscan_path(root, rel, rows, startup, total, outer)                            \
	create_foreignscan_path(root, rel, NULL, rows, 0, startup, total, NIL, outer, NULL, NIL, NIL)
#elif PG_VERSION_NUM >= 170000
#define compat_foreignscan_path(root, rel, rows, startup, total, outer)                            \
	create_foreignscan_path(root, rel, NULL, rows, startup, total, NIL, outer, NULL, NIL, NIL)
#else
#define compat_foreignscan_path(root, rel, rows, startup, total, outer)                            \
	create_foreignscan_path(root, rel, NULL, rows, startup, total, NIL, outer, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 160000
#define compat_make_range(type, lower, upper) make_range(type, lower, upper, false, NULL)
#else
#define compat_make_range(type, lower, upper) make_range(type, lower, upper, false)
#endif

/* What a range table entry groups by.  Before 18 that is only in the select list. */
#if PG_VERSION_NUM >= 180000
#define compat_group_expressions(entry) ((entry)->groupexprs)
#else
#define compat_group_expressions(entry) NIL
#endif

/* Puts those into the select list and HAVING, as before 18.  It needs optimizer/optimizer.h. */
#if PG_VERSION_NUM >= 180000
#define compat_flatten_groups(query)                                                               \
	((query)->targetList =                                                                         \
		 (List *) flatten_group_exprs(NULL, query, (Node *) (query)->targetList),                  \
	 (query)->havingQual = flatten_group_exprs(NULL, query, (query)->havingQual),                  \
	 (query)->rtable = list_delete_last((query)->rtable), (query)->hasGroupRTE = false)
#else
#define compat_flatten_groups(query) ((void) 0)
#endif

/* The names and Vars of all the columns of a query's first range table entry, dropped ones too. */
#if PG_VERSION_NUM >= 180000
#define compat_expand_entry(entry, names, columns)                                                 \
	expandRTE(entry, 1, 0, VAR_RETURNING_DEFAULT, -1, true, names, columns)
#else
#define compat_expand_entry(entry, names, columns) expandRTE(entry, 1, 0, -1, true, names, columns)
#endif

/* A support function's answer for a window function that ignores its frame. */
#if PG_VERSION_NUM >= 160000
#include "nodes/parsenodes.h"
#define compat_ignore_window_frame(request)                                                        \
	(IsA(request, SupportRequestOptimizeWindowClause) ?                                            \
		 (((SupportRequestOptimizeWindowClause *) (request))->frameOptions =                       \
			  FRAMEOPTION_NONDEFAULT | FRAMEOPTION_ROWS | FRAMEOPTION_START_UNBOUNDED_PRECEDING |  \
			  FRAMEOPTION_END_CURRENT_ROW,                                                         \
		  (request)) :                                                                             \
		 NULL)
#else
#define compat_ignore_window_frame(request) NULL
#endif

#if PG_VERSION_NUM >= 180000
#define compat_noreturn pg_noreturn
#else
#define compat_noreturn pg_attribute_noreturn()
#endif

/* Is a TableFunc XMLTABLE, rather than JSON_TABLE? */
#if PG_VERSION_NUM >= 170000
#define compat_is_xmltable(function) ((function)->functype == TFT_XMLTABLE)
#else
#define compat_is_xmltable(function) true
#endif

/*
 * The wait event to give WaitLatch and the like, which pg_stat_activity shows under "name".  Before
 * 17 all of them are shown as "Extension".  The name is looked up in shared memory, under an LWLock
 * of the server's, so call this only when about to wait.  It needs utils/wait_event.h.
 */
#if PG_VERSION_NUM >= 170000
#define compat_wait_event(name) WaitEventExtensionNew(name)
#else
#define compat_wait_event(name) PG_WAIT_EXTENSION
#endif

/* Does the planner spare an ordered aggregate its sort where the input is in order? */
#define COMPAT_PRESORTS_AGGREGATES (PG_VERSION_NUM >= 160000)

#endif /* STREAM_STATE_COMPAT_H */
