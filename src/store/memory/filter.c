/*
 * filter.c
 *		A Bloom filter of the keys that one partition may have on disk.
 *
 * It spares most new keys a search of the changelog.  The server's bloomfilter.c lives in local
 * memory, and takes a cache miss for each of a key's bits.  Nothing here raises an error.
 */
#include "postgres.h"

#include "store/memory/filter.h"

/* With this many, a full filter lets through about one new key in sixty. */
#define BITS_PER_KEY 10

static Size
header_size(uint32 nchunks)
{
	return offsetof(Filter, chunks) + nchunks * sizeof(ArenaRef);
}

/* The size of a filter for "nkeys" keys, or else the largest within "max_bytes". */
uint32
filter_chunks_for(uint64 nkeys, uint64 max_bytes)
{
	return (uint32) (Min(nkeys * BITS_PER_KEY / BITS_PER_BYTE, max_bytes) / ARENA_CHUNK_BYTES) + 1;
}

static void
free_chunks(Filter *filter, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		arena_free(arena_deref(filter->chunks[i]), ARENA_CHUNK_BYTES);
	arena_free(filter, header_size(filter->nchunks));
}

/* Returns an empty filter, or NULL if the arena is full. */
Filter *
filter_create(uint32 nchunks, int64 room)
{
	Filter *filter = arena_alloc_rare(header_size(nchunks));

	if (filter == NULL)
		return NULL;
	filter->room = room;
	filter->nchunks = nchunks;
	for (uint32 i = 0; i < nchunks; i++)
	{
		void *chunk = arena_alloc(ARENA_CHUNK_BYTES);

		if (chunk == NULL)
		{
			free_chunks(filter, i);
			return NULL;
		}
		filter->chunks[i] = arena_ref(memset(chunk, 0, ARENA_CHUNK_BYTES));
	}
	return filter;
}

/* These two accept NULL. */
void
filter_free(Filter *filter)
{
	if (filter != NULL)
		free_chunks(filter, filter->nchunks);
}

uint64
filter_bytes(const Filter *filter)
{
	return filter == NULL ?
			   0 :
			   header_size(filter->nchunks) + (uint64) filter->nchunks * ARENA_CHUNK_BYTES;
}
