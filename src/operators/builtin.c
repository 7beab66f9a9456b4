/*
 * builtin.c
 *		The list of operators.
 */
#include "postgres.h"

#include "operators/builtin.h"

static const Operator *const operators[] = {
	&state_transform_operator, &state_updated_operator,		 &previous_value_operator,
	&transition_operator,	   &transition_elapsed_operator, &transition_value_operator,
	&union_memo_operator,	   &accumulate_operator,
};

/* The operator whose SQL functions have this name. */
const Operator *
operator_find(const char *name)
{
	for (size_t i = 0; i < lengthof(operators); i++)
	{
		if (strcmp(operators[i]->name, name) == 0)
			return operators[i];
	}
	ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("stream_state has no operator called \"%s\"", name),
					errhint("The extension's functions must keep their names.")));
	pg_unreachable();
}

/* One operator for each kind of store.  All the operators of a kind have the same state columns. */
List *
operator_kinds(void)
{
	List *kinds = NIL;

	for (size_t i = 0; i < lengthof(operators); i++)
	{
		bool is_first = true;

		for (size_t j = 0; j < i; j++)
			is_first &= strcmp(operators[j]->kind, operators[i]->kind) != 0;
		if (is_first)
			kinds = lappend(kinds, unconstify(Operator *, operators[i]));
	}
	return kinds;
}
