/*
 * target.c
 *		Loading and caching the definition of a target.
 *
 * Nothing is stored but the target's links and its guard trigger, whose arguments are the settings
 * that upkeep runs with.  The rest is worked out from the view again in each backend.  Whoever owns
 * a table can forge those, so loading trusts nothing: it runs as that owner, and checks that the
 * target and its parts are the owner's and have the columns that the view calls for.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/catalog.h"
#include "common/columns.h"
#include "objects/link.h"
#include "store/store.h"
#include "views/plan/analyze.h"
#include "views/plan/chain.h"
#include "views/plan/indexes.h"
#include "views/plan/keys.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/plan/rights.h"
#include "views/upkeep/target.h"
#include "views/upkeep/triggers.h"

#define INSERT_ROWS "INSERT INTO %s SELECT * FROM " QUERY_ROWS
#define DELETE_ROWS "DELETE FROM ONLY %s WHERE ctid OPERATOR(pg_catalog.=) ANY ($1)"

static void *load_target(CacheEntry *entry);

static DefinitionCache targets = {"stream_state target", load_target, .counts_holds = true};

/* The catalogs that say what a role may do, beside those of the relations themselves. */
static const int role_catalogs[] = {AUTHOID, AUTHMEMROLEMEM, DATABASEOID};
static uint64 rights_changes; /* to those and to functions; 0 until they are watched */

/* Is this a target?  A table made with LIKE has the links too, but not the guard. */
bool
target_read_links(Relation rel, TargetLinks *links)
{
	links->view = link_target(rel, LINK_VIEW);
	links->store = link_target(rel, LINK_STORE);
	links->checkpoints = link_target(rel, LINK_CHECKPOINTS);
	links->log = link_target(rel, LINK_LOG);
	links->input = link_target(rel, LINK_INPUT);
	links->hidden = link_target(rel, LINK_HIDDEN);
	return rel->rd_rel->relkind == RELKIND_RELATION && OidIsValid(links->view) &&
		   OidIsValid(links->store) && triggers_find_guard(RelationGetRelid(rel)) != NULL;
}

/* Like target_read_links, for a relation that may be gone.  Takes AccessShareLock. */
bool
target_find_links(Oid relid, TargetLinks *links)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	bool found;

	if (rel == NULL)
		return false;
	found = target_read_links(rel, links);
	relation_close(rel, NoLock);
	return found;
}

/* The relations that a constraint of this name on "relid" refers to. */
static List *
linked_from(Oid relid, const char *link)
{
	Oid constraint = get_relation_constraint_oid(relid, link, true);
	List *linked = NIL;
	ListCell *cell;

	foreach(cell,
			OidIsValid(constraint) ? catalog_references(ConstraintRelationId, constraint) : NIL)
	{
		const ObjectAddress *object = lfirst(cell);

		if (object->classId == RelationRelationId && catalog_exists(object->objectId) &&
			catalog_relation_owner(object->objectId) == catalog_relation_owner(relid))
			linked = lappend_oid(linked, object->objectId);
	}
	return linked;
}

/*
 * Some relations and the hidden targets that lead up to them, each step before the next.  Only
 * links are looked at, and no lock is taken.
 */
List *
target_with_steps(List *relations)
{
	List *found = list_copy(relations);
	List *reversed = NIL;
	ListCell *cell;

	foreach(cell, found)
	{
		reversed = lcons_oid(lfirst_oid(cell), reversed);
		found = list_concat_unique_oid(found, linked_from(lfirst_oid(cell), LINK_INPUT));
	}
	return reversed;
}

static void
count_rights_change(Datum unused, int syscache, uint32 hash)
{
	rights_changes++;
}

static void
watch_rights(void)
{
	for (size_t i = 0; i < lengthof(role_catalogs); i++)
		CacheRegisterSyscacheCallback(role_catalogs[i], count_rights_change, (Datum) 0);
	CacheRegisterSyscacheCallback(PROCOID, count_rights_change, (Datum) 0);
	rights_changes = 1;
}

/*
 * Refuses upkeep if the owner lacks a right, or the server a setting, that the view needs.  Loading
 * checks neither, because a restore loads the target too, and grants the rights last.
 */
