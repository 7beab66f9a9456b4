/*
 * arena.c
 *		The shared memory that all stores draw on.
 *
 * The arena is a DSA area that lies wholly in the main shared memory segment and may not grow.  So
 * it needs nothing from /dev/shm, its pages cost nothing until they are touched, and it has the
 * same address in every process, which lets shared structures hold plain pointers.
 */
#include "postgres.h"

#include "port/atomics.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/dsa.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "store/memory/arena.h"
#include "store/store.h"

#define MEGABYTE ((uint64) 1024 * 1024)

/* The arena can be no larger than an ArenaRef can address. */
#define MAX_MEGABYTES ((int) Min(((uint64) ARENA_GRAIN << 32) / MEGABYTE, SIZE_MAX / MEGABYTE / 2))

typedef struct ArenaHeader
{
	int tranches[NUM_TRANCHES];
	pg_atomic_uint64 used;
	pg_atomic_uint64 ceiling; /* "used" when a small allocation last failed */
} ArenaHeader;

/* The names under which waits for our LWLocks are shown. */
static const char *const tranche_names[NUM_TRANCHES] = {[TRANCHE_ARENA] = "StreamStateArena",
														[TRANCHE_REGISTRY] = "StreamStateRegistry",
														[TRANCHE_STORE] = "StreamStateStore",
														[TRANCHE_PARTITION] =
															"StreamStatePartition"};

char *arena_base;
char *arena_end;

static int max_memory_mb = 256;
static ArenaHeader *header;
static dsa_area *area;

uint64
arena_size(void)
{
	return max_memory_mb * MEGABYTE;
}

void
arena_request(void)
{
	RequestAddinShmemSpace(arena_size() + PG_CACHE_LINE_SIZE + sizeof(ArenaHeader));
}

static void
create_arena(void)
{
	dsa_area *created;

	for (int i = 0; i < NUM_TRANCHES; i++)
		header->tranches[i] = LWLockNewTrancheId();
	pg_atomic_init_u64(&header->used, 0);
	pg_atomic_init_u64(&header->ceiling, arena_size());
	created = dsa_create_in_place(arena_base, arena_size(), arena_tranche(TRANCHE_ARENA), NULL);
	dsa_pin(created);
	dsa_set_size_limit(created, arena_size());
	dsa_detach(created);
}

void
arena_startup(void)
{
	bool found;

	header = ShmemInitStruct("stream_state header", sizeof(ArenaHeader), &found);
	arena_base = ShmemInitStruct("stream_state arena", arena_size(), &found);
	arena_end = arena_base + arena_size();
	if (!found)
		create_arena();
	for (int i = 0; i < NUM_TRANCHES; i++)
		LWLockRegisterTranche(header->tranches[i], tranche_names[i]);
}

void
arena_init(void)
{
	DefineCustomIntVariable("stream_state.max_memory",
							"Sets the shared memory that caches the keys of all stores.", NULL,
							&max_memory_mb, max_memory_mb, 1, MAX_MEGABYTES, PGC_POSTMASTER,
							GUC_UNIT_MB, NULL, NULL, NULL);
}

/* Must precede this process's first allocation or free, which then cannot raise an error. */
void
arena_attach(void)
{
	MemoryContext previous;

	if (area != NULL)
		return;
	previous = MemoryContextSwitchTo(TopMemoryContext);
	area = dsa_attach_in_place(arena_base, NULL);
	dsa_pin_mapping(area);
	on_shmem_exit(dsa_on_shmem_exit_release_in_place, PointerGetDatum(arena_base));
	MemoryContextSwitchTo(previous);
}

int
arena_tranche(Tranche tranche)
{
	return header->tranches[tranche];
}

/* Returns NULL when the arena is full. */
void *
arena_alloc(Size size)
{
	dsa_pointer offset; /* with only one segment, this counts from the area's start */

	Assert(area != NULL);
	offset = dsa_allocate_extended(area, size, DSA_ALLOC_NO_OOM | DSA_ALLOC_HUGE);

	/* DSA keeps an empty block for each size that it has had, and those can fill a small arena. */
	if (!DsaPointerIsValid(offset) && arena_used() < arena_size() / 2)
	{
		dsa_trim(area);
		offset = dsa_allocate_extended(area, size, DSA_ALLOC_NO_OOM | DSA_ALLOC_HUGE);
	}
	if (!DsaPointerIsValid(offset))
		return NULL;
	pg_atomic_fetch_add_u64(&header->used, (int64) size);
	return arena_base + offset;
}

/*
 * Likewise, for a size of which there are few.  DSA keeps each size in 64 kB blocks of its own, and
 * in a full arena most keys would have to be evicted to empty one.  Any eviction soon frees a
 * chunk.
 */
void *
arena_alloc_rare(Size size)
{
	void *pointer = arena_alloc(size);

	if (pointer == NULL && size < ARENA_CHUNK_BYTES &&
		(pointer = arena_alloc(ARENA_CHUNK_BYTES)) != NULL)
		pg_atomic_fetch_sub_u64(&header->used, (int64) (ARENA_CHUNK_BYTES - size));
	return pointer;
}

void
arena_free(void *pointer, Size size)
{
	Assert(area != NULL);
	dsa_free(area, (char *) pointer - arena_base);
	pg_atomic_fetch_sub_u64(&header->used, (int64) size);
}

uint64
arena_used(void)
{
	return pg_atomic_read_u64(&header->used);
}

/*
 * Is it worth trying to allocate this many bytes in small pieces?  Rounding and fragmentation make
 * the arena full before all of it is used, so the answer goes by the last arena_note_full.
 */
bool
arena_may_fit(uint64 size)
{
	return arena_used() + size <= pg_atomic_read_u64(&header->ceiling);
}

void
arena_note_full(void)
{
	pg_atomic_write_u64(&header->ceiling, arena_used());
}

void
arena_forget_full(void)
{
	pg_atomic_write_u64(&header->ceiling, arena_size());
}

/* For when nothing is left to evict. */
void
arena_report_full(const char *store_name)
{
	ereport(ERROR,
			(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			 errmsg("open transactions hold more keys than fit in stream_state.max_memory"),
			 errdetail("Store \"%s\" needs room for another, and all stores share %d MB.",
					   store_name, max_memory_mb),
			 errhint("Write fewer keys in each transaction, or raise stream_state.max_memory and "
					 "restart the server. The limit does not apply to loading a store that "
					 "the transaction has created or truncated.")));
}

void
store_require_preload(void)
{
	if (!arena_exists())
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("stores need stream_state to be loaded at server start"),
						errhint("Add stream_state to shared_preload_libraries in postgresql.conf "
								"and restart the server.")));
}
