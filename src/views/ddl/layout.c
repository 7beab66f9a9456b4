/*
 * layout.c
 *		Creating a target and its parts.
 *
 * The parts are a store for the latest state of each key, a table of checkpoints and, if the target
 * is deferred, a log of changes.  They are in its schema, named after it, and private to its owner.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "objects/link.h"
#include "store/store.h"
#include "views/ddl/layout.h"
#include "views/plan/indexes.h"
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

/* Returns the constraints that link to the new parts. */
static char *
create_parts(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *target,
			 bool deferred, const char *separator)
{
	StringInfoData links;

	initStringInfo(&links);
	add_part(&links, separator, LINK_STORE, create_store(pipeline, target));
	add_part(&links, separator, LINK_CHECKPOINTS, create_checkpoints(analysis, pipeline, target));
	if (deferred)
		add_part(&links, separator, LINK_LOG, create_log(analysis, pipeline, target));
	return links.data;
}

/* Creates an empty target, with no index. */
Oid
layout_create(const Analysis *analysis, const Pipeline *pipeline, const RangeVar *name,
			  bool deferred)
{
	const char *parts = create_parts(analysis, pipeline, name, deferred, ", ");
	Oid target = create_table(name, analyze_output_columns(analysis),
							  psprintf(", %s, %s", link_sql(LINK_VIEW, analysis->view), parts));

	triggers_guard(target, settings_record());
	return target;
}

static int
indexed_position_length(const Analysis *analysis, const Pipeline *pipeline)
{
	return pipeline->position != NIL ? indexes_target_order_length(analysis) : 0;
}

void
layout_index_target(const Analysis *analysis, const Pipeline *pipeline, Oid target)
{
	create_index(
		analysis, target,
		list_truncate(list_concat_copy(analysis->output_key, analysis->output_position),
					  list_length(analysis->key) + indexed_position_length(analysis, pipeline)));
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

static void
renew_index(const Target *target)
{
	Oid old = find_key_index(target);

	if (indexed_position_length(target->analysis, target->pipeline) == 0 ||
		indexes_target_has_order(target->analysis, target->relid))
		return;
	layout_index_target(target->analysis, target->pipeline, target->relid);
	if (OidIsValid(old))
		catalog_execute("DROP INDEX %s", catalog_relation_sql(old));
}

static void
drop_link(const Target *target, const char *link)
{
	catalog_drop(ConstraintRelationId, get_relation_constraint_oid(target->relid, link, false),
				 DROP_RESTRICT);
}

static void
replace_parts(const Target *target)
{
	RangeVar *name = makeRangeVar(get_namespace_name(target->schema), target->name, -1);
	bool deferred = OidIsValid(target->links.log);

	drop_link(target, LINK_STORE);
	catalog_execute("DROP FOREIGN TABLE %s", catalog_relation_sql(target->links.store));
	if (deferred)
	{
		drop_link(target, LINK_LOG);
		catalog_execute("DROP TABLE %s", catalog_relation_sql(target->links.log));
	}
	catalog_execute("ALTER TABLE %s ADD %s", catalog_relation_sql(target->relid),
					create_parts(target->analysis, target->pipeline, name, deferred, ", ADD "));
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
	renew_index(target);
	replace_parts(target);
	run_as_end(&saved);
	return target_open(target->relid);
}
