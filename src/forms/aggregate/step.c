/*
 * step.c
 *		state_step: expressions that wait for the aggregate.
 *
 * An aggregate's arguments are evaluated before its input is sorted, when there is no state to
 * read.  So the planner turns state_step into a closure: pack_step(expressions, inputs...), where
 * the expressions are a constant and the inputs are the columns and parameters that they read.
 * Only the inputs travel through the sort.  The aggregate finds the constant in its own Aggref.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "common/compat.h"
#include "forms/aggregate/step.h"
#include "forms/site.h"

PG_FUNCTION_INFO_V1(step_misplaced);
PG_FUNCTION_INFO_V1(step_pack);
PG_FUNCTION_INFO_V1(step_support);

/* A packed input is one of these bytes, and then its value. */
enum
{
	PACKED_NULL,
	PACKED_SMALL, /* a Datum that fits in 32 bits */
	PACKED_WORD,  /* any other by-value Datum */
	PACKED_SERIALIZED
};

typedef struct InputType
{
	int16 length;
	bool by_value;
} InputType;

static void
refuse_misplaced(void)
{
	ereport(ERROR, (errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("state_step must be written as the second argument of "
						   "state_transform_agg"),
					errhint("For example: state_transform_agg(0, state_step(current(0) + x) "
							"ORDER BY id).")));
}

/*
 * Runs only if state_step is misplaced, since the planner otherwise replaces it, or if
 * state_transform_agg is called without it.
 */
Datum
step_misplaced(PG_FUNCTION_ARGS)
{
	refuse_misplaced();
	PG_RETURN_NULL();
}

/* Replaces whatever comes from the row or the query by a Var for an entry of *inputs. */
static Node *
replace_inputs(Node *node, List **inputs)
{
	int index = 0;

	if (node == NULL)
		return NULL;
	if (IsA(node, SubLink) || IsA(node, SubPlan))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("state_step cannot contain a subquery"),
						errhint("Compute the subquery in FROM, or move it into a function and pass "
								"that whatever it needs, current() included.")));
	if (!IsA(node, Var) && !IsA(node, Param) && !IsA(node, PlaceHolderVar) && !IsA(node, Aggref) &&
		!IsA(node, GroupingFunc) && !IsA(node, WindowFunc))
		return expression_tree_mutator(node, replace_inputs, inputs);

	*inputs = list_append_unique(*inputs, node);
	while (!equal(list_nth(*inputs, index), node))
		index++;
	return (Node *) makeVar(1, (AttrNumber) (STEP_FIRST_INPUT + index), exprType(node),
							exprTypmod(node), exprCollation(node), 0);
}

/*
 * Makes the closure.  The planner cannot see into it, so this records what the plan depends on, and
 * picks a helper that is as volatile and as parallel restricted as the expressions are.
 */
Datum
step_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	PlannerInfo *root;
	List *inputs = NIL;
	Node *args;
	bool is_plain;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	root = request->root != NULL && request->root->glob != NULL ? request->root : NULL;
	args = replace_inputs((Node *) request->fcall->args, &inputs);
	if (list_length(inputs) >= FUNC_MAX_ARGS)
		ereport(ERROR, (errcode(ERRCODE_TOO_MANY_ARGUMENTS),
						errmsg("state_step cannot read more than %d columns", FUNC_MAX_ARGS - 1)));

	/* A variadic function needs at least one. */
	if (inputs == NIL)
		inputs = list_make1(makeBoolConst(false, true));

	fix_opfuncids(args);
	if (root != NULL)
		extract_query_dependencies_walker(args, root);
	is_plain = root != NULL && !contain_volatile_functions(args) && is_parallel_safe(root, args);
	PG_RETURN_POINTER(site_helper_call(
		is_plain ? "pack_step" : "pack_volatile_step", request->fcall->funcresulttype,
		lcons(site_plan_const(cstring_to_text(nodeToString(args))), inputs)));
}

