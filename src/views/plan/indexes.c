/*
 * indexes.c
 *		The indexes through which upkeep finds a key's rows, in a source and in a target.
 *
 * An index that starts with a column of the key is required, so that no change reads other keys.
 * One that has all of the key and then the order lets a change read only part of its own key.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "views/plan/bucket.h"
#include "views/plan/indexes.h"
#include "views/plan/keys.h"
#include "views/window/order.h"

/* What an index is looked for: the analysis's key and order, as expressions over one table. */
typedef struct Wanted
{
	const Analysis *analysis;
	List *key;	 /* NULL for a column that the table does not determine */
	List *order; /* likewise */
} Wanted;

typedef bool (*IndexTest)(Relation index, const Wanted *wanted);

static Node *
without_relabeling(Node *expression)
{
	while (IsA(expression, RelabelType))
		expression = (Node *) ((RelabelType *) expression)->arg;
	return expression;
}

/* Does an index's nth column hold "expression", for an operator on values of "column"? */
static bool
column_serves(Relation index, int n, Node *expression, Node *column, Oid operator)
{
	const int16 *numbers = index->rd_index->indkey.values;
	int earlier = 0;

	if (expression == NULL || n >= IndexRelationGetNumberOfKeyAttributes(index) ||
		exprType(expression) != exprType(column) ||
		index->rd_indcollation[n] != exprCollation(column) ||
		!op_in_opfamily(operator, index->rd_opfamily[n]))
		return false;

	expression = without_relabeling(eval_const_expressions(NULL, expression));
	if (numbers[n] != 0)
		return IsA(expression, Var) && ((Var *) expression)->varattno == numbers[n];
	for (int i = 0; i < n; i++)
		earlier += numbers[i] == 0;
	return equal(expression,
				 without_relabeling(list_nth(RelationGetIndexExpressions(index), earlier)));
}

static bool
column_finds(Relation index, int n, Node *expression, Node *column)
{
	return column_serves(index, n, expression, column,
						 lookup_type_cache(exprType(column), TYPECACHE_EQ_OPR)->eq_opr);
}

/* Is the nth column of the key a time bucket, which scan.c can find through an index on the time?
 */
static bool
is_bucket(const Wanted *wanted, int n)
{
	return analyze_is_grouped(wanted->analysis) && list_nth(wanted->key, n) != NULL &&
		   bucket_time(list_nth(wanted->key, n)) != NULL &&
		   bucket_time(list_nth(wanted->analysis->key, n)) != NULL;
}

/* Which column of the key an index's nth column holds, or -1. */
static int
find_key_column(Relation index, int n, const Wanted *wanted)
{
	for (int i = 0; i < list_length(wanted->key); i++)
	{
		Node *column = list_nth(wanted->analysis->key, i);
		Node *origin = list_nth(wanted->key, i);

		if (column_finds(index, n, origin, column) ||
			(is_bucket(wanted, i) &&
			 column_finds(index, n, (Node *) bucket_time(origin), (Node *) bucket_time(column))))
			return i;
	}
	return -1;
}

static bool
finds_key(Relation index, const Wanted *wanted)
{
	return (index->rd_rel->relam == BTREE_AM_OID || index->rd_rel->relam == HASH_AM_OID) &&
		   find_key_column(index, 0, wanted) >= 0;
}

/* How many of an index's first columns are of the key.  -1 unless that is all that the table has.
 */
static int
count_key_columns(Relation index, const Wanted *wanted)
{
	Bitmapset *found = NULL;
	int column;
	int n = 0;

	for (; (column = find_key_column(index, n, wanted)) >= 0; n++)
		found = bms_add_member(found, column);
	for (int i = 0; i < list_length(wanted->key); i++)
	{
		if (list_nth(wanted->key, i) != NULL && !bms_is_member(i, found))
			return -1;
	}
	return n;
}

static bool
finds_whole_key(Relation index, const Wanted *wanted)
{
	return finds_key(index, wanted) && count_key_columns(index, wanted) >= 0;
}

