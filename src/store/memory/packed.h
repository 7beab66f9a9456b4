/*
 * packed.h
 *		Keys and states in the form in which a store keeps them.
 *
 * A row of one by-value column is packed as that Datum and its null flag.  Any other row is packed
 * as a pointer to a flat MinimalTuple, its "image".
 */
#ifndef STREAM_STATE_PACKED_H
#define STREAM_STATE_PACKED_H

#include "access/htup_details.h"
#include "common/hashfn.h"
#include "datatype/timestamp.h"
#include "fmgr.h"

#include "store/store.h"

/* The column types, which decide what packed bytes mean.  The unused part is zero, for memcmp. */
typedef struct PackingTypes
{
	Oid key[STORE_MAX_KEY_COLUMNS];
	Oid state[STORE_MAX_STATE_COLUMNS];
} PackingTypes;

/* How one store's keys and states are packed. */
typedef struct Packing
{
	TupleDesc key_desc;
	TupleDesc state_desc;
	PackingTypes types;
	bool key_by_value;
	bool state_by_value;
	bool bitwise;	 /* are keys equal only when their bytes are? */
	FmgrInfo *hash;	 /* if not: for each key column */
	FmgrInfo *equal; /* likewise */
} Packing;

extern void packing_init(Packing *packing, TupleDesc key_desc, TupleDesc state_desc);
extern uint32 packing_fingerprint(const Packing *packing);

extern void packed_check_key(const Packing *packing, const Datum *values, const bool *isnull);
extern void packed_check_state(const Packing *packing, const Datum *values, const bool *isnull);
extern void packed_make_key(const Packing *packing, const Datum *values, const bool *isnull,
							PackedKey *key);
extern void packed_make_state(const Packing *packing, const Datum *values, const bool *isnull,
							  TimestampTz updated_at, PackedState *state);
extern TimestampTz packed_split_row(const Packing *packing, Datum *values, bool *isnull);
extern void packed_make_row(const Packing *packing, Datum *values, bool *isnull, PackedRow *row);
extern void packed_read_key(const Packing *packing, const PackedKey *key, Datum *values,
							bool *isnull);
extern void packed_read_state(const Packing *packing, const PackedState *state, Datum *values,
							  bool *isnull);
extern void packed_read_row(const Packing *packing, const PackedRow *row, Datum *values,
							bool *isnull);
extern uint32 packed_hash_key(const Packing *packing, const Datum *values, const bool *isnull);
extern bool packed_columns_equal(const Packing *packing, const Datum *a, const bool *a_isnull,
								 const Datum *b, const bool *b_isnull);
extern bool packed_states_identical(const Packing *packing, const PackedState *a,
									const PackedState *b);
extern bool packed_keys_equal(const Packing *packing, const PackedKey *a, const PackedKey *b);

extern Datum packed_copy_image(Datum image);
extern void packed_detach_row(const Packing *packing, PackedRow *row);
extern void packed_free_row(const Packing *packing, const PackedRow *row);

static inline Size
packed_image_size(Datum image)
{
	return ((MinimalTuple) DatumGetPointer(image))->t_len;
}

static inline bool
packed_images_identical(Datum a, Datum b)
{
	return packed_image_size(a) == packed_image_size(b) &&
		   memcmp(DatumGetPointer(a), DatumGetPointer(b), packed_image_size(a)) == 0;
}

/* The size of a row's images. */
static inline Size
packed_row_size(const Packing *packing, const PackedRow *row)
{
	return (packing->key_by_value ? 0 : packed_image_size(row->key.datum)) +
		   (packing->state_by_value || !row->state.exists ? 0 :
															packed_image_size(row->state.datum));
}

/* Clears the bits beyond a narrow value, which depend on where the Datum came from. */
static inline Datum
packed_canonical_datum(Datum value, int length)
{
	return length == sizeof(Datum) ? value : value & (((Datum) 1 << (length * BITS_PER_BYTE)) - 1);
}

/* The hash of a key that is bitwise and by value.  Changelogs depend on it. */
static inline uint32
packed_hash_datum(Datum canonical)
{
	return murmurhash32((uint32) canonical ^ murmurhash32((uint64) canonical >> 32));
}

/* Do two keys have the same bytes?  Runs no type's function. */
static inline bool
packed_keys_identical(bool by_value, const PackedKey *a, const PackedKey *b)
{
	if (by_value)
		return a->datum == b->datum && a->isnull == b->isnull;
	return packed_images_identical(a->datum, b->datum);
}

#endif /* STREAM_STATE_PACKED_H */
