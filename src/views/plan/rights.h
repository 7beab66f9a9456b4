/*
 * rights.h
 *		What the owner of a target must be allowed to do.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_RIGHTS_H
#define STREAM_STATE_VIEWS_PLAN_RIGHTS_H

#include "views/plan/analyze.h"

extern List *rights_planned_functions(Oid relid);
extern void rights_require_trust(Oid relid, Oid role);
extern void rights_require(const Analysis *analysis, Oid role);

#endif /* STREAM_STATE_VIEWS_PLAN_RIGHTS_H */
