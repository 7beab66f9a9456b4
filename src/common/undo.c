/*
 * undo.c
 *		Undoing the calls that were made for one row of an INSERT.
 *
 * A row that ON CONFLICT discards is no event, but its BEFORE triggers, defaults and values have
 * been computed by the time that PostgreSQL finds the conflict.  A subtransaction for each row
 * would cost more than the row.  So each call that is made for the row records an action that
 * reverses it, and the actions are run, newest first, if the row is discarded.  The code in
 * forms/live/conflict.c decides which calls those are, by setting undo_scope.
 *
 * Only stores and delay queues can be put back.  Once a call has changed one, whatever else is
 * written may depend on that change, and would count the event a second time if it outlived it.
 * Such a write is an obstacle: it is harmless if the row stays, and an error if it is discarded.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "common/undo.h"

/* "changed" and "obstacle" take in the older entries, so the newest one speaks for the log. */
typedef struct UndoEntry
{
	struct UndoEntry *older;
	SubTransactionId subtransaction;
	bool changed;
	UndoObstacle obstacle;
	UndoAction action; /* or NULL */
	void *data;
} UndoEntry;

UndoScope *undo_scope;

static UndoEntry *
add_entry(UndoLog *log)
{
	UndoEntry *entry;

	if (log->context == NULL)
		log->context =
			AllocSetContextCreate(log->parent, "stream_state undo", ALLOCSET_DEFAULT_SIZES);
	entry = MemoryContextAlloc(log->context, sizeof(UndoEntry));
	*entry = (UndoEntry){.older = log->newest,
						 .subtransaction = GetCurrentSubTransactionId(),
						 .changed = undo_has_changes(log),
						 .obstacle = undo_obstacle(log)};
	return log->newest = entry;
}

/* Identifies the row whose calls are being recorded. */
uint64
undo_row(void)
{
	static uint64 last_row = 0;

	Assert(undo_is_recording());
	if (undo_scope->log->row == 0)
		undo_scope->log->row = ++last_row;
	return undo_scope->log->row;
}

/*
 * Returns room for the data of an action, which the caller must fill in before anything can fail.
 * The action is forgotten if the present subtransaction rolls back.
 */
void *
undo_record(UndoAction action, Size size)
{
	UndoEntry *entry;

	Assert(undo_is_recording());
	entry = add_entry(undo_scope->log);
	entry->data = MemoryContextAlloc(undo_scope->log->context, size);
	entry->action = action;
	return entry->data;
}

/* Something that will stay has happened, after any changes in this log and those around it. */
static void
obstruct(UndoLog *log)
{
	if (log != NULL && undo_scope->mode == UNDO_COVERED)
		return;
	for (; log != NULL; log = log->outer)
	{
		if (undo_has_changes(log) && undo_obstacle(log) == UNDO_POSSIBLE)
			add_entry(log)->obstacle = UNDO_TABLE_WRITTEN;
	}
}

/* Call for each change to a store or a queue, and say whether an action reverses it. */
void
undo_note_change(bool recorded)
{
	UndoLog *log = undo_current_log();

	Assert(!recorded || undo_is_recording());
	if (recorded && !undo_has_changes(log))
		add_entry(log)->changed = true;
	if (recorded && log->on_change != NULL)
		log->on_change(log);
	if (!recorded)
		obstruct(log);
	if (undo_scope != NULL)
		undo_scope->changed = true;
}

/*
 * For a call that must fail only if it is an event: a retry is always late.  Returns false if the
 * caller has to raise its error now, because no row is in doubt or an exception block awaits it.
 */
bool
undo_postpone_error(UndoAction raise, const void *data, Size size)
{
	UndoLog *log = undo_current_log();

	if (!undo_is_recording() || GetCurrentTransactionNestLevel() != log->level)
		return false;
	undo_note_change(true);
	if (log->raise == NULL)
	{
		log->error_data = memcpy(MemoryContextAlloc(log->context, size), data, size);
		log->raise = raise;
	}
	return true;
}

void
undo_note_table_write(void)
{
	obstruct(undo_current_log());
}

/* A value has left a delay queue, and cannot be called back. */
void
undo_note_value_released(void)
{
	undo_note_change(undo_is_recording());
	if (undo_is_recording())
		add_entry(undo_scope->log)->obstacle = UNDO_VALUE_RELEASED;
}

/* Could any change that has been made so far still be undone? */
bool
undo_may_happen(void)
{
	const UndoLog *log = undo_current_log();

	while (log != NULL && !undo_has_changes(log))
		log = log->outer;
	return log != NULL;
}

bool
undo_has_changes(const UndoLog *log)
{
	return log->newest != NULL && log->newest->changed;
}

UndoObstacle
undo_obstacle(const UndoLog *log)
{
	return log->newest != NULL ? log->newest->obstacle : UNDO_POSSIBLE;
}

static void
empty_log(UndoLog *log)
{
	if (log->context != NULL)
		MemoryContextReset(log->context);
	log->newest = NULL;
	log->raise = NULL;
	log->row = 0;
}

/* Runs a log's actions, and empties it.  What they do is not itself recorded. */
void
undo_roll_back(UndoLog *log)
{
	UndoScope covered;
	UndoScope *scope = undo_cover(&covered);

	Assert(log == covered.log && undo_obstacle(log) == UNDO_POSSIBLE);
	for (const UndoEntry *entry = log->newest; entry != NULL; entry = entry->older)
	{
		MemoryContext caller = MemoryContextSwitchTo(log->context);

		if (entry->action != NULL)
			entry->action(entry->data);
		MemoryContextSwitchTo(caller);
	}
	undo_scope = scope;
	empty_log(log);
}

/* Empties a log, whose calls then stay. */
void
undo_keep(UndoLog *log)
{
	if (log->raise != NULL)
		log->raise(log->error_data);
	if (undo_has_changes(log))
		obstruct(log->outer);
	empty_log(log);
}

/* A FATAL error leaves undo_scope pointing into an execution that is being freed. */
void
undo_abort_subtransaction(SubTransactionId aborted)
{
	for (UndoLog *log = proc_exit_inprogress ? NULL : undo_current_log(); log != NULL;
		 log = log->outer)
	{
		while (log->newest != NULL && log->newest->subtransaction >= aborted)
			log->newest = log->newest->older;
	}
}
