/*
 * bucket.h
 *		Turning a time bucket, such as date_trunc('hour', ts), into a range of the time itself.
 */
#ifndef STREAM_STATE_VIEWS_PLAN_BUCKET_H
#define STREAM_STATE_VIEWS_PLAN_BUCKET_H

#include "nodes/primnodes.h"

extern Expr *bucket_time(const Node *expression);
extern Node *bucket_range(const Node *expression, Expr *value);

#endif /* STREAM_STATE_VIEWS_PLAN_BUCKET_H */
