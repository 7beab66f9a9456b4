/*
 * numbers.c
 *		Integers in few bytes, the same on every platform.
 *
 * A single number is written seven bits at a time, lowest first, with its sign in the lowest bit.
 * A vector's header is a width and a base.  Its elements are their distances from the base, each in
 * that many bytes, lowest first.  So times that are close together and counts that are small take
 * little room, and any element can be read without the others.
 */
#include "postgres.h"

#include "fmgr.h"

#include "common/compat.h"
#include "store/disk/numbers.h"

#define MORE 0x80 /* in a byte of a number: another follows */

/* So that an element can be read as a whole word, there are this many bytes after the last. */
#define PADDING ((int) sizeof(uint64))

void
numbers_begin(StringInfo out)
{
	initStringInfo(out);
	appendStringInfoSpaces(out, VARHDRSZ);
}

void
numbers_put(StringInfo out, int64 number)
{
	uint64 rest = (uint64) number << 1 ^ (number < 0 ? PG_UINT64_MAX : 0);

	for (; rest >= MORE; rest >>= 7)
		appendStringInfoCharMacro(out, (char) (rest | MORE));
	appendStringInfoCharMacro(out, (char) rest);
}

/* "range" covers the vector's elements, or is NULL to say that there is no vector. */
void
numbers_put_header(StringInfo out, const NumberRange *range)
{
	numbers_put(out, range != NULL ? numbers_width(*range) + 1 : NO_VECTOR);
	if (range != NULL)
		numbers_put(out, range->min <= range->max ? range->min : 0);
}

void
numbers_put_elements(StringInfo out, const int64 *elements, int count, NumberRange range)
{
	int width = numbers_width(range);

	enlargeStringInfo(out, count * width + PADDING);
	for (int i = 0; width > 0 && i < count; i++)
	{
		uint64 distance = numbers_little_endian((uint64) elements[i] - (uint64) range.min);

		memcpy(out->data + out->len, &distance, sizeof(distance));
		out->len += width;
	}
}

/* Returns a bytea. */
Datum
numbers_end(StringInfo out)
{
	static const char zeros[PADDING];

	appendBinaryStringInfo(out, zeros, PADDING);
	SET_VARSIZE(out->data, out->len);
	return PointerGetDatum(out->data);
}

/* The reader points into the bytea, or into a copy if that is toasted. */
NumberReader
numbers_open(Datum packed)
{
	bytea *bytes = DatumGetByteaPP(packed);
	int64 length = (int64) VARSIZE_ANY_EXHDR(bytes) - PADDING;

	return (NumberReader){(const uint8 *) VARDATA_ANY(bytes), Max(length, 0), length < 0};
}

/* The slow path of numbers_get. */
int64
numbers_get_any(NumberReader *in, int64 min, int64 max)
{
	uint64 bits = 0;

	for (int shift = 0; shift < 64 && in->left > 0; shift += 7)
	{
		uint8 byte = *in->next++;
		int64 number;

		in->left--;
		bits |= (uint64) (byte & ~MORE) << shift;
		if (byte & MORE)
			continue;
		number = (int64) (bits >> 1 ^ (bits & 1 ? PG_UINT64_MAX : 0));
		if (number < min || number > max)
			break;
		return number;
	}
	in->damaged = true;
	return min;
}
