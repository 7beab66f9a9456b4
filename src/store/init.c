/*
 * init.c
 *		Where the server meets the store: start-up, and the foreign-data wrapper's handler.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "store/jobs.h"
#include "store/sql/fdw.h"
#include "store/sql/guard.h"
#include "store/xact/xact.h"

/* Without the preload, stores can still be read, from their changelogs. */
void
store_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	arena_init();
	xact_init();
	guard_init();
	jobs_init();
}

PG_FUNCTION_INFO_V1(store_fdw_handler);

Datum
store_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	fdw_set_plan_routines(routine);
	fdw_set_scan_routines(routine);
	fdw_set_modify_routines(routine);
	PG_RETURN_POINTER(routine);
}
