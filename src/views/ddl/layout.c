/*
 * layout.c
 *		Creating a target and its parts.
 *
 * The parts are a store for the latest state of each key, a table of checkpoints and, if the target
 * is deferred, a log of changes.  They are in its schema, named after it, and private to its owner.
 * So are the hidden targets of the steps before its own, of which the first has the log.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/extension.h"
#include "objects/link.h"
#include "store/store.h"
#include "views/ddl/layout.h"
#include "views/plan/chain.h"
#include "views/plan/indexes.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/locks.h"
#include "views/upkeep/stats.h"
#include "views/upkeep/triggers.h"

static RangeVar *
name_beside(const RangeVar *target, const char *label)
{
	Oid schema = get_namespace_oid(target->schemaname, false);

	return makeRangeVar(target->schemaname,
						ChooseRelationName(target->relname, NULL, label, schema, false), -1);
}

/* The table has no key, so logical replication has to identify a row by all of its columns. */
static Oid
create_table(const RangeVar *name, List *columns, const char *constraints)
{
	const char *table = quote_qualified_identifier(name->schemaname, name->relname);

	catalog_execute("CREATE TABLE %s (%s%s)", table, catalog_columns_sql(columns), constraints);
	catalog_execute("ALTER TABLE %s REPLICA IDENTITY FULL", table);
	return RangeVarGetRelid(name, NoLock, false);
}

/*
 * The command that indexes the columns with these numbers, which are the key and then the first of
 * the order.
 */
static char *
index_sql(const Analysis *analysis, Oid table, List *numbers)
{
	StringInfoData columns;
	ListCell *cell;

	initStringInfo(&columns);
	foreach(cell, numbers)
		indexes_append_column(
			&columns, analysis,
			quote_identifier(get_attname(table, (AttrNumber) lfirst_int(cell), false)),
			foreach_current_index(cell) - list_length(analysis->key));
	return psprintf("CREATE INDEX ON %s (%s);", catalog_relation_sql(table), columns.data);
}

static void
create_index(const Analysis *analysis, Oid table, List *numbers)
{
	if (numbers != NIL)
		catalog_execute("%s", index_sql(analysis, table, numbers));
}

static Oid
create_store(const Pipeline *pipeline, const RangeVar *target)
{
	StoreSpec store = {.name = name_beside(target, "state"),
					   .kind = VIEW_STORE_KIND,
					   .key_columns = pipeline->key_columns,
					   .state_columns = pipeline->state_columns,
					   .durable = true};

	return store_create(&store);
}

static Oid
create_checkpoints(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *target)
{
	Oid table = create_table(name_beside(target, "checkpoints"), pipeline->checkpoint_columns, "");
	List *numbers = NIL;

	for (int n = 1;
		 analysis->output_position != NIL && n < list_length(pipeline->checkpoint_columns); n++)
		numbers = lappend_int(numbers, n);
	create_index(analysis, table, numbers);
	return table;
}

static Oid
create_log(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *target)
{
	List *columns = target_log_columns(pipeline);

	if (!pipeline_can_store(columns))
		analyze_refuse(analysis->view,
					   "It passes an anonymous record to its windows, which the log of a deferred "
					   "target cannot hold.",
					   "Name the record's columns, or cast it to a composite type.");
	return create_table(name_beside(target, "changes"), columns, "");
}

/* Appends a link to a part, which is made private: it can hold more than the view shows. */
static void
add_part(StringInfo links, const char *separator, const char *link, Oid part)
{
	catalog_revoke_default_grants(part);
	triggers_guard(part, NIL);
	appendStringInfo(links, "%s%s", links->len > 0 ? separator : "", link_sql(link, part));
}

/*
 * Returns the constraints that link to the new parts, and to the step before.  "logged" is the last
 * target of a deferred chain, after which the log is named, and otherwise NULL.
 */
