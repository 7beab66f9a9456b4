/*
 * ddl.c
 *		Creating a queue, and making its clock follow it through DDL.
 *
 * Everything runs as SQL with the current user's rights.  That may be a superuser, and anybody can
 * link a table to somebody else's store, so a clock follows only a table of its own owner.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "common/extension.h"

#include "delay/ddl.h"
#include "delay/sql.h"
#include "delay/call.h"
#include "delay/index.h"
#include "delay/release.h"
#include "forms/live/check.h"
#include "objects/ddl.h"
#include "objects/dump.h"
#include "store/options.h"
#include "store/store.h"

#define RELEASED_THROUGH "released_through"

static void
require_permanent(char persistence)
{
	if (persistence == RELPERSISTENCE_TEMP)
		ereport(ERROR, (errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("a delay queue and its release_to cannot be temporary"),
						errhint("Create them in an ordinary schema.")));
}

static void
check_release_to(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE && kind != RELKIND_VIEW &&
		kind != RELKIND_FOREIGN_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("release_to must be a table or a view")));
	if (pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
	require_permanent(get_rel_persistence(relid));
}

static Oid
create_clock(const RangeVar *queue, Oid schema)
{
	ColumnSpec latest = {"value", TIMESTAMPTZOID, -1};
	ColumnSpec released_through = {RELEASED_THROUGH, TIMESTAMPTZOID, -1};
	char *name = ChooseRelationName(queue->relname, NULL, "clock", schema, false);
	StoreSpec spec = {.name = makeRangeVar(queue->schemaname, name, -1),
					  .kind = DELAY_CLOCK_KIND,
					  .state_columns = list_make2(&latest, &released_through),
					  .event_clock = true,
					  .durable = true};
	Oid clock = store_create(&spec);

	catalog_execute("SELECT stream_state.alter_store(%s, max_ahead => '1 day')",
					quote_literal_cstr(catalog_relation_sql(clock)));
	return clock;
}

static void
add_link(const char *table, const char *name, Oid target)
{
	catalog_execute("ALTER TABLE %s ADD %s", table, catalog_link_sql(name, target));
}

PG_FUNCTION_INFO_V1(delay_create);
Datum
delay_create(PG_FUNCTION_ARGS)
{
	Oid release_to = PG_ARGISNULL(4) ? InvalidOid : PG_GETARG_OID(4);
	RangeVar *name;
	const char *table;
	ColumnSpec *value;
	bool event_clock;
	Oid schema;
	Oid relid;

	store_require_preload();
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("name, value, delay and clock must not be NULL"),
						errhint("For example: create_delay('later', 'jsonb', '1 minute').")));
	name = catalog_parse_name(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	table = quote_qualified_identifier(name->schemaname, name->relname);
	value = catalog_parse_type(text_to_cstring(PG_GETARG_TEXT_PP(1)), "value");
	event_clock = options_choose("clock", text_to_cstring(PG_GETARG_TEXT_PP(3)), options_clocks);
	schema = RangeVarGetCreationNamespace(name);
	require_permanent(isAnyTempNamespace(schema) ? RELPERSISTENCE_TEMP : RELPERSISTENCE_PERMANENT);
	if (OidIsValid(release_to))
		check_release_to(release_to);

	catalog_execute(
		"CREATE TABLE %s (id bigint GENERATED ALWAYS AS IDENTITY, value %s, "
		"%s timestamp with time zone NOT NULL, delay interval DEFAULT %s, "
		"due_at timestamp with time zone, %s PRIMARY KEY (due_at, id))",
		table, catalog_type_sql(value->type, value->typmod, value->collation),
		delay_time_column(event_clock),
		quote_literal_cstr(options_interval_text(PG_GETARG_INTERVAL_P(2))),
		OidIsValid(release_to) ? "retry_at timestamp with time zone, error pg_catalog.text," : "");
	relid = get_relname_relid(name->relname, schema);
	if (OidIsValid(release_to))
		add_link(table, DELAY_RELEASE_LINK, release_to);
	if (event_clock || !OidIsValid(release_to))
		add_link(table, DELAY_CLOCK_LINK, create_clock(name, schema));
	delay_create_trigger(relid, false);
	if (extension_is_current())
		index_queue(relid);

	if (OidIsValid(release_to))
		delay_deliver(delay_queue_open(relid), NIL);
	PG_RETURN_OID(relid);
}

/* A relation as it was before a statement. */
typedef struct Before
{
	Oid clock;	/* if it links to one that has its owner */
	int fields; /* from count_field_changes */
} Before;

