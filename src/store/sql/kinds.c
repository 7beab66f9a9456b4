/*
 * kinds.c
 *		The kinds of store that users can create, and their columns.
 *
 * A live call checks these against its operator's state, so the two cannot silently disagree.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "store/options.h"
#include "store/sql/kinds.h"

/* Stands for the value's type without its domain, whose constraints might forbid NULL. */
#define LIKE_VALUE InvalidOid

typedef struct KindColumn
{
	const char *name;
	Oid type;
} KindColumn;

typedef struct Kind
{
	Oid value_type;			/* InvalidOid where the user chooses */
	KindColumn columns[10]; /* up to the first with no name */
} Kind;

static const char *const kind_names[] = {"value", "transition", "union_memo", NULL};

static const Kind kinds[] = {
	{InvalidOid},
	{InvalidOid,
	 {{"changed_at", TIMESTAMPTZOID},
	  {"previous_value", LIKE_VALUE},
	  {"previous_elapsed", INTERVALOID},
	  {"confirmed_at", TIMESTAMPTZOID},
	  {"confirmed_count", INT4OID},
	  {"run_value", LIKE_VALUE},
	  {"run_started_at", TIMESTAMPTZOID},
	  {"run_count", INT4OID},
	  {"first_value", LIKE_VALUE}}},
	{JSONBOID, {{"branch_times", TIMESTAMPTZARRAYOID}}},
};

static ColumnSpec *
value_column(const Kind *kind, const char *name, const char *text)
{
	ColumnSpec *value;

	if (text == NULL && !OidIsValid(kind->value_type))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("a store of kind \"%s\" needs a value type", name),
						errhint("Add, for example, value => 'numeric'.")));
	value = catalog_parse_type(text != NULL ? text : format_type_be_qualified(kind->value_type),
							   "value");
	if (OidIsValid(kind->value_type) && value->type != kind->value_type)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("the value of a store of kind \"%s\" has type %s", name,
							   format_type_be(kind->value_type)),
						errhint("Leave out the argument \"value\".")));
	return value;
}

/* Sets the kind and the state's columns from create_store's arguments.  "value" may be NULL. */
void
kinds_fill_spec(StoreSpec *spec, const char *kind, const char *value)
{
	int number = options_choose("kind", kind, kind_names);
	const ColumnSpec *first = value_column(&kinds[number], kind_names[number], value);

	spec->kind = kind_names[number];
	spec->state_columns = list_make1((void *) first);
	for (const KindColumn *wanted = kinds[number].columns; wanted->name != NULL; wanted++)
	{
		ColumnSpec *column = palloc(sizeof(ColumnSpec));

		*column = (ColumnSpec){wanted->name, wanted->type, -1, InvalidOid};
		if (wanted->type == LIKE_VALUE)
		{
			column->typmod = first->typmod;
			column->type = getBaseTypeAndTypmod(first->type, &column->typmod);
			column->collation = first->collation;
		}
		spec->state_columns = lappend(spec->state_columns, column);
	}
}
