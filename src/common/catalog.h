/*
 * catalog.h
 *		Small catalog look-ups, and running generated SQL.
 */
#ifndef STREAM_STATE_CATALOG_H
#define STREAM_STATE_CATALOG_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

/* A column that a user described in text. */
typedef struct ColumnSpec
{
	const char *name;
	Oid type;
	int32 typmod;
	Oid collation;
} ColumnSpec;

extern bool catalog_exists(Oid relid);
extern Oid catalog_relation_owner(Oid relid);
extern void catalog_require_owner(Oid relid);
extern void catalog_revoke_default_grants(Oid relid);
extern TriggerDesc *catalog_copy_triggers(Oid relid);
extern const Trigger *catalog_find_trigger(const TriggerDesc *triggers, const char *name);
extern char *catalog_relation_sql(Oid relid);
extern char *catalog_type_sql(Oid type, int32 typmod, Oid collation);
extern char *catalog_columns_sql(List *columns);
extern RangeVar *catalog_parse_name(const char *name);
extern List *catalog_parse_columns(const char *columns, const char *argument);
extern ColumnSpec *catalog_parse_type(const char *type, const char *argument);

extern List *catalog_search(Oid classid, Oid index, AttrNumber key, RegProcedure equal, Datum value,
							AttrNumber result);
extern Oid catalog_read_oid(Oid classid, Oid index, Oid objectid, AttrNumber column);
extern Oid catalog_relation_of(Oid classid, Oid objectid);
extern List *catalog_dependents(Oid classid, Oid objectid);
extern List *catalog_references(Oid classid, Oid objectid);

extern void catalog_drop(Oid classid, Oid objectid, DropBehavior behavior);
extern void catalog_execute(const char *format, ...) pg_attribute_printf(1, 2);

#endif /* STREAM_STATE_CATALOG_H */
