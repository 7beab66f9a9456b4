/*
 * discard.c
 *		Telling whether ON CONFLICT has discarded an INSERT's last row.
 *
 * No hook reports that, but the counts that the node keeps for EXPLAIN ANALYZE do.  "ntuples2"
 * counts the rows that met a conflict, in any partition, and "nfiltered1" those of them for which
 * the WHERE of DO UPDATE failed.  A row that a trigger dropped is in neither.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_index.h"
#include "executor/executor.h"
#include "utils/syscache.h"

#include "common/columns.h"
#include "forms/live/discard.h"

static bool
is_key_of(Oid index, AttrNumber column)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	bool found = false;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", index);
	for (int i = 0; i < ((Form_pg_index) GETSTRUCT(tuple))->indnkeyatts; i++)
		found |= ((Form_pg_index) GETSTRUCT(tuple))->indkey.values[i] == column;
	ReleaseSysCache(tuple);
	return found;
}

/*
 * Is each item of DO UPDATE's SET "column = table.column", or "column = excluded.column" for a
 * column in which the two rows conflict?  People write that to get the old row back from RETURNING.
 */
static bool
sets_nothing(const ModifyTable *plan)
{
	ListCell *item;
	ListCell *column;
	ListCell *index;

	forboth(item, plan->onConflictSet, column, plan->onConflictCols)
	{
		const Var *value = (const Var *) lfirst_node(TargetEntry, item)->expr;

		if (!IsA(value, Var) || value->varattno != lfirst_int(column))
			return false;
		foreach(index, value->varno == INNER_VAR ? plan->arbiterIndexes : NIL)
		{
			if (!is_key_of(lfirst_oid(index), value->varattno))
				return false;
		}
	}
	return true;
}

/* Call when the node has been initialized, and before it runs. */
void
discard_begin(Discards *discards, ModifyTableState *node)
{
	const ModifyTable *plan = (const ModifyTable *) node->ps.plan;

	if (node->ps.instrument == NULL)
		node->ps.instrument = InstrAlloc(1, INSTRUMENT_ROWS, false);
	discards->node = node;
	discards->sets_nothing = plan->onConflictAction == ONCONFLICT_UPDATE && sets_nothing(plan);
}

/* The table that the INSERT names, and the partitions that the statement has written so far. */
static List *
written_tables(const ModifyTableState *node)
{
	return lcons(node->resultRelInfo, list_copy(node->ps.state->es_tuple_routing_result_relations));
}

/*
 * A foreign table finds its own conflicts, and the only sign is that the row is not counted as
 * inserted.  But nor is one that a trigger dropped, or that waits in a batch.
 */
static RowFate
uncounted_fate(const ModifyTableState *node)
{
	List *tables = written_tables(node);
	bool is_foreign = false;
	bool is_certain = node->canSetTag || node->resultRelInfo->ri_projectReturning != NULL;
	ListCell *cell;

	foreach(cell, tables)
	{
		const ResultRelInfo *table = lfirst(cell);

		is_foreign |= table->ri_FdwRoutine != NULL;
		if (table->ri_BatchSize > 1 ||
			(table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_insert_before_row))
			is_certain = false;
	}
	list_free(tables);
	if (!is_foreign)
		return ROW_KEPT;
	return is_certain ? ROW_DISCARDED : ROW_UNKNOWN;
}

/* What became of the row since discard_next_row.  "was_returned" is by RETURNING. */
RowFate
discard_fate(const Discards *discards, bool was_returned)
{
	const PlanState *node = &discards->node->ps;
	const ModifyTable *plan = (const ModifyTable *) node->plan;

	if (node->instrument->ntuples2 == discards->conflicts)
		return was_returned || node->state->es_processed != discards->processed ?
				   ROW_KEPT :
				   uncounted_fate(discards->node);
	if (plan->onConflictAction == ONCONFLICT_NOTHING ||
		node->instrument->nfiltered1 != discards->filtered || discards->sets_nothing)
		return ROW_DISCARDED;
	return ROW_KEPT;
}

/* The table whose row DO UPDATE is working on at this moment, if it has BEFORE UPDATE triggers. */
ResultRelInfo *
discard_updating_table(const Discards *discards)
{
	List *tables = written_tables(discards->node);
	ResultRelInfo *updating = NULL;
	ListCell *cell;

	foreach(cell, tables)
	{
		ResultRelInfo *table = lfirst(cell);

		if (table->ri_TrigDesc != NULL && table->ri_TrigDesc->trig_update_before_row &&
			table->ri_onConflict != NULL && !TupIsNull(table->ri_onConflict->oc_Existing))
			updating = table;
	}
	list_free(tables);
	return updating;
}

/* Did the triggers of such a table change the row, in a DO UPDATE that has just ended? */
bool
discard_row_was_changed(const ResultRelInfo *table)
{
	TupleTableSlot *old = table->ri_TrigOldSlot;
	TupleTableSlot *new = table->ri_onConflict->oc_ProjSlot;

	if (TupIsNull(old) || TupIsNull(new))
		return false;
	slot_getallattrs(old);
	slot_getallattrs(new);
	for (int i = 0; i < old->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(old->tts_tupleDescriptor, i);

		if (column->attisdropped || column->attgenerated)
			continue;
		if (!columns_are_identical(old, new, i))
			return true;
	}
	return false;
}