/* A number that grows whenever a relation gains or loses a column. */
static int
count_field_changes(Relation rel)
{
	int count = RelationGetNumberOfAttributes(rel);

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
		count += TupleDescAttr(RelationGetDescr(rel), i)->attisdropped;
	return count;
}

static void *
before_ddl(Oid relid)
{
	Relation rel =
		OidIsValid(get_rel_type_id(relid)) ? try_relation_open(relid, AccessShareLock) : NULL;
	Before *before;
	Oid clock;

	if (rel == NULL)
		return NULL;
	clock = rel->rd_rel->relkind == RELKIND_RELATION ? catalog_link_target(rel, DELAY_CLOCK_LINK) :
													   InvalidOid;
	if (get_rel_relkind(clock) != RELKIND_FOREIGN_TABLE ||
		get_attnum(clock, RELEASED_THROUGH) == InvalidAttrNumber ||
		catalog_relation_owner(clock) != rel->rd_rel->relowner)
		clock = InvalidOid;
	before = palloc(sizeof(Before));
	*before = (Before){clock, count_field_changes(rel)};
	relation_close(rel, AccessShareLock);
	return before;
}

static void
follow_queue(Relation queue, Oid clock)
{
	if (catalog_relation_owner(clock) != queue->rd_rel->relowner)
		catalog_execute("ALTER TABLE %s OWNER TO %s", catalog_relation_sql(clock),
						quote_identifier(GetUserNameFromId(queue->rd_rel->relowner, false)));
	if (get_rel_namespace(clock) != RelationGetNamespace(queue))
		catalog_execute("ALTER TABLE %s SET SCHEMA %s", catalog_relation_sql(clock),
						quote_identifier(get_namespace_name(RelationGetNamespace(queue))));
}

/* A dump may create a queue that has never had its indexes. */
static void
index_restored_queue(Oid relid)
{
	const Node *command = ddl_current_command();

	if (IsA(command, CreateTrigStmt) &&
		strcmp(((const CreateTrigStmt *) command)->trigname, DELAY_TRIGGER) == 0 &&
		dump_is_running_command(CMDTAG_CREATE_TRIGGER) && extension_is_current() &&
		has_privs_of_role(GetUserId(), catalog_relation_owner(relid)))
		index_queue(relid);
}

/*
 * A clock takes its queue's owner and schema, and goes with the last table that links to it,
 * unless a dump is about to drop it by name.
 */
static void
after_ddl(Oid relid, void *memo)
{
	const Before *before = memo;
	bool has_clock = before != NULL && get_rel_relkind(before->clock) == RELKIND_FOREIGN_TABLE;
	Relation rel =
		OidIsValid(get_rel_type_id(relid)) ? try_relation_open(relid, AccessShareLock) : NULL;
	bool is_queue;

	if (rel == NULL)
	{
		if (has_clock && catalog_link_sources(before->clock, DELAY_CLOCK_LINK) == NIL &&
			!dump_is_running_command(CMDTAG_DROP_TABLE))
			catalog_execute("DROP FOREIGN TABLE %s", catalog_relation_sql(before->clock));
		return;
	}

	if (before != NULL && before->fields != count_field_changes(rel))
		index_follow_type(rel->rd_rel->reltype);
	is_queue = delay_find_trigger(relid) != NULL;
	if (is_queue && has_clock)
		follow_queue(rel, before->clock);
	relation_close(rel, AccessShareLock);
	if (is_queue)
	{
		index_restored_queue(relid);
		release_note_definition(relid);
	}
}

void
delay_init(void)
{
	static const DdlWatcher watcher = {before_ddl, after_ddl};

	if (!process_shared_preload_libraries_in_progress)
		return;
	ddl_watch(&watcher);
	live_guard_function(delay_event);
	release_init();
}
