/*
 * union_memo.c
 *		union_memo: the latest value of each branch, as one jsonb object.
 *
 * branch_times holds each branch's own time, in the order of the object's keys.  Where it is NULL
 * or does not fit the object, every branch dates from the state's last update.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "common/compat.h"
#include "operators/builtin.h"
#include "operators/json_object.h"

enum
{
	TTL,
	MAX_AGE,
	EVENT_TIME,
	BRANCH,
	INPUT,
	BRANCHES
};

static const OperatorParameter parameters[] = {
	[TTL] = {"ttl", 2, ROLE_TTL},
	[MAX_AGE] = {"max_age", 4, ROLE_AGE},
	[EVENT_TIME] = {"event_time", 3, ROLE_TIME},
	[BRANCH] = {"branch", 0, ROLE_EVENT},
	[INPUT] = {"value", 1, ROLE_EVENT},
	[BRANCHES] = {"branches", 5, ROLE_EVENT},
};

enum
{
	MEMO,
	BRANCH_TIMES
};

static const OperatorColumn columns[] = {
	[MEMO] = {"value", JSONBOID},
	[BRANCH_TIMES] = {"branch_times", TIMESTAMPTZARRAYOID},
};

/* The names in the argument "branches". */
typedef struct BranchList
{
	int count;
	Datum *names;
} BranchList;

static JsonEncoded
encode_number(Numeric number)
{
	return (JsonEncoded){JENTRY_ISNUMERIC, VARSIZE(number), (const char *) number};
}

/* Encodes a value as to_jsonb does.  The commonest types are encoded without calling it. */
static JsonEncoded
encode_input(OperatorCall *call)
{
	Datum value = call->args[INPUT].value;

	switch (call->value_type)
	{
		case INT4OID:
			return encode_number(int64_to_numeric(DatumGetInt32(value)));
		case INT8OID:
			return encode_number(int64_to_numeric(DatumGetInt64(value)));
		case NUMERICOID:
		{
			Numeric number = DatumGetNumeric(value);

			if (numeric_is_nan(number) || numeric_is_inf(number))
				break;
			return encode_number(number);
		}
		case TEXTOID:
		{
			text *string = DatumGetTextPP(value);

			return (JsonEncoded){JENTRY_ISSTRING, VARSIZE_ANY_EXHDR(string), VARDATA_ANY(string)};
		}
		case JSONBOID:
			return json_encode_jsonb(DatumGetJsonbP(value));
		default:
			break;
	}
	return json_encode_jsonb(DatumGetJsonbP(FunctionCall1(call->workspace, value)));
}

/* Reads the argument "branches", which must include the event's own branch. */
static BranchList
read_branches(const OperatorCall *call, const text *branch)
{
	Size length = VARSIZE_ANY_EXHDR(branch);
	BranchList list = {0, NULL};

	if (call->args[BRANCHES].isnull)
		return list;

	deconstruct_array(DatumGetArrayTypeP(call->args[BRANCHES].value), TEXTOID, -1, false,
					  TYPALIGN_INT, &list.names, NULL, &list.count);
	for (int i = 0; i < list.count; i++)
	{
		text *name = DatumGetTextPP(list.names[i]);

		if (VARSIZE_ANY_EXHDR(name) == length &&
			memcmp(VARDATA_ANY(name), VARDATA_ANY(branch), length) == 0)
			return list;
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("branch \"%s\" is not listed in branches", text_to_cstring(branch)),
					errhint("Add it to the list, or filter such events out.")));
	pg_unreachable();
}

/* The state's branch_times if there is one for each of "count" branches, or else NULL. */
static const TimestampTz *
read_times(const OperatorCall *call, int count)
{
	ArrayType *times;

	if (count == 0 || call->isnull[BRANCH_TIMES])
		return NULL;
	times = DatumGetArrayTypeP(call->values[BRANCH_TIMES]);
	if (ARR_NDIM(times) != 1 || ARR_HASNULL(times) || ARR_DIMS(times)[0] != count)
		return NULL;
	return (const TimestampTz *) ARR_DATA_PTR(times);
}

