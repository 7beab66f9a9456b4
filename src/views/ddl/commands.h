/*
 * commands.h
 *		Commands whose harm to a target does not show in the catalogs afterwards.
 */
#ifndef STREAM_STATE_VIEWS_DDL_COMMANDS_H
#define STREAM_STATE_VIEWS_DDL_COMMANDS_H

#include "nodes/nodes.h"

extern void commands_init(void);
extern void commands_check(const Node *command);

#endif /* STREAM_STATE_VIEWS_DDL_COMMANDS_H */
