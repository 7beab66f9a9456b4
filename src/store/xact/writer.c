/*
 * writer.c
 *		The keys that this transaction holds in one store, and its versions of their states.
 *
 * An entry keeps its committed state until the commit.  The transaction's own writes are versions,
 * kept here, newest first.  A key keeps one for each open savepoint that wrote it, those that a
 * running query sees, and the one before its newest, for a PL/pgSQL expression, which runs as no
 * query.  So memory grows with keys, not with events.
 *
 * All of this lives in TopTransactionContext.
 */
#include "postgres.h"

#include "access/xact.h"
#include "store/memory/cold.h"
#include "utils/memutils.h"

#include "store/xact/writer.h"

/* A transaction's new states may take as much local memory as the arena has, and at least this. */
#define MIN_IMAGE_LIMIT (UINT64CONST(256) * 1024 * 1024)

typedef struct Pin
{
	dlist_node node;
	CommandId command;
	Oid changed_store; /* that it updates or deletes from, if any */
	MemoryContextCallback on_reset;
} Pin;

static dlist_head pins = DLIST_STATIC_INIT(pins);

/* Makes sure that there is a savepoint for this level of nesting. */
static inline void
enter_level(Writer *writer, int level)
{
	Savepoint *savepoint;

	if (likely(writer->savepoint != NULL && writer->savepoint->level == level))
		return;
	savepoint = MemoryContextAlloc(TopTransactionContext, sizeof(Savepoint));
	*savepoint =
		(Savepoint){level, writer->nheld, writer->njournal, writer->effects, writer->savepoint};
	writer->savepoint = savepoint;
}

Writer *
writer_create(Store *store, KeyTable *table)
{
	Writer *writer = MemoryContextAllocZero(TopTransactionContext, sizeof(Writer));

	writer->store = store;
	writer->registered = store->priv->registered;
	writer->table = table;
	writer->held_room = 8;
	writer->held = MemoryContextAlloc(TopTransactionContext, writer->held_room * sizeof(HeldKey));
	writer->journal_room = 8;
	writer->journal =
		MemoryContextAlloc(TopTransactionContext, writer->journal_room * sizeof(uint32));
	writer->effects = NO_EFFECTS;
	enter_level(writer, GetCurrentTransactionNestLevel());
	return writer;
}

/* Prepares to hold "nkeys" more keys at the current level, or to change the effects. */
void
writer_reserve(Writer *writer, uint32 nkeys)
{
	enter_level(writer, GetCurrentTransactionNestLevel());
	if (unlikely(writer->nheld + nkeys > writer->held_room))
	{
		uint32 room = Max(writer->held_room * 2, writer->nheld + nkeys);

		writer->held = repalloc_huge(writer->held, (Size) room * sizeof(HeldKey));
		writer->held_room = room;
	}
}

static void
unpin(void *pin)
{
	dlist_delete(&((Pin *) pin)->node);
}

/* Keeps the versions that a snapshot of "command" sees, for as long as "context" lasts. */
void
writer_pin_versions(CommandId command, Oid changed_store, MemoryContext context)
{
	Pin *pin = MemoryContextAlloc(context, sizeof(Pin));

	*pin = (Pin){.command = command,
				 .changed_store = changed_store,
				 .on_reset = {.func = unpin, .arg = pin}};
	dlist_push_head(&pins, &pin->node);
	MemoryContextRegisterResetCallback(context, &pin->on_reset);
}

/* Is an UPDATE or DELETE on the store running?  It goes by the versions to change no row twice. */
bool
writer_is_being_changed(const Writer *writer)
{
	dlist_iter iter;

	dlist_foreach(iter, &pins)
	{
		if (dlist_container(Pin, node, iter.cur)->changed_store == writer->store->relid)
			return true;
	}
	return false;
}

/* The first command after "after" whose snapshot may be in use, or InvalidCommandId. */
CommandId
writer_next_pinned(CommandId after)
{
	CommandId next =
		GetCurrentCommandId(false) > after ? GetCurrentCommandId(false) : InvalidCommandId;
	dlist_iter iter;

	dlist_foreach(iter, &pins)
	{
		CommandId command = dlist_container(Pin, node, iter.cur)->command;

		if (command > after)
			next = Min(next, command);
	}
	return next;
}

