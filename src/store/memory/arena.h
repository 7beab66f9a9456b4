/*
 * arena.h
 *		The shared memory that all stores draw on.
 */
#ifndef STREAM_STATE_ARENA_H
#define STREAM_STATE_ARENA_H

#include "common/compat.h"

/* A pointer into the arena in half the space.  Zero is NULL. */
typedef uint32 ArenaRef;

#define ARENA_GRAIN 8

/* Large arrays are kept in chunks of this one size, so that each can reuse another's memory. */
#define ARENA_CHUNK_BYTES 1280

typedef enum Tranche
{
	TRANCHE_ARENA,
	TRANCHE_REGISTRY,
	TRANCHE_STORE,
	TRANCHE_PARTITION,
	NUM_TRANCHES
} Tranche;

extern char *arena_base;
extern char *arena_end;

extern void arena_init(void);
extern void arena_request(void);
extern void arena_startup(void);
extern void arena_attach(void);
extern int arena_tranche(Tranche tranche);

extern void *arena_alloc(Size size);
extern void *arena_alloc_rare(Size size);
extern void arena_free(void *pointer, Size size);
extern bool arena_may_fit(uint64 size);
extern void arena_note_full(void);
extern void arena_forget_full(void);
extern compat_noreturn void arena_report_full(const char *store_name);
extern uint64 arena_used(void);
extern uint64 arena_size(void);

/* Was the library preloaded? */
static inline bool
arena_exists(void)
{
	return arena_base != NULL;
}

/* Does the arena extend as far as this address? */
static inline bool
arena_reaches(const void *address)
{
	return (const char *) address <= arena_end;
}

static inline bool
arena_contains(const void *address)
{
	return (const char *) address >= arena_base && (const char *) address < arena_end;
}

static inline ArenaRef
arena_ref(const void *pointer)
{
	return (ArenaRef) (((const char *) pointer - arena_base) / ARENA_GRAIN);
}

static inline void *
arena_deref(ArenaRef ref)
{
	return arena_base + (Size) ref * ARENA_GRAIN;
}

#endif /* STREAM_STATE_ARENA_H */
