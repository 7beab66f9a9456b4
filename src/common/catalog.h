/*
 * catalog.h
 *		Small catalog look-ups, and running generated SQL.
 */
#ifndef STREAM_STATE_CATALOG_H
#define STREAM_STATE_CATALOG_H

#include "nodes/primnodes.h"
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

extern Oid catalog_relation_owner(Oid relid);
extern void catalog_require_owner(Oid relid);
extern void catalog_revoke_default_grants(Oid relid);
extern TriggerDesc *catalog_copy_triggers(Oid relid);
extern char *catalog_relation_sql(Oid relid);
extern char *catalog_type_sql(Oid type, int32 typmod, Oid collation);
extern RangeVar *catalog_parse_name(const char *name);
extern List *catalog_parse_columns(const char *columns, const char *argument);
extern ColumnSpec *catalog_parse_type(const char *type, const char *argument);

extern List *catalog_dependents(Oid classid, Oid objectid);
extern List *catalog_references(Oid classid, Oid objectid);
extern char *catalog_link_sql(const char *name, Oid target);
extern Oid catalog_link_target(Relation rel, const char *name);
extern List *catalog_link_sources(Oid target, const char *name);

extern void catalog_execute(const char *format, ...) pg_attribute_printf(1, 2);

#endif /* STREAM_STATE_CATALOG_H */
