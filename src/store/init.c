/*
 * init.c
 *		Setting up the store when the library is loaded.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "store/jobs/jobs.h"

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