/* Does it give a key's rows in the order of the leading column, read one way or the other? */
static bool
finds_order(Relation index, const Wanted *wanted)
{
	const Analysis *analysis = wanted->analysis;
	int leading = keys_leading_column(analysis);
	const SortGroupClause *clause;
	int n;

	if (index->rd_rel->relam != BTREE_AM_OID || leading >= list_length(wanted->order) ||
		(n = count_key_columns(index, wanted)) < 0)
		return false;
	clause = list_nth(analysis->order, leading);
	return column_serves(index, n, list_nth(wanted->order, leading),
						 list_nth(analysis->order_columns, leading), clause->sortop) &&
		   (((index->rd_indoption[n] & INDOPTION_DESC) != 0) == order_is_descending(clause)) ==
			   (((index->rd_indoption[n] & INDOPTION_NULLS_FIRST) != 0) == clause->nulls_first);
}

static bool
has_index(Oid relid, IndexTest test, Wanted wanted, Oid ignored)
{
	Relation table = table_open(relid, AccessShareLock);
	bool found = false;
	ListCell *cell;

	foreach(cell, list_delete_oid(RelationGetIndexList(table), ignored))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		found = found || (index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL &&
						  test(index, &wanted));
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

static List *
indexable(const Branch *branch, List *expressions)
{
	List *result = NIL;
	ListCell *cell;

	foreach(cell, expressions)
		result = lappend(result, keys_source_sql(branch, lfirst(cell)) ? lfirst(cell) : NULL);
	return result;
}

static Wanted
in_source(const Analysis *analysis, const Branch *branch)
{
	return (Wanted){analysis, indexable(branch, branch->key), indexable(branch, branch->order)};
}

static List *
output_columns(List *numbers, List *expressions)
{
	List *columns = NIL;
	ListCell *number;
	ListCell *cell;

	forboth(number, numbers, cell, expressions)
		columns = lappend(columns, makeVar(SOURCE_VARNO, lfirst_int(number), exprType(lfirst(cell)),
										   -1, exprCollation(lfirst(cell)), 0));
	return columns;
}

static Wanted
in_target(const Analysis *analysis)
{
	return (Wanted){analysis, output_columns(analysis->output_key, analysis->key),
					output_columns(analysis->output_position, analysis->order_columns)};
}

/*
 * Appends a column to those of an index.  For a column of the order, "nth" says which; otherwise it
 * is -1.  The index is written so that its leading column ascends, since it can be read backwards.
 */
void
indexes_append_column(StringInfo columns, const Analysis *analysis, const char *sql, int nth)
{
	const SortGroupClause *clause;
	bool descending;

	appendStringInfo(columns, "%s%s", columns->len > 0 ? ", " : "", sql);
	if (nth < 0)
		return;
	clause = list_nth(analysis->order, nth);
	if (order_is_descending(linitial(analysis->order)))
		clause = order_reverse(clause);
	descending = order_is_descending(clause);
	if (descending)
		appendStringInfoString(columns, " DESC");
	if (clause->nulls_first != descending)
		appendStringInfoString(columns, descending ? " NULLS LAST" : " NULLS FIRST");
}

static void
append_source_column(StringInfo columns, const Analysis *analysis, const Branch *branch,
					 Node *expression, int nth)
{
	const char *sql = keys_source_sql(branch, expression);

	indexes_append_column(columns, analysis, IsA(expression, Var) ? sql : psprintf("(%s)", sql),
						  nth);
}

/* Does every value of a column fit in an index?  A string may not, which would fail the write. */
static bool
always_fits(Node *column)
{
	Oid type = getBaseType(exprType(column));

	return get_typlen(type) > 0 || type == NUMERICOID;
}

/* Can the index that is made on a hidden source have the nth column of the order? */
static bool
hidden_source_holds(const Analysis *analysis, int n)
{
	return n < keys_longest_position(analysis) && always_fits(list_nth(analysis->order_columns, n));
}

/*
 * The command that creates the best index for a branch, or NULL if its source determines no column.
 */
char *
indexes_source_sql(const Analysis *analysis, const Branch *branch)
{
	Wanted wanted = in_source(analysis, branch);
	List *times = NIL;
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, wanted.key)
	{
		if (is_bucket(&wanted, foreach_current_index(cell)))
			times = list_append_unique(times, bucket_time(lfirst(cell)));
		else if (lfirst(cell) != NULL)
			append_source_column(&columns, analysis, branch, lfirst(cell), -1);
	}
	foreach(cell, times)
		append_source_column(&columns, analysis, branch, lfirst(cell), -1);
	for_each_from(cell, wanted.order, keys_leading_column(analysis))
	{
		if (lfirst(cell) == NULL ||
			(analysis->step > 0 && !hidden_source_holds(analysis, foreach_current_index(cell))))
			break;
		append_source_column(&columns, analysis, branch, lfirst(cell), foreach_current_index(cell));
	}
	if (columns.len == 0)
		return NULL;
	return psprintf("CREATE INDEX ON %s (%s);", catalog_relation_sql(branch->source->relid),
					columns.data);
}

