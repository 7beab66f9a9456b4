/*
 * inlining.c
 *		Keeping the planner from inlining SQL functions where that would change the events.
 *
 * Inlining puts a function's arguments into its body.  An argument is then evaluated where and if
 * the body uses it, and not once before the body runs.  A current() in an argument would also be
 * taken for that of a live call in the body.  So these functions are called, as PL/pgSQL ones are:
 *
 * - one whose body makes a live call;
 * - one that returns a single value and has current() or state_age() in its body;
 * - one that is given a live call as an argument in the statement that is being planned.
 *
 * The planner does not inline a function for which needs_fmgr_hook returns true.  The hook is also
 * asked whenever a function is looked up to be called, so it cannot parse a body, which could fail
 * or take locks.  It searches the body instead.  A false match only costs the inlining.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "forms/live/check.h"
#include "forms/live/inlining.h"
#include "forms/live/live.h"
#include "forms/scope.h"

static List *forbidden;

/* Sets the OIDs of the functions that are given live calls, and returns the previous list. */
List *
inlining_forbid(List *functions)
{
	List *previous = forbidden;

	forbidden = functions;
	return previous;
}

static bool
is_word_character(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* Does SQL text have this name, in any letter case, before a parenthesis or a comment? */
static bool
text_calls(const char *body, const char *name)
{
	size_t length = strlen(name);

	for (const char *start = body; *start != '\0'; start++)
	{
		const char *next;

		if ((char) pg_ascii_tolower(*start) != name[0] ||
			pg_strncasecmp(start, name, length) != 0 ||
			(start > body && is_word_character(start[-1])))
			continue;
		for (next = start + length; *next == '"' || scanner_isspace(*next);)
			next++;
		if (*next == '(' || strncmp(next, "/*", 2) == 0 || strncmp(next, "--", 2) == 0)
			return true;
	}
	return false;
}

static bool
text_needs_call(const char *body, bool returns_set)
{
	return text_calls(body, "keyed") ||
		   (returns_set ? text_calls(body, "delay") :
						  text_calls(body, "current") || text_calls(body, "state_age"));
}

/* The same for a body that was parsed when it was created.  "tree" is as the catalog holds it. */
static bool
tree_needs_call(const char *tree, bool returns_set)
{
	static const char field[] = ":funcid ";

	while ((tree = strstr(tree, field)) != NULL)
	{
		PGFunction address;

		tree += strlen(field);
		address = site_function_address(atooid(tree));
		if (address == live_keyed || live_makes_event(address) ||
			(!returns_set && (address == scope_current || address == scope_state_age)))
			return true;
	}
	return false;
}

static bool
body_needs_call(HeapTuple function)
{
	bool returns_set = ((Form_pg_proc) GETSTRUCT(function))->proretset;
	bool is_text;
	bool isnull;
	Datum stored = SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosqlbody, &is_text);
	char *body = TextDatumGetCString(
		is_text ? SysCacheGetAttr(PROCOID, function, Anum_pg_proc_prosrc, &isnull) : stored);
	bool needs_call =
		is_text ? text_needs_call(body, returns_set) : tree_needs_call(body, returns_set);

	pfree(body);
	return needs_call;
}

/* Is this a SQL function that must be called, and not inlined? */
bool
inlining_is_forbidden(Oid function)
{
	HeapTuple tuple;
	bool result;

	if (function < FirstNormalObjectId)
		return false;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	result =
		((Form_pg_proc) GETSTRUCT(tuple))->prolang == SQLlanguageId &&
		(list_member_oid(forbidden, function) || (site_has_helpers() && body_needs_call(tuple)));
	ReleaseSysCache(tuple);
	return result;
}
