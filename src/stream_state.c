/*
 * stream_state.c
 *		The library's entry point.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/guc.h"

#include "delay/ddl.h"
#include "forms/window/streaming.h"
#include "hooks.h"
#include "objects/citus.h"
#include "store/store.h"
#include "views/views.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	launcher_init();
	store_init();
	delay_init();
	streaming_init();
	citus_guard_init();
	views_init();
	hooks_install();
	MarkGUCPrefixReserved("stream_state");
}
