/*
 * dump.c
 *		Recognizing a session that is running the output of pg_dump.
 *
 * A dump knows nothing of stores, queues and targets.  It creates, fills and drops each of their
 * parts in a statement of its own, so what would be damage from a user is a step on the way here.
 * Anybody can take on a dump's settings, so they must never stand in for a privilege.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "tcop/pquery.h"
#include "utils/guc.h"

#include "objects/dump.h"

/* Does the session have the settings that every dump starts with? */
bool
dump_is_running(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

/* Has such a session sent this command?  One that a function runs does not count. */
bool
dump_is_running_command(CommandTag command)
{
	return dump_is_running() && ActivePortal != NULL && ActivePortal->commandTag == command;
}
