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
#include "utils/memutils.h"

#include "store/xact/writer.h"

typedef struct Pin
{
	dlist_node node;
	CommandId command;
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
	writer->effects.latest_event = DT_NOBEGIN;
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
writer_pin_versions(CommandId command, MemoryContext context)
{
	Pin *pin = MemoryContextAlloc(context, sizeof(Pin));

	*pin = (Pin){.command = command, .on_reset = {.func = unpin, .arg = pin}};
	dlist_push_head(&pins, &pin->node);
	MemoryContextRegisterResetCallback(context, &pin->on_reset);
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
		keytable_free_state(writer->table, &version->state);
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
	if (!keytable_share_state(writer->table, &state))
		arena_report_full(writer->store->name);

	held->last_write = ++writer->last_write;
	if (replaces)
	{
		keytable_free_state(writer->table, &held->newest.state);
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

		keytable_free_state(writer->table, &held->newest.state);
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

/* Frees the images of all but a key's newest version, as the transaction ends. */
void
writer_forget_history(Writer *writer, HeldKey *held)
{
	for (const Version *version = held->newest.older; version != NULL; version = version->older)
		keytable_free_state(writer->table, &version->state);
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
	while (writer->savepoint != NULL && writer->savepoint->level >= level)
	{
		Savepoint *savepoint = writer->savepoint;
		Tick now = prepared_release_tick(writer->table);

		while (writer->njournal > savepoint->njournal)
			undo_versions(writer, &writer->held[writer->journal[--writer->njournal]],
						  savepoint->level);
		while (writer->nheld > savepoint->nheld)
		{
			HeldKey *held = &writer->held[--writer->nheld];

			undo_versions(writer, held, 1);
			keytable_release(writer->table, &held->committed.key, NULL, InvalidTransactionId, now);
		}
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
