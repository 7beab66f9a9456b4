/*
 * naming.c
 *		Sending a call to the store or queue that has its name when the call gets its lock.
 *
 * A statement that waits for a table looks the table's name up again afterwards, so it follows the
 * name to a table that has replaced the old one.  A regclass is looked up once and without a lock,
 * when the statement is parsed or the cast is run.  So the first argument of keyed() and of delay()
 * is replaced, according to how the name reaches the call:
 *
 *		a literal in the statement, or text that is cast	lock_by_name(name, schema)
 *		a constant that a view or the like has stored		nothing: it follows the object
 *		any other regclass value							lock_by_oid(value)
 *
 * The last has no name to look up again.  It fails if the relation loses its name during the wait.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "common/keywords.h"
#include "nodes/makefuncs.h"
#include "parser/scanner.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "common/hold.h"
#include "forms/live/naming.h"
#include "forms/site.h"

PG_FUNCTION_INFO_V1(naming_lock_by_name);
PG_FUNCTION_INFO_V1(naming_lock_by_oid);

/* The relation that a helper locked last.  It keeps its name for as long as the lock is held. */
typedef struct Locked
{
	Oid relid;
	SubTransactionId holder;
} Locked;

static RangeVar *
parse_name(text *name)
{
	return makeRangeVarFromNameList(textToQualifiedNameList(name));
}

/* The string that a regclass constant was written as, or NULL if that was not a name. */
static char *
literal_name(const Const *literal, const char *statement)
{
	core_yy_extra_type extra;
	core_YYSTYPE token;
	core_yyscan_t scanner;
	YYLTYPE location;
	const char *start;

	if (statement == NULL ||
		strnlen(statement, literal->location + 1) <= (size_t) literal->location)
		return NULL;
	start = statement + literal->location;
	if (*start != '\'' && *start != '$' && pg_strncasecmp(start, "e'", 2) != 0)
		return NULL;

	/* The parser has read this token once, so it is a string unless it is a parameter. */
	if (*start == '$' && isdigit((unsigned char) start[1]))
		return NULL;
	scanner = scanner_init(start, &extra, &ScanKeywords, ScanKeywordTokens);
	extra.escape_string_warning = false;
	core_yylex(&token, &location, scanner);
	scanner_finish(scanner);
	return token.str[strspn(token.str, "-0123456789")] == '\0' ? NULL : token.str;
}

static Const *
text_const(const char *string)
{
	return makeConst(TEXTOID, -1, InvalidOid, -1,
					 string != NULL ? CStringGetTextDatum(string) : (Datum) 0, string == NULL,
					 false);
}

/*
 * The arguments of lock_by_name for a literal.  The plan remembers the schema, because a cursor can
 * be run under another search path than the one that it was opened with.
 */
static List *
literal_arguments(const char *name)
{
	Oid relid = RangeVarGetRelid(parse_name(cstring_to_text(name)), NoLock, true);
	const char *schema = get_namespace_name(get_rel_namespace(relid));

	return list_make2(text_const(name), text_const(schema));
}

/* Before the extension is updated there are no such helpers, and the argument stays as it is. */
static Expr *
helper_or(Expr *original, const char *helper, List *args)
{
	return OidIsValid(site_helper(helper, true)) ? site_helper_call(helper, REGCLASSOID, args) :
												   original;
}

static Expr *
follow_name(Expr *arg, const char *statement)
{
	const FuncExpr *cast = (const FuncExpr *) arg;
	const Const *literal = (const Const *) arg;
	const char *name;

	if (site_is_call_of((Node *) arg, naming_lock_by_name) ||
		site_is_call_of((Node *) arg, naming_lock_by_oid) ||
		(IsA(arg, Const) && (literal->location < 0 || literal->constisnull)))
		return arg;
	if (IsA(arg, FuncExpr) && cast->funcid == F_REGCLASS)
		return helper_or(arg, "lock_by_name", list_make2(linitial(cast->args), text_const(NULL)));
	if (IsA(arg, Const) && (name = literal_name(literal, statement)) != NULL)
		return helper_or(arg, "lock_by_name", literal_arguments(name));
	return helper_or(arg, "lock_by_oid", list_make1(arg));
}

/*
 * Replaces the argument for a function's first parameter, which is a regclass.  "statement" is the
 * text that the call was parsed from, or NULL.
 */
void
naming_prepare_call(FuncExpr *call, const char *statement)
{
	ListCell *cell;

	foreach(cell, call->args)
	{
		NamedArgExpr *named = lfirst(cell);

		if (IsA(named, NamedArgExpr) && named->argnumber == 0)
			named->arg = follow_name(named->arg, statement);
		else if (!IsA(named, NamedArgExpr) && foreach_current_index(cell) == 0)
			lfirst(cell) = follow_name(lfirst(cell), statement);
	}
}

/* What this call of a helper locked last, or InvalidOid if that lock may have been released. */
static inline Oid
still_locked(const FmgrInfo *helper)
{
	const Locked *locked = helper->fn_extra;

	return locked != NULL && SubTransactionIsActive(locked->holder) ? locked->relid : InvalidOid;
}

static void
lock_and_remember(FmgrInfo *helper, Oid relid)
{
	hold_relation(relid, AccessShareLock);
	if (helper->fn_extra == NULL)
		helper->fn_extra = MemoryContextAlloc(helper->fn_mcxt, sizeof(Locked));
	*(Locked *) helper->fn_extra = (Locked){relid, GetCurrentSubTransactionId()};
}

/*
 * lock_by_name(name, schema): the relation with this name, locked.  An unqualified name is first
 * looked for in "schema".  That is given only for a literal, whose result can be used again.
 */
Datum
naming_lock_by_name(PG_FUNCTION_ARGS)
{
	Oid relid = still_locked(fcinfo->flinfo);
	RangeVar *name;

	if (likely(OidIsValid(relid)))
		PG_RETURN_OID(relid);
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();

	name = parse_name(PG_GETARG_TEXT_PP(0));
	if (name->schemaname == NULL && !PG_ARGISNULL(1))
		relid =
			RangeVarGetRelid(makeRangeVar(text_to_cstring(PG_GETARG_TEXT_PP(1)), name->relname, -1),
							 AccessShareLock, true);
	if (!OidIsValid(relid))
		relid = RangeVarGetRelid(name, AccessShareLock, false);
	if (!PG_ARGISNULL(1))
		lock_and_remember(fcinfo->flinfo, relid);
	PG_RETURN_OID(relid);
}

/* lock_by_oid(relation): the same relation, locked. */
Datum
naming_lock_by_oid(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	const char *name;
	Oid schema;

	if (likely(still_locked(fcinfo->flinfo) == relid))
		PG_RETURN_OID(relid);

	name = get_rel_name(relid);
	schema = get_rel_namespace(relid);
	lock_and_remember(fcinfo->flinfo, relid);
	if (name != NULL && get_relname_relid(name, schema) != relid)
		ereport(
			ERROR,
			(errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			 errmsg("could not serialize access due to concurrent rename or drop of \"%s\"", name),
			 errhint("Retry. A call that is given the name as text follows it without failing.")));
	PG_RETURN_OID(relid);
}
