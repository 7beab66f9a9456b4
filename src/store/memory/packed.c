/*
 * packed.c
 *		Packing, hashing and comparing keys and states.
 *
 * Results are allocated in the current memory context.  Hashing and comparing may run a type's own
 * functions, so the caller holds no LWLock.  An LWLock holds off interrupts, which is how that is
 * asserted.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "common/compat.h"
#include "store/memory/packed.h"

#define MAX_KEY_BYTES ((Size) 8 * 1024)
#define MAX_STATE_BYTES ((Size) 64 * 1024 * 1024)

static bool
is_by_value(TupleDesc desc)
{
	return desc->natts == 1 && TupleDescAttr(desc, 0)->attbyval;
}

static bool
equality_is_bitwise(Oid function, Oid collation)
{
	switch (function)
	{
		case F_BOOLEQ:
		case F_BYTEAEQ:
		case F_DATE_EQ:
		case F_ENUM_EQ:
		case F_INT2EQ:
		case F_INT4EQ:
		case F_INT8EQ:
		case F_OIDEQ:
		case F_TIMESTAMP_EQ:
		case F_TIMESTAMPTZ_EQ:
		case F_UUID_EQ:
			return true;
		case F_TEXTEQ:
			return get_collation_isdeterministic(collation);
		default:
			return false;
	}
}

/* Refuses a key type that cannot be hashed. */
void
packing_init(Packing *packing, TupleDesc key_desc, TupleDesc state_desc)
{
	packing->key_desc = key_desc;
	packing->state_desc = state_desc;
	packing->key_by_value = is_by_value(key_desc);
	packing->state_by_value = is_by_value(state_desc);
	packing->bitwise = true;
	memset(&packing->types, 0, sizeof(PackingTypes));
	packing->hash = palloc(sizeof(FmgrInfo) * key_desc->natts);
	packing->equal = palloc(sizeof(FmgrInfo) * key_desc->natts);

	for (int i = 0; i < state_desc->natts; i++)
		packing->types.state[i] = TupleDescAttr(state_desc, i)->atttypid;
	for (int i = 0; i < key_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(key_desc, i);
		TypeCacheEntry *type =
			lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);

		if (!OidIsValid(type->eq_opr) || !OidIsValid(type->hash_proc))
			ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
							errmsg("type %s cannot be a store's key, because it cannot be hashed",
								   format_type_be(column->atttypid)),
							errhint("Use a type that can be hashed, such as text or jsonb.")));
		packing->types.key[i] = column->atttypid;
		fmgr_info(type->hash_proc, &packing->hash[i]);
		fmgr_info(get_opcode(type->eq_opr), &packing->equal[i]);
		packing->bitwise &= equality_is_bitwise(packing->equal[i].fn_oid, column->attcollation);
	}
}

/*
 * Sums up what the keys' hashes depend on, outside this library.  The types' own hash functions may
 * change with the server's major version, or with that of a nondeterministic collation.
 */
uint32
packing_fingerprint(const Packing *packing)
{
	uint32 fingerprint = PG_MAJORVERSION_NUM;

	for (int i = 0; i < packing->key_desc->natts; i++)
	{
		Oid collation = TupleDescAttr(packing->key_desc, i)->attcollation;
		const char *version;

		if (!OidIsValid(collation) || get_collation_isdeterministic(collation))
			continue;
		version = TextDatumGetCString(
			DirectFunctionCall1(pg_collation_actual_version, ObjectIdGetDatum(collation)));
		fingerprint = hash_combine(fingerprint, string_hash(version, NAMEDATALEN)) | 1;
	}
	return packing->bitwise ? 0 : fingerprint;
}

static void
check_size(TupleDesc desc, const Datum *values, const bool *isnull, Size limit, const char *what)
{
	Size size = 0;

	for (int i = 0; i < desc->natts; i++)
	{
		int length = TupleDescAttr(desc, i)->attlen;

		if (!isnull[i])
			size += length > 0 ? (Size) length : toast_raw_datum_size(values[i]) - VARHDRSZ;
	}
	if (size > limit)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a store's %s may take at most %zu bytes, not %zu", what, limit, size),
				 errhint("Keep large data in a table, and its id or hash in the store.")));
}

