/*
 * check.c
 *		Refusing a live call that is written where it would not be one event.
 *
 * The planner's first visit to any live call checks the whole statement, subqueries included, while
 * every call is still as the parser left it.
 *
 * The parser copies a call in (call).*, BETWEEN and the like.  The copies are equal, and have the
 * same place in the statement's text.  A call that was stored in the catalogs, as in a view, has no
 * such place.  Two equal ones are then taken for copies only where copies can arise.
 */
#include "postgres.h"

#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "common/compat.h"
#include "forms/live/check.h"
#include "forms/live/live.h"
#include "forms/live/rules.h"
#include "forms/site.h"

/* Why a place is wrong for a live call. */
typedef struct Misuse
{
	const char *place;
	const char *detail;
	const char *hint;
} Misuse;

#define SUBQUERY_HINT                                                                              \
	"Make the call in the select list of a subquery, and use its result outside: "                 \
	"SELECT ... FROM (SELECT *, call(...) AS r FROM ... ORDER BY ...) s WHERE ..."

static const Misuse duplicated = {
	"where it would be evaluated more than once",
	"PostgreSQL repeats the call in (call).*, BETWEEN and the like, and each would be an event.",
	"Make the call once, in a subquery: SELECT (r).* FROM (SELECT call(...) AS r FROM ...) s."};

static const Misuse in_condition = {
	"in WHERE, ON or HAVING of a query over tables",
	"Conditions run before ORDER BY, in no fixed order, and not always once a row.", SUBQUERY_HINT};

static const Misuse in_sort_key = {"in a column that rows are sorted or grouped by",
								   "Such a column is computed before the rows are put in order.",
								   SUBQUERY_HINT};

static const Misuse in_ordered_argument = {
	"in an argument of a window function or an ordered aggregate",
	"Such an argument is not evaluated once a row and in order.", SUBQUERY_HINT};

static const Misuse once_for_many = {
	"where it would run once for many rows", "The call does not depend on every table around it.",
	"Make the call in the select list of the query that reads the rows."};

static const Misuse before_sort = {
	"where it would run before ORDER BY",
	"A subquery in a select list, or a call in FROM over a join, runs before the rows are sorted.",
	"Make the call in the select list itself."};

static const Misuse in_subquery_test = {
	"in a subquery of EXISTS, IN, ANY or ALL that is tested for many rows",
	"The plan decides how often such a subquery is run, and how much of it.",
	"Make the call in a WITH query, and test its results."};

static const Misuse in_repeated_join = {
	"in a subquery that is joined anew for each row of an outer query",
	"The plan decides how often such a subquery is run, and how much of it.",
	"Make the call in a WITH query of the outer query, and join that."};

static const Misuse in_inlined_function = {
	"in a function that is declared STABLE or IMMUTABLE",
	"The planner may skip some of the rows of such a function.", "Declare the function VOLATILE."};

static const Misuse in_merge = {
	"in a condition or an UPDATE action of MERGE",
	"MERGE evaluates these again for a row that was updated concurrently.",
	"Make the call in an AFTER trigger, or in the select list of a subquery in USING."};

static const Misuse with_ties = {
	"in the select list of a query that has WITH TIES",
	"One more row is computed, to see whether it ties, than is returned.",
	"Limit the rows in a subquery, and make the call outside it."};

static const Misuse beside_set = {
	"beside a set-returning function",
	"The other columns are computed for each row of the set, and once more at its end.",
	"Move the set-returning function to FROM."};

static const Misuse in_set_beside_set = {
	"beside a set-returning function",
	"The shorter set is padded with NULLs, which would pass for the call's results.",
	"Move the other function to FROM, or give each call a statement of its own."};

static const Misuse in_joined_update = {
	"in SET of an UPDATE that has FROM",
	"SET is computed for every joined row, including those that the UPDATE discards.",
	"Make the call in RETURNING or an AFTER trigger."};

static const Misuse copied_by_rule = {"in a value that a rule copies",
									  "The rule's action would make the call again.",
									  "Use a trigger instead of the rule."};