static inline Size
image_size(const Writer *writer, const PackedState *state)
{
	return state->exists && !writer->table->state_by_value ? packed_image_size(state->datum) : 0;
}

/* Gives a state a copy of its image that lasts until free_image, or the transaction's end. */
static inline void
keep_image(Writer *writer, PackedState *state)
{
	Size size = image_size(writer, state);

	if (size == 0)
		return;
	if (unlikely(writer->image_bytes + size > Max(arena_size(), MIN_IMAGE_LIMIT)))
		arena_report_full(writer->store->name);
	state->datum = PointerGetDatum(memcpy(MemoryContextAlloc(TopTransactionContext, size),
										  DatumGetPointer(state->datum), size));
	writer->image_bytes += size;
}

static inline void
free_image(Writer *writer, const PackedState *state)
{
	Size size = image_size(writer, state);

	if (size > 0)
		pfree(DatumGetPointer(state->datum));
	writer->image_bytes -= size;
}

/* Gives a key that was claimed without its state a copy of the one on disk. */
void
writer_set_fetched(Writer *writer, uint32 index, const PackedState *state, TransactionId xid,
				   bool exact)
{
	HeldKey *held = &writer->held[index];
	PackedState kept = *state;

	Assert(!held->committed.state.exists && held->newest.level == 0);
	keep_image(writer, &kept);
	held->committed.state = kept;
	held->writer = xid;
	held->exact = exact;
	held->fetched = true;
}

/* Does a running query see "version", which "newer" replaced? */
static bool
is_pinned(const Version *version, const Version *newer)
{
	dlist_iter iter;

	dlist_foreach(iter, &pins)
	{
		CommandId command = dlist_container(Pin, node, iter.cur)->command;

		if (version->command < command && command <= newer->command)
			return true;
	}
	return false;
}

/* Drops the versions that nothing needs, apart from a key's newest two.  Cannot fail. */
static void
trim_versions(Writer *writer, HeldKey *held)
{
	Version *newer = held->newest.older;

	while (newer != NULL && newer->older != NULL)
	{
		Version *version = newer->older;

		if (version->level != newer->level || is_pinned(version, newer))
			break;
		newer->command = version->command;
		newer->older = version->older;
		free_image(writer, &version->state);
		pfree(version);
	}
}

/*
 * Makes "state", whose image is in local memory, a held key's latest.  "command" is that of a
 * statement on the store; a function passes InvalidCommandId, and writes as the current one.
 */
void
writer_write(Writer *writer, uint32 index, PackedState state, CommandId command)
{
	HeldKey *held = &writer->held[index];
	int level = GetCurrentTransactionNestLevel();
	bool by_function = command == InvalidCommandId;
	Version *older = NULL;
	bool replaces;

	if (by_function)
		command = GetCurrentCommandId(true);
	replaces = held->newest.level == level && held->newest.command >= command;

	/* Everything that can fail comes first. */
	enter_level(writer, level);
	if (unlikely(writer->njournal == writer->journal_room))
	{
		writer->journal =
			repalloc_huge(writer->journal, (Size) writer->njournal * 2 * sizeof(uint32));
		writer->journal_room *= 2;
	}
	if (!replaces && held->newest.level != 0)
		older = MemoryContextAlloc(TopTransactionContext, sizeof(Version));
	keep_image(writer, &state);

	held->last_write = ++writer->last_write;
	if (replaces)
	{
		free_image(writer, &held->newest.state);
		held->newest.state = state;
		held->newest.by_function = by_function;
		return;
	}
	if (level > 1 && held->newest.level != level)
		writer->journal[writer->njournal++] = index;
	if (older != NULL)
		*older = held->newest;
	held->newest = (Version){state, Max(command, held->newest.command), level, by_function, older};
	trim_versions(writer, held);
}

/* The version that a snapshot of "command" sees, or NULL for the committed state. */
const PackedState *
writer_version_seen(const HeldKey *held, CommandId command)
{
	const Version *version = held->newest.level != 0 ? &held->newest : NULL;

	while (version != NULL && version->command >= command)
		version = version->older;
	return version != NULL ? &version->state : NULL;
}

