/*
 * rules.c
 *		Finding the live calls of a write that its table's rules copy.
 *
 * The rewriter gives each action of a rule a copy of the write's FROM, and replaces each column of
 * NEW with a copy of the value that is written to it.  A call that came from the catalogs, through
 * a default or a view, then looks like one of the rule's own.  So it is looked for in the write.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteDefine.h"
#include "rewrite/rewriteManip.h"
#include "utils/rel.h"

#include "forms/live/rules.h"

static bool
fires(const RewriteRule *rule, const Query *write)
{
	bool is_replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;

	return rule->event == write->commandType &&
		   (rule->enabled == RULE_FIRES_ALWAYS ||
			rule->enabled == (is_replica ? RULE_FIRES_ON_REPLICA : RULE_FIRES_ON_ORIGIN));
}

/* Adds the values that a rule's condition or action takes from NEW. */
static List *
add_new_values(List *copied, Node *part, const Query *write)
{
	ListCell *cell;

	foreach(cell, pull_vars_of_level(part, 0))
	{
		const Var *column = lfirst_node(Var, cell);

		if (column->varno != PRS2_NEW_VARNO)
			continue;
		if (column->varattno == InvalidAttrNumber)
			copied = lappend(copied, write->targetList);
		else
			copied = lappend(copied, get_tle_by_resno(write->targetList, column->varattno));
	}
	return copied;
}

/* Adds the expressions of the items that the write reads.  Its own table has none. */
static List *
add_from_items(List *copied, const Query *write)
{
	ListCell *cell;

	foreach(cell, write->rtable)
	{
		const RangeTblEntry *entry = lfirst(cell);

		if (entry->rtekind == RTE_SUBQUERY)
			copied = lappend(copied, entry->subquery);
		else if (entry->rtekind == RTE_FUNCTION)
			copied = lappend(copied, entry->functions);
		else if (entry->rtekind == RTE_VALUES)
			copied = lappend(copied, entry->values_lists);
	}
	return copied;
}

/* A row goes to the write or to a DO INSTEAD, so what that takes from NEW is computed once. */
static List *
add_copies(List *copied, const RewriteRule *rule, const Query *write)
{
	ListCell *cell;

	copied = add_new_values(copied, rule->qual, write);
	foreach(cell, rule->actions)
	{
		Query *action = lfirst(cell);

		if (action->commandType == CMD_NOTHING || action->commandType == CMD_UTILITY)
			continue;
		copied = add_from_items(copied, write);
		if (!rule->isInstead)
			copied = add_new_values(copied, (Node *) getInsertSelectQuery(action, NULL), write);
	}
	return copied;
}

/* The parts of a statement that a rule would compute again.  Some of the list may be NULL. */
List *
rules_copied_parts(const Query *statement)
{
	List *copied = NIL;
	Relation table;

	if (statement->resultRelation == 0 || statement->querySource != QSRC_ORIGINAL)
		return NIL;
	table = table_open(rt_fetch(statement->resultRelation, statement->rtable)->relid, NoLock);
	for (int i = 0; table->rd_rules != NULL && i < table->rd_rules->numLocks; i++)
	{
		if (fires(table->rd_rules->rules[i], statement))
			copied = add_copies(copied, table->rd_rules->rules[i], statement);
	}
	table_close(table, NoLock);
	return copied;
}
