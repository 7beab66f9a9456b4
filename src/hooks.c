/*
 * hooks.c
 *		Every server hook and transaction callback that the extension uses.
 *
 * Each is installed once, here, and calls the modules that need it in the order in which they are
 * written.  Where that order matters, a comment says why.  No other file installs one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "storage/ipc.h"
#include "tcop/utility.h"

#include "common/compat.h"
#include "common/undo.h"
#include "delay/index.h"
#include "forms/aggregate/presort.h"
#include "forms/live/borders.h"
#include "forms/live/drain.h"
#include "forms/live/inlining.h"
#include "forms/live/paths.h"
#include "forms/live/prepare.h"
#include "forms/live/replay.h"
#include "forms/live/statement.h"
#include "forms/site.h"
#include "forms/window/streaming.h"
#include "hooks.h"
#include "objects/citus.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "objects/restore.h"
#include "store/memory/arena.h"
#include "store/memory/registry.h"
#include "store/xact/expiry.h"
#include "store/xact/spill.h"
#include "store/xact/xact.h"
#include "views/ddl/commands.h"
#include "views/ddl/load.h"
#include "views/ddl/meaning.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/report.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"
#include "worker/immediate.h"
#include "worker/job.h"
#include "worker/shared.h"

static shmem_request_hook_type next_shmem_request;
static shmem_startup_hook_type next_shmem_startup;
static object_access_hook_type next_object_access;
static planner_hook_type next_planner;
static needs_fmgr_hook_type next_needs_fmgr;
static set_rel_pathlist_hook_type next_rel_pathlist;
static create_upper_paths_hook_type next_upper_paths;
static ExecutorStart_hook_type next_executor_start;
static ExecutorRun_hook_type next_executor_run;
static ExecutorFinish_hook_type next_executor_finish;
static ProcessUtility_hook_type next_process_utility;

static void
on_shmem_request(void)
{
	if (next_shmem_request != NULL)
		next_shmem_request();
	shared_request();
	arena_request();
	registry_request();
	view_stats_request();
}

/* Runs whenever shared memory has been made, also after a crash. */
static void
on_shmem_startup(void)
{
	if (next_shmem_startup != NULL)
		next_shmem_startup();
	shared_startup();
	arena_startup();
	registry_startup(); /* its lock is in the arena's tranche */
	view_stats_startup();
}

static pg_noinline void
note_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, classid, objectid, subid, arg);
	ddl_note_access(access, classid, objectid, arg);
	shared_note_access(access, classid, objectid);
	registry_note_access(access, classid, objectid);
	citus_note_access(access, classid, objectid);
	meaning_note_access(access, classid, objectid);
}

/* Every query reports the functions that it calls, which matters only to other libraries. */
static void
on_object_access(ObjectAccessType access, Oid classid, Oid objectid, int subid, void *arg)
{
	if (access != OAT_FUNCTION_EXECUTE || next_object_access != NULL)
		note_access(access, classid, objectid, subid, arg);
}

static PlannedStmt *
on_planner(Query *query, const char *text, int options, ParamListInfo params)
{
	PlannedStmt *plan = live_plan_statement(next_planner, query, text, options, params);

	presort_plan(plan);
	return plan;
}

static bool
on_needs_fmgr(Oid function)
{
	return inlining_is_forbidden(function) ||
		   (next_needs_fmgr != NULL && next_needs_fmgr(function));
}

static void
on_rel_pathlist(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	if (next_rel_pathlist != NULL)
		next_rel_pathlist(root, rel, index, entry);
	index_add_paths(root, rel);
	live_restrict_paths(root, rel, entry);
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input, RelOptInfo *output,
			   void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (stage == UPPERREL_WINDOW)
		streaming_replace_paths(output);
	else if (stage == UPPERREL_FINAL)
		live_finish_query(root);
}

static inline bool
only_reads(const QueryDesc *query)
{
	return query->operation == CMD_SELECT && !query->plannedstmt->hasModifyingCTE;
}

/* Most queries only read and call only built-in functions, so live calls need not follow them. */
static inline bool
is_plain(const QueryDesc *query)
{
	return only_reads(query) && !site_plan_may_call(query->plannedstmt);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	restore_begin_statement(query->plannedstmt, query->params);
	next_executor_start(query, flags);
	xact_begin_query(query);
	if (is_plain(query))
		return;
	if (!(flags & EXEC_FLAG_EXPLAIN_ONLY))
	{
		borders_mark_query(query);
		immediate_begin_query(query);
	}
	live_keep_rows(query);
}

static pg_noinline void
run_live_query(QueryDesc *query, ScanDirection direction, uint64 count COMPAT_RUN_PARAMETERS)
{
	LiveStatement live;

	live_note_direction(query, direction);
	statement_enter_query(&live, query);
	PG_TRY();
	{
		next_executor_run(query, direction, count COMPAT_RUN_ARGUMENTS);
		if (ScanDirectionIsForward(direction))
			live_drain(query, count);
	}
	PG_FINALLY();
	{
		statement_leave(&live);
	}
	PG_END_TRY();
	statement_end();
}

