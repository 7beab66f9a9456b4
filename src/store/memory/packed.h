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
#include "datatype/timestamp.h"
#include "fmgr.h"

#include "store/store.h"

typedef struct PackedKey
{
	Datum datum;
	uint32 hash;
	bool isnull;
} PackedKey;

typedef struct PackedState
{
	Datum datum;
	TimestampTz updated_at;
	bool exists; /* if not, the other fields are zero */
	bool isnull;
} PackedState;

typedef struct PackedRow
{
	PackedKey key;
	PackedState state;
} PackedRow;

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
extern bool packed_keys_equal(const Packing *packing, const PackedKey *a, const PackedKey *b);

extern Datum packed_copy_image(Datum image);
extern void packed_detach_row(const Packing *packing, PackedRow *row);
extern void packed_free_row(const Packing *packing, const PackedRow *row);

static inline Size
packed_image_size(Datum image)
{
	return ((MinimalTuple) DatumGetPointer(image))->t_len;
}

/* Do two keys have the same bytes?  Runs no type's function. */
static inline bool
packed_keys_identical(bool by_value, const PackedKey *a, const PackedKey *b)
{
	if (by_value)
		return a->datum == b->datum && a->isnull == b->isnull;
	return packed_image_size(a->datum) == packed_image_size(b->datum) &&
		   memcmp(DatumGetPointer(a->datum), DatumGetPointer(b->datum),
				  packed_image_size(a->datum)) == 0;
}

#endif /* STREAM_STATE_PACKED_H */