static char *
create_parts(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *target,
			 const RangeVar *logged, const char *separator)
{
	StringInfoData links;

	initStringInfo(&links);
	add_part(&links, separator, LINK_STORE, create_store(pipeline, target));
	add_part(&links, separator, LINK_CHECKPOINTS, create_checkpoints(analysis, pipeline, target));
	if (analysis->step > 0)
		appendStringInfo(&links, "%s%s", separator,
						 link_sql(LINK_INPUT, ((Source *) linitial(analysis->sources))->relid));
	else if (logged != NULL)
		add_part(&links, separator, LINK_LOG, create_log(analysis, pipeline, logged));
	if (analysis->is_hidden)
		appendStringInfo(&links, "%s%s", separator, link_sql(LINK_HIDDEN, analysis->view));
	return links.data;
}

static int
indexed_position_length(const Analysis *analysis, const Pipeline *pipeline)
{
	return pipeline->position != NIL ? indexes_target_order_length(analysis) : 0;
}

static void
index_target(const Analysis *analysis, const Pipeline *pipeline, Oid target)
{
	if (analyze_is_rowwise(analysis))
	{
		extension_require_current();
		catalog_execute("CREATE INDEX ON %s (%s)", catalog_relation_sql(target),
						indexes_row_hash_sql(target));
	}
	create_index(
		analysis, target,
		list_truncate(list_concat_copy(analysis->output_key, analysis->output_position),
					  list_length(analysis->key) + indexed_position_length(analysis, pipeline)));
}

/* Gives readers an index on the key of the step before, if the last step only leaves out columns.
 */
static void
index_former_key(const Analysis *former, const Analysis *last, Oid target)
{
	List *numbers = NIL;
	ListCell *key;
	ListCell *cell;

	foreach(key, analyze_is_rowwise(last) ? former->output_key : NIL)
	{
		foreach(cell, last->query->targetList)
		{
			const TargetEntry *entry = lfirst(cell);

			if (IsA(entry->expr, Var) && ((Var *) entry->expr)->varattno == lfirst_int(key))
			{
				numbers = lappend_int(numbers, entry->resno);
				break;
			}
		}
	}
	create_index(former, target, numbers);
}

/* Makes a step read the hidden target before it, and gives that the index which the step needs. */
static Analysis *
connect_step(const Analysis *step, Oid input)
{
	Analysis *bound = chain_bind(step, input);
	const Branch *branch = linitial(bound->branches);

	if (indexes_source_can_have_order(bound, branch) ? !indexes_source_has_order(bound, branch) :
													   !indexes_source_has_whole_key(bound, branch))
		catalog_execute("%s", indexes_source_sql(bound, branch));
	return bound;
}

static void
watch_sources(const Analysis *step, Oid target)
{
	ListCell *cell;

	foreach(cell, locks_stop_writers(step))
		triggers_watch_leaf(lfirst_oid(cell), target);
}

/* Creates and fills the target of one step. */
static Oid
create_step(const Analysis *step, const RangeVar *last, bool deferred)
{
	const RangeVar *name =
		step->is_hidden ? name_beside(last, psprintf("step%d", step->step + 1)) : last;
	const Pipeline *pipeline = pipeline_build(step);
	const char *parts = create_parts(step, pipeline, name, deferred ? last : NULL, ", ");
	Oid target = create_table(name, analyze_output_columns(step),
							  psprintf(", %s, %s", link_sql(LINK_VIEW, step->view), parts));

	if (step->is_hidden)
		catalog_revoke_default_grants(target);
	triggers_guard(target, settings_record());
	watch_sources(step, target);
	capture_refresh(target, true);
	index_target(step, pipeline, target);
	view_stats_forget(target);
	return target;
}

/* Creates the hidden targets of a chain, and returns its last step, which reads the last of them.
 */
static Analysis *
create_hidden_steps(List *steps, const RangeVar *name, bool deferred)
{
	Analysis *step = linitial(steps);

	while (step->is_hidden)
	{
		Oid hidden = create_step(step, name, deferred);

		step = connect_step(list_nth(steps, step->step + 1), hidden);
	}
	return step;
}

/* Creates a target for a view's steps, and fills it.  The sources' writers must have been stopped.
 */
