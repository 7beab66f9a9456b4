/*
 * runner.h
 *		Driving one call of an operator over rows, with its state in local memory.
 *
 * A runner serves the window form, the streaming plan node, the aggregates and incremental views.
 * It holds the state of one key at a time, and is freed with the memory context that it was
 * created in.
 */
#ifndef STREAM_STATE_RUNNER_H
#define STREAM_STATE_RUNNER_H

#include "nodes/execnodes.h"
#include "windowapi.h"

#include "forms/site.h"

typedef struct Runner Runner;
typedef struct RunnerState RunnerState;

/*
 * The columns of the state of a call of one of our window functions.  No type is a domain.  The
 * call may come straight from the parser, with named and omitted arguments.
 */
extern TupleDesc runner_state_desc(const WindowFunc *function);

/*
 * Makes a runner, with no state, for a call of one of our window functions.  Its arguments are
 * evaluated in "econtext", so their Vars say which of its slots they read, as for ExecInitExpr.
 * Where "parent" is NULL the call may come straight from the parser, and has no subquery.
 */
extern Runner *runner_create(const WindowFunc *function, PlanState *parent, ExprContext *econtext);

/* Forgets the state: the next event is a key's first. */
extern void runner_reset(Runner *runner);

/* Replaces the state by a copy of one that runner_save gave. */
extern void runner_load(Runner *runner, const Datum *values, const bool *isnull,
						TimestampTz updated_at);

/*
 * Applies the event in the ExprContext's slots and returns its output.  Call it in a short-lived
 * memory context.  The output lasts until that is reset, the slots change or the runner is next
 * stepped or loaded.
 */
extern Datum runner_step(Runner *runner, bool *isnull);

/*
 * Reads the state, or returns false if there is none.  The Datums last until the runner is next
 * stepped or loaded.  "updated_at" is TIME_UNKNOWN if the call has no use for time.
 */
extern bool runner_save(const Runner *runner, Datum *values, bool *isnull, TimestampTz *updated_at);

/* For the window form: a runner that asks WindowAgg for its arguments. */
extern Runner *runner_create_in_window(const WindowFunc *function, WindowObject window);

/* For the aggregates: a runner for planned arguments, and a state for each group. */
extern Runner *runner_create_at(const CallSite *site, PlanState *parent, ExprContext *econtext);
extern RunnerState *runner_new_state(const Runner *runner, MemoryContext context);
extern void runner_use_state(Runner *runner, RunnerState *state);
extern OperatorCall *runner_call(Runner *runner);

#endif /* STREAM_STATE_RUNNER_H */
