/*
 * deferred.c
 *		The log of a deferred target, and its refresh.
 *
 * A writer puts in the log what immediate upkeep would have applied, and locks no key.  A refresh
 * drains the log and reads the sources under one snapshot.  The changes of a transaction that it
 * cannot see stay in the log, however slow that transaction is.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "views/plan/query.h"
#include "views/upkeep/deferred.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/upkeep.h"

struct LogWriter
{
	Target *target;
	Tuplestorestate *rows; /* may lack the log's last column, which then reads as NULL */
	TupleTableSlot *slot;
};

typedef struct Drain
{
	Input *changes;
	bool everything;
} Drain;

LogWriter *
deferred_begin_log(Target *target)
{
	LogWriter *writer = palloc(sizeof(LogWriter));

	Assert(locks_write_has_begun(target));
	writer->target = target;
	writer->rows = tuplestore_begin_heap(false, false, work_mem);
	writer->slot = MakeSingleTupleTableSlot(target->log_desc, &TTSOpsVirtual);
	return writer;
}

/* Logs an input row of the first stage. */
void
deferred_log_row(TupleTableSlot *row, void *writer)
{
	tuplestore_puttupleslot(((LogWriter *) writer)->rows, row);
}

/* Logs that such a row has been changed or removed. */
void
deferred_log_marker(TupleTableSlot *row, void *arg)
{
	LogWriter *writer = arg;

	input_mark(linitial(writer->target->pipeline->stages), row, writer->slot);
	deferred_log_row(writer->slot, writer);
}

void
deferred_end_log(LogWriter *writer)
{
	Target *target = writer->target;

	if (tuplestore_tuple_count(writer->rows) > 0)
		query_write(target->insert_log,
					query_provide(NULL, QUERY_ROWS, target->log_desc, writer->rows), NULL, 0);
	tuplestore_end(writer->rows);
}

/* Logs a CHANGE_ALL or a CHANGE_REFRESH. */
void
deferred_log_event(Target *target, Change change)
{
	LogWriter *writer = deferred_begin_log(target);
	TupleTableSlot *row = ExecStoreAllNullTuple(writer->slot);
	int kind = STAGE_CHANGE((Stage *) linitial(target->pipeline->stages));
	int time = target->log_desc->natts - 1;

	row->tts_values[kind] = Int16GetDatum(change);
	row->tts_isnull[kind] = false;
	row->tts_values[time] = TimestampTzGetDatum(GetCurrentTimestamp());
	row->tts_isnull[time] = change != CHANGE_REFRESH;
	deferred_log_row(row, writer);
	deferred_end_log(writer);
}

static void
drain_row(TupleTableSlot *row, void *arg)
{
	Drain *drain = arg;
	int kind = STAGE_CHANGE(drain->changes->stage);
	int change = row->tts_isnull[kind] ? CHANGE_ALL : DatumGetInt16(row->tts_values[kind]);

	if (change == CHANGE_ALL)
		drain->everything = true;
	else if (change != CHANGE_REFRESH && !drain->everything)
		input_add_row(row, drain->changes);
}

/* Applies the log, under the active snapshot, which was taken after locks_exclude_upkeep. */
Work
deferred_refresh(Target *target, bool rebuild)
{
	Drain drain = {input_begin(linitial(target->pipeline->stages), work_mem, NULL), rebuild};

	Assert(locks_upkeep_is_excluded(target));
	query_read(target->drain_log, NULL, NULL, drain_row, &drain);
	deferred_log_event(target, CHANGE_REFRESH);
	if (!drain.everything)
		return upkeep_apply(target, drain.changes, true);
	input_end(drain.changes);
	return upkeep_rebuild(target);
}
