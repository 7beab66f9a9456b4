/*
 * settings.c
 *		The settings that upkeep runs with.
 *
 * Some settings change what a view returns.  Their values are recorded when a target is created, as
 * the arguments of its guard trigger, and upkeep pins them: it sets them for as long as it runs, so
 * that the writer's own make no difference.
 *
 * A dump can take a target to a server that lacks its locale or its time zone.  Such a value is
 * left out, and that is an error only for a view whose result depends on it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/value.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "views/plan/settings.h"

/* A setting, and what makes a view depend on it. */
typedef struct Rule
{
	const char *name;
	const char *fallback;	  /* the value, if the guard has no argument for it */
	bool always;			  /* pinned for any view, since the target's triggers see it too */
	bool xml;				  /* it builds or parses XML */
	Oid type;				  /* the view converts values of this type */
	const char *functions[2]; /* it calls a built-in function of such a name */
} Rule;

/*
 * In the order of the guard's arguments, so a new one goes last.  The last three change how the
 * body of a function is parsed.  No rule is needed for lc_numeric, lc_time or
 * default_text_search_config, because the functions that read those are refused.
 */
static const Rule rules[] = {
	{"TimeZone", "GMT", true, .type = TIMESTAMPTZOID},
	{"DateStyle", "ISO, MDY", true},
	{"IntervalStyle", "postgres", true},
	{"extra_float_digits", "1", true},
	{"bytea_output", "hex", true},
	{"lc_monetary", "C", true, .type = MONEYOID},
	{"xmlbinary", "base64", .xml = true},
	{"xmloption", "content", .xml = true},
	{"timezone_abbreviations", "Default", .functions = {"timezone", "date_trunc"}},
	{"quote_all_identifiers", "off", .functions = {"quote_ident", "format"}},
	{"array_nulls", "on"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
};

/* The arguments for a new target's guard trigger, less optional last ones that are the fallback. */
List *
settings_record(void)
{
	List *values = NIL;

	for (size_t i = 0; i < lengthof(rules); i++)
		values = lappend(values, makeString(pstrdup(GetConfigOption(rules[i].name, false, false))));
	for (size_t i = lengthof(rules) - 1;
		 !rules[i].always && strcmp(strVal(llast(values)), rules[i].fallback) == 0; i--)
		values = list_delete_last(values);
	return values;
}

static bool
calls_built_in(const Uses *uses, const char *name)
{
	ListCell *cell;

	foreach(cell, name != NULL ? uses->functions : NIL)
	{
		if (uses_is_built_in(lfirst_oid(cell)) &&
			strcmp(get_func_name(lfirst_oid(cell)), name) == 0)
			return true;
	}
	return false;
}

static bool
is_needed(const Rule *rule, const Uses *uses)
{
	return list_member_oid(uses->converted, rule->type) || (rule->xml && uses->has_xml) ||
		   calls_built_in(uses, rule->functions[0]) || calls_built_in(uses, rule->functions[1]);
}

static bool
is_in_force(const char *name, const char *value)
{
	return strcmp(GetConfigOption(name, false, false), value) == 0;
}

static bool
is_accepted(const Setting *setting)
{
	return is_in_force(setting->name, setting->value) ||
		   set_config_option(setting->name, setting->value, PGC_USERSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, false, DEBUG2, false) != 0;
}

/*
 * The settings for a target.  A user's function is labelled immutable and so needs none, but it
 * gets all that this server accepts, since its body could read any.
 */
Settings
settings_choose(const Trigger *guard, const Uses *uses)
{
	bool pin_all = uses_any_user_function(uses);
	Settings settings = {0};

	for (int i = 0; i < (int) lengthof(rules); i++)
	{
		bool needed = is_needed(&rules[i], uses);
		Setting *setting;

		if (!needed && !pin_all && !rules[i].always)
			continue;
		setting = palloc(sizeof(Setting));
		setting->name = rules[i].name;
		setting->value = i < guard->tgnargs ? pstrdup(guard->tgargs[i]) : rules[i].fallback;
		if (is_accepted(setting))
			settings.pinned = lappend(settings.pinned, setting);
		else if (needed)
			settings.missing = setting;
	}
	return settings;
}

/* Refuses upkeep that would have to go without a setting that the view needs. */
void
settings_require(const Settings *settings, const char *target)
{
	if (settings->missing != NULL)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" cannot be kept up to date", target),
						errdetail("Its view depends on %s, and this server does not know \"%s\".",
								  settings->missing->name, settings->missing->value),
						errhint("Install what is missing and reconnect, or drop the table and "
								"materialize the view again.")));
}

static void
pin(const char *name, const char *value)
{
	if (!is_in_force(name, value))
		set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/* Pins the settings until the caller ends its GUC nesting level. */
void
settings_apply(const Settings *settings)
{
	ListCell *cell;

	pin("row_security", "on");
	pin("constraint_exclusion", "off"); /* it would run functions in a source's checks */
	foreach(cell, settings->pinned)
		pin(((Setting *) lfirst(cell))->name, ((Setting *) lfirst(cell))->value);
}