typedef struct Check
{
	PlannerInfo *root;
	const Query *query;
	const Misuse *misuse; /* of the place that is being walked, if it is a wrong one */
	bool is_repeated;	  /* is this query run for each row of one around it? */
	List **calls;		  /* the calls seen so far that have a place in the text */
	List **fields;		  /* the stored calls seen so far in this query under a field selection */
	List **stored;		  /* the stored calls that one here could be a copy of, or NULL for none */
} Check;

/* A statement with live calls.  It is remembered for as long as the planner's memory lasts. */
typedef struct CheckedStatement
{
	const PlannerGlobal *global;
	dlist_node link;
	MemoryContextCallback on_reset;
} CheckedStatement;

static dlist_head checked_statements = DLIST_STATIC_INIT(checked_statements);
static PGFunction guarded_function;

static void check_query(Query *query, Check check);
static Bitmapset *multirow_items(const Query *query, Node *item);

/*
 * Applies the rules for live calls to a function of a higher layer, whose first argument is a
 * regclass.  Its support function must call live_check_statement.
 */
void
live_guard_function(PGFunction function)
{
	Assert(guarded_function == NULL);
	guarded_function = function;
}

/* Does the C function at this address make an event each time that it runs? */
bool
live_makes_event(PGFunction address)
{
	return address != NULL && (address == live_call || address == guarded_function);
}

static bool
is_call(const Node *node)
{
	return IsA(node, FuncExpr) &&
		   live_makes_event(site_function_address(((FuncExpr *) node)->funcid));
}

static bool
find_call(Node *node, const FuncExpr **found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_call, found, 0);
	if (!is_call(node))
		return expression_tree_walker(node, find_call, found);
	*found = (const FuncExpr *) node;
	return true;
}

bool
live_contains_call(Node *node)
{
	const FuncExpr *call;

	return find_call(node, &call);
}

bool
live_entry_contains_call(const RangeTblEntry *entry)
{
	return live_contains_call((Node *) entry->subquery) ||
		   live_contains_call((Node *) entry->functions);
}

static void
refuse(const FuncExpr *call, const Misuse *misuse)
{
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("live call of %s is not allowed %s", get_func_name(call->funcid),
						   misuse->place),
					errdetail("%s", misuse->detail), errhint("%s", misuse->hint)));
}

static void
refuse_any_call(Node *node, const Misuse *misuse)
{
	const FuncExpr *call;

	if (find_call(node, &call))
		refuse(call, misuse);
}

/* Is this item of FROM at most one row, for each row of those that it refers to? */
static bool
is_single_row(const RangeTblEntry *entry)
{
	const Query *subquery = entry->subquery;
	ListCell *cell;

	if (entry->rtekind == RTE_SUBQUERY)
		return subquery != NULL && subquery->setOperations == NULL && !subquery->hasTargetSRFs &&
			   multirow_items(subquery, (Node *) subquery->jointree) == NULL;
	foreach(cell, entry->functions)
	{
		if (expression_returns_set(lfirst_node(RangeTblFunction, cell)->funcexpr))
			return false;
	}
	return entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_RESULT;
}

/* The range table indexes of whatever may give many rows in part of a query's FROM. */
static Bitmapset *
multirow_items(const Query *query, Node *item)
{
	Bitmapset *items = NULL;
	ListCell *cell;

	if (IsA(item, RangeTblRef))
	{
		int index = ((RangeTblRef *) item)->rtindex;

		return is_single_row(rt_fetch(index, query->rtable)) ? NULL : bms_make_singleton(index);
	}
	if (IsA(item, JoinExpr))
		return bms_join(multirow_items(query, ((JoinExpr *) item)->larg),
						multirow_items(query, ((JoinExpr *) item)->rarg));
	foreach(cell, castNode(FromExpr, item)->fromlist)
		items = bms_join(items, multirow_items(query, lfirst(cell)));
	return items;
}

static bool
reads_tables(const Query *query)
{
	return multirow_items(query, (Node *) query->jointree) != NULL;
}

/* The rows of a VALUES entry.  Citus keeps numbers of its own in that field of a table's entry. */
static List *
values_of(const RangeTblEntry *entry)
{
	return entry->rtekind == RTE_VALUES ? entry->values_lists : NIL;
}

