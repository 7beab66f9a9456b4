/*
 * load.h
 *		Reading a dump's rows into a target, its log or its store's changelog.
 */
#ifndef STREAM_STATE_VIEWS_DDL_LOAD_H
#define STREAM_STATE_VIEWS_DDL_LOAD_H

#include "nodes/nodes.h"
#include "tcop/cmdtag.h"

extern bool load_run(const Node *command, QueryCompletion *completion);

#endif /* STREAM_STATE_VIEWS_DDL_LOAD_H */
