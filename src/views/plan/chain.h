/*
 * chain.h
 *		Splitting a view into a chain of steps, each of which is simple to keep up to date.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_CHAIN_H
#define STREAM_STATE_VIEWS_PLAN_CHAIN_H

#include "views/plan/analyze.h"

extern List *chain_split(const Analysis *whole);
extern Analysis *chain_bind(const Analysis *step, Oid input);

#endif /* STREAM_STATE_VIEWS_PLAN_CHAIN_H */
