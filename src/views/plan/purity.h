/*
 * purity.h
 *		Refusing a view whose rows could change while its sources do not.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_PURITY_H
#define STREAM_STATE_VIEWS_PLAN_PURITY_H

#include "views/plan/analyze.h"

extern void purity_check(const Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_PLAN_PURITY_H */
