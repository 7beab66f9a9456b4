/*
 * site.h
 *		A call of an operator as it is written in a query.
 */
#ifndef STREAM_STATE_SITE_H
#define STREAM_STATE_SITE_H

#include "nodes/plannodes.h"

#include "operators/operator.h"

typedef struct CallSite
{
	const Operator *op;
	Expr *args[OPERATOR_MAX_PARAMETERS]; /* by parameter; NULL for an absent ttl or event_time */
	Oid collation;
	Oid result_type;
} CallSite;

extern PGDLLEXPORT Datum site_no_event_time(PG_FUNCTION_ARGS);

extern PGFunction site_function_address(Oid function);
extern bool site_is_call_of(const Node *node, PGFunction address);
extern const Operator *site_operator(Oid function);
extern void site_read(CallSite *site, const Operator *op, List *args, bool live);
extern int site_position(const Operator *op, int parameter, bool live);
extern Oid site_value_type(const CallSite *site);

extern bool site_has_helpers(void);
extern Oid site_helper(const char *name, bool missing_ok);
extern Expr *site_helper_call(const char *name, Oid result_type, List *args);
extern Oid site_plan_type(void);
extern Const *site_plan_const(void *varlena);
extern Expr *site_null_like(Node *expression);
extern Expr *site_case(Expr *condition, Expr *result);

/*
 * Could a plan call one of our functions?  The planner lists every function in it that is not built
 * in, so this is a quick way to pass over most plans.
 */
static inline bool
site_plan_may_call(const PlannedStmt *plan)
{
	return plan->invalItems != NIL;
}

#endif /* STREAM_STATE_SITE_H */
