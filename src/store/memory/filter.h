/*
 * filter.h
 *		A Bloom filter of the keys that one partition may have on disk.
 */
#ifndef STREAM_STATE_FILTER_H
#define STREAM_STATE_FILTER_H

#include "store/memory/arena.h"

#define FILTER_CHUNK_WORDS (ARENA_CHUNK_BYTES / sizeof(uint64))

typedef struct Filter
{
	int64 room; /* for how many more keys it was sized */
	uint32 nchunks;
	uint32 wanted_chunks; /* which may be more than its store could spare */
	ArenaRef chunks[FLEXIBLE_ARRAY_MEMBER];
} Filter;

extern Filter *filter_create(int64 room, uint64 share);
extern bool filter_is_outgrown(const Filter *filter, uint64 share);
extern void filter_free(Filter *filter);
extern uint64 filter_bytes(const Filter *filter);

/* A key's bits all lie in one word, so that testing it takes one cache miss. */
static inline uint64 *
filter_word(const Filter *filter, uint32 hash, uint64 *bits)
{
	uint64 mixed = hash * UINT64CONST(0x9E3779B97F4A7C15);
	uint64 word = (mixed >> 32) * (filter->nchunks * FILTER_CHUNK_WORDS) >> 32;

	mixed = (mixed ^ mixed >> 29) * UINT64CONST(0xBF58476D1CE4E5B9);
	*bits = 0;
	for (int shift = 34; shift < 64; shift += 6)
		*bits |= UINT64CONST(1) << (mixed >> shift & 63);
	return (uint64 *) arena_deref(filter->chunks[word / FILTER_CHUNK_WORDS]) +
		   word % FILTER_CHUNK_WORDS;
}

static inline bool
filter_may_have(const Filter *filter, uint32 hash)
{
	uint64 bits;
	const uint64 *word = filter_word(filter, hash, &bits);

	return (*word & bits) == bits;
}

static inline void
filter_add(Filter *filter, uint32 hash)
{
	uint64 bits;
	uint64 *word = filter_word(filter, hash, &bits);

	filter->room -= (*word & bits) != bits;
	*word |= bits;
}

#endif /* STREAM_STATE_FILTER_H */
