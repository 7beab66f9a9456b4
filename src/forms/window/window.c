/*
 * window.c
 *		The window form, under PostgreSQL's WindowAgg node.
 *
 * Every operator's window function is this one C function.  It reads only the current row, so it
 * lets WindowAgg discard the earlier ones.
 */
#include "postgres.h"

#include "nodes/supportnodes.h"

#include "common/compat.h"
#include "forms/runner.h"
#include "forms/window/window.h"

PG_FUNCTION_INFO_V1(window_call);
PG_FUNCTION_INFO_V1(window_support);

const Operator *
window_operator(Oid function)
{
	return site_function_address(function) == window_call ? site_operator(function) : NULL;
}

Datum
window_call(PG_FUNCTION_ARGS)
{
	WindowObject window = PG_WINDOW_OBJECT();
	FmgrInfo *info = fcinfo->flinfo;
	int64 position = WinGetCurrentPosition(window);

	if (unlikely(info->fn_extra == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(info->fn_mcxt);

		info->fn_extra = runner_create_in_window(castNode(WindowFunc, info->fn_expr), window);
		MemoryContextSwitchTo(caller);
	}
	if (position == 0)
		runner_reset(info->fn_extra);
	WinSetMarkPosition(window, position);
	return runner_step(info->fn_extra, &fcinfo->isnull);
}

/*
 * Asks for the cheapest frame.  Being called to cost a window also loads the library, and so the
 * streaming plan node, where it is not preloaded.
 */
Datum
window_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(compat_ignore_window_frame((Node *) PG_GETARG_POINTER(0)));
}
