/*
 * window.h
 *		The window form, under PostgreSQL's WindowAgg node.
 */
#ifndef STREAM_STATE_FORMS_WINDOW_WINDOW_H
#define STREAM_STATE_FORMS_WINDOW_WINDOW_H

#include "operators/operator.h"

/* The operator whose window form is this function, or NULL. */
extern const Operator *window_operator(Oid function);

#endif /* STREAM_STATE_FORMS_WINDOW_WINDOW_H */