/* These two refuse what is too large to write, without detoasting it. */
void
packed_check_key(const Packing *packing, const Datum *values, const bool *isnull)
{
	if (!packing->key_by_value)
		check_size(packing->key_desc, values, isnull, MAX_KEY_BYTES, "key");
}

void
packed_check_state(const Packing *packing, const Datum *values, const bool *isnull)
{
	if (!packing->state_by_value)
		check_size(packing->state_desc, values, isnull, MAX_STATE_BYTES, "state");
}

static Datum
make_image(TupleDesc desc, const Datum *values, const bool *isnull)
{
	Datum flat[Max(STORE_MAX_KEY_COLUMNS, STORE_MAX_STATE_COLUMNS)];

	for (int i = 0; i < desc->natts; i++)
	{
		bool varlena = !isnull[i] && TupleDescAttr(desc, i)->attlen == -1;

		flat[i] = varlena ? PointerGetDatum(PG_DETOAST_DATUM_PACKED(values[i])) : values[i];
	}
	return PointerGetDatum(compat_form_minimal_tuple(desc, flat, (bool *) isnull));
}

static void
read_image(TupleDesc desc, Datum image, Datum *values, bool *isnull)
{
	HeapTupleData tuple;

	tuple.t_len = packed_image_size(image) + MINIMAL_TUPLE_OFFSET;
	tuple.t_data = (HeapTupleHeader) (DatumGetPointer(image) - MINIMAL_TUPLE_OFFSET);
	heap_deform_tuple(&tuple, desc, values, isnull);
}

static uint32
hash_columns(const Packing *packing, const Datum *values, const bool *isnull)
{
	uint32 hash = 0;

	Assert(InterruptHoldoffCount == 0);
	for (int i = 0; i < packing->key_desc->natts; i++)
	{
		Oid collation = TupleDescAttr(packing->key_desc, i)->attcollation;

		hash = hash_combine(hash, isnull[i] ? 0 :
											  DatumGetUInt32(FunctionCall1Coll(
												  &packing->hash[i], collation, values[i])));
	}
	return murmurhash32(hash);
}

void
packed_make_key(const Packing *packing, const Datum *values, const bool *isnull, PackedKey *key)
{
	key->isnull = packing->key_by_value && isnull[0];
	if (!packing->key_by_value)
		key->datum = make_image(packing->key_desc, values, isnull);
	else if (key->isnull)
		key->datum = 0;
	else
		key->datum = packed_canonical_datum(values[0], TupleDescAttr(packing->key_desc, 0)->attlen);

	if (!packing->bitwise)
		key->hash = hash_columns(packing, values, isnull);
	else if (packing->key_by_value)
		key->hash = packed_hash_datum(key->datum);
	else
		key->hash = hash_bytes((const unsigned char *) DatumGetPointer(key->datum),
							   (int) packed_image_size(key->datum));
}

uint32
packed_hash_key(const Packing *packing, const Datum *values, const bool *isnull)
{
	PackedKey key;

	packed_make_key(packing, values, isnull, &key);
	return key.hash;
}

void
packed_make_state(const Packing *packing, const Datum *values, const bool *isnull,
				  TimestampTz updated_at, PackedState *state)
{
	state->exists = true;
	state->updated_at = updated_at;
	state->isnull = packing->state_by_value && isnull[0];
	if (packing->state_by_value)
		state->datum = state->isnull ? 0 : values[0];
	else
		state->datum = make_image(packing->state_desc, values, isnull);
}

/*
 * Takes updated_at out of a row that is in the order of the store's columns, and returns it.
 * "value" moves into its place, so that the state's columns are adjacent.
 */
TimestampTz
packed_split_row(const Packing *packing, Datum *values, bool *isnull)
{
	int value = packing->key_desc->natts;
	TimestampTz updated_at =
		isnull[value + 1] ? STORE_TIMER_UNSET : DatumGetTimestampTz(values[value + 1]);

	values[value + 1] = values[value];
	isnull[value + 1] = isnull[value];
	return updated_at;
}

/* The reverse of packed_read_row.  Modifies its input. */
void
packed_make_row(const Packing *packing, Datum *values, bool *isnull, PackedRow *row)
{
	int value = packing->key_desc->natts;
	TimestampTz updated_at = packed_split_row(packing, values, isnull);

	packed_make_key(packing, values, isnull, &row->key);
	packed_make_state(packing, &values[value + 1], &isnull[value + 1], updated_at, &row->state);
}