/* Has the branch a key that an index could find?  Refuses one whose type is in the way. */
static bool
has_indexable_key(const Analysis *analysis, const Branch *branch)
{
	bool found = false;
	ListCell *expression;
	ListCell *column;

	forboth(expression, branch->key, column, analysis->key)
	{
		Node *origin = lfirst(expression);
		char *sql = keys_source_sql(branch, origin);

		if (sql != NULL && exprType(origin) != exprType(lfirst(column)))
			analyze_refuse(
				analysis->view,
				psprintf(
					"Its key has type %s in one branch of UNION ALL and %s in the whole, which keeps an index from finding a key's rows.",
					format_type_be(exprType(origin)), format_type_be(exprType(lfirst(column)))),
				psprintf("Cast %s to %s in that branch.", sql,
						 format_type_be(exprType(lfirst(column)))));
		found |= sql != NULL;
	}
	return found;
}

/* Can a key's rows be read without those of the others?  "ignored" is about to be dropped. */
bool
indexes_source_has_key(const Analysis *analysis, const Branch *branch, Oid ignored)
{
	return !has_indexable_key(analysis, branch) || !OidIsValid(branch->source->relid) ||
		   has_index(branch->source->relid, finds_key, in_source(analysis, branch), ignored);
}

/* Has the index all of the key, so that no row of another key is read and passed over? */
bool
indexes_source_has_whole_key(const Analysis *analysis, const Branch *branch)
{
	return !has_indexable_key(analysis, branch) || !OidIsValid(branch->source->relid) ||
		   has_index(branch->source->relid, finds_whole_key, in_source(analysis, branch),
					 InvalidOid);
}

/* Refuses a view whose keys no index finds. */
void
indexes_require_on_sources(const Analysis *analysis, Oid ignored)
{
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		const Branch *branch = lfirst(cell);

		if (!indexes_source_has_key(analysis, branch, ignored))
			analyze_refuse(analysis->view,
						   psprintf("Its source \"%s\" has no index that starts with the key.",
									get_rel_name(branch->source->relid)),
						   indexes_source_sql(analysis, branch));
	}
}

/* Is it on the hash of all columns, in their order? */
static bool
finds_row(Relation index, const Wanted *wanted)
{
	const FuncExpr *call;
	List *columns;
	ListCell *cell;

	if (index->rd_rel->relam != BTREE_AM_OID || index->rd_index->indkey.values[0] != 0)
		return false;
	call = linitial(RelationGetIndexExpressions(index));
	if (!IsA(call, FuncExpr) || uses_is_user_function(call->funcid) ||
		strcmp(get_func_name(call->funcid), "row_hash") != 0 || !IsA(linitial(call->args), RowExpr))
		return false;
	columns = linitial_node(RowExpr, call->args)->args;
	foreach(cell, columns)
	{
		if (!IsA(lfirst(cell), Var) ||
			lfirst_node(Var, cell)->varattno != foreach_current_index(cell) + 1)
			return false;
	}
	return list_length(columns) == list_length(wanted->analysis->query->targetList);
}

