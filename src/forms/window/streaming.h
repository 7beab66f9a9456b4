/*
 * streaming.h
 *		StreamState: a plan node that runs window operators on rows as they pass.
 */
#ifndef STREAM_STATE_FORMS_WINDOW_STREAMING_H
#define STREAM_STATE_FORMS_WINDOW_STREAMING_H

#include "nodes/pathnodes.h"

extern void streaming_init(void);
extern void streaming_replace_paths(RelOptInfo *windows);

#endif /* STREAM_STATE_FORMS_WINDOW_STREAMING_H */
