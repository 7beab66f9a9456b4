/*
 * edit.c
 *		Deleting, updating and inserting a target's rows as if in one statement.
 *
 * Deletions come first and insertions last, so neither can break a unique index on the way.  AFTER
 * triggers, and with them the checks and actions of foreign keys, wait until all three are done.
 * The server queues their events in memory, so a very large edit fires them after every
 * EDIT_STATEMENT_ROWS rows of one kind.
 *
 * Updates can break a unique index on the way, whatever their order: two rows may swap their
 * values.  So the index entries of the new versions are added only when all old versions are dead.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "common/compat.h"
#include "views/upkeep/edit.h"

struct Edit
{
	Target *target;
	int kilobytes;
	MemoryContext context;
	ArrayBuildState *deletions; /* the ctids for the next DELETE, or NULL */
	Tuplestorestate *rows;		/* for the next UPDATE or INSERT */
	const Pairing *pairing;		/* NULL before edit_update */
};

Edit *
edit_begin(Target *target, int kilobytes)
{
	Edit *edit = palloc0(sizeof(Edit));

	edit->target = target;
	edit->kilobytes = kilobytes;
	edit->context = CurrentMemoryContext;
	edit->rows = tuplestore_begin_heap(false, false, kilobytes);
	AfterTriggerBeginQuery();
	return edit;
}

/*
 * Keeps a reference from ending up at another row, which has taken its value.  ON UPDATE CASCADE
 * works a row at a time: if 1 becomes 2 and then 2 becomes 3, it takes the rows that referred to 1
 * all the way to 3.  ON DELETE NO ACTION is content with any row that has the value.  So both act
 * as RESTRICT.  Returns whether either does.
 */
static bool
restrict_references(const Edit *edit, EState *estate)
{
	const Pairing *pairing = edit->pairing;
	TriggerDesc *triggers;

	if (pairing == NULL ||
		(pairing->taken_from_updated == NIL && pairing->taken_from_deleted == NIL))
		return false;
	triggers = ExecGetTriggerResultRel(estate, edit->target->relid, NULL)->ri_TrigDesc;
	for (int i = 0; i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == F_RI_FKEY_CASCADE_UPD &&
			list_member_oid(pairing->taken_from_updated, trigger->tgconstrindid))
			trigger->tgfoid = F_RI_FKEY_RESTRICT_UPD;
		else if (trigger->tgfoid == F_RI_FKEY_NOACTION_DEL &&
				 list_member_oid(pairing->taken_from_deleted, trigger->tgconstrindid))
			trigger->tgfoid = F_RI_FKEY_RESTRICT_DEL;
	}
	return true;
}

static void
explain_restriction(void *target)
{
	if (geterrcode() == ERRCODE_FOREIGN_KEY_VIOLATION || geterrcode() == ERRCODE_RESTRICT_VIOLATION)
		errcontext(
			"a foreign key with ON UPDATE CASCADE acts as RESTRICT where its values pass between rows of \"%s\"",
			((const Target *) target)->name);
}

static void
fire_triggers(const Edit *edit)
{
	EState *estate = CreateExecutorState();
	ErrorContextCallback callback = {error_context_stack, explain_restriction, edit->target};

	if (restrict_references(edit, estate))
		error_context_stack = &callback;
	query_push_latest_snapshot();
	AfterTriggerEndQuery(estate);
	error_context_stack = callback.previous;
	PopActiveSnapshot();
	ExecResetTupleTable(estate->es_tupleTable, false);
	ExecCloseResultRelations(estate);
	FreeExecutorState(estate);
	CommandCounterIncrement();
}

static void
fire_triggers_and_go_on(const Edit *edit)
{
	fire_triggers(edit);
	AfterTriggerBeginQuery();
}

static void
flush_deletions(Edit *edit)
{
	if (edit->deletions != NULL)
		query_delete(edit->target->delete_rows, edit->deletions, EXEC_FLAG_SKIP_TRIGGERS);
	edit->deletions = NULL;
}

/* Call before any update or insertion. */
void
edit_delete(Edit *edit, ItemPointer ctid)
{
	Assert(tuplestore_tuple_count(edit->rows) == 0);
	edit->deletions =
		accumArrayResult(edit->deletions, PointerGetDatum(ctid), false, TIDOID, edit->context);
	if (edit->deletions->nelems < EDIT_STATEMENT_ROWS)
		return;
	flush_deletions(edit);
	fire_triggers_and_go_on(edit);
}

