/*
 * immediate.c
 *		Checking deferrable constraints at once during a delivery.
 *
 * A check that was deferred to the commit would run with the rights of whoever commits, and its
 * failure could not be laid on one row.  SET CONSTRAINTS would prevent that, but it also fires the
 * caller's own pending checks, and nothing can read or put back what it changes.  So each statement
 * of a delivery has its triggers marked as not deferrable, in the executor's own copy of them.
 */
#include "postgres.h"

#include "executor/execPartition.h"
#include "executor/executor.h"

#include "worker/immediate.h"

/* The projection that computes the one row of an INSERT into a partitioned table. */
typedef struct Router
{
	ProjectionInfo projection; /* must be first */
	ExprState *row;
	ModifyTableState *insert;
} Router;

bool immediate_is_wanted = false;

static void
forbid_deferral(const ResultRelInfo *table)
{
	for (int i = 0; table->ri_TrigDesc != NULL && i < table->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &table->ri_TrigDesc->triggers[i];

		trigger->tgdeferrable = trigger->tginitdeferred = false;
	}
}

/* The executor opens a partition when a row needs it, so the row is routed ahead of that. */
static Datum
route_row(ExprState *state, ExprContext *econtext, bool *isnull)
{
	const Router *router = state->evalfunc_private;
	ModifyTableState *insert = router->insert;
	Datum result = router->row->evalfunc(router->row, econtext, isnull);
	MemoryContext caller = MemoryContextSwitchTo(insert->ps.state->es_query_cxt);

	forbid_deferral(ExecFindPartition(insert, insert->rootResultRelInfo,
									  insert->mt_partition_tuple_routing,
									  ExecStoreVirtualTuple(state->resultslot), insert->ps.state));
	MemoryContextSwitchTo(caller);
	return result;
}

static void
add_router(ModifyTableState *insert, PlanState *source)
{
	Router *router = MemoryContextAlloc(source->state->es_query_cxt, sizeof(Router));

	*router = (Router){*source->ps_ProjInfo, &source->ps_ProjInfo->pi_state, insert};
	router->projection.pi_state.evalfunc = route_row;
	router->projection.pi_state.evalfunc_private = router;
	source->ps_ProjInfo = &router->projection;
}

/* Call when the executor has initialized a query that it is going to run. */
void
immediate_begin_query(const QueryDesc *query)
{
	ModifyTableState *insert = (ModifyTableState *) query->planstate;
	ListCell *cell;

	if (likely(!immediate_is_wanted))
		return;
	foreach(cell, query->estate->es_opened_result_relations)
		forbid_deferral(lfirst(cell));
	if (IsA(insert, ModifyTableState) && insert->operation == CMD_INSERT &&
		insert->mt_partition_tuple_routing != NULL && IsA(outerPlanState(insert), ResultState))
		add_router(insert, outerPlanState(insert));
}
