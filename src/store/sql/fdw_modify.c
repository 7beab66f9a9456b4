/*
 * fdw_modify.c
 *		INSERT, COPY, UPDATE, DELETE and TRUNCATE on a store.
 *
 * As on a table, a key is locked only once its row is to be changed.  If another transaction has
 * changed it since the statement's snapshot, the statement is run again for the latest row alone.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/appendinfo.h"
#include "utils/acl.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "common/run_as.h"
#include "store/sql/fdw_plan.h"
#include "store/sql/fdw_scan.h"
#include "store/xact/access.h"
#include "store/xact/keylock.h"
#include "store/xact/xact.h"

typedef struct Modify
{
	Store *store;
	ModifyTableState *parent;
	AttrNumber old_key[STORE_MAX_KEY_COLUMNS]; /* its junk columns in the plan's output */
	bool ignores_conflicts;
	MemoryContext row_context;
	TupleTableSlot *result;
} Modify;

/* A row to be written, taken apart. */
typedef struct NewRow
{
	Datum values[STORE_MAX_COLUMNS];
	bool isnull[STORE_MAX_COLUMNS];
	PackedKey key;
	TimestampTz updated_at;
} NewRow;

/*
 * The name of the junk column for a key column.  It includes the store's OID, because the planner
 * merges columns of one name across a table's partitions, whose keys may differ.
 */
static char *
old_key_name(const Store *store, int column)
{
	return psprintf("key_%d_of_%u", column + 1, store->relid);
}

static void
add_old_key(PlannerInfo *root, Index rti, RangeTblEntry *rte, Relation rel)
{
	const Store *store = store_describe(RelationGetRelid(rel));

	for (int i = 0; i < store->key_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(store->key_desc, i);

		add_row_identity_var(root,
							 makeVar((int) rti, (AttrNumber) (i + 1), column->atttypid,
									 column->atttypmod, column->attcollation, 0),
							 rti, old_key_name(store, i));
	}
}

static void
begin_insert(ModifyTableState *parent, ResultRelInfo *info)
{
	const ModifyTable *plan = (const ModifyTable *) parent->ps.plan; /* NULL in COPY */
	Modify *modify = palloc0(sizeof(Modify));

	store_require_preload();
	modify->store = store_describe(RelationGetRelid(info->ri_RelationDesc));
	modify->parent = parent;
	modify->ignores_conflicts = plan != NULL && plan->onConflictAction == ONCONFLICT_NOTHING;
	modify->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state row", ALLOCSET_DEFAULT_SIZES);
	modify->result = ExecInitExtraTupleSlot(
		parent->ps.state, RelationGetDescr(info->ri_RelationDesc), &TTSOpsVirtual);
	if (info->ri_FdwState == NULL)
		info->ri_FdwState = modify;
}

static void
begin_modify(ModifyTableState *parent, ResultRelInfo *info, List *private, int subplan, int flags)
{
	Modify *modify;

	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	begin_insert(parent, info);
	modify = info->ri_FdwState;
	if (parent->operation != CMD_INSERT)
		writer_pin_versions(parent->ps.state->es_snapshot->curcid, modify->store->relid,
							parent->ps.state->es_query_cxt);
	for (int i = 0; i < modify->store->key_desc->natts; i++)
		modify->old_key[i] = ExecFindJunkAttributeInTlist(outerPlanState(parent)->plan->targetlist,
														  old_key_name(modify->store, i));
}

static MemoryContext
enter_row(const Modify *modify)
{
	MemoryContextReset(modify->row_context);
	return MemoryContextSwitchTo(modify->row_context);
}

/*
 * Locks a key.  As on a table, it is written with the statement's command ID, even if a function
 * has since begun later commands.
 */
static void
lock_key(const Modify *modify, const PackedKey *key, StoreSlot *locked)
{
	access_lock(modify->store, key, LockWaitBlock, modify->parent->operation != CMD_DELETE, locked);
	locked->command = modify->parent->ps.state->es_output_cid;
}

static void
check_updated_at(const Store *store, TimestampTz updated_at)
{
	clock_check_finite(updated_at, "updated_at");
	if (access_is_too_far_ahead(store, updated_at))
		ereport(ERROR,
				(errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				 errmsg("updated_at %s is more than the max_ahead of store \"%s\" in the future",
						timestamptz_to_str(updated_at), store->name),
				 errhint("Correct the time, or raise max_ahead with stream_state.alter_store.")));
}