/* Runs the UPDATE or the INSERT on the rows that are waiting. */
static void
flush_rows(Edit *edit, CachedQuery *statement)
{
	flush_deletions(edit);
	if (tuplestore_tuple_count(edit->rows) == 0)
		return;
	query_write(statement, query_provide(NULL, QUERY_ROWS, statement->rows, edit->rows), NULL,
				EXEC_FLAG_SKIP_TRIGGERS);
	tuplestore_end(edit->rows);
	edit->rows = tuplestore_begin_heap(false, false, edit->kilobytes);
}

static void
add_row(Edit *edit, CachedQuery *statement, TupleTableSlot *row)
{
	CHECK_FOR_INTERRUPTS();
	tuplestore_puttupleslot(edit->rows, row);
	if (tuplestore_tuple_count(edit->rows) < EDIT_STATEMENT_ROWS)
		return;
	flush_rows(edit, statement);
	fire_triggers_and_go_on(edit);
}

/* Keeps the executor from adding entries to the indexes that it would check at once. */
static List *
suspend_constraint_indexes(ResultRelInfo *table)
{
	List *suspended = NIL;

	if (table->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(table, false);
	for (int i = 0; i < table->ri_NumIndices; i++)
	{
		const FormData_pg_index *index = table->ri_IndexRelationDescs[i]->rd_index;
		IndexInfo *info = table->ri_IndexRelationInfo[i];

		if (info->ii_ReadyForInserts && index->indimmediate &&
			(index->indisunique || index->indisexclusion))
		{
			info->ii_ReadyForInserts = false;
			suspended = lappend(suspended, info);
		}
	}
	return suspended;
}

/* Adds the entries that were left out.  A HOT update needs none: the old entries lead to it. */
static void
complete_indexes(EState *estate, ResultRelInfo *table, List *suspended, TupleDesc desc,
				 Tuplestorestate *ctids)
{
	TupleTableSlot *ctid = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	TupleTableSlot *row = table_slot_create(table->ri_RelationDesc, NULL);

	for (int i = 0; i < table->ri_NumIndices; i++)
		table->ri_IndexRelationInfo[i]->ii_ReadyForInserts =
			list_member_ptr(suspended, table->ri_IndexRelationInfo[i]);
	while (tuplestore_gettupleslot(ctids, true, false, ctid))
	{
		CHECK_FOR_INTERRUPTS();
		ResetPerTupleExprContext(estate);
		if (!table_tuple_fetch_row_version(table->ri_RelationDesc, pairing_ctid(ctid), SnapshotAny,
										   row))
			elog(ERROR, "could not find a row that was just updated");
		if (!HeapTupleIsHeapOnly(ExecFetchSlotHeapTuple(row, false, NULL)))
			compat_insert_index_tuples(table, row, estate);
	}
	ExecDropSingleTupleTableSlot(row);
	ExecDropSingleTupleTableSlot(ctid);
}

static void
keep_row(TupleTableSlot *row, void *rows)
{
	tuplestore_puttupleslot(rows, row);
}

/* Updates all rows in one statement, and checks unique and exclusion constraints afterwards. */
static void
update_together(const Edit *edit, Tuplestorestate *rows)
{
	CachedQuery *statement = edit->target->update_rows;
	Tuplestorestate *ctids = tuplestore_begin_heap(false, false, edit->kilobytes);
	ResultRelInfo *table;
	List *suspended;
	QueryDesc *query;

	query_push_latest_snapshot();
	query = query_start(statement, query_provide(NULL, QUERY_ROWS, statement->rows, rows), NULL,
						EXEC_FLAG_SKIP_TRIGGERS);
	table = linitial(query->estate->es_opened_result_relations);
	suspended = suspend_constraint_indexes(table);
	query_run(query, keep_row, ctids);
	complete_indexes(query->estate, table, suspended, query->tupDesc, ctids);
	query_end(query);
	PopActiveSnapshot();
	CommandCounterIncrement();
	tuplestore_end(ctids);
}

/* Makes a pairing's updates.  Call before any insertion. */
void
edit_update(Edit *edit, const Pairing *pairing)
{
	TupleTableSlot *row = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);

	Assert(tuplestore_tuple_count(edit->rows) == 0);
	flush_deletions(edit);
	edit->pairing = pairing;
	if (pairing->may_collide && tuplestore_tuple_count(pairing->updates) > 0)
	{
		update_together(edit, pairing->updates);
		return;
	}
	while (tuplestore_gettupleslot(pairing->updates, true, false, row))
		add_row(edit, edit->target->update_rows, row);
	flush_rows(edit, edit->target->update_rows);
}

void
edit_insert(Edit *edit, TupleTableSlot *row)
{
	add_row(edit, edit->target->insert_rows, row);
}

void
edit_end(Edit *edit)
{
	flush_rows(edit, edit->target->insert_rows);
	tuplestore_end(edit->rows);
	fire_triggers(edit);
}