/* Adds an item of FROM to "items", with all that it refers to, however indirectly. */
static Bitmapset *
add_dependencies(const Check *check, int index, Bitmapset *items)
{
	RangeTblEntry *entry = rt_fetch(index, check->query->rtable);
	List *expressions = list_make3(entry->functions, entry->joinaliasvars, values_of(entry));
	Bitmapset *direct = bms_join(pull_varnos_of_level(check->root, (Node *) expressions, 0),
								 pull_varnos_of_level(check->root, (Node *) entry->subquery, 1));

	items = bms_add_member(items, index);
	for (int other = bms_next_member(direct, 0); other > 0; other = bms_next_member(direct, other))
	{
		if (!bms_is_member(other, items))
			items = add_dependencies(check, other, items);
	}
	return items;
}

static void
check_call(FuncExpr *call, const Check *check)
{
	List **seen = call->location >= 0 ? check->calls : check->stored;
	ListCell *cell;

	if (check->misuse != NULL)
		refuse(call, check->misuse);

	/* A rule's own calls come from the catalog, and have no place in the statement's text. */
	if (call->location >= 0 && (check->root->parse->querySource == QSRC_NON_INSTEAD_RULE ||
								check->root->parse->querySource == QSRC_QUAL_INSTEAD_RULE))
		refuse(call, &copied_by_rule);
	if (seen == NULL)
		return;
	foreach(cell, *seen)
	{
		if (lfirst_node(FuncExpr, cell)->location == call->location && equal(lfirst(cell), call))
			refuse(call, &duplicated);
	}
	*seen = lappend(*seen, call);
}

/* A subquery in an expression that reads no table and no outer column is run once. */
static bool
runs_once_for_many(Query *subquery, const Query *outer)
{
	return !reads_tables(subquery) && reads_tables(outer) &&
		   !contain_vars_of_level((Node *) subquery, 1);
}

/* Is this EXISTS, IN, ANY or ALL over tables, tested for each of many rows? */
static bool
is_repeated_test(const SubLink *link, const Query *outer)
{
	return (link->subLinkType == EXISTS_SUBLINK || link->subLinkType == ANY_SUBLINK ||
			link->subLinkType == ALL_SUBLINK) &&
		   reads_tables(outer) && reads_tables(castNode(Query, link->subselect));
}

static bool
check_expression(Node *node, Check *check)
{
	Check inner = *check;
	List *operands = NIL;

	if (node == NULL)
		return false;
	if (IsA(node, SubLink) && inner.misuse == NULL &&
		is_repeated_test((SubLink *) node, check->query))
	{
		check_expression(((SubLink *) node)->testexpr, &inner);
		inner.misuse = &in_subquery_test;
		return check_expression(((SubLink *) node)->subselect, &inner);
	}
	if (IsA(node, Query))
	{
		if (inner.misuse == NULL && runs_once_for_many((Query *) node, check->query))
			inner.misuse = &once_for_many;
		if (inner.misuse == NULL && check->query->sortClause != NIL && reads_tables(check->query))
			inner.misuse = &before_sort;
		inner.is_repeated |= reads_tables(check->query) && contain_vars_of_level(node, 1);
		check_query((Query *) node, inner);
		return false;
	}

	if (is_call(node))
		check_call((FuncExpr *) node, check);
	else if (IsA(node, WindowFunc) || (IsA(node, Aggref) && ((Aggref *) node)->aggorder != NIL))
		inner.misuse = &in_ordered_argument;
	else if (IsA(node, FieldSelect))
		inner.stored = check->fields; /* what (call).* becomes */
	else if (IsA(node, BoolExpr) && inner.stored == NULL)
		inner.stored = &operands; /* what BETWEEN and IN become */
	return expression_tree_walker(node, check_expression, &inner);
}

static void
check_place(void *expression, Check check, const Misuse *misuse)
{
	if (check.misuse == NULL)
		check.misuse = misuse;
	check_expression(expression, &check);
}

