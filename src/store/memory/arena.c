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
	int tranche;
	pg_atomic_uint64 used;
} ArenaHeader;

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

	header->tranche = LWLockNewTrancheId();
	pg_atomic_init_u64(&header->used, 0);
	created = dsa_create_in_place(arena_base, arena_size(), header->tranche, NULL);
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
	LWLockRegisterTranche(header->tranche, "stream_state");
}

void
arena_init(void)
{
	DefineCustomIntVariable("stream_state.max_memory", "Sets the shared memory for all stores.",
							NULL, &max_memory_mb, max_memory_mb, 1, MAX_MEGABYTES, PGC_POSTMASTER,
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
arena_tranche(void)
{
	return header->tranche;
}

/* Returns NULL when the arena is full. */
void *
arena_alloc(Size size)
{
	dsa_pointer offset; /* with only one segment, this counts from the area's start */

	Assert(area != NULL);
	offset = dsa_allocate_extended(area, size, DSA_ALLOC_NO_OOM | DSA_ALLOC_HUGE);

	if (!DsaPointerIsValid(offset))
		return NULL;
	pg_atomic_fetch_add_u64(&header->used, (int64) size);
	return arena_base + offset;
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

void
arena_report_full(const char *store_name)
{
	ereport(ERROR, (errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
					errmsg("store \"%s\" does not fit in stream_state.max_memory", store_name),
					errdetail("All stores share %d MB.", max_memory_mb),
					errhint("Raise stream_state.max_memory and restart the server, or free memory "
							"by truncating or dropping a store, deleting keys or setting a ttl.")));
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
