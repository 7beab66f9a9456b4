/*
 * load.c
 *		Reading a dump's rows into a target or its parts.
 *
 * A view can return NULL in a column whose domain forbids that, as lag does for a key's first row,
 * and it can put that NULL into an array or a row.  The target then holds the same, and an ordinary
 * COPY would reject it.  So a dump's COPY is run here, with input functions that apply a domain's
 * constraints only to values that are not NULL.
 *
 * An immediate target that is already being kept up to date has no use for a dump's rows, and they
 * could break a unique index on it.  They are read and left out.  So are those for the log and the
 * store of any such target, which another release may have written with other columns.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/typcache.h"

#include "common/catalog.h"
#include "objects/dump.h"
#include "objects/link.h"
#include "objects/parts.h"
#include "views/ddl/load.h"
#include "views/plan/uses.h"
#include "views/upkeep/affected.h"
#include "views/upkeep/capture.h"
#include "views/upkeep/target.h"

/*
 * Reads the text of one type's values.  An array or a row that has a constrained domain in it is
 * first split into the text of its parts, each of which then goes to its own parser.
 */
typedef struct Parser
{
	Oid type;
	int32 typmod;
	Datum (*parse)(struct Parser *parser, char *string);
	List *parts; /* of Parser: for the base type, the elements, or each field (NULL if dropped) */
	FmgrInfo input;
	Oid input_parameter;
	TupleDesc fields;
	TupleDesc text_fields;
	void *domain_cache;
} Parser;

static Parser *make_parser(Oid type, int32 typmod);

static bool
has_constraints(Oid type)
{
	ListCell *cell;

	foreach(cell, uses_add_type(NIL, type))
	{
		if (DomainHasConstraints(lfirst_oid(cell)))
			return true;
	}
	return false;
}

static Datum
parse_plainly(Parser *parser, char *string)
{
	return InputFunctionCall(&parser->input, string, parser->input_parameter, parser->typmod);
}

static Datum
parse_domain(Parser *parser, char *string)
{
	Parser *base = linitial(parser->parts);
	Datum value = base->parse(base, string);

	domain_check(value, false, parser->type, &parser->domain_cache, parser->input.fn_mcxt);
	return value;
}

static Datum
parse_array(Parser *parser, char *string)
{
	Parser *element = linitial(parser->parts);
	ArrayType *texts = DatumGetArrayTypeP(InputFunctionCall(&parser->input, string, TEXTOID, -1));
	Datum *values;
	bool *isnull;
	int count;
	int16 length;
	bool by_value;
	char alignment;

	deconstruct_array(texts, TEXTOID, -1, false, TYPALIGN_INT, &values, &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		if (!isnull[i])
			values[i] = element->parse(element, TextDatumGetCString(values[i]));
	}
	get_typlenbyvalalign(element->type, &length, &by_value, &alignment);
	return PointerGetDatum(construct_md_array(values, isnull, ARR_NDIM(texts), ARR_DIMS(texts),
											  ARR_LBOUND(texts), element->type, length, by_value,
											  alignment));
}

static Datum
parse_row(Parser *parser, char *string)
{
	HeapTupleHeader texts = DatumGetHeapTupleHeader(
		InputFunctionCall(&parser->input, string, RECORDOID, parser->text_fields->tdtypmod));
	Datum *values = palloc0(parser->fields->natts * sizeof(Datum));
	bool *isnull = palloc(parser->fields->natts * sizeof(bool));
	AttrNumber next = 1;

	for (int i = 0; i < parser->fields->natts; i++)
	{
		Parser *field = list_nth(parser->parts, i);

		isnull[i] = true;
		if (field != NULL)
			values[i] = GetAttributeByNum(texts, next++, &isnull[i]);
		if (!isnull[i])
			values[i] = field->parse(field, TextDatumGetCString(values[i]));
	}
	return HeapTupleGetDatum(heap_form_tuple(parser->fields, values, isnull));
}

static void
prepare_row(Parser *parser)
{
	List *texts = NIL;

	parser->fields = lookup_rowtype_tupdesc_copy(parser->type, -1);
	for (int i = 0; i < parser->fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(parser->fields, i);

		parser->parts =
			lappend(parser->parts,
					field->attisdropped ? NULL : make_parser(field->atttypid, field->atttypmod));
		if (!field->attisdropped)
			texts = lappend(texts, makeNullConst(TEXTOID, -1, InvalidOid));
	}
	parser->text_fields = BlessTupleDesc(ExecTypeFromExprList(texts));
	parser->parse = parse_row;
}

static Parser *
make_parser(Oid type, int32 typmod)
{
	Parser *parser = palloc(sizeof(Parser));
	Oid input;

	check_stack_depth();
	*parser = (Parser){type, typmod, parse_plainly};
	getTypeInputInfo(type, &input, &parser->input_parameter);
	fmgr_info(input, &parser->input);
	if (!has_constraints(type))
		return parser;

	if (input == F_DOMAIN_IN)
	{
		Oid base = getBaseTypeAndTypmod(type, &typmod);

		parser->parts = list_make1(make_parser(base, typmod));
		parser->parse = parse_domain;
	}
	else if (input == F_RECORD_IN)
		prepare_row(parser);
	else if (input == F_ARRAY_IN && getBaseType(get_element_type(type)) != BOXOID)
	{
		/* An array of boxes has another delimiter than one of text. */
		parser->parts = list_make1(make_parser(get_element_type(type), typmod));
		parser->parse = parse_array;
	}
	return parser;
}

