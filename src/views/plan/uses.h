/*
 * uses.h
 *		The types, functions and constraints that a view's result depends on.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_USES_H
#define STREAM_STATE_VIEWS_PLAN_USES_H

#include "nodes/parsenodes.h"

/* A list of types includes their parts: base types, elements, bounds and fields. */
typedef struct Uses
{
	List *types;	 /* of all values */
	List *converted; /* the types that go into or come out of a built-in function that is stable */
	List *domains;	 /* that values are cast to, and the domains under those */
	List *checks;	 /* the expressions of those domains' constraints */
	List *functions; /* that the query names, and that the executor calls on its behalf */
	bool has_xml;
} Uses;

extern Uses *uses_collect(Query *query);
extern List *uses_add_type(List *types, Oid type);
extern bool uses_is_built_in(Oid object);
extern bool uses_is_user_function(Oid function);
extern List *uses_support_functions(Oid function);
extern bool uses_any_user_function(const Uses *uses);

#endif /* STREAM_STATE_VIEWS_PLAN_USES_H */