/* For a column such as (x).field this is x.  For any other it is the whole expression. */
static Node *
column_source(const TargetEntry *entry)
{
	return (Node *) (IsA(entry->expr, FieldSelect) ? ((FieldSelect *) entry->expr)->arg :
													 entry->expr);
}

/* The other fields of the column's own set, as in (call).*, pad nothing and do not count. */
static bool
other_column_returns_set(const Query *query, const TargetEntry *entry)
{
	ListCell *cell;

	foreach(cell, query->targetList)
	{
		Node *other = column_source(lfirst(cell));

		if (lfirst(cell) != entry && expression_returns_set(other) &&
			!(IsA(entry->expr, FieldSelect) && equal(other, column_source(entry))))
			return true;
	}
	return false;
}

/* What is wrong with a live call in this column of a select list or of SET, if anything. */
static const Misuse *
column_misuse(const Query *query, const TargetEntry *entry)
{
	bool ordered = query->sortClause != NIL || query->groupClause != NIL ||
				   query->groupingSets != NIL || query->windowClause != NIL;

	if (query->limitOption == LIMIT_OPTION_WITH_TIES)
		return &with_ties;
	if (ordered && entry->ressortgroupref != 0 && reads_tables(query))
		return &in_sort_key;
	if (query->hasTargetSRFs && other_column_returns_set(query, entry))
		return expression_returns_set((Node *) entry->expr) ? &in_set_beside_set : &beside_set;
	if (query->commandType == CMD_UPDATE &&
		bms_num_members(multirow_items(query, (Node *) query->jointree)) > 1)
		return &in_joined_update;
	return NULL;
}

/* Counts those of these items of FROM that are not lateral, which can be joined in any order. */
static int
count_joined(const Query *query, const Bitmapset *items)
{
	int count = 0;
	int index = -1;

	while ((index = bms_next_member(items, index)) >= 0)
		count += !rt_fetch(index, query->rtable)->lateral;
	return count;
}

/* Each row of VALUES is checked alone, because a column's DEFAULT puts an equal call in each. */
static void
check_values(List *rows, Check check)
{
	ListCell *cell;

	foreach(cell, rows)
	{
		List *own_calls = NIL;
		List *own_fields = NIL;

		check.calls = &own_calls;
		check.fields = &own_fields;
		check_place(lfirst(cell), check, NULL);
	}
}

/*
 * Is this subquery the body of a set-returning SQL function?  The planner inlines one after
 * prepare.c has given an OFFSET to every other subquery in FROM that has a call.  The only other
 * subqueries that it adds are those of IN, and they are not marked as written in FROM.
 */
static bool
is_inlined_function(const RangeTblEntry *entry)
{
	return entry->inFromCl && entry->subquery->limitOffset == NULL;
}

/* What is wrong with the live calls in this item of FROM, if anything. */
static const Misuse *
from_item_misuse(const Check *check, int index)
{
	RangeTblEntry *entry = rt_fetch(index, check->query->rtable);
	Bitmapset *multirow = multirow_items(check->query, (Node *) check->query->jointree);

	if (entry->rtekind == RTE_SUBQUERY && is_inlined_function(entry))
		return &in_inlined_function;
	if ((entry->rtekind == RTE_FUNCTION || entry->lateral || is_single_row(entry)) &&
		!bms_is_subset(multirow, add_dependencies(check, index, NULL)))
		return &once_for_many;
	if (entry->lateral && check->query->sortClause != NIL &&
		count_joined(check->query, multirow) > 1)
		return &before_sort;
	if (check->is_repeated && !entry->lateral && bms_num_members(multirow) > 1)
		return &in_repeated_join;
	return NULL;
}

static void
check_from_item(int index, Check check)
{
	RangeTblEntry *entry = rt_fetch(index, check.query->rtable);
	List *own_calls = NIL;

	check_values(values_of(entry), check);
	check_place(compat_group_expressions(entry), check,
				reads_tables(check.query) ? &in_sort_key : NULL);
	if (!live_entry_contains_call(entry))
		return;
	if (check.misuse == NULL)
		check.misuse = from_item_misuse(&check, index);

	/* A view that is named twice is two queries, whose calls are alike. */
	check.calls = &own_calls;
	check.stored = NULL;
	check_place(entry->functions, check, NULL);
	if (entry->subquery == NULL)
		return;
	check.is_repeated |= entry->lateral && reads_tables(check.query) &&
						 contain_vars_of_level((Node *) entry->subquery, 1);
	check_query(entry->subquery, check);
}