void
target_require_rights(Target *target)
{
	uint64 changes;

	if (rights_changes == 0)
		watch_rights();
	changes = rights_changes;
	if (target->rights_checked != changes)
		rights_require(target->analysis, target->owner);
	target->rights_checked = changes;
	settings_require(&target->settings, target->name);
}

/* Takes on the rights and settings of upkeep, until run_as_end. */
void
target_become_owner(const Target *target, RunAs *saved)
{
	run_as_begin(saved, target->owner, target->schema);
	settings_apply(&target->settings);
}

/*
 * Refuses to leave "table", which is the target or a source, with no index on the key but
 * "ignored". Comparing expressions runs users' functions, so this is done as the owner.
 */
void
target_require_indexes(const Target *target, Oid table, Oid ignored)
{
	RunAs saved;

	target_become_owner(target, &saved);
	if (table == target->relid)
		indexes_require_on_target(target->analysis, table, ignored);
	else
		indexes_require_on_sources(target->analysis, ignored);
	run_as_end(&saved);
}

/* A log holds input rows of the first stage, and the time of the last refresh. */
List *
target_log_columns(const Pipeline *pipeline)
{
	const Stage *stage = linitial(pipeline->stages);
	List *columns = NIL;

	for (int i = 0; i < stage->input_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(stage->input_desc, i);

		columns = columns_add(columns, i < stage->nkeys ? "key" : "column", column->atttypid,
							  column->attcollation);
	}
	columns = columns_add(columns, "column", TIMESTAMPTZOID, InvalidOid);
	((ColumnSpec *) list_nth(columns, STAGE_CHANGE(stage)))->name = "change";
	((ColumnSpec *) llast(columns))->name = "refreshed_at";
	return columns;
}

static void
require(bool condition, const Target *target, Oid relid, const char *requirement)
{
	if (!condition)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" cannot be kept up to date", target->name),
						errdetail("\"%s\" must %s.", get_rel_name(relid), requirement),
						errhint("To end its upkeep, drop the table.")));
}

static bool
has_columns(TupleDesc desc, List *columns)
{
	if (desc->natts != list_length(columns))
		return false;
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute actual = TupleDescAttr(desc, i);
		const ColumnSpec *wanted = list_nth(columns, i);

		if (actual->attisdropped || actual->attgenerated || actual->atttypid != wanted->type ||
			actual->atttypmod != wanted->typmod || actual->attcollation != wanted->collation)
			return false;
	}
	return true;
}

static bool
has_before_row_trigger(Relation rel)
{
	return rel->trigdesc != NULL &&
		   (rel->trigdesc->trig_insert_before_row || rel->trigdesc->trig_delete_before_row);
}

/* Checks the target or one of its tables, and returns its columns. */
static TupleDesc
check_table(const Target *target, Oid relid, List *columns)
{
	Relation rel = table_open(relid, AccessShareLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(rel));

	require(rel->rd_rel->relkind == RELKIND_RELATION && RelationIsPermanent(rel), target, relid,
			"be a logged table");
	require(rel->rd_rel->relowner == target->owner, target, relid, "have the target's owner");
	require(has_columns(RelationGetDescr(rel), columns), target, relid,
			"keep the columns that it was created with");
	require(!has_superclass(relid) && find_inheritance_children(relid, NoLock) == NIL, target,
			relid, "not be a partition or take part in inheritance");
	require(!has_before_row_trigger(rel), target, relid,
			"have no BEFORE ROW trigger, which could change or skip rows; use AFTER");
	table_close(rel, NoLock);
	return desc;
}

static void
check_store(const Target *target)
{
	const Store *store = store_describe(target->links.store);

	require(store->owner == target->owner, target, store->relid, "have the target's owner");
	require(strcmp(store->kind, VIEW_STORE_KIND) == 0 && store->ttl == PG_INT64_MAX &&
				has_columns(store->key_desc, target->pipeline->key_columns) &&
				(target_is_outdated(target) ||
				 has_columns(store->state_desc, target->pipeline->state_columns)),
			target, store->relid, "keep the columns and options that it was created with");
}

