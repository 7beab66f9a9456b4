/*
 * dump.h
 *		Recognizing a session that is running the output of pg_dump.
 */
#ifndef STREAM_STATE_DUMP_H
#define STREAM_STATE_DUMP_H

#include "tcop/cmdtag.h"

extern bool dump_is_running(void);
extern bool dump_is_running_command(CommandTag command);

#endif /* STREAM_STATE_DUMP_H */
