/*
 * fold.c
 *		Running rows through a view's stages, key by key, from and back to the store.
 *
 * Rows arrive sorted by key, so keys are locked in one order and concurrent batches cannot
 * deadlock.  They go through the stages a chunk of keys at a time, which bounds the memory and
 * spreads the cost of starting each stage's query.
 *
 * When appending, a key is late if some of its rows were changed, or if at any stage its first new
 * row is not strictly after the saved position.  A late key goes no further and its state is left
 * alone: it stays locked, for the caller to recompute.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/columns.h"
#include "store/store.h"
#include "views/plan/query.h"
#include "views/plan/resume.h"
#include "views/upkeep/fold.h"
#include "views/upkeep/output.h"
#include "views/upkeep/progress.h"

#define CHUNK_KEYS 1024

typedef struct Key
{
	Datum *values;
	bool *isnull;
	StoreSlot state;
	int64 new_rows; /* at the first stage */
	bool late;
} Key;

/* A stage, and what is needed to run rows through it. */
typedef struct Step
{
	const Stage *stage;
	SortSupport columns; /* compares the key, the Change and the position */
	List *resumers;
	TupleTableSlot *row; /* the next input row, or empty */
	TupleTableSlot *last_row;
	TupleTableSlot *result;
} Step;

/* One run of an Input through all stages. */
typedef struct Pass
{
	Target *target;
	Store *store;
	Tuplestorestate *late_keys; /* NULL when starting from scratch */
	List *steps;
	ExprContext *econtext;
	int64 total_rows; /* of the keys that were not late */
	int64 total_keys;

	MemoryContext chunk_context;
	Key *keys[CHUNK_KEYS];
	int nkeys;
} Pass;

static int
sort_column_count(const Stage *stage)
{
	return STAGE_POSITION(stage) + list_length(stage->order);
}

/* Rows sort by key, then with a CHANGE_KEY first, then by position. */
static Oid
sort_operator(const Stage *stage, int column, bool *nulls_first)
{
	TypeCacheEntry *type;

	if (column >= STAGE_POSITION(stage))
	{
		const SortGroupClause *clause = list_nth(stage->order, column - STAGE_POSITION(stage));

		*nulls_first = clause->nulls_first;
		return clause->sortop;
	}
	*nulls_first = false;
	type = lookup_type_cache(TupleDescAttr(stage->input_desc, column)->atttypid,
							 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	return column == STAGE_CHANGE(stage) ? type->gt_opr : type->lt_opr;
}

Input *
input_begin(const Stage *stage, int kilobytes, Progress *progress)
{
	int count = sort_column_count(stage);
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc(count * sizeof(Oid));
	bool *nulls_first = palloc(count * sizeof(bool));
	Input *input = palloc0(sizeof(Input));

	for (int i = 0; i < count; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		operators[i] = sort_operator(stage, i, &nulls_first[i]);
		collations[i] = TupleDescAttr(stage->input_desc, i)->attcollation;
	}
	input->stage = stage;
	input->progress = progress;
	input->slot = MakeSingleTupleTableSlot(stage->input_desc, &TTSOpsVirtual);
	input->sort = tuplesort_begin_heap(stage->input_desc, count, columns, operators, collations,
									   nulls_first, kilobytes, NULL, TUPLESORT_NONE);
	return input;
}

/* Adds the input row that "row" starts with. */
void
input_add_row(TupleTableSlot *row, void *arg)
{
	Input *input = arg;

	columns_copy(input->slot, row, input->stage->input_desc->natts);
	tuplesort_puttupleslot(input->sort, input->slot);
	input->rows++;
	progress_count(input->progress, "read");
}

/* Makes "marker" a CHANGE_KEY for the key that "row" starts with. */
void
input_mark_key(const Stage *stage, const TupleTableSlot *row, TupleTableSlot *marker)
{
	columns_copy(marker, row, stage->nkeys);
	marker->tts_values[STAGE_CHANGE(stage)] = Int16GetDatum(CHANGE_KEY);
	marker->tts_isnull[STAGE_CHANGE(stage)] = false;
}

/* Adds a CHANGE_KEY for the key that "row" starts with. */
void
input_add_key(TupleTableSlot *row, void *arg)
{
	Input *input = arg;

	input_mark_key(input->stage, row, input->slot);
	tuplesort_puttupleslot(input->sort, input->slot);
	input->rows++;
}

static Step *
begin_step(const Stage *stage, ExprContext *econtext)
{
	Step *step = palloc0(sizeof(Step));
	int next_column = stage->first_state + 1 + list_length(stage->order);
	ListCell *cell;

	step->stage = stage;
	step->columns = palloc0(sort_column_count(stage) * sizeof(SortSupportData));
	for (int i = 0; i < sort_column_count(stage); i++)
	{
		SortSupport column = &step->columns[i];

		column->ssup_cxt = CurrentMemoryContext;
		column->ssup_collation = TupleDescAttr(stage->input_desc, i)->attcollation;
		PrepareSortSupportFromOrderingOp(sort_operator(stage, i, &column->ssup_nulls_first),
										 column);
	}
	foreach(cell, stage->functions)
		step->resumers =
			lappend(step->resumers, resume_create(lfirst(cell), econtext, &next_column));
	step->row = MakeSingleTupleTableSlot(stage->input_desc, &TTSOpsMinimalTuple);
	step->last_row = MakeSingleTupleTableSlot(stage->input_desc, &TTSOpsMinimalTuple);
	step->result = MakeSingleTupleTableSlot(stage->output_desc, &TTSOpsVirtual);
	return step;
}

/* Moves to the next input row, and keeps the present one as "last_row". */
static void
advance(Step *step, Input *input)
{
	TupleTableSlot *next = step->last_row;
	MemoryContext previous;

	CHECK_FOR_INTERRUPTS();
	step->last_row = step->row;
	step->row = next;

	/* The row that ends a chunk starts the next, so it must outlive the chunk's memory. */
	previous = MemoryContextSwitchTo(next->tts_mcxt);
	if (tuplesort_gettupleslot(input->sort, true, true, next, NULL))
		slot_getallattrs(next);
	MemoryContextSwitchTo(previous);
}

/* Compares "count" columns of the next row, from "first" on, with as many values. */
static int
compare_row(const Step *step, int first, int count, const Datum *values, const bool *isnull)
{
	int order = 0;

	for (int i = 0; i < count && order == 0; i++)
		order =
			ApplySortComparator(step->row->tts_values[first + i], step->row->tts_isnull[first + i],
								values[i], isnull[i], &step->columns[first + i]);
	return order;
}

static bool
row_has_key(const Step *step, const Key *key)
{
	return !TTS_EMPTY(step->row) &&
		   compare_row(step, 0, step->stage->nkeys, key->values, key->isnull) == 0;
}

static bool
row_is_marker(const Step *step)
{
	return DatumGetInt16(step->row->tts_values[STAGE_CHANGE(step->stage)]) != CHANGE_ROW;
}

static void
copy_values(const TupleTableSlot *row, int first, int count, Datum *values, bool *isnull)
{
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, first + i);

		isnull[i] = row->tts_isnull[first + i];
		if (!isnull[i])
			values[i] = datumCopy(row->tts_values[first + i], column->attbyval, column->attlen);
	}
}