/* Reads the state.  Each member's tag is its time. */
static void
read_memo(const OperatorCall *call, JsonObject *memo, int spare)
{
	Jsonb *stored = call->exists && !call->isnull[MEMO] ? DatumGetJsonbP(call->values[MEMO]) : NULL;
	const TimestampTz *times;

	if (stored != NULL && !JsonContainerIsObject(&stored->root))
		ereport(ERROR, (errcode(ERRCODE_DATA_EXCEPTION),
						errmsg("stored value of union_memo is not a JSON object"),
						errhint("Update or delete the key's row in the store.")));

	json_object_read(memo, stored, spare);
	times = read_times(call, memo->count);
	for (int i = 0; i < memo->count; i++)
	{
		bool known = times != NULL && !TIMESTAMP_NOT_FINITE(times[i]);

		memo->members[i].tag = known ? times[i] : Min(call->updated_at, call->now);
	}
}

static NullableDatum
write_times(const JsonObject *memo)
{
	Size size = ARR_OVERHEAD_NONULLS(1) + sizeof(TimestampTz) * memo->count;
	ArrayType *times = palloc(size);

	SET_VARSIZE(times, size);
	times->ndim = 1;
	times->dataoffset = 0;
	times->elemtype = TIMESTAMPTZOID;
	ARR_DIMS(times)[0] = memo->count;
	ARR_LBOUND(times)[0] = 1;
	for (int i = 0; i < memo->count; i++)
		((TimestampTz *) ARR_DATA_PTR(times))[i] = memo->members[i].tag;
	return operator_datum(PointerGetDatum(times));
}

/* Hides old branches and adds missing ones.  Returns whether that changed anything. */
static bool
present_memo(const OperatorCall *call, JsonObject *memo, BranchList branches)
{
	bool changed = false;

	if (!call->args[MAX_AGE].isnull)
	{
		int64 max_age =
			clock_positive_span(DatumGetIntervalP(call->args[MAX_AGE].value), "max_age");
		int kept = 0;

		for (int i = 0; i < memo->count; i++)
		{
			if (!clock_expired(memo->members[i].tag, max_age, call->now))
				memo->members[kept++] = memo->members[i];
		}
		changed = kept < memo->count;
		memo->count = kept;
	}
	for (int i = 0; i < branches.count; i++)
	{
		bool added;

		json_object_member(memo, DatumGetTextPP(branches.names[i]), &added);
		changed |= added;
	}
	return changed;
}

static OperatorOutcome
union_memo_step(OperatorCall *call)
{
	text *branch;
	BranchList branches;
	JsonObject memo;

	if (call->args[BRANCH].isnull)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("branch of union_memo must not be null"),
						errhint("Filter such events out, or name their branch with coalesce.")));
	branch = DatumGetTextPP(call->args[BRANCH].value);
	branches = read_branches(call, branch);

	read_memo(call, &memo, 1 + branches.count);
	if (!call->args[INPUT].isnull)
	{
		bool added;
		JsonMember *member = json_object_member(&memo, branch, &added);

		member->value = encode_input(call);
		member->tag = call->now;
	}
	operator_set(
		call, MEMO,
		operator_constrain(call, operator_datum(JsonbPGetDatum(json_object_write(&memo)))));
	operator_set(call, BRANCH_TIMES,
				 call->now == TIME_UNKNOWN || memo.count == 0 ? operator_null() :
																write_times(&memo));

	if (present_memo(call, &memo, branches))
		call->result = operator_datum(JsonbPGetDatum(json_object_write(&memo)));
	else
		call->result = operator_get(call, MEMO);
	return OUTCOME_UPDATED;
}

/* The workspace is a call of to_jsonb, which reads its argument's type from the expression. */
static void
union_memo_prepare(OperatorCall *call)
{
	FmgrInfo *to_json = palloc(sizeof(FmgrInfo));
	List *args = list_make1(makeNullConst(call->value_type, -1, InvalidOid));

	fmgr_info(F_TO_JSONB, to_json);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID, args, InvalidOid, InvalidOid,
											 COERCE_EXPLICIT_CALL),
					   to_json);
	call->workspace = to_json;
}

const Operator union_memo_operator = {
	.name = "union_memo",
	.kind = "union_memo",
	.parameters = parameters,
	.nparameters = lengthof(parameters),
	.columns = columns,
	.ncolumns = lengthof(columns),
	.value_parameter = INPUT,
	.prepare = union_memo_prepare,
	.step = union_memo_step,
};
