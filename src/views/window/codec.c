/*
 * codec.c
 *		Writing the values of a state as bytes, and reading them back.
 *
 * The bytes go into dumps, and a target's owner can forge them.  So they are never a copy of a
 * value's memory, which can hold OIDs and is not checked when it is used.  Arrays and rows are
 * taken apart here, because a view can put a NULL into them that its domain forbids.  Other types
 * go through their send and receive functions, or else through text.
 *
 * Equal bytes mean equal values.  The reverse nearly always holds, and nothing relies on it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "views/window/codec.h"

struct Codec
{
	Oid type; /* as declared, so perhaps a domain */
	void (*write)(Codec *codec, StringInfo out, Datum value);
	Datum (*read)(Codec *codec, StringInfo in);
	int16 length;
	bool by_value;
	char alignment;

	List *parts; /* of Codec: for the elements, or for each field (NULL if dropped) */
	TupleDesc fields;
	FmgrInfo output;
	FmgrInfo input;
	Oid input_parameter;
};

/* Refuses bytes that no state could have been written as. */
void
codec_require(bool condition)
{
	if (!condition)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("the saved state of an incremental view is damaged"),
						errhint("Call stream_state.refresh on its target, with rebuild => true.")));
}

/* Writes seven bits to a byte, so that small numbers are short. */
void
codec_write_number(StringInfo out, uint64 number)
{
	for (; number >= 0x80; number >>= 7)
		appendStringInfoCharMacro(out, (char) (number | 0x80));
	appendStringInfoCharMacro(out, (char) number);
}

uint64
codec_read_number(StringInfo in, uint64 maximum)
{
	uint64 number = 0;
	uint8 byte = 0x80;

	for (int shift = 0; byte >= 0x80; shift += 7)
	{
		codec_require(in->cursor < in->len && shift < 64);
		byte = (uint8) in->data[in->cursor++];
		number |= (uint64) (byte & 0x7F) << shift;
	}
	codec_require(number <= maximum);
	return number;
}

static void
write_bytes(StringInfo out, const char *bytes, Size length)
{
	codec_write_number(out, length);
	appendBinaryStringInfo(out, bytes, (int) length);
}

/* Returns a copy, which ends with a zero as input and receive functions expect. */
static StringInfoData
read_bytes(StringInfo in)
{
	int length = (int) codec_read_number(in, PG_INT32_MAX);
	StringInfoData bytes = {.len = length, .maxlen = length};

	codec_require(length <= in->len - in->cursor);
	bytes.data = palloc(++bytes.maxlen);
	memcpy(bytes.data, in->data + in->cursor, length);
	bytes.data[length] = '\0';
	in->cursor += length;
	return bytes;
}

/* Bits beyond a short type's width may differ between a computed and a stored Datum. */
static void
write_word(Codec *codec, StringInfo out, Datum value)
{
	codec_write_number(out, value & (PG_UINT64_MAX >> (64 - BITS_PER_BYTE * codec->length)));
}

static Datum
read_word(Codec *codec, StringInfo in)
{
	uint64 word = codec_read_number(in, PG_UINT64_MAX);

	if (codec->length == sizeof(bool))
		return BoolGetDatum(word != 0);
	if (codec->length == sizeof(int16))
		return Int16GetDatum((int16) word);
	return codec->length == sizeof(int32) ? Int32GetDatum((int32) word) : (Datum) word;
}

static void
write_varlena(Codec *codec, StringInfo out, Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	write_bytes(out, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

static Datum
read_varlena(Codec *codec, StringInfo in)
{
	StringInfoData bytes = read_bytes(in);

	codec_require(codec->type == BYTEAOID || pg_verifymbstr(bytes.data, bytes.len, true));
	return PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.len));
}

