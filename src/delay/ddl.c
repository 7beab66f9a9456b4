/*
 * ddl.c
 *		Creating a queue, and following DDL on it.
 *
 * A queue is created by SQL that runs with the current user's rights.  Its one part is its clock.
 */
#include "postgres.h"

#include "catalog/namespace.h"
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
#include "objects/link.h"
#include "objects/parts.h"
#include "objects/restore.h"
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
	catalog_execute("ALTER TABLE %s ADD %s", table, link_sql(name, target));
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

static bool
is_queue(Relation rel)
{
	return delay_find_trigger(RelationGetRelid(rel)) != NULL;
}

static bool
is_clock(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE &&
		   get_attnum(relid, RELEASED_THROUGH) != InvalidAttrNumber;
}

/* A dump may create a queue that has never had its indexes. */
static void
index_restored_queue(Oid relid)
{
	const Node *command = ddl_current_command();

	if (IsA(command, CreateTrigStmt) &&
		strcmp(((const CreateTrigStmt *) command)->trigname, DELAY_TRIGGER) == 0 &&
		dump_sent(CMDTAG_CREATE_TRIGGER) && extension_is_current() &&
		has_privs_of_role(GetUserId(), catalog_relation_owner(relid)))
		index_queue(relid);
}

static void
after_ddl(Oid relid, const DdlBefore *was, void *memo)
{
	if (ddl_fields_changed(relid, was))
		index_follow_type(get_rel_type_id(relid));
	if (delay_find_trigger(relid) != NULL)
	{
		index_restored_queue(relid);
		release_note_definition(relid);
	}
}

PG_FUNCTION_INFO_V1(delay_is_restoring);
Datum
delay_is_restoring(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(restore_holds_back(PG_GETARG_OID(0), RESTORE_PAUSE));
}

void
delay_init(void)
{
	static const ObjectKind kind = {is_queue,
									{DELAY_CLOCK_LINK},
									.accepts = is_clock,
									.shares_parts = true,
									.dump_drop = CMDTAG_DROP_TABLE};
	static const DdlWatcher watcher = {.after = after_ddl};

	if (!process_shared_preload_libraries_in_progress)
		return;
	parts_register(&kind);
	ddl_watch(&watcher);
	live_guard_function(delay_event);
	release_init();
}
