/*
 * pairing.c
 *		Finding which new rows of a target are new versions of its old rows.
 *
 * An old row and a new one are a pair if they are equal on an identifying key, which is the primary
 * key or a unique index that a foreign key refers to.  The keys are tried in turn, each on the rows
 * that the ones before it left over.  Those that foreign keys refer to come first, so that the rows
 * which refer to the target keep their meaning.  But ON UPDATE CASCADE says that a row's value of
 * a key can change, so such a key comes last.  Each turn is a sort, so memory is bounded.
 *
 * Every row here has the target's columns and then a ctid, which is NULL in a new row.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/stratnum.h"
#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_operator.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "views/upkeep/pairing.h"

/* An identifying key, as a sort order.  The arrays end with an entry for the ctid. */
typedef struct IdentifyingKey
{
	Oid index;
	int rank;	   /* lower ones are tried first */
	bool cascades; /* has it a foreign key with ON UPDATE CASCADE? */
	bool nulls_are_equal;
	int ncolumns;
	AttrNumber columns[INDEX_MAX_KEYS + 1];
	Oid operators[INDEX_MAX_KEYS + 1];
	Oid collations[INDEX_MAX_KEYS + 1];
	SortSupportData comparators[INDEX_MAX_KEYS];
} IdentifyingKey;

/* Goes through sorted rows, and shows each one together with the one before it. */
typedef struct Walk
{
	IdentifyingKey *key;
	Tuplesortstate *sort;
	TupleTableSlot *before;
	TupleTableSlot *row;
} Walk;

/* Is there a foreign key on the index whose trigger calls "action", or any if that is invalid? */
static bool
is_referenced(Relation table, Oid index, Oid action)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (trigger->tgconstrindid == index &&
			RI_FKey_trigger_type(trigger->tgfoid) == RI_TRIGGER_PK &&
			(!OidIsValid(action) || trigger->tgfoid == action))
			return true;
	}
	return false;
}

/* Keys compare as in their index, so 1.0 is the same key as 1.00. */
static IdentifyingKey *
describe_key(Relation table, Relation index, bool referenced)
{
	IdentifyingKey *key = palloc0(sizeof(IdentifyingKey));

	key->index = RelationGetRelid(index);
	key->cascades = is_referenced(table, key->index, F_RI_FKEY_CASCADE_UPD);
	if (index->rd_index->indisprimary)
		key->rank = referenced ? 0 : 2;
	else
		key->rank = key->cascades ? 3 : 1;
	key->nulls_are_equal = index->rd_index->indnullsnotdistinct;
	key->ncolumns = IndexRelationGetNumberOfKeyAttributes(index);
	for (int i = 0; i < key->ncolumns; i++)
	{
		key->columns[i] = index->rd_index->indkey.values[i];
		key->operators[i] = get_opfamily_member(index->rd_opfamily[i], index->rd_opcintype[i],
												index->rd_opcintype[i], BTLessStrategyNumber);
		key->collations[i] = index->rd_indcollation[i];
		key->comparators[i].ssup_cxt = CurrentMemoryContext;
		key->comparators[i].ssup_collation = key->collations[i];
		PrepareSortSupportFromOrderingOp(key->operators[i], &key->comparators[i]);
	}
	key->columns[key->ncolumns] = (AttrNumber) (RelationGetNumberOfAttributes(table) + 1);
	key->operators[key->ncolumns] = TIDLessOperator;
	return key;
}

static int
compare_keys(const ListCell *a, const ListCell *b)
{
	const IdentifyingKey *first = lfirst(a);
	const IdentifyingKey *second = lfirst(b);

	if (first->rank != second->rank)
		return first->rank - second->rank;
	return first->index < second->index ? -1 : 1;
}

/* The lock keeps keys and foreign keys from being added before the target is written. */
static void
find_keys(Pairing *pairing, Oid relid)
{
	Relation table = table_open(relid, RowExclusiveLock);
	int nconstraints = 0;
	ListCell *cell;

	foreach(cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool referenced = is_referenced(table, lfirst_oid(cell), InvalidOid);

		nconstraints += index->rd_index->indisunique || index->rd_index->indisexclusion;
		if ((referenced || index->rd_index->indisprimary) && index->rd_rel->relam == BTREE_AM_OID)
			pairing->keys = lappend(pairing->keys, describe_key(table, index, referenced));
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	list_sort(pairing->keys, compare_keys);
	pairing->may_collide = nconstraints > 1;
}

/* Returns NULL if the target has no identifying key.  Otherwise the caller fills "unpaired". */
Pairing *
pairing_begin(const Target *target, int kilobytes)
{
	Pairing *pairing = palloc0(sizeof(Pairing));

	find_keys(pairing, target->relid);
	if (pairing->keys == NIL)
		return NULL;
	pairing->desc = target->update_desc;
	pairing->kilobytes = kilobytes;
	pairing->unpaired = tuplestore_begin_heap(false, false, kilobytes);
	pairing->updates = tuplestore_begin_heap(false, false, kilobytes);
	return pairing;
}

/* Sorts by the key, and then old rows before new ones.  "more" may be NULL. */
static Walk
begin_walk(const Pairing *pairing, IdentifyingKey *key, Tuplestorestate *rows,
		   Tuplestorestate *more)
{
	Tuplestorestate *inputs[] = {rows, more, NULL};
	bool nulls_first[INDEX_MAX_KEYS + 1] = {0};
	Walk walk = {key};

	walk.sort = tuplesort_begin_heap(pairing->desc, key->ncolumns + 1, key->columns, key->operators,
									 key->collations, nulls_first, pairing->kilobytes, NULL,
									 TUPLESORT_NONE);
	walk.before = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);
	walk.row = MakeSingleTupleTableSlot(pairing->desc, &TTSOpsMinimalTuple);
	for (int i = 0; inputs[i] != NULL; i++)
	{
		while (tuplestore_gettupleslot(inputs[i], true, false, walk.row))
		{
			CHECK_FOR_INTERRUPTS();
			tuplesort_puttupleslot(walk.sort, walk.row);
		}
		tuplestore_rescan(inputs[i]);
	}
	tuplesort_performsort(walk.sort);
	return walk;
}