static void
read_new_row(const Store *store, TupleTableSlot *slot, bool time_is_given, NewRow *row)
{
	const Packing *packing = &store->priv->packing;
	int time_column = store->key_desc->natts + 1;

	slot_getallattrs(slot);
	memcpy(row->values, slot->tts_values, store->priv->desc->natts * sizeof(Datum));
	memcpy(row->isnull, slot->tts_isnull, store->priv->desc->natts * sizeof(bool));
	if (time_is_given && !row->isnull[time_column])
		check_updated_at(store, DatumGetTimestampTz(row->values[time_column]));
	row->updated_at = packed_split_row(packing, row->values, row->isnull);
	packed_check_key(packing, row->values, row->isnull);
	packed_make_key(packing, row->values, row->isnull, &row->key);
}

/* With no time given, the server's clock starts the timer now, and event time at the next event. */
static TupleTableSlot *
write_new_row(const Modify *modify, StoreSlot *locked, const NewRow *row)
{
	const Store *store = modify->store;
	int state = store->key_desc->natts + 1;
	bool starts_now = row->updated_at == STORE_TIMER_UNSET && !store->event_clock;
	PackedRow written;

	store_put(locked, &row->values[state], &row->isnull[state],
			  starts_now ? locked->now : row->updated_at);
	written = access_row(locked);
	return fdw_store_row(store, &written, modify->result);
}

static void
report_duplicate(const Store *store, const NewRow *row)
{
	bool may_see = pg_class_aclcheck(store->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK;

	ereport(ERROR, (errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("duplicate key value in store \"%s\"", store->name),
					may_see ? errdetail("Key %s already exists.",
										store_key_text(store, row->values, row->isnull)) :
							  0,
					errhint("Use UPDATE, or INSERT with ON CONFLICT DO NOTHING.")));
}

static TupleTableSlot *
insert_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = info->ri_FdwState;
	MemoryContext previous = enter_row(modify);
	TupleTableSlot *result = NULL;
	StoreSlot locked;
	NewRow row;

	read_new_row(modify->store, slot, true, &row);
	lock_key(modify, &row.key, &locked);
	if (!locked.exists)
		result = write_new_row(modify, &locked, &row);
	else if (!modify->ignores_conflicts)
		report_duplicate(modify->store, &row);
	MemoryContextSwitchTo(previous);
	return result;
}

/* Locks the key that the plan found.  Returns false if there is nothing left to change. */
static bool
lock_old_row(const Modify *modify, EState *estate, TupleTableSlot *plan_slot, StoreSlot *locked)
{
	const Store *store = modify->store;
	Datum values[STORE_MAX_KEY_COLUMNS];
	bool isnull[STORE_MAX_KEY_COLUMNS];
	const Version *own;
	PackedKey key;

	for (int i = 0; i < store->key_desc->natts; i++)
		values[i] = ExecGetJunkAttribute(plan_slot, modify->old_key[i], &isnull[i]);
	packed_make_key(&store->priv->packing, values, isnull, &key);
	lock_key(modify, &key, locked);

	/* A live call in the statement's own expressions writes as the same command. */
	own = &locked->writer->held[locked->held].newest;
	if (own->level != 0 && (own->command > estate->es_output_cid ||
							(own->command == estate->es_output_cid && own->by_function)))
		ereport(ERROR,
				(errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				 errmsg("a key of store \"%s\" was already changed by an operation triggered "
						"by the current command",
						store->name),
				 errhint("Make the two changes in separate statements.")));
	return locked->exists && (own->level == 0 || own->command < estate->es_output_cid);
}

/*
 * Runs the plan again for a key's latest row, which is left in "latest".  Returns NULL if that no
 * longer qualifies.  A row trigger would see the stale row, so if there is one this fails instead.
 */
static TupleTableSlot *
recheck(const Modify *modify, ResultRelInfo *info, StoreSlot *locked, TupleTableSlot *latest)
{
	const TriggerDesc *triggers = info->ri_TrigDesc;
	PackedRow row = access_row(locked);
	MemoryContext previous = MemoryContextSwitchTo(modify->parent->ps.state->es_query_cxt);
	TupleTableSlot *result;

	if (triggers != NULL &&
		(modify->parent->operation == CMD_UPDATE ?
			 triggers->trig_update_before_row || triggers->trig_update_after_row :
			 triggers->trig_delete_before_row || triggers->trig_delete_after_row))
		keylock_report_conflict(modify->store);
	result = EvalPlanQual(&modify->parent->mt_epqstate, info->ri_RelationDesc,
						  info->ri_RangeTableIndex, fdw_store_row(modify->store, &row, latest));
	MemoryContextSwitchTo(previous);
	return TupIsNull(result) ? NULL : result;
}