Oid
layout_create(List *steps, const RangeVar *name, bool deferred)
{
	const Analysis *last = create_hidden_steps(steps, name, deferred);
	Oid target = create_step(last, name, deferred);

	if (last->step > 0)
		index_former_key(list_nth(steps, last->step - 1), last, target);
	return target;
}

/* The command that gives a target the index that a replay needs, or NULL if it has one. */
char *
layout_missing_index(const Analysis *analysis, const Pipeline *pipeline, Oid target)
{
	if (pipeline->position == NIL || ((Stage *) linitial(pipeline->stages))->limit.call != NULL ||
		indexes_target_has_order(analysis, target))
		return NULL;
	return index_sql(analysis, target,
					 list_concat_copy(analysis->output_key, analysis->output_position));
}

/* The index on the key alone that came with an outdated target, if it still has its name. */
static Oid
find_key_index(const Target *target)
{
	StringInfoData columns;
	ListCell *cell;
	Oid index;

	initStringInfo(&columns);
	foreach(cell, target->analysis->output_key)
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? "_" : "",
						 get_attname(target->relid, (AttrNumber) lfirst_int(cell), false));
	index = get_relname_relid(makeObjectName(target->name, columns.data, "idx"), target->schema);
	return indexes_is_plain_on_key(target->analysis, target->relid, index) ? index : InvalidOid;
}

/* The index on the key stays for readers, unless the new one starts with the same columns. */
static void
renew_index(const Target *target, const Analysis *last, const Pipeline *pipeline)
{
	Oid old = find_key_index(target);

	if (last->step == 0 && (indexed_position_length(last, pipeline) == 0 ||
							indexes_target_has_order(last, target->relid)))
		return;
	index_target(last, pipeline, target->relid);
	if (OidIsValid(old) && equal(last->output_key, target->analysis->output_key))
		catalog_execute("DROP INDEX %s", catalog_relation_sql(old));
}

static void
drop_link(const Target *target, const char *link)
{
	catalog_drop(ConstraintRelationId, get_relation_constraint_oid(target->relid, link, false),
				 DROP_RESTRICT);
}

/* Has a target that has become the last of several steps read the step before, and not the sources.
 */
static void
move_triggers(const Target *target, const Analysis *last)
{
	ListCell *cell;

	foreach(cell, target_lock_leaves(target->analysis, ShareRowExclusiveLock))
		catalog_drop(TriggerRelationId,
					 triggers_find(catalog_copy_triggers(lfirst_oid(cell)), TRIGGER_CAPTURES_ROWS,
								   target->relid)
						 ->tgoid,
					 DROP_CASCADE);
	watch_sources(last, target->relid);
}

static void
replace_parts(const Target *target)
{
	RangeVar *name = makeRangeVar(get_namespace_name(target->schema), target->name, -1);
	bool deferred = OidIsValid(target->links.log);
	const Analysis *last;
	const Pipeline *pipeline;

	drop_link(target, LINK_STORE);
	catalog_execute("DROP FOREIGN TABLE %s", catalog_relation_sql(target->links.store));
	if (deferred)
	{
		drop_link(target, LINK_LOG);
		catalog_execute("DROP TABLE %s", catalog_relation_sql(target->links.log));
	}
	last = create_hidden_steps(chain_split(analyze_view(target->links.view)), name, deferred);
	pipeline = pipeline_build(last);
	renew_index(target, last, pipeline);
	catalog_execute("ALTER TABLE %s ADD %s", catalog_relation_sql(target->relid),
					create_parts(last, pipeline, name, deferred ? name : NULL, ", ADD "));
	if (last->step > 0)
		move_triggers(target, last);
}

/*
 * Gives an outdated target empty parts in place of its old ones, and returns its new definition.
 * The caller goes on to rebuild it.
 */
Target *
layout_renew(Target *target)
{
	RunAs saved;

	target_lock_leaves(target->analysis, ShareRowExclusiveLock);
	LockRelationOid(target->relid, AccessExclusiveLock);
	target = target_open(target->relid);
	if (!target_is_outdated(target))
		return target;
	target_become_owner(target, &saved);
	replace_parts(target);
	run_as_end(&saved);
	return target_open(target->relid);
}
