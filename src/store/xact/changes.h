/*
 * changes.h
 *		Writing a transaction's versions as a run.
 */
#ifndef STREAM_STATE_CHANGES_H
#define STREAM_STATE_CHANGES_H

#include "store/disk/local.h"
#include "store/xact/writer.h"

/* What the commands from "from" to just before "before" did to the held keys from "first" on. */
typedef struct ChangeRange
{
	uint32 first;
	CommandId from;
	CommandId before;
} ChangeRange;

extern int64 changes_next_sequence(KeyTable *table);
extern uint32 changes_write(Writer *writer, Changelog *log, const ChangeRange *range,
							LocalRun *local);

#endif /* STREAM_STATE_CHANGES_H */