static void
on_executor_run(QueryDesc *query, ScanDirection direction, uint64 count COMPAT_RUN_PARAMETERS)
{
	if (is_plain(query))
		next_executor_run(query, direction, count COMPAT_RUN_ARGUMENTS);
	else
		run_live_query(query, direction, count COMPAT_RUN_ARGUMENTS);
}

static pg_noinline void
finish_writing_query(QueryDesc *query)
{
	LiveStatement live;
	Report report;

	statement_enter_query(&live, query);
	report_begin(&report, query);
	PG_TRY();
	{
		next_executor_finish(query);
		report_publish(&report);
	}
	PG_FINALLY();
	{
		report_end(&report);
		statement_leave(&live);
	}
	PG_END_TRY();
	statement_note_writes(query);
	statement_end();
}

/* A query that only reads has no triggers to fire and no WITH query to finish. */
static void
on_executor_finish(QueryDesc *query)
{
	if (only_reads(query) && (query->estate->es_top_eflags & EXEC_FLAG_SKIP_TRIGGERS))
		next_executor_finish(query);
	else
		finish_writing_query(query);
}

/* The DDL watchers go before upkeep, because they may find that a target must be rebuilt. */
static void
on_process_utility(PlannedStmt *plan, const char *query, bool read_only_tree,
				   ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *env,
				   DestReceiver *dest, QueryCompletion *completion)
{
	uint64 held = target_position();
	uint64 since = capture_position();
	DdlStatement statement;
	MeaningStatement meaning;
	LiveStatement live;

	if (context == PROCESS_UTILITY_TOPLEVEL)
		restore_begin_statement(plan, params); /* the rest ask whether it is a dump's */
	plan = dump_adapt_statement(plan);
	commands_check(plan->utilityStmt);
	spill_before_statement(plan->utilityStmt);
	ddl_begin_statement(&statement, plan->utilityStmt, context);
	statement_enter(&live);
	meaning_begin_statement(&meaning, plan->utilityStmt);
	PG_TRY();
	{
		statement_begin_utility(&live, plan->utilityStmt);
		if (!load_run(plan->utilityStmt, completion))
			next_process_utility(plan, query, read_only_tree, context, params, env, dest,
								 completion);
		ddl_report_changes(&statement);
		meaning_report_changes(); /* after the watchers, which add to them */
	}
	PG_FINALLY();
	{
		meaning_end_statement();
		statement_leave(&live);
		ddl_end_statement(&statement);
	}
	PG_END_TRY();
	if (context != PROCESS_UTILITY_SUBCOMMAND)
		capture_apply(since);
	target_release(held);
	statement_end();
}

/*
 * Nothing here may run users' code: cursors are closed by now, and foreign-data wrappers may have
 * committed.  Only before a commit or a prepare may anything fail, or write a file.
 */
static void
on_transaction(XactEvent event, void *unused)
{
	capture_end_transaction(event);
	if (event == XACT_EVENT_PRE_COMMIT)
		restore_end_transaction(event);
	else if (event != XACT_EVENT_PRE_PREPARE)
	{
		job_end_transaction(event);
		shared_end_transaction(event);
		registry_end_transaction(event);
	}
	expiry_end_transaction(event);
	xact_end_transaction(event);
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *unused)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		capture_abort_subtransaction(id);
		undo_abort_subtransaction(id);
		expiry_abort_subtransaction(id);
	}
	xact_end_subtransaction(event);
	spill_end_subtransaction(event);
}

/* Saves a hook's present value in "next", or "standard" if it has none, and replaces it. */
#define INSTALL(hook, next, standard, ours)                                                        \
	((next) = (hook) != NULL ? (hook) : (standard), (hook) = (ours))

/*
 * Without the preload there are only the window and aggregate forms, which need just the planner.
 */
void
hooks_install(void)
{
	INSTALL(planner_hook, next_planner, standard_planner, on_planner);
	INSTALL(needs_fmgr_hook, next_needs_fmgr, NULL, on_needs_fmgr);
	INSTALL(create_upper_paths_hook, next_upper_paths, NULL, on_upper_paths);
	if (!process_shared_preload_libraries_in_progress)
		return;

	INSTALL(shmem_request_hook, next_shmem_request, NULL, on_shmem_request);
	INSTALL(shmem_startup_hook, next_shmem_startup, NULL, on_shmem_startup);
	INSTALL(object_access_hook, next_object_access, NULL, on_object_access);
	INSTALL(set_rel_pathlist_hook, next_rel_pathlist, NULL, on_rel_pathlist);
	INSTALL(ExecutorStart_hook, next_executor_start, standard_ExecutorStart, on_executor_start);
	INSTALL(ExecutorRun_hook, next_executor_run, standard_ExecutorRun, on_executor_run);
	INSTALL(ExecutorFinish_hook, next_executor_finish, standard_ExecutorFinish, on_executor_finish);
	INSTALL(ProcessUtility_hook, next_process_utility, standard_ProcessUtility, on_process_utility);
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
}
