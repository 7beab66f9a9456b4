/*
 * schedule.c
 *		What backends ask of the background worker: chores, and noticing databases come and go.
 *
 * Requests take effect at commit, because until then the worker would find nothing to do.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "executor/spi.h"
#include "miscadmin.h"

#include "store/schedule.h"

#define EVICTION_POLLS 500
#define EVICTION_POLL_USECS 10000

static StoreChore chores[STORE_CHORE_KINDS];

/* This transaction's requests. */
static Registered *database;
static TimestampTz chores_at[STORE_CHORE_KINDS] = {DT_NOEND, DT_NOEND};
static bool databases_changed;
static Oid dropped_database;

void
store_register_chore(StoreChoreKind kind, StoreChore chore)
{
	Assert(chores[kind] == NULL);
	chores[kind] = chore;
}

void
schedule_request_chore(Registered *entry, StoreChoreKind kind, TimestampTz when)
{
	registry_request_job(entry, kind == STORE_CHORE_SLOW ? JOB_UPKEEP : JOB_SWEEP, when);
}

/* Runs a chore in a database's worker, and plans the next time. */
void
schedule_run_chore(Registered *entry, StoreChoreKind kind)
{
	schedule_request_chore(entry, kind, chores[kind]());
}

void
store_schedule_chore(StoreChoreKind kind, TimestampTz when)
{
	store_require_preload();
	if (database == NULL && (database = registry_enter(MyDatabaseId, InvalidOid)) == NULL)
		arena_report_full("stream_state");
	chores_at[kind] = Min(chores_at[kind], when);
}

bool
store_has_prepared_transactions(void)
{
	bool found;

	SPI_connect();
	SPI_execute("SELECT FROM pg_catalog.pg_prepared_xacts "
				"WHERE database OPERATOR(pg_catalog.=) pg_catalog.current_database()",
				true, 1);
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/* DROP DATABASE WITH (FORCE) would refuse to end a worker for an owner who is no superuser. */
static void
evict_workers(Oid dbid)
{
	for (int i = 0; i < EVICTION_POLLS && registry_evict_workers(dbid); i++)
	{
		pg_usleep(EVICTION_POLL_USECS);
		CHECK_FOR_INTERRUPTS();
	}
}

void
schedule_note_access(ObjectAccessType access, Oid classid, Oid objectid)
{
	if (classid != DatabaseRelationId)
		return;

	databases_changed = true;
	if (access == OAT_DROP)
	{
		arena_attach();
		dropped_database = objectid;
		evict_workers(objectid);
	}
}

void
schedule_end_transaction(XactEvent event)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_PREPARE && event != XACT_EVENT_ABORT)
		return;

	for (StoreChoreKind kind = 0; kind < STORE_CHORE_KINDS; kind++)
	{
		if (event != XACT_EVENT_ABORT && chores_at[kind] != DT_NOEND)
			schedule_request_chore(database, kind, chores_at[kind]);
		chores_at[kind] = DT_NOEND;
	}
	if (event == XACT_EVENT_COMMIT && OidIsValid(dropped_database))
		registry_forget_database(dropped_database);
	if (databases_changed)
		registry->databases_changed = true;

	databases_changed = false;
	dropped_database = InvalidOid;
}
