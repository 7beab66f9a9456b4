/*
 * upkeep.c
 *		Applying changes to a target: by appending, by recomputing keys, or by rebuilding it.
 *
 * A key's lock in the store covers its rows in the target.  Whoever changes a key's source rows
 * holds that lock from upkeep until commit, so a snapshot taken after the lock shows the key's
 * committed rows and the holder's own, and every writer that it cannot see has yet to run its
 * upkeep.  That snapshot is the latest one at every isolation level.  Under REPEATABLE READ the
 * store has by then refused a key that changed since the transaction's snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "views/plan/query.h"
#include "views/upkeep/fold.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/output.h"
#include "views/upkeep/progress.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/target.h"
#include "views/upkeep/upkeep.h"

/* Reads the source rows and the target rows of the key that "row" starts with. */
static void
read_key(Target *target, TupleTableSlot *row, ParamListInfo key, Input *input, Output *output)
{
	const KeyLookup *lookup;

	slot_getsomeattrs(row, key->numParams);
	for (int i = 0; i < key->numParams; i++)
	{
		key->params[i].ptype = TupleDescAttr(row->tts_tupleDescriptor, i)->atttypid;
		key->params[i].value = row->tts_values[i];
		key->params[i].isnull = row->tts_isnull[i];
	}
	lookup = target_lookup(target, row->tts_isnull);
	input_add_key(row, input);
	query_read(lookup->source_rows, NULL, key, input_add_row, input);
	query_read(lookup->target_rows, NULL, key, output_add_old, output);
}

/* Recomputes keys that are locked, under the active snapshot.  Returns how many. */
static int64
recompute_keys(Target *target, Tuplestorestate *keys, Output *output)
{
	const Stage *stage = linitial(target->pipeline->stages);
	TupleTableSlot *row = MakeSingleTupleTableSlot(stage->input_desc, &TTSOpsMinimalTuple);
	ParamListInfo key = query_parameters(stage->nkeys);
	Input *input = input_begin(stage, work_mem, NULL);

	output_start_replacing(output);
	while (tuplestore_gettupleslot(keys, true, false, row))
		read_key(target, row, key, input, output);
	return fold_from_scratch(target, input, output);
}

/*
 * Applies changes, and frees them.  Keys are recomputed from the sources as they are now, or else
 * as the active snapshot shows them.
 */
void
upkeep_apply(Target *target, Input *changes, bool as_of_active_snapshot)
{
	Tuplestorestate *late_keys = tuplestore_begin_heap(false, false, work_mem);
	Output *output = output_begin(target, work_mem, NULL);
	int64 appended = fold_append(target, changes, output, late_keys);
	int64 recomputed = 0;

	Assert(locks_write_has_begun(target));
	if (as_of_active_snapshot)
		PushActiveSnapshot(GetActiveSnapshot());
	else
		query_push_latest_snapshot();
	if (tuplestore_tuple_count(late_keys) > 0)
		recomputed = recompute_keys(target, late_keys, output);
	tuplestore_end(late_keys);
	output_write(output);
	PopActiveSnapshot();
	view_stats_count(target->relid, appended, recomputed);
}

static bool
was_ever_written(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool written = RelationGetNumberOfBlocks(rel) > 0;

	table_close(rel, NoLock);
	return written;
}

/* Recomputes every key, under the active snapshot, which was taken after locks_exclude_upkeep. */
void
upkeep_rebuild(Target *target)
{
	Progress progress = progress_begin(target->name);
	Input *input = input_begin(linitial(target->pipeline->stages), maintenance_work_mem, &progress);
	Output *output = output_begin(target, maintenance_work_mem, &progress);
	int64 recomputed;

	Assert(locks_upkeep_is_excluded(target));
	query_read(target->all_keys, NULL, NULL, input_add_key, input);
	query_read(linitial(target->stage_inputs), NULL, NULL, input_add_row, input);
	if (was_ever_written(target->relid))
	{
		output_start_replacing(output);
		query_read(target->all_rows, NULL, NULL, output_add_old, output);
	}
	recomputed = fold_from_scratch(target, input, output);
	output_write(output);
	view_stats_count(target->relid, 0, recomputed);
}