/* Calls a function that sends or receives, without its converting text for the client. */
Datum
codec_call(FunctionCallInfo call)
{
	int encoding = pg_get_client_encoding();
	Datum result;

	if (encoding == GetDatabaseEncoding())
		return FunctionCallInvoke(call);
	SetClientEncoding(GetDatabaseEncoding());
	PG_TRY();
	{
		result = FunctionCallInvoke(call);
	}
	PG_FINALLY();
	{
		SetClientEncoding(encoding);
	}
	PG_END_TRY();
	return result;
}

static Datum
call_binary(const Codec *codec, FmgrInfo *function, Datum argument)
{
	LOCAL_FCINFO(call, 3);
	Datum result;

	InitFunctionCallInfoData(*call, function, function->fn_nargs, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){argument};
	call->args[1] = (NullableDatum){ObjectIdGetDatum(codec->input_parameter)};
	call->args[2] = (NullableDatum){Int32GetDatum(-1)};
	result = codec_call(call);
	codec_require(!call->isnull);
	return result;
}

static void
write_binary(Codec *codec, StringInfo out, Datum value)
{
	write_varlena(codec, out, call_binary(codec, &codec->output, value));
}

static Datum
read_binary(Codec *codec, StringInfo in)
{
	StringInfoData bytes = read_bytes(in);

	return call_binary(codec, &codec->input, PointerGetDatum(&bytes));
}

static void
write_text(Codec *codec, StringInfo out, Datum value)
{
	const char *string = OutputFunctionCall(&codec->output, value);

	write_bytes(out, string, strlen(string));
}

static Datum
read_text(Codec *codec, StringInfo in)
{
	StringInfoData bytes = read_bytes(in);

	codec_require(pg_verifymbstr(bytes.data, bytes.len, true));
	return InputFunctionCall(&codec->input, bytes.data, codec->input_parameter, -1);
}

static void
write_array(Codec *codec, StringInfo out, Datum value)
{
	Codec *element = linitial(codec->parts);
	ArrayType *array = DatumGetArrayTypeP(value);
	Datum *values;
	bool *isnull;
	int count;

	codec_write_number(out, ARR_NDIM(array));
	for (int i = 0; i < ARR_NDIM(array); i++)
	{
		codec_write_number(out, ARR_DIMS(array)[i]);
		codec_write_number(out, (uint32) ARR_LBOUND(array)[i]);
	}
	deconstruct_array(array, ARR_ELEMTYPE(array), element->length, element->by_value,
					  element->alignment, &values, &isnull, &count);
	for (int i = 0; i < count; i++)
		codec_write(element, out, values[i], isnull[i]);
}

static Datum
read_array(Codec *codec, StringInfo in)
{
	Codec *element = linitial(codec->parts);
	int ndims = (int) codec_read_number(in, MAXDIM);
	int dims[MAXDIM];
	int bounds[MAXDIM];
	Datum *values;
	bool *isnull;
	int count;

	for (int i = 0; i < ndims; i++)
	{
		dims[i] = (int) codec_read_number(in, PG_INT32_MAX);
		bounds[i] = (int) codec_read_number(in, PG_UINT32_MAX);
	}
	count = ArrayGetNItems(ndims, dims);
	values = palloc(count * sizeof(Datum));
	isnull = palloc(count * sizeof(bool));
	for (int i = 0; i < count; i++)
		values[i] = codec_read(element, in, &isnull[i]);
	return PointerGetDatum(construct_md_array(values, isnull, ndims, dims, bounds, element->type,
											  element->length, element->by_value,
											  element->alignment));
}

static void
write_row(Codec *codec, StringInfo out, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData row = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Datum *values = palloc(codec->fields->natts * sizeof(Datum));
	bool *isnull = palloc(codec->fields->natts * sizeof(bool));

	heap_deform_tuple(&row, codec->fields, values, isnull);
	for (int i = 0; i < codec->fields->natts; i++)
	{
		if (list_nth(codec->parts, i) != NULL)
			codec_write(list_nth(codec->parts, i), out, values[i], isnull[i]);
	}
}