/* Checks every clause that check_query does not name. */
static void
check_conditions(const Query *query, Check check)
{
	Query rest = *query;

	rest.targetList = rest.returningList = rest.mergeActionList = rest.cteList = rest.rtable = NIL;
	rest.onConflict = NULL;
	if (check.misuse == NULL && reads_tables(query))
		check.misuse = &in_condition;
	query_tree_walker(&rest, check_expression, &check, 0);
}

static void
check_returning(const Query *query, Check check)
{
	check.stored = check.fields;
	check_place(query->returningList, check, NULL);
}

static void
check_query(Query *query, Check check)
{
	List *fields = NIL;
	ListCell *cell;

	check.query = query;
	check.fields = &fields;

	/*
	 * A write to a view, or a rule's action, gets a column's expression wherever it names the
	 * column.
	 */
	if ((query->commandType != CMD_SELECT && query->commandType != CMD_INSERT) ||
		check.root->parse->querySource != QSRC_ORIGINAL)
		check.stored = &fields;
	foreach(cell, query->targetList)
		check_place(lfirst(cell), check, column_misuse(query, lfirst(cell)));
	check_conditions(query, check);
	check_returning(query, check);
	check_place(query->onConflict, check, NULL);
	foreach(cell, query->mergeActionList)
	{
		MergeAction *action = lfirst(cell);

		check_place(action->qual, check, &in_merge);
		check_place(action->targetList, check,
					action->commandType == CMD_INSERT ? NULL : &in_merge);
	}
	for (int index = 1; index <= list_length(query->rtable); index++)
		check_from_item(index, check);
	foreach(cell, query->cteList)
		check_query(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery), check);
}

static void
forget_statement(void *statement)
{
	dlist_delete(&((CheckedStatement *) statement)->link);
}

/* Checks the statement that "root" is part of, once.  A lone expression has no statement. */
void
live_check_statement(PlannerInfo *root)
{
	CheckedStatement *statement;
	List *calls = NIL;

	if (root == NULL || root->parse == NULL || live_statement_has_calls(root))
		return;
	while (root->parent_root != NULL)
		root = root->parent_root;
	check_query(root->parse, (Check){.root = root, .calls = &calls});
	refuse_any_call((Node *) rules_copied_parts(root->parse), &copied_by_rule);

	statement = MemoryContextAlloc(root->planner_cxt, sizeof(CheckedStatement));
	statement->global = root->glob;
	statement->on_reset.func = forget_statement;
	statement->on_reset.arg = statement;
	MemoryContextRegisterResetCallback(root->planner_cxt, &statement->on_reset);
	dlist_push_head(&checked_statements, &statement->link);
}

/*
 * Call when the planner has made a query's last paths.  Refuses the calls that it found by inlining
 * a function after the statement was checked, or dropped without visiting them.  "was_prepared"
 * says whether the statement had calls to begin with.
 */
void
live_check_inlined(const PlannerInfo *root, bool was_prepared)
{
	ListCell *cell;

	foreach(cell, root->parse->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);
		int index = foreach_current_index(cell) + 1;
		const RelOptInfo *rel =
			index < root->simple_rel_array_size ? root->simple_rel_array[index] : NULL;

		if (entry->rtekind == RTE_SUBQUERY && entry->subquery != NULL && !entry->inh &&
			(was_prepared ? is_inlined_function(entry) : rel == NULL || rel->subroot == NULL))
			refuse_any_call((Node *) entry->subquery, &in_inlined_function);
	}
}

/* Has the planner met a live call in this statement so far? */
bool
live_statement_has_calls(const PlannerInfo *root)
{
	dlist_iter iter;

	dlist_foreach(iter, &checked_statements)
	{
		if (dlist_container(CheckedStatement, link, iter.cur)->global == root->glob)
			return true;
	}
	return false;
}
