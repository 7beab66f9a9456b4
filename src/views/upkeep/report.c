/*
 * report.c
 *		Showing each target's upkeep in EXPLAIN ANALYZE.
 *
 * The server has no hook for adding to the plan of every statement.  But it lists the triggers that
 * have fired, in each format, for EXPLAIN EXECUTE and for auto_explain.  So when a statement that
 * is being measured has finished, each target's upkeep is added to those, as a trigger on it.
 */
#include "postgres.h"

#include "access/table.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/rel.h"

#include "views/upkeep/report.h"

typedef struct Entry
{
	Oid target;
	Work work;
	double seconds;
	int batches;
} Entry;

static Report *current; /* of the innermost statement that is being measured */

/* Call before a statement's triggers fire.  report_end must follow, also after an error. */
void
report_begin(Report *report, QueryDesc *query)
{
	*report = (Report){query, NIL, current};
	if (query->instrument_options != 0)
		current = report;
}

void
report_end(const Report *report)
{
	current = report->outer;
}

static Entry *
find_entry(Oid target)
{
	MemoryContext previous;
	Entry *entry;
	ListCell *cell;

	foreach(cell, current->entries)
	{
		if (((Entry *) lfirst(cell))->target == target)
			return lfirst(cell);
	}
	previous = MemoryContextSwitchTo(current->query->estate->es_query_cxt);
	entry = palloc0(sizeof(Entry));
	entry->target = target;
	current->entries = lappend(current->entries, entry);
	MemoryContextSwitchTo(previous);
	return entry;
}

/* Notes a batch that has just been applied. */
void
report_batch(Oid target, Work work, instr_time started)
{
	instr_time elapsed;
	Entry *entry;

	if (current == NULL)
		return;
	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, started);
	entry = find_entry(target);
	entry->seconds += INSTR_TIME_GET_DOUBLE(elapsed);
	entry->batches++;
	view_stats_add(&entry->work, work);
}

/* The counts tell of other rows than the writer's, so they are for those whom view_stats shows
 * them. */
static char *
name_entry(const Entry *entry)
{
	if (pg_class_aclcheck(entry->target, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		return pstrdup("upkeep");
	return psprintf("upkeep (rows appended=%lld replayed=%lld)",
					(long long) entry->work.rows_appended, (long long) entry->work.rows_replayed);
}

static ResultRelInfo *
describe_entry(const Entry *entry, Relation target)
{
	ResultRelInfo *table = makeNode(ResultRelInfo);

	table->ri_RelationDesc = target;
	table->ri_TrigDesc = palloc0(sizeof(TriggerDesc));
	table->ri_TrigDesc->numtriggers = 1;
	table->ri_TrigDesc->triggers = palloc0(sizeof(Trigger));
	table->ri_TrigDesc->triggers->tgname = name_entry(entry);
	table->ri_TrigInstrument = InstrAlloc(1, 0, false);
	table->ri_TrigInstrument->total = entry->seconds;
	table->ri_TrigInstrument->ntuples = entry->batches;
	return table;
}

/* Call when the statement has finished.  The executor closes the targets. */
void
report_publish(const Report *report)
{
	EState *estate = report->query->estate;
	MemoryContext previous = MemoryContextSwitchTo(estate->es_query_cxt);
	ListCell *cell;

	foreach(cell, report->entries)
	{
		const Entry *entry = lfirst(cell);
		Relation target = try_table_open(entry->target, AccessShareLock);

		if (target != NULL)
			estate->es_trig_target_relations =
				lappend(estate->es_trig_target_relations, describe_entry(entry, target));
	}
	MemoryContextSwitchTo(previous);
}