static Query *
parse_select(const char *columns, Oid relid)
{
	return query_parse(psprintf("SELECT %s FROM ONLY %s", columns, catalog_relation_sql(relid)),
					   NULL);
}

/* The columns of its input are numbered, because the target's may have any names. */
static void
cache_update(Target *target)
{
	AttrNumber natts = (AttrNumber) target->desc->natts;
	StringInfoData sql;

	target->update_desc = CreateTemplateTupleDesc(natts + 1);
	initStringInfo(&sql);
	appendStringInfoString(&sql, "UPDATE ONLY %s AS t SET ");
	for (int n = 1; n <= natts; n++)
	{
		const char *name = quote_identifier(NameStr(TupleDescAttr(target->desc, n - 1)->attname));

		TupleDescCopyEntry(target->update_desc, n, target->desc, n);
		namestrcpy(&TupleDescAttr(target->update_desc, n - 1)->attname, psprintf("c%d", n));
		for (const char *c = name; *c != '\0'; c++)
			appendStringInfo(&sql, *c == '%' ? "%%%c" : "%c", *c);
		appendStringInfo(&sql, " = r.c%d%s", n, n < natts ? ", " : "");
	}
	TupleDescInitEntry(target->update_desc, (AttrNumber) (natts + 1), "place", TIDOID, -1, 0);
	appendStringInfoString(&sql, " FROM " QUERY_ROWS
								 " r WHERE t.ctid OPERATOR(pg_catalog.=) r.place RETURNING t.ctid");
	target->update_rows = query_cache_write(&target->plans, sql.data, target->relid,
											target->update_desc, ACCESS_LOOKUP);
}

static void
cache_queries(Target *target)
{
	const Pipeline *pipeline = target->pipeline;
	PlanCache *plans = &target->plans;

	target->all_input =
		query_cache(plans, ((Stage *) linitial(pipeline->stages))->input, ACCESS_ANY);
	target->captured_input = query_cache(plans, pipeline->captured_input, ACCESS_ANY);
	for (int i = 0; i < list_length(pipeline->stages); i++)
		target->readers =
			lappend(target->readers, query_cache(plans, pipeline_reader(pipeline, i), ACCESS_ANY));

	target->all_keys = query_cache(plans, parse_select("*", target->links.store), ACCESS_ANY);
	target->all_rows = query_cache(plans, parse_select("*, ctid", target->relid), ACCESS_ANY);
	target->insert_rows =
		query_cache_write(plans, INSERT_ROWS, target->relid, target->desc, ACCESS_ANY);
	target->delete_rows = query_cache_write(plans, DELETE_ROWS, target->relid, NULL, ACCESS_LOOKUP);
	cache_update(target);
}

static void
load_checkpoints(Target *target)
{
	PlanCache *plans = &target->plans;
	Oid table = target->links.checkpoints;

	target->checkpoint_desc = check_table(target, table, target->pipeline->checkpoint_columns);
	target->insert_checkpoints =
		query_cache_write(plans, INSERT_ROWS, table, target->checkpoint_desc, ACCESS_ANY);
	target->delete_checkpoints = query_cache_write(plans, DELETE_ROWS, table, NULL, ACCESS_LOOKUP);
	target->clear_checkpoints =
		query_cache_write(plans, "DELETE FROM ONLY %s", table, NULL, ACCESS_ANY);
}

static void
load_log(Target *target)
{
	PlanCache *plans = &target->plans;
	Oid table = target->links.log;

	target->log_desc = check_table(target, table, target_log_columns(target->pipeline));
	target->insert_log = query_cache_write(plans, INSERT_ROWS, table, target->log_desc, ACCESS_ANY);
	target->drain_log =
		query_cache_write(plans, "DELETE FROM ONLY %s RETURNING *", table, NULL, ACCESS_ANY);
}

static void
read_catalog(Target *target)
{
	Relation rel = relation_open(target->relid, NoLock);

	target->name = pstrdup(RelationGetRelationName(rel));
	if (!target_read_links(rel, &target->links))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not the target of an incremental view", target->name),
						errhint("stream_state.materialize creates one.")));
	target->schema = RelationGetNamespace(rel);
	target->owner = rel->rd_rel->relowner;
	relation_close(rel, NoLock);
}

