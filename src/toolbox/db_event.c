/*
 * db_event.c
 *		A row as a change event, in the envelope that Striim's database writers take.
 *
 * The row is taken apart by position, since its columns need not have distinct names.  Values
 * convert as in to_jsonb, except that a column's date or timestamp becomes epoch milliseconds.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/base64.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/compat.h"

#define COLUMNS_PER_BITMAP_BYTE 7
#define MSECS_PER_DAY INT64CONST(86400000)
#define POSTGRES_EPOCH_MSECS ((POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * MSECS_PER_DAY)

/* A value as to_json gives it.  That function learns the type from the expression that calls it. */
static void
append_json(StringInfo json, Datum value, Oid type)
{
	List *arguments = list_make1(makeNullConst(type, -1, InvalidOid));
	FmgrInfo function;

	fmgr_info(F_TO_JSON, &function);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSON, JSONOID, arguments, InvalidOid, InvalidOid,
											 COERCE_EXPLICIT_CALL),
					   &function);
	appendStringInfoString(json, TextDatumGetCString(FunctionCall1(&function, value)));
}

/*
 * Appends a column's value.  A date or timestamp becomes milliseconds since the epoch, rounded
 * down; one without a zone counts as UTC.
 */
static void
append_value(StringInfo json, Datum value, Oid type)
{
	Oid base = getBaseType(type);

	if (base == DATEOID && !DATE_NOT_FINITE(DatumGetDateADT(value)))
		appendStringInfo(json, INT64_FORMAT,
						 POSTGRES_EPOCH_MSECS + DatumGetDateADT(value) * MSECS_PER_DAY);
	else if ((base == TIMESTAMPOID || base == TIMESTAMPTZOID) &&
			 !TIMESTAMP_NOT_FINITE(DatumGetTimestamp(value)))
		appendStringInfo(json, INT64_FORMAT,
						 POSTGRES_EPOCH_MSECS + DatumGetTimestamp(value) / 1000 -
							 (DatumGetTimestamp(value) % 1000 < 0));
	else
		append_json(json, value, type);
}

/* Appends the row's values to "json", and its columns to "shape".  Returns how many it has. */
static int
append_columns(StringInfo json, StringInfo shape, HeapTupleHeader row)
{
	TupleDesc desc =
		lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row), HeapTupleHeaderGetTypMod(row));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	int columns = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		bool isnull;
		Datum value = heap_getattr(&tuple, i + 1, desc, &isnull);

		if (column->attisdropped)
			continue;
		if (columns++ > 0)
			appendStringInfoChar(json, ',');
		if (isnull)
			appendStringInfoString(json, "null");
		else
			append_value(json, value, column->atttypid);
		appendStringInfo(shape, "%s %s,", quote_identifier(NameStr(column->attname)),
						 format_type_be_qualified(column->atttypid));
	}
	ReleaseTupleDesc(desc);
	return columns;
}

/* In base64, a bitmap for "columns" columns of which the first "present" are set. */
static char *
presence_bitmap(int columns, int present)
{
	int bytes = columns / COLUMNS_PER_BITMAP_BYTE + 1;
	int room = pg_b64_enc_len(bytes);
	uint8 *bitmap = palloc0(bytes);
	char *result = palloc0(room + 1);

	for (int i = 0; i < present; i++)
		bitmap[i / COLUMNS_PER_BITMAP_BYTE] |= 1 << (i % COLUMNS_PER_BITMAP_BYTE);
	if (pg_b64_encode((void *) bitmap, bytes, result, room) < 0)
		elog(ERROR, "could not encode a bitmap");
	return result;
}

/* A UUID that depends only on the columns' names and types, so it is the same in any database. */
static char *
shape_uuid(const char *shape)
{
	char *hash = TextDatumGetCString(DirectFunctionCall1(md5_text, CStringGetTextDatum(shape)));

	return DatumGetCString(
		DirectFunctionCall1(uuid_out, DirectFunctionCall1(uuid_in, CStringGetDatum(hash))));
}

PG_FUNCTION_INFO_V1(toolbox_to_db_event);
Datum
toolbox_to_db_event(PG_FUNCTION_ARGS)
{
	StringInfo json = makeStringInfo();
	StringInfo shape = makeStringInfo();
	int columns;

	appendStringInfoString(json, "{\"data\": [");
	columns = append_columns(json, shape, PG_GETARG_HEAPTUPLEHEADER(0));
	appendStringInfoString(json, "], \"metadata\": {\"TableName\": ");
	escape_json(json, text_to_cstring(PG_GETARG_TEXT_PP(1)));
	appendStringInfo(json,
					 ", \"OperationName\": \"INSERT\"}, \"userdata\": null, \"before\": null, "
					 "\"dataPresenceBitMap\": \"%s\", \"beforePresenceBitMap\": \"%s\", "
					 "\"typeUUID\": {\"uuidstring\": \"%s\"}}",
					 presence_bitmap(columns, columns), presence_bitmap(columns, 0),
					 shape_uuid(shape->data));
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(json->data));
}