static const InputType *
input_types(FunctionCallInfo fcinfo)
{
	FmgrInfo *info = fcinfo->flinfo;

	if (unlikely(info->fn_extra == NULL))
	{
		InputType *types = MemoryContextAlloc(info->fn_mcxt, sizeof(InputType) * PG_NARGS());

		for (int i = 1; i < PG_NARGS(); i++)
			get_typlenbyval(get_fn_expr_argtype(info, i), &types[i].length, &types[i].by_value);
		info->fn_extra = types;
	}
	return info->fn_extra;
}

static inline char *
pack_input(char *next, NullableDatum input, InputType type)
{
	uint32 small = (uint32) input.value;

	if (input.isnull)
		*next++ = PACKED_NULL;
	else if (!type.by_value)
	{
		*next++ = PACKED_SERIALIZED;
		datumSerialize(input.value, false, false, type.length, &next);
	}
	else if ((Datum) (int32) small == input.value)
	{
		*next++ = PACKED_SMALL;
		memcpy(next, &small, sizeof(small));
		next += sizeof(small);
	}
	else
	{
		*next++ = PACKED_WORD;
		memcpy(next, &input.value, sizeof(Datum));
		next += sizeof(Datum);
	}
	return next;
}

/* pack_step(expressions, inputs...) */
Datum
step_pack(PG_FUNCTION_ARGS)
{
	const InputType *types = input_types(fcinfo);
	Size size = VARHDRSZ + (1 + sizeof(Datum)) * (PG_NARGS() - 1);
	char *step;
	char *next;

	if (PG_ARGISNULL(0))
		refuse_misplaced();
	for (int i = 1; i < PG_NARGS(); i++)
	{
		if (!types[i].by_value)
			size += datumEstimateSpace(PG_GETARG_DATUM(i), PG_ARGISNULL(i), false, types[i].length);
	}
	step = palloc(size);
	next = step + VARHDRSZ;
	for (int i = 1; i < PG_NARGS(); i++)
		next = pack_input(next, fcinfo->args[i], types[i]);
	SET_VARSIZE(step, next - step);
	PG_RETURN_POINTER(step);
}

void
step_unpack(Datum step, Datum *values, bool *isnull, int ninputs)
{
	char *next = VARDATA_ANY(DatumGetPointer(step));

	for (int i = 0; i < ninputs; i++)
	{
		char form = *next++;
		int32 small;

		isnull[i] = form == PACKED_NULL;
		if (form == PACKED_SMALL)
		{
			memcpy(&small, next, sizeof(small));
			next += sizeof(small);
			values[i] = (Datum) small;
		}
		else if (form == PACKED_WORD)
		{
			memcpy(&values[i], next, sizeof(Datum));
			next += sizeof(Datum);
		}
		else if (form == PACKED_SERIALIZED)
			values[i] = datumRestore(&next, &isnull[i]);
	}
}

/* Parses a closure.  The last one is cached, because parsing is much of a short query's cost. */
static List *
read_closure(const char *closure)
{
	static MemoryContext context;
	static char *last_closure;
	static List *last_args;

	if (last_closure == NULL || strcmp(last_closure, closure) != 0)
	{
		MemoryContext previous;

		if (context == NULL)
			context =
				AllocSetContextCreate(TopMemoryContext, "stream_state step", ALLOCSET_SMALL_SIZES);
		last_closure = NULL;
		MemoryContextReset(context);
		previous = MemoryContextSwitchTo(context);
		last_args = stringToNode(closure);
		last_closure = pstrdup(closure);
		MemoryContextSwitchTo(previous);
	}
	return copyObject(last_args);
}

/* Gives the arguments of an aggregate's state_step, and the expressions that its inputs are. */
void
step_open(const Aggref *aggregate, List **args, List **inputs)
{
	FuncExpr *pack = (FuncExpr *) lsecond_node(TargetEntry, aggregate->args)->expr;
	Const *closure;

	if (!site_is_call_of((Node *) pack, step_pack))
		refuse_misplaced();
	closure = linitial(pack->args);
	if (!IsA(closure, Const) || closure->constisnull)
		refuse_misplaced();
	*args = read_closure(TextDatumGetCString(closure->constvalue));
	*inputs = list_copy_tail(pack->args, 1);
}