/* Returns false at the end. */
static bool
advance(Walk *walk)
{
	TupleTableSlot *next = walk->before;

	CHECK_FOR_INTERRUPTS();
	walk->before = walk->row;
	walk->row = next;
	if (!tuplesort_gettupleslot(walk->sort, true, true, next, NULL))
		return false;
	slot_getallattrs(next);
	return true;
}

static bool
key_repeats(const Walk *walk)
{
	IdentifyingKey *key = walk->key;

	if (TTS_EMPTY(walk->before) || TTS_EMPTY(walk->row))
		return false;
	for (int i = 0; i < key->ncolumns; i++)
	{
		int column = key->columns[i] - 1;

		if ((walk->row->tts_isnull[column] && !key->nulls_are_equal) ||
			ApplySortComparator(walk->before->tts_values[column], walk->before->tts_isnull[column],
								walk->row->tts_values[column], walk->row->tts_isnull[column],
								&key->comparators[i]) != 0)
			return false;
	}
	return true;
}

/* Where an old row is in the target.  NULL for a new row.  Deforms the whole row. */
ItemPointer
pairing_ctid(TupleTableSlot *row)
{
	bool isnull;
	Datum ctid = slot_getattr(row, row->tts_tupleDescriptor->natts, &isnull);

	return isnull ? NULL : (ItemPointer) DatumGetPointer(ctid);
}

/* Adds a row of the target's columns to a tuplestore, with a ctid or with NULL. */
void
pairing_put(const Pairing *pairing, Tuplestorestate *rows, const TupleTableSlot *row,
			ItemPointer ctid)
{
	int ncolumns = pairing->desc->natts - 1;
	Datum values[MaxHeapAttributeNumber + 1];
	bool isnull[MaxHeapAttributeNumber + 1];

	memcpy(values, row->tts_values, ncolumns * sizeof(Datum));
	memcpy(isnull, row->tts_isnull, ncolumns * sizeof(bool));
	values[ncolumns] = PointerGetDatum(ctid);
	isnull[ncolumns] = ctid == NULL;
	tuplestore_putvalues(rows, pairing->desc, values, isnull);
}

/* Takes the pairs on one key out of "unpaired".  Their old rows go to "replaced", unless NULL. */
static void
pair_on_key(Pairing *pairing, IdentifyingKey *key, Tuplestorestate *replaced)
{
	Walk walk = begin_walk(pairing, key, pairing->unpaired, NULL);

	tuplestore_clear(pairing->unpaired);
	advance(&walk);
	while (!TTS_EMPTY(walk.row))
	{
		advance(&walk);
		if (key_repeats(&walk) && pairing_ctid(walk.before) != NULL &&
			pairing_ctid(walk.row) == NULL)
		{
			pairing_put(pairing, pairing->updates, walk.row, pairing_ctid(walk.before));
			if (replaced != NULL)
				tuplestore_puttupleslot(replaced, walk.before);
			advance(&walk);
		}
		else
			tuplestore_puttupleslot(pairing->unpaired, walk.before);
	}
	tuplesort_end(walk.sort);
}

/* Does an updated row take a value of the key that another row, among "old_rows", gives up? */
static bool
value_is_taken(const Pairing *pairing, IdentifyingKey *key, Tuplestorestate *old_rows)
{
	Walk walk = begin_walk(pairing, key, old_rows, pairing->updates);
	bool found = false;

	while (!found && advance(&walk))
		found = key_repeats(&walk) && pairing_ctid(walk.row) != NULL &&
				!ItemPointerEquals(pairing_ctid(walk.before), pairing_ctid(walk.row));
	tuplesort_end(walk.sort);
	return found;
}

/* Moves the pairs from "unpaired" to "updates", and finds the keys whose values are taken. */
void
pairing_run(Pairing *pairing)
{
	Tuplestorestate *replaced = NULL;
	ListCell *cell;

	if (list_length(pairing->keys) > 1)
		replaced = tuplestore_begin_heap(false, false, pairing->kilobytes);
	foreach(cell, pairing->keys)
		pair_on_key(pairing, lfirst(cell), replaced);
	for_each_from(cell, pairing->keys, 1)
	{
		IdentifyingKey *key = lfirst(cell);

		if (key->cascades && value_is_taken(pairing, key, replaced))
			pairing->taken_from_updated = lappend_oid(pairing->taken_from_updated, key->index);
		if (key->cascades && value_is_taken(pairing, key, pairing->unpaired))
			pairing->taken_from_deleted = lappend_oid(pairing->taken_from_deleted, key->index);
	}
	if (replaced != NULL)
		tuplestore_end(replaced);
}