static Datum
read_row(Codec *codec, StringInfo in)
{
	Datum *values = palloc0(codec->fields->natts * sizeof(Datum));
	bool *isnull = palloc(codec->fields->natts * sizeof(bool));

	for (int i = 0; i < codec->fields->natts; i++)
	{
		isnull[i] = true;
		if (list_nth(codec->parts, i) != NULL)
			values[i] = codec_read(list_nth(codec->parts, i), in, &isnull[i]);
	}
	return HeapTupleGetDatum(heap_form_tuple(codec->fields, values, isnull));
}

static void
prepare_row(Codec *codec, Oid type)
{
	codec->fields = lookup_rowtype_tupdesc_copy(type, -1);
	for (int i = 0; i < codec->fields->natts; i++)
	{
		Form_pg_attribute field = TupleDescAttr(codec->fields, i);

		codec->parts =
			lappend(codec->parts, field->attisdropped ? NULL : codec_create(field->atttypid));
	}
	codec->write = write_row;
	codec->read = read_row;
}

/* Has a type, and a range's subtype, functions to send and to receive it? */
bool
codec_is_binary(Oid type)
{
	Oid range = type_is_multirange(type) ? get_multirange_range(type) : type;
	HeapTuple tuple;
	bool found;

	if (type_is_range(range))
		type = getBaseType(get_range_subtype(range));
	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	found = OidIsValid(((Form_pg_type) GETSTRUCT(tuple))->typsend) &&
			OidIsValid(((Form_pg_type) GETSTRUCT(tuple))->typreceive);
	ReleaseSysCache(tuple);
	return found;
}

static void
prepare_functions(Codec *codec, Oid type)
{
	bool binary = codec_is_binary(type);
	Oid output;
	Oid input;
	bool is_varlena;

	(binary ? getTypeBinaryOutputInfo : getTypeOutputInfo)(type, &output, &is_varlena);
	(binary ? getTypeBinaryInputInfo : getTypeInputInfo)(type, &input, &codec->input_parameter);
	fmgr_info(output, &codec->output);
	fmgr_info(input, &codec->input);
	codec->write = binary ? write_binary : write_text;
	codec->read = binary ? read_binary : read_text;
}

/* The common types for which any bits will do. */
static bool
is_word(Oid type)
{
	return type == BOOLOID || type == INT2OID || type == INT4OID || type == INT8OID ||
		   type == FLOAT4OID || type == FLOAT8OID || type == DATEOID || type == TIMESTAMPOID ||
		   type == TIMESTAMPTZOID;
}

static bool
is_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID || type == BPCHAROID || type == XMLOID;
}

/* Can values of a type be written? */
bool
codec_exists(Oid type)
{
	return get_typtype(type) != TYPTYPE_PSEUDO;
}

Codec *
codec_create(Oid declared)
{
	Codec *codec = palloc0(sizeof(Codec));
	Oid type = getBaseType(declared);
	Oid element = get_element_type(type);

	check_stack_depth();
	codec->type = declared;
	get_typlenbyvalalign(type, &codec->length, &codec->by_value, &codec->alignment);
	if (is_word(type) && codec->by_value)
	{
		codec->write = write_word;
		codec->read = read_word;
	}
	else if (is_string(type) || declared == BYTEAOID)
	{
		codec->write = write_varlena;
		codec->read = read_varlena;
	}
	else if (OidIsValid(element) && get_array_type(element) == type)
	{
		codec->parts = list_make1(codec_create(element));
		codec->write = write_array;
		codec->read = read_array;
	}
	else if (type_is_rowtype(type))
		prepare_row(codec, type);
	else
		prepare_functions(codec, type);
	return codec;
}

/* Like codec_read, this leaves garbage in the current memory context. */
void
codec_write(Codec *codec, StringInfo out, Datum value, bool isnull)
{
	codec_write_number(out, isnull);
	if (!isnull)
		codec->write(codec, out, value);
}

Datum
codec_read(Codec *codec, StringInfo in, bool *isnull)
{
	*isnull = codec_read_number(in, 1);
	return *isnull ? (Datum) 0 : codec->read(codec, in);
}
