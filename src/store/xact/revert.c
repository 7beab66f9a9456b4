/*
 * revert.c
 *		Recording how to put a store back as it was before a row's calls.
 *
 * These are the store's actions for the undo log that common/undo.c describes.  A store takes one
 * action for each row, for its counts and latest event time, and so does each key, however many
 * calls the row makes.  The keys stay locked.
 *
 * An action may keep a Writer and the index of a key.  Both last until the subtransaction that made
 * them rolls back, and the log then forgets the action too.
 */
#include "postgres.h"

#include "common/undo.h"
#include "store/xact/revert.h"
#include "store/xact/xact.h"

/*
 * What a row's calls have added to a writer's counts and latest event time.  These are kept as
 * differences, because calls of other statements may come in between, and those must stay.
 */
typedef struct Additions
{
	Writer *writer;
	TimestampTz moved_from; /* the latest event time */
	TimestampTz moved_to;
	uint64 counts[NUM_COUNTERS];
} Additions;

typedef struct FormerKey
{
	Writer *writer;
	uint32 index;
	bool was_written; /* by this transaction?  If so, it had "state" */
	PackedState state;
} FormerKey;

static void
revert_writer(void *data)
{
	const Additions *added = data;
	Writer *writer = added->writer;

	for (int i = 0; i < NUM_COUNTERS; i++)
		writer->counts[i] -= added->counts[i];

	/* An exception block may have put the time part of the way back. */
	if (writer->effects.latest_event <= added->moved_to)
		writer->effects.latest_event = Min(writer->effects.latest_event, added->moved_from);
}

/*
 * Starts recording the present row's calls on a writer, unless that has been done.  A rollback to a
 * savepoint may have taken actions out of the log, so after one everything is recorded anew.
 */
static Additions *
record_writer(Writer *writer)
{
	if (writer->recorded_row == undo_row() && writer->recorded_epoch == xact_epoch)
		return writer->recorded;
	writer->recorded = undo_record(revert_writer, sizeof(Additions));
	*writer->recorded = (Additions){writer, DT_NOBEGIN, DT_NOBEGIN};
	writer->recorded_row = undo_row();
	writer->recorded_epoch = xact_epoch;
	writer->recorded_after = writer->last_write;
	return writer->recorded;
}

/* Call before a call that is being recorded adds one to a count. */
void
revert_record_count(Writer *writer, Counter counter)
{
	record_writer(writer)->counts[counter]++;
}

/* Call before such a call moves the latest event time forward. */
void
revert_record_latest_event(Writer *writer, TimestampTz time)
{
	Additions *added = record_writer(writer);

	if (added->moved_to != writer->effects.latest_event)
		added->moved_from = writer->effects.latest_event;
	added->moved_to = time;
}

static void
revert_key(void *data)
{
	const FormerKey *former = data;

	if (former->was_written)
		writer_write(former->writer, former->index, former->state, InvalidCommandId);
	else
		writer_unwrite(former->writer, former->index);
}

/* Has a key been written since recording began?  The numbers of writes may wrap around. */
static bool
is_recorded(const Writer *writer, const HeldKey *held)
{
	return held->newest.level != 0 && (uint32) (writer->last_write - held->last_write) <
										  (uint32) (writer->last_write - writer->recorded_after);
}

static void
record_state(Writer *writer, uint32 index)
{
	const HeldKey *held = &writer->held[index];
	PackedState state = held->newest.state;
	bool has_image = state.exists && !writer->table->state_by_value;
	Size size = has_image ? packed_image_size(state.datum) : 0;
	FormerKey *former = undo_record(revert_key, sizeof(FormerKey) + size);

	if (has_image)
		state.datum = PointerGetDatum(memcpy(former + 1, DatumGetPointer(state.datum), size));
	*former = (FormerKey){writer, index, held->newest.level != 0, state};
}

/* Call before any write to a held key, if there is an undo scope.  Only a call's can be undone. */
void
revert_record_key(Writer *writer, uint32 index, bool is_call)
{
	bool records = is_call && undo_is_recording();

	undo_note_change(records);
	if (!records)
	{
		writer->recorded_row = 0;
		return;
	}
	record_writer(writer);
	if (!is_recorded(writer, &writer->held[index]))
		record_state(writer, index);
}
