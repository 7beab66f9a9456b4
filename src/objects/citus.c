/*
 * citus.c
 *		Refusing what would silently go wrong under Citus.
 *
 * State belongs to one server, and Citus knows nothing of it.  Distributing a changelog, a delay
 * queue or an incremental view's table would put rows where we do not look for them.  A store on a
 * worker would stay behind when a shard moves, and that shard's keys would start again.
 *
 * Each of those tables has a trigger of ours, and Citus puts one of its own on each table that it
 * takes over.  So whichever comes second is seen by watching triggers being created.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "objects/citus.h"

#define ALLOW_SETTING "stream_state.allow_on_citus_worker"
#define COORDINATOR_GROUP 0

static bool allow_on_worker;

static bool
citus_is_loaded(void)
{
	return GetConfigOption("citus.version", true, false) != NULL;
}

static bool
is_ours(Oid function)
{
	return get_func_namespace(function) == get_namespace_oid("stream_state", true);
}

static bool
has_our_trigger(Oid relid)
{
	ListCell *cell;

	foreach(cell,
			catalog_search(TriggerRelationId, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
						   F_OIDEQ, ObjectIdGetDatum(relid), Anum_pg_trigger_tgfoid))
	{
		if (is_ours(lfirst_oid(cell)))
			return true;
	}
	return false;
}

/* The first column of "tables" is the table's OID, and that of "own_group" is the node's group. */
static void
check_trigger(Oid trigger)
{
	Oid tables = get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
	Oid own_group = get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE);
	Oid relid = catalog_relation_of(TriggerRelationId, trigger);
	Oid function =
		catalog_read_oid(TriggerRelationId, TriggerOidIndexId, trigger, Anum_pg_trigger_tgfoid);

	if (!OidIsValid(tables) || !OidIsValid(own_group))
		return;

	if (has_our_trigger(relid) && OidIsValid(catalog_read_oid(tables, InvalidOid, relid, 1)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("table \"%s\" cannot be managed by both Citus and stream_state",
							   get_rel_name(relid)),
						errdetail("Changelogs, delay queues and the tables of incremental views "
								  "must stay on one server."),
						errhint("Keep it a local table, or use window forms, which Citus runs on "
								"the shards.")));

	if (!allow_on_worker && is_ours(function) &&
		catalog_search(own_group, InvalidOid, 1, F_INT4EQ, Int32GetDatum(COORDINATOR_GROUP), 1) ==
			NIL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot keep state on a Citus worker"),
						errdetail("It would stay behind when a shard moves."),
						errhint("Keep it on the coordinator or, if shards never move, set "
								"\"" ALLOW_SETTING "\".")));
}

/* The extension's own table has triggers too, and holds no state. */
void
citus_note_access(ObjectAccessType access, Oid classid, Oid objectid)
{
	if (access == OAT_POST_CREATE && classid == TriggerRelationId && !IsBinaryUpgrade &&
		!creating_extension && citus_is_loaded())
		check_trigger(objectid);
}

/*
 * Keeps DDL on this server until AtEOXact_GUC is called with the result.  Citus would copy a
 * changelog's domains to its workers, miss their being dropped, and then fail to add nodes.
 */
int
citus_keep_ddl_local(void)
{
	int level = NewGUCNestLevel();

	if (citus_is_loaded())
		set_config_option("citus.enable_ddl_propagation", "off", PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

void
citus_guard_init(void)
{
	DefineCustomBoolVariable(ALLOW_SETTING, "Allows stores to be created on a Citus worker.",
							 "Their state does not follow a shard that moves.", &allow_on_worker,
							 false, PGC_SUSET, 0, NULL, NULL, NULL);
}
