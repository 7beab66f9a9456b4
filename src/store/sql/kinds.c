/*
 * kinds.c
 *		The kinds of store that users can create, and their columns.
 *
 * Each kind holds the state of some operators, and takes its columns from them.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "operators/builtin.h"
#include "store/options.h"
#include "store/sql/kinds.h"

/* An operator of the kind that a user has named. */
static const Operator *
choose_kind(const char *kind)
{
	List *operators = operator_kinds();
	const char **names = palloc0(sizeof(char *) * (list_length(operators) + 1));
	ListCell *cell;

	foreach(cell, operators)
		names[foreach_current_index(cell)] = ((const Operator *) lfirst(cell))->kind;
	return list_nth(operators, options_choose("kind", kind, names));
}

static ColumnSpec *
value_column(const Operator *op, const char *text)
{
	Oid fixed_type = op->columns[0].type;
	ColumnSpec *value;

	if (text == NULL && !OidIsValid(fixed_type))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("a store of kind \"%s\" needs a value type", op->kind),
						errhint("Add, for example, value => 'numeric'.")));
	value = catalog_parse_type(text != NULL ? text : format_type_be_qualified(fixed_type), "value");
	if (OidIsValid(fixed_type) && value->type != fixed_type)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("the value of a store of kind \"%s\" has type %s", op->kind,
							   format_type_be(fixed_type)),
						errhint("Leave out the argument \"value\".")));
	return value;
}

/* Sets the kind and the state's columns from create_store's arguments.  "value" may be NULL. */
void
kinds_fill_spec(StoreSpec *spec, const char *kind, const char *value)
{
	const Operator *op = choose_kind(kind);
	ColumnSpec *first = value_column(op, value);

	spec->kind = op->kind;
	spec->state_columns = list_make1(first);
	for (int i = 1; i < op->ncolumns; i++)
	{
		ColumnSpec *column = palloc(sizeof(ColumnSpec));

		*column = (ColumnSpec){op->columns[i].name, op->columns[i].type, -1, InvalidOid};

		/* Other columns of the value's type leave out its domain, which might forbid NULL. */
		if (!OidIsValid(column->type))
		{
			column->typmod = first->typmod;
			column->type = getBaseTypeAndTypmod(first->type, &column->typmod);
			column->collation = first->collation;
		}
		spec->state_columns = lappend(spec->state_columns, column);
	}
}