static void
depend_on_types(CacheEntry *entry, List *types)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, types)
	{
		if (uses_is_built_in(lfirst_oid(cell)))
			continue;
		cache_depend_on_object(entry, TYPEOID, lfirst_oid(cell));
		cache_depend_on_relation(entry, get_typ_typrelid(lfirst_oid(cell)));
		any = true;
	}

	/* A user's type can gain or lose operator classes. */
	if (any)
		cache_depend_on_catalog(entry, AMOPOPID);
}

/* Lists what the definition was read from.  Each plan adds its own when it is made. */
static void
add_dependencies(CacheEntry *entry, const Target *target)
{
	List *relations;
	List *items;
	bool row_security;

	extract_query_dependencies((Node *) target->analysis->whole->query, &relations, &items,
							   &row_security);
	cache_depend_on_plan(entry, relations, items);
	cache_depend_on_relation(entry, target->links.store);
	cache_depend_on_relation(entry, target->links.checkpoints);
	cache_depend_on_relation(entry, target->links.log);
	cache_depend_on_relation(entry, target->links.input);
	cache_depend_on_object(entry, NAMESPACEOID, target->schema);
	cache_depend_on_object(entry, NAMESPACEOID, get_rel_namespace(target->links.view));
	depend_on_types(entry, target->analysis->uses->types);

	/* A source has policies, and only the rights of the view's owner keep them from applying. */
	for (size_t i = 0; row_security && i < lengthof(role_catalogs); i++)
		cache_depend_on_catalog(entry, role_catalogs[i]);
}

/* The step of the view that is the target's.  An outdated target has the whole view as one step. */
static Analysis *
find_step(const Target *target, Analysis *whole)
{
	int number = list_length(target_with_steps(list_make1_oid(target->relid))) - 1;
	List *steps;

	if (target_is_outdated(target))
	{
		keys_trace(whole);
		require(!analyze_is_rowwise(whole) &&
					list_length(whole->output_key) == list_length(whole->key),
				target, target->relid, "keep its constraints");
		return whole;
	}
	steps = chain_split(whole);
	require(number < list_length(steps) && (number > 0) == OidIsValid(target->links.input) &&
				((Analysis *) list_nth(steps, number))->is_hidden ==
					OidIsValid(target->links.hidden),
			target, whole->view, "keep the steps that it was materialized with");
	if (number == 0)
		return linitial(steps);
	check_table(target, target->links.input, analyze_output_columns(list_nth(steps, number - 1)));
	return chain_bind(list_nth(steps, number), target->links.input);
}

static void *
load_target(CacheEntry *entry)
{
	Target *target = palloc0(sizeof(Target));
	RunAs saved;

	target->relid = entry->relid;
	target->plans.entry = entry;
	read_catalog(target);
	target_become_owner(target, &saved);
	target->analysis = analyze_view(target->links.view);
	target->settings = settings_choose(triggers_find_guard(target->relid), target->analysis->uses);
	settings_apply(&target->settings);
	target->analysis = find_step(target, target->analysis);
	target->pipeline = pipeline_build(target->analysis);
	target->desc = check_table(target, target->relid, analyze_output_columns(target->analysis));
	check_store(target);
	if (!target_is_outdated(target))
		load_checkpoints(target);
	if (!target_is_outdated(target) && OidIsValid(target->links.log))
		load_log(target);

	add_dependencies(entry, target);
	target->plans.guard_function = triggers_function(TRIGGER_GUARDS);
	cache_queries(target);
	run_as_end(&saved);
	return target;
}

/* The current definition, with the target and its sources under AccessShareLock. */
Target *
target_open(Oid relid)
{
	CacheEntry *entry;
	ListCell *cell;

	LockRelationOid(relid, AccessShareLock);
	entry = cache_find(&targets, relid);
	foreach(cell, entry != NULL ? ((Target *) entry->definition)->analysis->sources : NIL)
		LockRelationOid(((Source *) lfirst(cell))->relid, AccessShareLock);

	/* Taking those locks may have brought news of a change. */
	if (entry == NULL || entry->changes > 0)
		entry = cache_load(&targets, relid);
	cache_hold(&targets, entry);
	return entry->definition;
}