/* Locks the key of the next row, and adds it to the chunk. */
static Key *
lock_key(Pass *pass, const Step *step)
{
	int nkeys = step->stage->nkeys;
	int nstates = pass->store->state_desc->natts;
	Key *key = palloc0(sizeof(Key) + (nkeys + nstates) * (sizeof(Datum) + sizeof(bool)));

	/* The key's columns and the state's share two arrays, which follow the struct. */
	key->values = (Datum *) (key + 1);
	key->isnull = (bool *) (key->values + nkeys + nstates);
	key->state.values = key->values + nkeys;
	key->state.isnull = key->isnull + nkeys;
	copy_values(step->row, 0, nkeys, key->values, key->isnull);

	store_lock_key(pass->store, key->values, key->isnull, &key->state);
	if (!key->state.exists || pass->late_keys == NULL)
		memset(key->state.isnull, true, nstates * sizeof(bool));
	pass->keys[pass->nkeys++] = key;
	return key;
}

static int64
rows_so_far(const Stage *stage, const Key *key)
{
	int column = stage->first_state;

	return key->state.isnull[column] ? 0 : DatumGetInt64(key->state.values[column]);
}

/* The next row is the key's first new one.  Does it come after all that the state has seen? */
static bool
can_resume(const Step *step, const Key *key)
{
	const Stage *stage = step->stage;
	int saved = stage->first_state + 1;

	if (row_is_marker(step))
		return false;
	return rows_so_far(stage, key) == 0 ||
		   compare_row(step, STAGE_POSITION(stage), list_length(stage->order),
					   key->state.values + saved, key->state.isnull + saved) > 0;
}

static void
apply_row(Pass *pass, Step *step, int64 row_number, Tuplestorestate *results)
{
	MemoryContext previous = MemoryContextSwitchTo(pass->econtext->ecxt_per_tuple_memory);
	TupleTableSlot *result = step->result;
	int column = step->stage->input_desc->natts;
	ListCell *cell;

	pass->econtext->ecxt_scantuple = step->row;
	columns_copy(result, step->row, column);
	foreach(cell, step->resumers)
	{
		result->tts_values[column] =
			resume_step(lfirst(cell), row_number, &result->tts_isnull[column]);
		column++;
	}
	tuplestore_puttupleslot(results, result);
	MemoryContextSwitchTo(previous);
	ResetExprContext(pass->econtext);
}

static void
save_state(const Step *step, Key *key, int64 rows)
{
	const Stage *stage = step->stage;
	Datum *values = key->state.values;
	bool *isnull = key->state.isnull;
	ListCell *cell;

	values[stage->first_state] = Int64GetDatum(rows);
	isnull[stage->first_state] = false;
	copy_values(step->last_row, STAGE_POSITION(stage), list_length(stage->order),
				values + stage->first_state + 1, isnull + stage->first_state + 1);
	foreach(cell, step->resumers)
		resume_save(lfirst(cell), values, isnull);
}

