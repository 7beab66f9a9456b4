/*
 * options.c
 *		A store's settings, which are its foreign table's options.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "common/catalog.h"
#include "common/clock.h"
#include "store/options.h"

/* A delivery is final, and people wait for it.  An expiry that is not delivered only saves disk. */
#define DEFAULT_GRACE (7 * USECS_PER_DAY)
#define DEFAULT_GRACE_IF_DELIVERED (5 * USECS_PER_MINUTE)

/* In the order of Store.event_clock and of StoreLatePolicy. */
const char *const options_clocks[] = {"server", "event", NULL};
const char *const options_late_policies[] = {"apply", "skip", "error", NULL};

/* The position of a word among "choices", whatever its letter case and the spaces around it. */
int
options_choose(const char *name, const char *given, const char *const *choices)
{
	char *word = TextDatumGetCString(
		DirectFunctionCall2(btrim, CStringGetTextDatum(given), CStringGetTextDatum(" \t\r\n")));
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; choices[i] != NULL; i++)
	{
		if (pg_strcasecmp(word, choices[i]) == 0)
			return i;
		appendStringInfo(&list, "%s'%s'", i == 0 ? "" : ", ", choices[i]);
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for %s: \"%s\"", name, given),
					errhint("Use one of %s.", list.data)));
	pg_unreachable();
}

/* In ISO 8601 form, which reads the same under every IntervalStyle. */
char *
options_interval_text(const Interval *interval)
{
	int level = NewGUCNestLevel();
	char *result;

	set_config_option("intervalstyle", "iso_8601", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
					  true, 0, false);
	result = DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(interval)));
	AtEOXact_GUC(true, level);
	return result;
}

static const Interval *
read_interval(DefElem *option)
{
	return DatumGetIntervalP(DirectFunctionCall3(interval_in, CStringGetDatum(defGetString(option)),
												 ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

static int64
read_span(DefElem *option)
{
	return clock_positive_span(read_interval(option), option->defname);
}

static int64
read_grace(DefElem *option)
{
	int64 grace = clock_span(read_interval(option));

	if (grace < 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("grace must not be negative"),
				 errhint("Pass '0' for none, or NULL for the default.")));
	return grace;
}

/* Fills in a store's settings from a list of DefElems and its expired_to.  Refuses any that is
 * wrong. */
void
options_read(Store *store, List *options)
{
	ListCell *cell;

	store->kind = "value";
	store->event_clock = false;
	store->ttl = SPAN_FOREVER;
	store->max_ahead = SPAN_FOREVER;
	store->grace = OidIsValid(store->expired_to) ? DEFAULT_GRACE_IF_DELIVERED : DEFAULT_GRACE;
	store->late = STORE_LATE_APPLY;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		const char *name = option->defname;

		if (strcmp(name, "kind") == 0)
			store->kind = pstrdup(defGetString(option));
		else if (strcmp(name, "clock") == 0)
			store->event_clock = options_choose(name, defGetString(option), options_clocks) != 0;
		else if (strcmp(name, "ttl") == 0)
			store->ttl = read_span(option);
		else if (strcmp(name, "max_ahead") == 0)
			store->max_ahead = read_span(option);
		else if (strcmp(name, "grace") == 0)
			store->grace = read_grace(option);
		else if (strcmp(name, "late") == 0)
			store->late = options_choose(name, defGetString(option), options_late_policies);
		else
			ereport(ERROR, (errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
							errmsg("a store has no option \"%s\"", name),
							errhint("Change a store's settings with stream_state.alter_store.")));
	}
}

/* The text of an option, or NULL. */
static char *
option_text(Oid relid, const char *name)
{
	ListCell *cell;

	foreach(cell, GetForeignTable(relid)->options)
	{
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return defGetString(lfirst(cell));
	}
	return NULL;
}

/* Sets an option or, if "value" is NULL, clears it. */
void
options_set(Oid relid, const char *name, const char *value)
{
	bool present = option_text(relid, name) != NULL;

	if (value != NULL)
		catalog_execute("ALTER FOREIGN TABLE %s OPTIONS (%s %s %s)", catalog_relation_sql(relid),
						present ? "SET" : "ADD", name, quote_literal_cstr(value));
	else if (present)
		catalog_execute("ALTER FOREIGN TABLE %s OPTIONS (DROP %s)", catalog_relation_sql(relid),
						name);
}

/*
 * Does for a store from an older version's dump what the upgrade script does for one in place.  A
 * store that refuses events beyond max_ahead keeps its day, and so does the clock of a delay queue.
 */
void
options_migrate(const Store *store)
{
	const char *max_ahead = option_text(store->relid, "max_ahead");
	bool keeps_day = store->late != STORE_LATE_APPLY || strcmp(store->kind, "delay") == 0;

	if (max_ahead != NULL && strcmp(max_ahead, OPTIONS_FORMER_MAX_AHEAD) == 0)
		options_set(store->relid, "max_ahead", keeps_day ? OPTIONS_CHOSEN_DAY : "PT15M");
}

PG_FUNCTION_INFO_V1(store_validate_options);

/* The foreign-data wrapper's validator. */
Datum
store_validate_options(PG_FUNCTION_ARGS)
{
	Store store = {0};

	options_read(&store, untransformRelOptions(PG_GETARG_DATUM(0)));
	PG_RETURN_VOID();
}
