/*
 * numbers.h
 *		Integers in few bytes, the same on every platform.
 */
#ifndef STREAM_STATE_NUMBERS_H
#define STREAM_STATE_NUMBERS_H

#include "lib/stringinfo.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

typedef struct NumberRange
{
	int64 min;
	int64 max;
} NumberRange;

#define EMPTY_RANGE ((NumberRange){PG_INT64_MAX, PG_INT64_MIN})

typedef struct NumberReader
{
	const uint8 *next;
	int64 left;
	bool damaged;
} NumberReader;

typedef struct NumberVector
{
	const uint8 *data;
	int64 base;
	uint64 mask;
	int width;
} NumberVector;

#ifdef WORDS_BIGENDIAN
#define numbers_little_endian(word) pg_bswap64(word)
#else
#define numbers_little_endian(word) (word)
#endif

extern void numbers_begin(StringInfo out);
extern void numbers_put(StringInfo out, int64 number);
extern void numbers_put_vector(StringInfo out, const int64 *elements, int count, NumberRange range);
extern Datum numbers_end(StringInfo out);

extern NumberReader numbers_open(Datum packed);
extern int64 numbers_get_any(NumberReader *in, int64 min, int64 max);
extern NumberVector numbers_get_vector(NumberReader *in, int count);

/* Returns "min", and marks the reader as damaged, if there is no number from "min" to "max". */
static inline int64
numbers_get(NumberReader *in, int64 min, int64 max)
{
	/* Most are small and not negative. */
	if (in->left == 0 || (*in->next & 0x81) != 0 || *in->next >> 1 < min || *in->next >> 1 > max)
		return numbers_get_any(in, min, max);
	in->left--;
	return *in->next++ >> 1;
}

/* The bytes that each element of a vector with this range takes. */
static inline int
numbers_width(NumberRange range)
{
	if (range.max <= range.min)
		return 0;
	return pg_leftmost_one_pos64((uint64) range.max - (uint64) range.min) / BITS_PER_BYTE + 1;
}

static inline int64
numbers_element(const NumberVector *vector, int index)
{
	uint64 word;

	memcpy(&word, vector->data + (Size) index * vector->width, sizeof(word));
	return (int64) ((uint64) vector->base + (numbers_little_endian(word) & vector->mask));
}

#endif /* STREAM_STATE_NUMBERS_H */