/* Drops a key's versions from "level" up. */
static void
undo_versions(Writer *writer, HeldKey *held, int level)
{
	while (held->newest.level >= level)
	{
		Version *older = held->newest.older;

		free_image(writer, &held->newest.state);
		held->newest = older != NULL ? *older : (Version){0};
		if (older != NULL)
			pfree(older);
	}
}

/* Makes a key one that this transaction holds but has not written. */
void
writer_unwrite(Writer *writer, uint32 index)
{
	undo_versions(writer, &writer->held[index], 1);

	/* A stale journal entry is harmless, but undoing one key again and again would pile them up. */
	if (writer->njournal > writer->savepoint->njournal &&
		writer->journal[writer->njournal - 1] == index)
		writer->njournal--;
}

/*
 * Lets go of the key that was locked last.  "written" is NULL, or its latest state if this
 * transaction has put that into the changelog.  Cannot fail.
 */
void
writer_release_last(Writer *writer, const PackedState *written, const Stamp *stamp)
{
	HeldKey *held = &writer->held[--writer->nheld];

	writer->held_bytes -= writer_entry_bytes(
		writer, held->fetched ? &(PackedRow){held->committed.key} : &held->committed);
	if (written != NULL)
		keytable_release_to_disk(writer->table, &held->committed.key, written, stamp);
	else
		keytable_release(writer->table, &held->committed.key, NULL, stamp);
	undo_versions(writer, held, 1);
	if (held->fetched)
		free_image(writer, &held->committed.state);
}

/*
 * Gives a key's versions of "level" to the level below.  Returns whether it had none there before.
 */
static bool
inherit_versions(HeldKey *held, int level)
{
	Version *version = &held->newest;

	for (; version != NULL && version->level == level; version = version->older)
		version->level = level - 1;
	return version == NULL || version->level < level - 1;
}

/* A subtransaction has committed: what it did is now its parent's.  Cannot fail. */
void
writer_commit_level(Writer *writer, int level)
{
	Savepoint *savepoint = writer->savepoint;
	uint32 kept = savepoint->njournal;

	writer->spilled_level = Min(writer->spilled_level, level - 1);
	if (savepoint->level != level)
		return;
	for (uint32 i = savepoint->njournal; i < writer->njournal; i++)
	{
		HeldKey *held = &writer->held[writer->journal[i]];

		if (inherit_versions(held, level) && level > 2)
			writer->journal[kept++] = writer->journal[i];
		trim_versions(writer, held);
	}
	writer->njournal = kept;

	savepoint->level--;
	if (savepoint->outer != NULL && savepoint->outer->level == savepoint->level)
	{
		writer->savepoint = savepoint->outer;
		pfree(savepoint);
	}
}

/*
 * Undoes the writes, and releases the keys, of "level" and above; level 1 is the whole
 * transaction.  Returns false if that is the end of the writer.  Cannot fail.
 */
bool
writer_abort_level(Writer *writer, int level)
{
	/* What memory knows of the cold keys may stem from writes that are now undone. */
	if (writer->spilled_level >= level)
	{
		cold_forget(writer->table);
		writer->spilled_level = level - 1;
	}
	while (writer->savepoint != NULL && writer->savepoint->level >= level)
	{
		Savepoint *savepoint = writer->savepoint;
		Stamp stamp = keytable_stamp(writer->table, InvalidTransactionId);

		while (writer->njournal > savepoint->njournal)
			undo_versions(writer, &writer->held[writer->journal[--writer->njournal]],
						  savepoint->level);
		while (writer->nheld > savepoint->nheld)
			writer_release_last(writer, NULL, &stamp);
		writer->effects = savepoint->effects;
		writer->savepoint = savepoint->outer;
		pfree(savepoint);
	}
	return writer->savepoint != NULL;
}

/* Adds to the store's statistics, which do not roll back. */
void
writer_report_counts(Writer *writer)
{
	for (int i = 0; i < NUM_COUNTERS; i++)
	{
		int64 change = (int64) (writer->counts[i] - writer->reported[i]);

		if (change != 0)
			pg_atomic_fetch_add_u64(&writer->registered->counters[i], change);
		writer->reported[i] = writer->counts[i];
	}
}
