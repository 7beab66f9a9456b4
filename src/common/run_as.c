/*
 * run_as.c
 *		Running users' code with its owner's rights, and surviving its errors.
 *
 * The code runs as a security-restricted operation, so that it cannot leave anything behind, such
 * as a deferred trigger or a setting, that would later run with the caller's rights.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/resowner.h"

#include "common/catalog.h"
#include "common/run_as.h"

/*
 * Becomes "role" until run_as_end or an error.  The search path is pg_catalog and then "schema",
 * which may be InvalidOid.
 */
void
run_as_begin(RunAs *saved, Oid role, Oid schema)
{
	const char *path = "pg_catalog, pg_temp";

	if (OidIsValid(schema))
		path = psprintf("pg_catalog, %s, pg_temp", quote_identifier(get_namespace_name(schema)));

	GetUserIdAndSecContext(&saved->saved_user, &saved->saved_context);
	SetUserIdAndSecContext(role, saved->saved_context | SECURITY_LOCAL_USERID_CHANGE |
									 SECURITY_RESTRICTED_OPERATION);
	saved->guc_level = NewGUCNestLevel();
	set_config_option("search_path", path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

/*
 * Has ordinary triggers and foreign keys act until run_as_end, also in a session whose
 * session_replication_role is replica.  Use it for rows that are made here, and not replicated.
 */
void
run_as_origin(void)
{
	if (SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA)
		set_config_option("session_replication_role", "origin", PGC_SUSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
}

/*
 * Prepares to insert into "table" for "sender".  Both roles' code may run, in casts and in
 * triggers, so it runs as the lesser of the two, and one must have all the rights of the other.
 */
void
run_as_begin_delivery(RunAs *saved, Oid sender, Oid table)
{
	Oid owner = catalog_relation_owner(table);
	bool steps_down = has_privs_of_role(sender, owner);

	if (!steps_down && !has_privs_of_role(owner, sender))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("role \"%s\" cannot deliver to \"%s\", which role \"%s\" owns",
						GetUserNameFromId(sender, false), get_rel_name(table),
						GetUserNameFromId(owner, false)),
				 errdetail("One role's code would run unattended with the other's rights."),
				 errhint("Give both objects one owner, or make one role a member of the other.")));
	run_as_begin(saved, steps_down ? owner : sender, get_rel_namespace(table));
	run_as_origin();
}

void
run_as_end(const RunAs *saved)
{
	AtEOXact_GUC(false, saved->guc_level);
	SetUserIdAndSecContext(saved->saved_user, saved->saved_context);
}

/*
 * Runs work(arg) in a subtransaction.  Returns NULL if it succeeded, or else its error, in the
 * caller's memory context, with its effects undone.  A cancel is not caught.
 */
ErrorData *
run_in_subtransaction(void (*work)(void *arg), void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		work(arg);
		ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;

	if (error != NULL && error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	return error;
}
