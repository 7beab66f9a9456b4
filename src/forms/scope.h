/*
 * scope.h
 *		What current() and state_age() refer to.
 */
#ifndef STREAM_STATE_SCOPE_H
#define STREAM_STATE_SCOPE_H

#include "lib/ilist.h"

#include "common/compat.h"
#include "common/convert.h"
#include "forms/site.h"

/* One operator call in one execution.  It lasts as long as its memory context. */
typedef struct Scope
{
	/* Set by the form, which may change them between events. */
	OperatorCall *call;
	Converter *from_state; /* from the call's value_type to state_type */

	/* Set by scope_open. */
	Oid state_type;	 /* as the user's expressions see it */
	int64 id;		 /* of a live call, or 0 */
	List *accessors; /* of a window or aggregate call: its current() and state_age() nodes */
	MemoryContext context;
	dlist_node link;
	MemoryContextCallback on_reset;
} Scope;

extern PGDLLEXPORT Datum scope_current(PG_FUNCTION_ARGS);
extern PGDLLEXPORT Datum scope_state_age(PG_FUNCTION_ARGS);

extern compat_noreturn void scope_refuse_accessor(const char *name);
extern void scope_open(Scope *scope, Oid state_type, int64 id, List *accessors);
extern Scope *scope_find(MemoryContext context, int64 id);
extern Scope *scope_of_helper(FunctionCallInfo fcinfo, int argno);
extern List *scope_accessors(const CallSite *site, bool *uses_age);
extern bool scope_bind_live(CallSite *site, int64 id);
extern Const *scope_id_const(int64 id);

#endif /* STREAM_STATE_SCOPE_H */
