/*
 * views.c
 *		Starting up incremental views.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "views/ddl/commands.h"
#include "views/ddl/meaning.h"
#include "views/ddl/protect.h"
#include "views/ddl/repair.h"
#include "views/upkeep/checkpoint.h"
#include "views/views.h"

void
views_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		return;
	checkpoint_init();
	protect_init();
	meaning_init();
	commands_init();
	job_register_kind(&repair_job);
}
