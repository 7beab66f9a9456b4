/*
 * convert.c
 *		Casts that are chosen at run time.
 *
 * A store's types are not known when a call is parsed, so the casts to and from them are built
 * when it runs, by the parser's own routines.  A cast that must lose nothing is checked value by
 * value, by casting back.  Converters live in the memory context that they were made in.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/builtins.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "common/convert.h"

struct Converter
{
	Oid source;
	Oid target;
	ExprState *cast; /* NULL between integer and bigint, which literals make common */
	ExprContext *econtext;

	/* For one that must lose nothing. */
	ExprState *cast_back; /* NULL if it cannot */
	TypeCacheEntry *source_entry;
	const char *hint_format;
	Oid hint_type;
};

static Node *
make_placeholder(Oid type)
{
	CaseTestExpr *placeholder = makeNode(CaseTestExpr);

	placeholder->typeId = type;
	placeholder->typeMod = -1;
	placeholder->collation = get_typcollation(type);
	return (Node *) placeholder;
}

/* Values that have no type of their own yet, which only the target's input function can read. */
static bool
is_untyped(Oid type)
{
	return type == UNKNOWNOID || type == RECORDOID;
}

static Node *
coerce_through_text(Node *value, Oid target)
{
	CoerceViaIO *coercion = makeNode(CoerceViaIO);

	coercion->arg = (Expr *) value;
	coercion->resulttype = getBaseType(target);
	coercion->coerceformat = COERCE_IMPLICIT_CAST;
	coercion->location = -1;
	return (Node *) coercion;
}

/* Returns NULL if there is no such cast. */
static ExprState *
build_cast(Node *value, Oid target, int32 typmod, CoercionContext context)
{
	Node *cast = coerce_to_target_type(NULL, value, exprType(value), target, typmod, context,
									   COERCE_IMPLICIT_CAST, -1);

	if (cast == NULL)
		return NULL;
	assign_expr_collations(NULL, cast);
	return ExecInitExpr(expression_planner((Expr *) cast), NULL);
}

static bool
has_assignment_cast(Oid source, Oid target)
{
	return !is_untyped(source) && can_coerce_type(1, &source, &target, COERCION_ASSIGNMENT);
}

/* Can convert_for_assignment do it?  It reads text as a literal, as drivers send parameters. */
bool
convert_is_possible(Oid source, Oid target)
{
	return source == target || source == TEXTOID || is_untyped(source) ||
		   has_assignment_cast(source, target);
}

/* Converts as INSERT would, with the target's typmod and domain constraints. */
Converter *
convert_for_assignment(Oid source, Oid target, int32 typmod)
{
	Converter *converter;
	Node *value;

	if (source == target && typmod < 0)
		return NULL;
	converter = palloc0(sizeof(Converter));
	converter->source = source;
	converter->target = target;
	if ((source == INT4OID && target == INT8OID) || (source == INT8OID && target == INT4OID))
		return converter;

	value = make_placeholder(source);
	if (!has_assignment_cast(source, target))
		value = coerce_through_text(value, target);
	converter->cast = build_cast(value, target, typmod, COERCION_ASSIGNMENT);
	if (converter->cast == NULL)
		elog(ERROR, "could not cast type %u to type %u", source, target);
	converter->econtext = CreateStandaloneExprContext();
	return converter;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* Casts that raise an error rather than lose anything. */
static bool
is_exact(Oid source, Oid target)
{
	return IsBinaryCoercible(source, target) ||
		   (is_integer(source) && (is_integer(target) || target == NUMERICOID));
}

/* The cast from a float to numeric drops digits that the float's text has. */
static Node *
make_exact_placeholder(Oid source, Oid target)
{
	Node *value = make_placeholder(source);

	if ((source == FLOAT4OID || source == FLOAT8OID) && getBaseType(target) == NUMERICOID)
		return coerce_through_text(value, target);
	return value;
}

/* Likewise, but refuses a value that the target would round.  The hint's %s is "hint_type". */
Converter *
convert_without_loss(Oid source, Oid target, const char *hint_format, Oid hint_type)
{
	Converter *converter = convert_for_assignment(source, target, -1);
	Oid base;

	if (converter == NULL)
		return NULL;
	converter->hint_format = hint_format;
	converter->hint_type = hint_type;
	if (converter->cast == NULL)
		return converter;
	base = getBaseType(source);
	if (is_exact(base, getBaseType(target)))
		return converter;

	if (source == FLOAT4OID || source == FLOAT8OID)
		converter->cast =
			build_cast(make_exact_placeholder(source, target), target, -1, COERCION_ASSIGNMENT);
	converter->source_entry = lookup_type_cache(base, TYPECACHE_EQ_OPR_FINFO);
	if (OidIsValid(converter->source_entry->eq_opr))
		converter->cast_back =
			build_cast(make_exact_placeholder(target, base), base, -1, COERCION_EXPLICIT);
	return converter;
}

static NullableDatum
evaluate(ExprState *cast, ExprContext *econtext, NullableDatum value)
{
	NullableDatum result;

	econtext->caseValue_datum = value.value;
	econtext->caseValue_isNull = value.isnull;
	result.value = ExecEvalExpr(cast, econtext, &result.isnull);
	return result;
}

static void
check_no_loss(Converter *converter, Datum original, NullableDatum converted)
{
	TypeCacheEntry *entry = converter->source_entry;
	NullableDatum back = evaluate(converter->cast_back, converter->econtext, converted);
	Oid output;
	bool is_varlena;

	if (!back.isnull && DatumGetBool(FunctionCall2Coll(&entry->eq_opr_finfo, entry->typcollation,
													   original, back.value)))
		return;
	getTypeOutputInfo(converter->source, &output, &is_varlena);
	ereport(ERROR,
			(errcode(ERRCODE_DATATYPE_MISMATCH),
			 errmsg("%s value \"%s\" would lose precision as type %s",
					format_type_be(converter->source), OidOutputFunctionCall(output, original),
					format_type_be(converter->target)),
			 errhint(converter->hint_format, format_type_be(converter->hint_type))));
}

static inline Datum
convert_integer(const Converter *converter, Datum value)
{
	int64 wide = converter->source == INT8OID ? DatumGetInt64(value) : DatumGetInt32(value);

	if (converter->target == INT8OID)
		return Int64GetDatum(wide);
	if (unlikely(wide != (int32) wide))
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("value \"%lld\" is out of range for type integer", (long long) wide),
						converter->hint_format == NULL ?
							0 :
							errhint(converter->hint_format, format_type_be(converter->hint_type))));
	return Int32GetDatum((int32) wide);
}

NullableDatum
convert_run(Converter *converter, NullableDatum value)
{
	NullableDatum result;

	if (converter->cast == NULL)
		return value.isnull ? value : (NullableDatum){convert_integer(converter, value.value)};

	if (converter->cast_back != NULL && !value.isnull)
		value.value =
			MakeExpandedObjectReadOnly(value.value, false, converter->source_entry->typlen);
	result = evaluate(converter->cast, converter->econtext, value);
	if (converter->cast_back != NULL && !value.isnull)
		check_no_loss(converter, value.value, result);
	return result;
}
