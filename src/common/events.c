/*
 * events.c
 *		Asking the server's queue of AFTER triggers to call us.
 *
 * The upkeep of a view and the delivery of an expired state run users' code, so they have to run
 * where a trigger may.  At the end of a statement, that makes their time and their queries part of
 * the statement for EXPLAIN and for pg_stat_statements.  At the end of a transaction, it comes
 * before cursors are closed and foreign-data wrappers commit, which a commit callback does not.
 *
 * The server queues an event only for a trigger in the catalogs.  For the end of a statement, a
 * source's own trigger is queued once more, for a kind of event that it otherwise never gets.  For
 * the end of a transaction, the extension has an empty table with a deferred trigger.  That cannot
 * be on the source, because a table with pending events cannot be truncated or altered.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "common/events.h"
#include "common/extension.h"
#include "common/hold.h"

#define EVENT_TABLE "upkeep_events"
#define COMMIT_TRIGGER "upkeep"

/* The number of trigger functions that are running, one inside another. */
int
events_trigger_depth(void)
{
	LOCAL_FCINFO(call, 0);

	InitFunctionCallInfoData(*call, NULL, 0, InvalidOid, NULL, NULL);
	return DatumGetInt32(pg_trigger_depth(call));
}

/*
 * Queues a statement's TRUNCATE or DELETE event for one trigger, whatever that was created for.  A
 * DELETE event replaces any that the present statement has already queued for the table.
 */
static void
queue_event(Relation table, Trigger trigger, int16 kind)
{
	TriggerDesc only = {.triggers = &trigger, .numtriggers = 1};
	ResultRelInfo result = {
		.type = T_ResultRelInfo, .ri_RelationDesc = table, .ri_TrigDesc = &only};

	trigger.tgtype = (int16) (TRIGGER_TYPE_AFTER | kind);
	trigger.tgenabled = TRIGGER_FIRES_ALWAYS;
	trigger.tgqual = NULL;
	only.trig_truncate_after_statement = only.trig_delete_after_statement = true;
	if (kind == TRIGGER_TYPE_TRUNCATE)
		ExecASTruncateTriggers(NULL, &result);
	else
		ExecASDeleteTriggers(NULL, &result, NULL);
}

/* Has a source's row or TRUNCATE trigger called again, after the events that are queued so far. */
void
events_queue_for_statement(const TriggerData *call)
{
	Assert(TRIGGER_FIRED_AFTER(call->tg_event) && !call->tg_trigger->tgdeferrable);
	queue_event(call->tg_relation, *call->tg_trigger,
				TRIGGER_FOR_ROW(call->tg_trigger->tgtype) ? TRIGGER_TYPE_TRUNCATE :
															TRIGGER_TYPE_DELETE);
}

/* Is this the call that events_queue_for_statement asked for? */
bool
events_end_statement(const TriggerData *call)
{
	if (TRIGGER_FOR_ROW(call->tg_trigger->tgtype))
		return TRIGGER_FIRED_BY_TRUNCATE(call->tg_event);
	return TRIGGER_FIRED_BY_DELETE(call->tg_event);
}

static void
queue_commit_trigger(void)
{
	Oid relid = get_relname_relid(EVENT_TABLE, get_namespace_oid("stream_state", false));
	Relation table;

	hold_relation(relid, AccessShareLock);
	table = table_open(relid, NoLock);
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		if (strcmp(table->trigdesc->triggers[i].tgname, COMMIT_TRIGGER) == 0)
			queue_event(table, table->trigdesc->triggers[i], TRIGGER_TYPE_TRUNCATE);
	}
	table_close(table, NoLock);
}

/* Exempts our trigger from a SET CONSTRAINTS ALL IMMEDIATE that the transaction may have run. */
static void
defer_commit_trigger(void)
{
	ConstraintsSetStmt *command = makeNode(ConstraintsSetStmt);

	command->constraints = list_make1(makeRangeVar("stream_state", COMMIT_TRIGGER, -1));
	command->deferred = true;
	AfterTriggerSetState(command);
}

/*
 * Queues a deferred event.  The server forbids that in a security-restricted operation, which is
 * how logical replication may run, because the trigger would later have the caller's rights.  Ours
 * takes on those of the owner that it works for, so the restriction is lifted for it.
 */
void
events_queue_for_commit(void)
{
	EState *estate = CreateExecutorState();
	Oid user;
	int restrictions;

	extension_require_current();
	AfterTriggerBeginQuery();
	queue_commit_trigger();
	GetUserIdAndSecContext(&user, &restrictions);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, SECURITY_LOCAL_USERID_CHANGE);
	defer_commit_trigger();
	AfterTriggerEndQuery(estate);
	SetUserIdAndSecContext(user, restrictions);
	FreeExecutorState(estate);
}