/* The expression by which upkeep finds rows in the target of a step that works row by row. */
char *
indexes_row_hash_sql(Oid target)
{
	StringInfoData columns;
	const char *name;

	initStringInfo(&columns);
	for (AttrNumber n = 1; (name = get_attname(target, n, true)) != NULL; n++)
		appendStringInfo(&columns, "%s%s", n > 1 ? ", " : "", quote_identifier(name));
	return psprintf("stream_state.row_hash(ROW(%s))", columns.data);
}

/* Refuses to leave a target without an index that finds a key's rows, or else each row. */
void
indexes_require_on_target(const Analysis *analysis, Oid target, Oid ignored)
{
	if (analyze_is_rowwise(analysis) && !has_index(target, finds_row, in_target(analysis), ignored))
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop the index by which upkeep finds rows of \"%s\"",
						get_rel_name(target)),
				 errhint("Create another index on %s first.", indexes_row_hash_sql(target))));
	if (analysis->key != NIL && !has_index(target, finds_key, in_target(analysis), ignored))
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot drop the last index on the key of \"%s\"", get_rel_name(target)),
				 errhint("Create another index that starts with the key first.")));
}

/* Could an index give a branch's rows in order? */
bool
indexes_source_can_have_order(const Analysis *analysis, const Branch *branch)
{
	int leading = keys_leading_column(analysis);
	Node *origin;

	if (leading == list_length(analysis->order) ||
		(analysis->step > 0 && !hidden_source_holds(analysis, leading)))
		return false;
	origin = list_nth(branch->order, leading);
	return keys_source_sql(branch, origin) != NULL &&
		   exprType(origin) == exprType(list_nth(analysis->order_columns, leading));
}

/* Does one, or will one when a hidden source is created? */
bool
indexes_source_has_order(const Analysis *analysis, const Branch *branch)
{
	if (!OidIsValid(branch->source->relid))
		return indexes_source_can_have_order(analysis, branch);
	return has_index(branch->source->relid, finds_order, in_source(analysis, branch), InvalidOid);
}

/* Does one for every branch? */
bool
indexes_sources_have_order(const Analysis *analysis)
{
	ListCell *cell;

	foreach(cell, analysis->branches)
	{
		if (!indexes_source_has_order(analysis, lfirst(cell)))
			return false;
	}
	return true;
}

bool
indexes_target_has_order(const Analysis *analysis, Oid target)
{
	return has_index(target, finds_order, in_target(analysis), InvalidOid);
}

/*
 * How many columns of the position a new target's index is to have.  A value that is too long for
 * an index would fail the write, so a string is taken only if the sources' indexes hold it too.
 */
int
indexes_target_order_length(const Analysis *analysis)
{
	int count = 0;

	for (; count < list_length(analysis->output_position); count++)
	{
		if (!always_fits(list_nth(analysis->order_columns, count)) &&
			!(count <= keys_leading_column(analysis) && indexes_sources_have_order(analysis)))
			break;
	}
	return count;
}

/* Is a relation an index on a target that has only the key, and constrains nothing? */
bool
indexes_is_plain_on_key(const Analysis *analysis, Oid target, Oid relid)
{
	Wanted wanted = in_target(analysis);
	Relation index;
	bool result;

	if (IndexGetRelation(relid, true) != target)
		return false;
	index = index_open(relid, AccessShareLock);
	result = !index->rd_index->indisunique && !index->rd_index->indisexclusion &&
			 index->rd_index->indnatts == list_length(wanted.key) && finds_key(index, &wanted);
	index_close(index, AccessShareLock);
	return result;
}