/* Takes all the rows of a key through one stage, and returns how many were applied. */
static int64
fold_key(Pass *pass, Step *step, Key *key, Input *input, Tuplestorestate *results)
{
	int64 before = rows_so_far(step->stage, key);
	int64 rows = before;
	ListCell *cell;

	key->late = pass->late_keys != NULL && !can_resume(step, key);
	if (key->late)
		tuplestore_puttupleslot(pass->late_keys, step->row);
	foreach(cell, step->resumers)
		resume_load(lfirst(cell), key->state.values, key->state.isnull);
	do
	{
		if (!key->late && !row_is_marker(step))
		{
			apply_row(pass, step, ++rows, results);
			progress_count(input->progress, "computed");
		}
		advance(step, input);
	} while (row_has_key(step, key));

	if (rows > before)
		save_state(step, key, rows);
	return rows - before;
}

static Tuplestorestate *
fold_first_stage(Pass *pass, Input *input)
{
	Step *step = linitial(pass->steps);
	Tuplestorestate *results = tuplestore_begin_heap(false, false, work_mem);

	pass->nkeys = 0;
	while (!TTS_EMPTY(step->row) && pass->nkeys < CHUNK_KEYS)
	{
		Key *key = lock_key(pass, step);

		key->new_rows = fold_key(pass, step, key, input, results);
	}
	return results;
}

/* Runs a query over the results of a stage, and frees them. */
static void
hand_on(Tuplestorestate *results, const Step *from, CachedQuery *query, RowConsumer consume,
		void *arg)
{
	query_read(query, query_provide(NULL, QUERY_ROWS, from->stage->output_desc, results), NULL,
			   consume, arg);
	tuplestore_end(results);
}

static Tuplestorestate *
fold_later_stage(Pass *pass, int number, Tuplestorestate *earlier)
{
	Step *step = list_nth(pass->steps, number);
	Input *input = input_begin(step->stage, work_mem, NULL);
	Tuplestorestate *results = tuplestore_begin_heap(false, false, work_mem);

	hand_on(earlier, list_nth(pass->steps, number - 1),
			list_nth(pass->target->stage_inputs, number), input_add_row, input);
	tuplesort_performsort(input->sort);
	advance(step, input);
	for (int i = 0; i < pass->nkeys; i++)
	{
		if (row_has_key(step, pass->keys[i]))
			fold_key(pass, step, pass->keys[i], input, results);
	}
	if (!TTS_EMPTY(step->row))
		elog(ERROR, "a row of \"%s\" changed its key between windows", pass->target->name);
	tuplesort_end(input->sort);
	return results;
}

/* Saves the states of the chunk's keys, and removes those of keys that no longer have rows. */
static void
store_keys(Pass *pass)
{
	for (int i = 0; i < pass->nkeys; i++)
	{
		Key *key = pass->keys[i];

		if (key->late)
			continue;
		if (key->new_rows > 0)
			store_put(&key->state, key->state.values, key->state.isnull, key->state.now);
		else if (key->state.exists)
			store_remove(&key->state);
		pass->total_rows += key->new_rows;
	}
	pass->total_keys += pass->nkeys;
}

static void
fold_chunk(Pass *pass, Input *input, Output *output)
{
	MemoryContext previous = MemoryContextSwitchTo(pass->chunk_context);
	Tuplestorestate *results = fold_first_stage(pass, input);

	for (int number = 1; number < list_length(pass->steps); number++)
		results = fold_later_stage(pass, number, results);
	hand_on(results, llast(pass->steps), pass->target->output, output_add_new, output);
	store_keys(pass);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(pass->chunk_context);
}

static Pass *
fold_all(Target *target, Input *input, Output *output, Tuplestorestate *late_keys)
{
	Pass *pass = palloc0(sizeof(Pass));
	Step *first;
	ListCell *cell;

	pass->target = target;
	pass->store = store_open(target->links.store);
	pass->late_keys = late_keys;
	pass->econtext = CreateStandaloneExprContext();
	pass->chunk_context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state keys", ALLOCSET_DEFAULT_SIZES);
	foreach(cell, target->pipeline->stages)
		pass->steps = lappend(pass->steps, begin_step(lfirst(cell), pass->econtext));

	first = linitial(pass->steps);
	tuplesort_performsort(input->sort);
	advance(first, input);
	while (!TTS_EMPTY(first->row))
		fold_chunk(pass, input, output);
	tuplesort_end(input->sort);
	FreeExprContext(pass->econtext, true);
	return pass;
}

/*
 * Resumes the keys of the input, and frees it.  For each late key, adds a row that starts with that
 * key to "late_keys".  Returns the number of rows appended.
 */
int64
fold_append(Target *target, Input *input, Output *output, Tuplestorestate *late_keys)
{
	return fold_all(target, input, output, late_keys)->total_rows;
}

/* The same for an input that has all the rows of its keys.  Returns the number of keys. */
int64
fold_from_scratch(Target *target, Input *input, Output *output)
{
	return fold_all(target, input, output, NULL)->total_keys;
}
