/*
 * skip.c
 *		Reporting skipped events: one WARNING for each of the client's statements.
 *
 * A statement is told from the next by its start time.  The statements of one query string share
 * that, but each has an unnamed portal of its own.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/portal.h"

#include "forms/skip.h"

static TimestampTz warned_of_skip = DT_NOBEGIN;
static TimestampTz warned_of_future = DT_NOBEGIN;

static void
forget_warning(void *warned)
{
	*(TimestampTz *) warned = DT_NOBEGIN;
}

static bool
is_first(TimestampTz *warned)
{
	Portal portal;

	if (*warned == GetCurrentStatementStartTimestamp())
		return false;
	*warned = GetCurrentStatementStartTimestamp();

	portal = GetPortalByName("");
	if (portal != NULL)
	{
		MemoryContextCallback *callback =
			MemoryContextAllocZero(portal->portalContext, sizeof(MemoryContextCallback));

		callback->func = forget_warning;
		callback->arg = warned;
		MemoryContextRegisterResetCallback(portal->portalContext, callback);
	}
	return true;
}

/* Is this the statement's first skipped event?  If so, the caller goes on to skip_warn. */
bool
skip_is_first(void)
{
	return is_first(&warned_of_skip);
}

/* The same for an event that is beyond max_ahead and is not skipped. */
bool
skip_is_first_ahead(void)
{
	return is_first(&warned_of_future);
}

char *
skip_null_reason(const Operator *op, int parameter)
{
	return psprintf("%s is null", op->parameters[parameter].name);
}

/* "store" is NULL outside a store, and "key" wherever there is none. */
void
skip_warn(const Operator *op, const char *reason, const char *store, const char *key)
{
	ereport(WARNING,
			(errcode(ERRCODE_WARNING), errmsg("%s skipped an event because %s", op->name, reason),
			 store != NULL && key == NULL ?
				 errdetail("Store \"%s\" had the statement's first skipped event.", store) :
			 store == NULL ?
				 errdetail("Only a statement's first skipped event is reported.") :
				 errdetail("Key %s of store \"%s\" had the statement's first skipped event.", key,
						   store)));
}
