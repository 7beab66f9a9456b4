/*
 * dump.c
 *		Recognizing the statements of a dump.
 *
 * A dump knows nothing of stores, queues and targets.  It creates, fills and drops each of their
 * parts in a statement of its own, so what would be damage from a user is a step on the way here.
 *
 * A statement counts as a step if the client sent it, it has a form that pg_dump writes, and the
 * session has the settings that every dump starts with.  Anybody can take on those settings, so the
 * answer must never stand in for a privilege.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "parser/parse_func.h"
#include "parser/parsetree.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/guc.h"

#include "objects/dump.h"

/* The client's latest statement under a dump's settings, and the table that it loads, if any. */
static DumpStep step;
static Oid loaded;

/* Has the latest dump created or loaded a table?  Its DROP commands all come before that. */
static bool past_drops;

bool
dump_has_settings(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

/* Call for each top-level utility statement.  Every dump begins with this SET. */
void
dump_note_header(const Node *command)
{
	const VariableSetStmt *set = (const VariableSetStmt *) command;

	if (IsA(command, VariableSetStmt) && set->name != NULL &&
		strcmp(set->name, "check_function_bodies") == 0)
		past_drops = false;
}

static DumpStep
classify_utility(Node *command)
{
	if (IsA(command, VariableSetStmt) || IsA(command, TransactionStmt))
		return DUMP_CONTROL;
	if (IsA(command, DropStmt) && past_drops)
		return DUMP_NO_STEP;
	past_drops |= IsA(command, CreateStmt);
	if (IsA(command, TruncateStmt) || GetCommandLogLevel(command) == LOGSTMT_DDL)
		return DUMP_DDL;
	if (!IsA(command, CopyStmt) || !((CopyStmt *) command)->is_from)
		return DUMP_NO_STEP;
	loaded = RangeVarGetRelid(((CopyStmt *) command)->relation, NoLock, true);
	return DUMP_DATA;
}

/* A dump's queries insert lists of values, or call functions with "pg_catalog" spelled out. */
static DumpStep
classify_query(const PlannedStmt *plan)
{
	const Plan *rows = outerPlan(plan->planTree);

	if (plan->commandType == CMD_SELECT && strstr(ActivePortal->sourceText, "pg_catalog.") != NULL)
		return DUMP_DATA;
	if (plan->commandType != CMD_INSERT || rows == NULL || outerPlan(rows) != NULL ||
		!(IsA(rows, Result) || IsA(rows, ValuesScan)))
		return DUMP_NO_STEP;
	loaded = rt_fetch(linitial_int(plan->resultRelations), plan->rtable)->relid;
	return DUMP_DATA;
}

/* Call for each of the client's statements under a dump's settings.  Sets the table it loads. */
DumpStep
dump_begin_statement(const PlannedStmt *plan, ParamListInfo params, Oid *table)
{
	loaded = InvalidOid;
	if (plan->utilityStmt != NULL)
		step = classify_utility(plan->utilityStmt);
	else
		step = params == NULL ? classify_query(plan) : DUMP_NO_STEP;
	past_drops |= OidIsValid(loaded);
	*table = loaded;
	return step;
}

/* Is the client's statement a step of a dump? */
bool
dump_is_running(void)
{
	return dump_has_settings() && step != DUMP_NO_STEP;
}

/* Is it a step with this command?  A command that a function runs does not count. */
bool
dump_sent(CommandTag command)
{
	return dump_is_running() && ActivePortal != NULL && ActivePortal->commandTag == command;
}

/* Is it a step that copies or inserts rows straight into this table? */
bool
dump_is_loading(Oid relid)
{
	return dump_is_running() && loaded == relid;
}

/* Is this one of the extension's functions, under arguments that it no longer has? */
static bool
has_former_arguments(ObjectWithArgs *function)
{
	return list_length(function->objname) == 2 &&
		   strcmp(strVal(linitial(function->objname)), "stream_state") == 0 &&
		   !OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, function, true));
}

/*
 * A dump names a function with its arguments, to which a later version may have added.  Returns the
 * statement or, for such a GRANT or REVOKE, a copy that goes by the function's name alone.
 */
PlannedStmt *
dump_adapt_statement(PlannedStmt *plan)
{
	const GrantStmt *grant = (const GrantStmt *) plan->utilityStmt;
	ObjectWithArgs *function;

	if (!IsA(grant, GrantStmt) || !dump_is_running() || grant->objtype != OBJECT_FUNCTION ||
		grant->targtype != ACL_TARGET_OBJECT || !has_former_arguments(linitial(grant->objects)))
		return plan;
	plan = copyObject(plan);
	function = linitial(((GrantStmt *) plan->utilityStmt)->objects);
	function->objargs = function->objfuncargs = NIL;
	function->args_unspecified = true;
	return plan;
}
