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

/* But it takes no more than this part of its partition's memory. */
#define MAX_FRACTION 3

static Size
header_size(uint32 nchunks)
{
	return offsetof(Filter, chunks) + nchunks * sizeof(ArenaRef);
}

static uint32
chunks_for(uint64 bytes)
{
	return (uint32) (bytes / ARENA_CHUNK_BYTES) + 1;
}

static void
free_chunks(Filter *filter, uint32 count)
{
	for (uint32 i = 0; i < count; i++)
		arena_free(arena_deref(filter->chunks[i]), ARENA_CHUNK_BYTES);
	arena_free(filter, header_size(filter->nchunks));
}

/*
 * Returns an empty filter for "room" keys, in a partition that has "share" bytes of memory. Returns
 * NULL if the arena is full.
 */
Filter *
filter_create(int64 room, uint64 share)
{
	uint32 wanted = chunks_for(room * BITS_PER_KEY / BITS_PER_BYTE);
	uint32 nchunks = Min(wanted, chunks_for(share / MAX_FRACTION));
	Filter *filter = arena_alloc_rare(header_size(nchunks));

	if (filter == NULL)
		return NULL;
	filter->room = room;
	filter->nchunks = nchunks;
	filter->wanted_chunks = wanted;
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

/* Is it full, or far smaller than a new one would be? */
bool
filter_is_outgrown(const Filter *filter, uint64 share)
{
	return filter->room < 0 ||
		   Min(filter->wanted_chunks, chunks_for(share / MAX_FRACTION)) > filter->nchunks * 3;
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
