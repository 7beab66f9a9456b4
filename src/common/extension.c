/*
 * extension.c
 *		Whether this database's SQL objects are those that the library was built for.
 *
 * A new library serves every database as soon as the server restarts, but each database keeps its
 * old SQL objects until ALTER EXTENSION ... UPDATE is run there.  Meanwhile a C function can be
 * called through an old declaration, with other arguments or result columns than it expects.  So a
 * function whose declaration has changed, and code that needs an object which an upgrade script
 * makes, calls extension_require_current() first.
 *
 * The Makefile defines EXTENSION_VERSION from the control file.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "common/extension.h"

/* Only the good answer is remembered, so an update by another session takes effect at once. */
static bool known_current = false;

static void
forget_answer(Datum arg, int cache, uint32 hash)
{
	known_current = false;
}

/*
 * A change to pg_extension sends no invalidation.  But the objects can become outdated again only
 * if an update is rolled back or the extension is replaced, and both change functions.
 */
static void
remember_current(void)
{
	static bool registered = false;

	if (!registered)
		CacheRegisterSyscacheCallback(PROCOID, forget_answer, (Datum) 0);
	registered = true;
	known_current = true;
}

/* The extension's version in this database, or NULL if it is not installed. */
static char *
installed_version(void)
{
	Relation extensions = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
				CStringGetDatum("stream_state"));
	scan = systable_beginscan(extensions, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		version = TextDatumGetCString(heap_getattr(tuple, Anum_pg_extension_extversion,
												   RelationGetDescr(extensions), &isnull));
	systable_endscan(scan);
	table_close(extensions, AccessShareLock);
	return version;
}

/*
 * The installed version if it is not the library's, and otherwise NULL.  The extension's own
 * scripts are trusted to make each object before they use it.
 */
static char *
outdated_version(void)
{
	char *version;

	if (known_current)
		return NULL;
	if (creating_extension && CurrentExtensionObject == get_extension_oid("stream_state", true))
		return NULL;
	version = installed_version();
	if (version == NULL || strcmp(version, EXTENSION_VERSION) != 0)
		return version;
	remember_current();
	return NULL;
}

/* False while this database waits for ALTER EXTENSION ... UPDATE.  Needs a transaction. */
bool
extension_is_current(void)
{
	return outdated_version() == NULL;
}

/* Raises an error unless extension_is_current(). */
void
extension_require_current(void)
{
	const char *version = outdated_version();

	if (version != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("extension \"stream_state\" is at version %s, but its library is at %s",
						version, EXTENSION_VERSION),
				 errhint("Run ALTER EXTENSION stream_state UPDATE in this database.")));
}
