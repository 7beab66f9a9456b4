/*
 * writer.h
 *		The keys that this transaction holds in one store, and its versions of their states.
 */
#ifndef STREAM_STATE_WRITER_H
#define STREAM_STATE_WRITER_H

#include "store/definition.h"
#include "store/memory/prepared.h"
#include "store/memory/visibility.h"

/* A state that this transaction has written.  Its image is in local memory. */
typedef struct Version
{
	PackedState state;
	CommandId command;
	int level : 31;		  /* of transaction nesting; 0 if there is no version */
	bool by_function : 1; /* rather than by INSERT, UPDATE or DELETE on the store */
	struct Version *older;
} Version;

typedef struct HeldKey
{
	PackedRow committed; /* its images are in the arena, except a state that was fetched */
	Version newest;
	TransactionId writer; /* this and "exact" are as in an Entry */
	uint32 last_write;	  /* the number of our last write to it, which reveals a nested one */
	bool exact;
	bool fetched; /* from disk?  Then its entry is a placeholder */
} HeldKey;

/* What a rollback returns to: how a writer stood when a level of nesting first used it. */
typedef struct Savepoint
{
	int level;
	uint32 nheld;
	uint32 njournal;
	CommitEffects effects;
	struct Savepoint *outer;
} Savepoint;

typedef enum SpillPhase
{
	SPILL_NONE,
	SPILL_WANTED,  /* as the present subtransaction commits */
	SPILL_WRITTEN, /* which it is doing */
	SPILL_RELEASED /* and only the tidying is left */
} SpillPhase;

typedef struct Writer
{
	Store *store;
	Registered *registered;
	KeyTable *table;

	HeldKey *held; /* in the order of locking; may move, so refer to them by index */
	uint32 nheld;
	uint32 held_room;
	uint32 *journal; /* the keys with a version at each level above the first, level by level */
	uint32 njournal;
	uint32 journal_room;
	Savepoint *savepoint;

	CommitEffects effects;
	Prepared *prepared; /* between the two callbacks of PREPARE TRANSACTION */
	uint32 last_write;	/* each write has a number */
	uint64 counts[NUM_COUNTERS];
	uint64 reported[NUM_COUNTERS]; /* how much of those is in the store's statistics */

	/* revert.c has recorded the writes since "recorded_after", for this row and xact_epoch. */
	uint64 recorded_row;
	uint64 recorded_epoch;
	uint32 recorded_after;
	struct Additions *recorded; /* in that row's undo log */

	/* For spill.c. */
	uint64 held_bytes;	/* that the held keys take in the arena, roughly */
	uint64 image_bytes; /* of states in local memory */
	uint64 check_at;	/* when the two add up to this */
	int spilled_level;	/* the deepest that has spilled, or 0 */
	SpillPhase spill_phase;

	/* The command after this transaction last spilled or merged, or 0. */
	CommandId rewritten_at;

	/* For fetch.c: the runs of the latest snapshot, and of an earlier one. */
	struct KnownRuns *known_runs[2];
	int64 tail_probes; /* commits that its fetches have searched */
	int64 run_probes;  /* and runs of the manifest */
} Writer;

extern Writer *writer_create(Store *store, KeyTable *table);
extern void writer_reserve(Writer *writer, uint32 nkeys);
extern void writer_write(Writer *writer, uint32 index, PackedState state, CommandId command);
extern void writer_unwrite(Writer *writer, uint32 index);
extern const PackedState *writer_version_seen(const HeldKey *held, CommandId command);
extern void writer_pin_versions(CommandId command, Oid changed_store, MemoryContext context);
extern bool writer_is_being_changed(const Writer *writer);
extern CommandId writer_next_pinned(CommandId after);
extern void writer_set_fetched(Writer *writer, uint32 index, const PackedState *state,
							   TransactionId xid, bool exact);
extern void writer_release_last(Writer *writer, const PackedState *written, const Stamp *stamp);

extern void writer_commit_level(Writer *writer, int level);
extern bool writer_abort_level(Writer *writer, int level);
extern void writer_report_counts(Writer *writer);

static inline uint64
writer_entry_bytes(const Writer *writer, const PackedRow *row)
{
	return sizeof(Entry) * 3 / 2 + packed_row_size(&writer->store->priv->packing, row);
}

/* Records a key that was just claimed, in room that writer_reserve made.  Cannot fail. */
static inline void
writer_hold(Writer *writer, const EntryCopy *claimed)
{
	Assert(writer->nheld < writer->held_room);
	writer->held[writer->nheld++] =
		(HeldKey){.committed = claimed->row, .writer = claimed->writer, .exact = claimed->exact};
	writer->held_bytes += writer_entry_bytes(writer, &claimed->row);
}

/* Is this writer the holder of a key that is held? */
static inline bool
writer_holds(const Writer *writer, const EntryCopy *copy)
{
	const PackedKey *key;

	if (writer == NULL || copy->index_or_tick >= writer->nheld)
		return false;
	key = &writer->held[copy->index_or_tick].committed.key;
	return key->datum == copy->identity && key->isnull == copy->row.key.isnull;
}

/* A held key with its latest state.  The images belong to the writer or the arena. */
static inline PackedRow
writer_row(const Writer *writer, uint32 index)
{
	const HeldKey *held = &writer->held[index];

	return (PackedRow){held->committed.key,
					   held->newest.level != 0 ? held->newest.state : held->committed.state};
}

/* A key that was made and removed within the transaction has not changed. */
static inline bool
writer_has_changed(const HeldKey *held)
{
	return held->newest.level != 0 && (held->newest.state.exists || held->committed.state.exists);
}

/* False once this transaction has truncated or dropped the store that the writer was for. */
static inline bool
writer_is_current(const Writer *writer)
{
	return writer->table == writer->registered->table;
}

#endif /* STREAM_STATE_WRITER_H */