/* The input function of a column.  It is strict, so a NULL passes unchecked. */
static Datum
parse_column(PG_FUNCTION_ARGS)
{
	Parser *parser = fcinfo->flinfo->fn_extra;

	return parser->parse(parser, PG_GETARG_CSTRING(0));
}

static bool
has_constrained_column(TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		if (has_constraints(TupleDescAttr(desc, i)->atttypid))
			return true;
	}
	return false;
}

static void
replace_input_functions(CopyFromState copy, TupleDesc desc)
{
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (has_constraints(column->atttypid))
			copy->in_functions[i] =
				(FmgrInfo){.fn_addr = parse_column,
						   .fn_nargs = 3,
						   .fn_strict = true,
						   .fn_extra = make_parser(column->atttypid, column->atttypmod),
						   .fn_mcxt = CurrentMemoryContext};
	}
}

/* Goes by links and owners alone, because a restore creates the guard triggers after the rows. */
static bool
belongs_to_target(Oid relid)
{
	ListCell *cell;

	foreach(cell, parts_with_parents(relid))
	{
		if (OidIsValid(get_relation_constraint_oid(lfirst_oid(cell), LINK_VIEW, true)))
			return true;
	}
	return false;
}

/*
 * The targets that a table belongs to as a log, or by way of their stores.  None if a restore is
 * still creating it, which gives it its triggers after its rows.
 */
static List *
find_owners(Relation rel)
{
	Oid relid = RelationGetRelid(rel);

	if (rel->trigdesc == NULL || link_sources(relid, LINK_CHECKPOINTS) != NIL ||
		link_sources(relid, LINK_INPUT) != NIL)
		return NIL;
	return affected_among(list_delete_first(parts_with_parents(relid)));
}

/* Is it a COPY as a dump writes it, which the user may run?  The server deals with any other. */
static bool
is_permitted_load(const CopyStmt *statement, Oid relid)
{
	return statement->options == NIL && statement->whereClause == NULL && !statement->is_program &&
		   (statement->filename == NULL ||
			has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES)) &&
		   get_rel_relkind(relid) == RELKIND_RELATION &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) == ACLCHECK_OK &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

static ParseState *
begin_copy(Relation rel)
{
	ParseState *state = make_parsestate(NULL);

	PreventCommandIfReadOnly("COPY FROM");
	PreventCommandIfParallelMode("COPY FROM");
	addRangeTableEntryForRelation(state, rel, RowExclusiveLock, NULL, false, false);
	return state;
}

/* Reads lines without looking at their columns, and has the targets rebuilt. */
static uint64
skip_rows(const CopyStmt *statement, Relation rel, List *targets)
{
	CopyFromState copy =
		BeginCopyFrom(begin_copy(rel), rel, NULL, statement->filename, false, NULL, NIL, NIL);
	ListCell *cell;
	char **fields;
	int nfields;

	while (NextCopyFromRawFields(copy, &fields, &nfields))
		CHECK_FOR_INTERRUPTS();
	EndCopyFrom(copy);
	foreach(cell, targets)
		capture_everything(lfirst_oid(cell));
	return 0;
}

static uint64
copy_rows(const CopyStmt *statement, Relation rel, bool discard)
{
	ParseState *state = begin_copy(rel);
	List *filter = discard ? list_make1(makeBoolConst(false, false)) : NIL;
	CopyFromState copy;
	uint64 count;

	copy = BeginCopyFrom(state, rel, (Node *) filter, statement->filename, false, NULL,
						 statement->attlist, NIL);
	replace_input_functions(copy, RelationGetDescr(rel));
	count = CopyFrom(copy);
	EndCopyFrom(copy);
	return count;
}

/* Runs a utility statement and returns true, if it is a COPY that needs this file. */
bool
load_run(const Node *command, QueryCompletion *completion)
{
	const CopyStmt *statement = (const CopyStmt *) command;
	TargetLinks links;
	Relation rel;
	List *owners;
	bool discard;
	bool ours;

	if (!IsA(command, CopyStmt) || !statement->is_from || !dump_sent(CMDTAG_COPY) ||
		(rel = table_openrv_extended(statement->relation, RowExclusiveLock, true)) == NULL)
		return false;
	discard = target_read_links(rel, &links) && !OidIsValid(links.log);
	owners = find_owners(rel);
	ours = is_permitted_load(statement, RelationGetRelid(rel)) &&
		   (discard || owners != NIL ||
			(belongs_to_target(RelationGetRelid(rel)) &&
			 has_constrained_column(RelationGetDescr(rel))));
	if (ours)
	{
		uint64 count =
			owners != NIL ? skip_rows(statement, rel, owners) : copy_rows(statement, rel, discard);

		if (completion != NULL)
			SetQueryCompletion(completion, CMDTAG_COPY, count);
	}
	table_close(rel, NoLock);
	return ours;
}
