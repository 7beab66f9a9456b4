/*
 * resume.h
 *		Window functions that can go on from a saved state.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_RESUME_H
#define STREAM_STATE_VIEWS_PLAN_RESUME_H

#include "nodes/execnodes.h"

typedef struct Resumer Resumer;

extern bool resume_is_possible(const WindowFunc *function);
extern List *resume_add_columns(List *columns, const WindowFunc *function);
extern Resumer *resume_create(const WindowFunc *function, ExprContext *econtext, int *next_column);
extern void resume_load(Resumer *resumer, const Datum *values, const bool *isnull);
extern Datum resume_step(Resumer *resumer, int64 row_number, bool *isnull);
extern void resume_save(Resumer *resumer, Datum *values, bool *isnull);

#endif /* STREAM_STATE_VIEWS_PLAN_RESUME_H */