static bool
assigns_updated_at(const Store *store, EState *estate, ResultRelInfo *info)
{
	AttrNumber column = store->key_desc->natts + 2;

	return bms_is_member(column - FirstLowInvalidHeapAttributeNumber,
						 ExecGetUpdatedCols(info, estate));
}

static TupleTableSlot *
update_locked_row(const Modify *modify, EState *estate, ResultRelInfo *info, TupleTableSlot *slot,
				  StoreSlot *locked)
{
	Store *store = modify->store;
	PackedKey old_key = writer_row(locked->writer, locked->held).key;
	bool time_is_given = assigns_updated_at(store, estate, info);
	NewRow row;

	read_new_row(store, slot, time_is_given, &row);
	if (!store->event_clock && !time_is_given)
		row.updated_at = STORE_TIMER_UNSET;
	if (!packed_keys_equal(&store->priv->packing, &old_key, &row.key))
	{
		store_remove(locked);
		lock_key(modify, &row.key, locked);
		if (locked->exists)
			report_duplicate(store, &row);
	}
	return write_new_row(modify, locked, &row);
}

static TupleTableSlot *
update_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = info->ri_FdwState;
	MemoryContext previous = enter_row(modify);
	StoreSlot locked;

	if (!lock_old_row(modify, estate, plan_slot, &locked))
		slot = NULL;
	else if (fdw_has_changed(&locked, estate->es_snapshot))
	{
		plan_slot = recheck(modify, info, &locked, info->ri_oldTupleSlot);
		slot = plan_slot != NULL ? ExecGetUpdateNewTuple(info, plan_slot, info->ri_oldTupleSlot) :
								   NULL;
	}
	if (slot != NULL)
		slot = update_locked_row(modify, estate, info, slot, &locked);
	MemoryContextSwitchTo(previous);
	return slot;
}

static TupleTableSlot *
delete_row(EState *estate, ResultRelInfo *info, TupleTableSlot *slot, TupleTableSlot *plan_slot)
{
	const Modify *modify = info->ri_FdwState;
	MemoryContext previous = enter_row(modify);
	TupleTableSlot *result = NULL;
	StoreSlot locked;

	if (lock_old_row(modify, estate, plan_slot, &locked) &&
		(!fdw_has_changed(&locked, estate->es_snapshot) ||
		 recheck(modify, info, &locked, slot) != NULL))
	{
		result = slot;
		if (info->ri_projectReturning != NULL || info->ri_TrigDesc != NULL)
		{
			PackedRow row = access_row(&locked);

			fdw_store_row(modify->store, &row, slot);
		}
		store_remove(&locked);
	}
	MemoryContextSwitchTo(previous);
	return result;
}

/* Needs no load, so it works on a store that is damaged. */
static void
truncate_stores(List *rels, DropBehavior behavior, bool restart_sequences)
{
	ListCell *cell;

	store_require_preload();
	foreach(cell, rels)
	{
		const Store *store = store_describe(RelationGetRelid((Relation) lfirst(cell)));
		RunAs saved;

		xact_detach_table(store->relid);
		run_as_begin(&saved, store->owner, InvalidOid);
		catalog_execute("TRUNCATE ONLY %s", catalog_relation_sql(store->priv->changelog));
		run_as_end(&saved);
	}
}

PG_FUNCTION_INFO_V1(store_fdw_handler);

/* The handler of the whole foreign-data wrapper. */
Datum
store_fdw_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	fdw_set_plan_routines(routine);
	fdw_set_scan_routines(routine);
	routine->AddForeignUpdateTargets = add_old_key;
	routine->BeginForeignModify = begin_modify;
	routine->BeginForeignInsert = begin_insert;
	routine->ExecForeignInsert = insert_row;
	routine->ExecForeignUpdate = update_row;
	routine->ExecForeignDelete = delete_row;
	routine->ExecForeignTruncate = truncate_stores;
	PG_RETURN_POINTER(routine);
}