/*
 * Has every backend load the target again.  The planner replaces an immutable call whose arguments
 * are constant with its result, and does not say that the plan depends on that function.
 */
void
target_invalidate(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	CacheInvalidateRelcacheByRelid(relid);
	CommandCounterIncrement();
}

/* Call when a statement starts, and pass the result to target_release when it ends. */
uint64
target_position(void)
{
	return cache_position(&targets);
}

/* Lets the definitions that a statement opened be freed, once they are outdated. */
void
target_release(uint64 since)
{
	cache_release(&targets, since);
}

static List *
numbers_from(int first, int count)
{
	List *numbers = NIL;

	for (int i = 0; i < count; i++)
		numbers = lappend_int(numbers, first + i);
	return numbers;
}

static void
prepare_checkpoint_lookups(Target *target, Lookups *lookups)
{
	Query *query = parse_select("*, ctid", target->links.checkpoints);
	List *columns = numbers_from(1, target->checkpoint_desc->natts - 1);
	List *backwards = NIL;
	ListCell *cell;

	foreach(cell, target->pipeline->position)
		backwards = lappend(backwards, order_reverse(lfirst(cell)));
	lookups->later_checkpoints =
		scan_prepare(&target->plans, query, columns, target->pipeline->position, true);
	lookups->earlier_checkpoints = scan_prepare(&target->plans, query, columns, backwards, true);
}

/* The hash of a row serves as its key. */
static Lookups *
prepare_rowwise_lookups(Target *target)
{
	Query *query =
		parse_select(psprintf("*, ctid, %s", indexes_row_hash_sql(target->relid)), target->relid);
	Lookups *lookups = palloc0(sizeof(Lookups));

	lookups->target_rows =
		scan_prepare(&target->plans, query, list_make1_int(target->desc->natts + 2), NIL, false);
	return lookups;
}

static Lookups *
prepare_lookups(Target *target)
{
	const Analysis *analysis = target->analysis;
	const Stage *stage = linitial(target->pipeline->stages);
	List *position = target->pipeline->position;
	bool in_sources = stage->order != NIL && indexes_sources_have_order(analysis);
	bool in_target = position != NIL && indexes_target_has_order(analysis, target->relid);
	Lookups *lookups = palloc0(sizeof(Lookups));

	lookups->source_has_order = in_sources;
	lookups->target_has_order = in_target;
	lookups->source_rows =
		scan_prepare(&target->plans, stage->input,
					 list_concat(numbers_from(1, stage->nkeys),
								 numbers_from(STAGE_ORDER(stage) + 1, list_length(stage->order))),
					 stage->order, in_sources);
	lookups->target_rows = scan_prepare(
		&target->plans, target->all_rows->query,
		list_concat_copy(analysis->output_key, position != NIL ? analysis->output_position : NIL),
		position, in_target);
	if (target_keeps_state(target))
		prepare_checkpoint_lookups(target, lookups);
	return lookups;
}

/* These look at indexes, so they are left until upkeep needs them.  Call it as the owner. */
const Lookups *
target_lookups(Target *target)
{
	if (target->lookups == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(target->plans.entry->context);

		target->lookups = analyze_is_rowwise(target->analysis) ? prepare_rowwise_lookups(target) :
																 prepare_lookups(target);
		MemoryContextSwitchTo(previous);
	}
	return target->lookups;
}

/* Locks the sources and all their partitions, and returns the OIDs of those that hold rows. */
List *
target_lock_leaves(const Analysis *analysis, LOCKMODE mode)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, analysis->sources)
		leaves =
			list_concat_unique_oid(leaves, triggers_leaves(((Source *) lfirst(cell))->relid, mode));
	return leaves;
}

/* Has every leaf its triggers?  A restore creates them one by one, and may leave some out. */
bool
target_is_fed(const Target *target)
{
	ListCell *cell;

	foreach(cell, target_lock_leaves(target->analysis, AccessShareLock))
	{
		if (!triggers_leaf_is_watched(lfirst_oid(cell), target->relid))
			return false;
	}
	return true;
}