/* By-reference results point into the key. */
void
packed_read_key(const Packing *packing, const PackedKey *key, Datum *values, bool *isnull)
{
	if (packing->key_by_value)
	{
		int length = TupleDescAttr(packing->key_desc, 0)->attlen;
		Datum stored;

		store_att_byval(&stored, key->datum, length);
		values[0] = fetch_att(&stored, true, length);
		isnull[0] = key->isnull;
	}
	else
		read_image(packing->key_desc, key->datum, values, isnull);
}

/* The state must exist.  By-reference results point into it. */
void
packed_read_state(const Packing *packing, const PackedState *state, Datum *values, bool *isnull)
{
	if (packing->state_by_value)
	{
		values[0] = state->datum;
		isnull[0] = state->isnull;
	}
	else
		read_image(packing->state_desc, state->datum, values, isnull);
}

/* Reads a row in the order of the store's columns: the key, value, updated_at and the rest. */
void
packed_read_row(const Packing *packing, const PackedRow *row, Datum *values, bool *isnull)
{
	int value = packing->key_desc->natts;

	packed_read_key(packing, &row->key, values, isnull);
	packed_read_state(packing, &row->state, &values[value + 1], &isnull[value + 1]);
	values[value] = values[value + 1];
	isnull[value] = isnull[value + 1];
	values[value + 1] = TimestampTzGetDatum(row->state.updated_at);
	isnull[value + 1] = row->state.updated_at == STORE_TIMER_UNSET;
}

/* Compares the columns of two keys as their types do, except that NULL equals NULL. */
bool
packed_columns_equal(const Packing *packing, const Datum *a, const bool *a_isnull, const Datum *b,
					 const bool *b_isnull)
{
	Assert(InterruptHoldoffCount == 0);
	for (int i = 0; i < packing->key_desc->natts; i++)
	{
		Oid collation = TupleDescAttr(packing->key_desc, i)->attcollation;

		if (a_isnull[i] != b_isnull[i])
			return false;
		if (!a_isnull[i] && a[i] != b[i] &&
			!DatumGetBool(FunctionCall2Coll(&packing->equal[i], collation, a[i], b[i])))
			return false;
	}
	return true;
}

bool
packed_keys_equal(const Packing *packing, const PackedKey *a, const PackedKey *b)
{
	Datum values[2][STORE_MAX_KEY_COLUMNS] = {0};
	bool isnull[2][STORE_MAX_KEY_COLUMNS] = {0};

	if (a->hash != b->hash)
		return false;
	if (packed_keys_identical(packing->key_by_value, a, b))
		return true;
	if (packing->bitwise)
		return false;

	packed_read_key(packing, a, values[0], isnull[0]);
	packed_read_key(packing, b, values[1], isnull[1]);
	return packed_columns_equal(packing, values[0], isnull[0], values[1], isnull[1]);
}

/* Do two states have the same time and the same bytes? */
bool
packed_states_identical(const Packing *packing, const PackedState *a, const PackedState *b)
{
	if (a->exists != b->exists || a->isnull != b->isnull || a->updated_at != b->updated_at)
		return false;
	if (!a->exists)
		return true;
	if (packing->state_by_value)
		return packed_canonical_datum(a->datum ^ b->datum,
									  TupleDescAttr(packing->state_desc, 0)->attlen) == 0;
	return packed_images_identical(a->datum, b->datum);
}

Datum
packed_copy_image(Datum image)
{
	Size size = packed_image_size(image);

	return PointerGetDatum(memcpy(palloc(size), DatumGetPointer(image), size));
}

/* Gives a row its own copies of its images. */
void
packed_detach_row(const Packing *packing, PackedRow *row)
{
	if (!packing->key_by_value)
		row->key.datum = packed_copy_image(row->key.datum);
	if (!packing->state_by_value && row->state.exists)
		row->state.datum = packed_copy_image(row->state.datum);
}

/* Frees the copies that packed_detach_row made. */
void
packed_free_row(const Packing *packing, const PackedRow *row)
{
	if (!packing->key_by_value)
		pfree(DatumGetPointer(row->key.datum));
	if (!packing->state_by_value && row->state.exists)
		pfree(DatumGetPointer(row->state.datum));
}
