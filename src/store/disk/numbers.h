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

/* In a header, in place of one more than the width. */
#define NO_VECTOR 0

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
extern void numbers_put_header(StringInfo out, const NumberRange *range);
extern void numbers_put_elements(StringInfo out, const int64 *elements, int count,
								 NumberRange range);
extern Datum numbers_end(StringInfo out);

extern NumberReader numbers_open(Datum packed);
extern int64 numbers_get_any(NumberReader *in, int64 min, int64 max);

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

static inline void
numbers_get_header(NumberReader *in, NumberVector *vector)
{
	vector->width = (int) numbers_get(in, NO_VECTOR, sizeof(uint64) + 1) - 1;
	vector->base = vector->width >= 0 ? numbers_get(in, PG_INT64_MIN, PG_INT64_MAX) : 0;
	vector->mask = vector->width > 0 ? PG_UINT64_MAX >> (64 - vector->width * BITS_PER_BYTE) : 0;
}

/* Completes a vector whose header has been read.  Its "data" is NULL if it is absent, or damaged.
 */
static inline void
numbers_get_elements(NumberReader *in, NumberVector *vector, int count)
{
	int64 size = (int64) count * Max(vector->width, 0);

	in->damaged |= size > in->left;
	vector->data = vector->width >= 0 && !in->damaged ? in->next : NULL;
	if (in->damaged)
		return;
	in->next += size;
	in->left -= size;
}

/* The bytes that each element of a vector with this range takes. */
static inline int
numbers_width(NumberRange range)
{
	if (range.max <= range.min)
		return 0;
	return pg_leftmost_one_pos64((uint64) range.max - (uint64) range.min) / BITS_PER_BYTE + 1;
}

static inline void
numbers_prefetch(const NumberVector *vector, int index)
{
	if (vector->data != NULL)
		__builtin_prefetch(vector->data + (Size) index * vector->width);
}

static inline int64
numbers_element(const NumberVector *vector, int index)
{
	uint64 word;

	memcpy(&word, vector->data + (Size) index * vector->width, sizeof(word));
	return (int64) ((uint64) vector->base + (numbers_little_endian(word) & vector->mask));
}

#endif /* STREAM_STATE_NUMBERS_H */
