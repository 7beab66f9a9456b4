/*
 * changes.c
 *		Writing a transaction's versions as a run.
 *
 * A commit does that, and so do a spill and a scan that has to see its own transaction's writes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "store/disk/builder.h"
#include "store/xact/changes.h"

#define RADIX_BITS 8
#define MIN_RADIX_SORT 48

typedef struct Change
{
	uint32 hash;
	uint32 index; /* of the held key */
} Change;

static void
insertion_sort(Change *changes, uint32 count)
{
	for (uint32 i = 1; i < count; i++)
	{
		Change change = changes[i];
		uint32 place = i;

		for (; place > 0 && changes[place - 1].hash > change.hash; place--)
			changes[place] = changes[place - 1];
		changes[place] = change;
	}
}

/* "spare" has room for as many.  Comparing random hashes would mispredict every other branch. */
static void
radix_sort(Change *changes, Change *spare, uint32 count)
{
	for (int shift = 0; shift < 32; shift += RADIX_BITS)
	{
		uint32 places[1 << RADIX_BITS] = {0};
		uint32 total = 0;
		Change *sorted = spare;

		for (uint32 i = 0; i < count; i++)
			places[(uint8) (changes[i].hash >> shift)]++;
		for (size_t digit = 0; digit < lengthof(places); digit++)
		{
			total += places[digit];
			places[digit] = total - places[digit];
		}
		for (uint32 i = 0; i < count; i++)
			sorted[places[(uint8) (changes[i].hash >> shift)]++] = changes[i];
		spare = changes;
		changes = sorted;
	}
}

static inline int64
row_weight(const Store *store, const PackedKey *key, const PackedState *state)
{
	const Packing *packing = &store->priv->packing;
	Record record;

	if (packing->key_by_value && packing->state_by_value && state->exists)
		return TupleDescAttr(store->key_desc, 0)->attlen +
			   TupleDescAttr(store->state_desc, 0)->attlen + (int64) sizeof(TimestampTz);
	record_from_row(store, &(PackedRow){*key, *state}, &record);
	return record_weight(store, &record);
}

static void
summarize_change(const Store *store, const PackedKey *key, const PackedState *old,
				 const PackedState *new, RunSummary *summary)
{
	int64 weight = row_weight(store, key, new);

	summary->weight += weight;
	summary->keys_added += (int) new->exists - (int) old->exists;
	summary->weight_added +=
		(new->exists ? weight : 0) - (old->exists ? row_weight(store, key, old) : 0);
}

/*
 * Lists the keys that changed, and returns how many.  Removing a key that had no state is a change
 * only for a local run, whose reader's snapshot may still see one.
 */
static uint32
list_changes(const Writer *writer, const ChangeRange *range, bool is_local, Change *changes,
			 RunSummary *summary)
{
	uint32 count = 0;

	for (uint32 i = range->first; i < writer->nheld; i++)
	{
		const HeldKey *held = &writer->held[i];
		const PackedState *new = writer_version_seen(held, range->before);
		const PackedState *old = range->from > 0 ? writer_version_seen(held, range->from) : NULL;

		if (new == old)
			continue;
		if (old == NULL)
			old = &held->committed.state;
		if (!new->exists && !old->exists && !is_local)
			continue;
		summarize_change(writer->store, &held->committed.key, old, new, summary);
		changes[count++] = (Change){held->committed.key.hash, i};
	}
	return count;
}

/*
 * The sequence number for a commit's rows.  It is taken while the keys are held, so a key's later
 * writer has the larger number.  It is never less than the time, so that a write also outranks the
 * rows of an older dump that is restored after it.
 */
int64
changes_next_sequence(KeyTable *table)
{
	uint64 now = (uint64) GetCurrentTransactionStartTimestamp();
	uint64 last = pg_atomic_read_u64(&table->last_sequence);
	uint64 next;

	do
		next = Max(last + 1, now);
	while (!pg_atomic_compare_exchange_u64(&table->last_sequence, &last, next));
	return (int64) next;
}

static void
build_run(const Writer *writer, CommandId before, const Change *changes, uint32 count,
		  RunBuilder *builder)
{
	Record record;

	record.written = record_written_now(writer->store);
	for (uint32 i = 0; i < count; i++)
	{
		const HeldKey *held = &writer->held[changes[i].index];

		if (i + PREFETCH_DISTANCE < count)
			__builtin_prefetch(&writer->held[changes[i + PREFETCH_DISTANCE].index].newest);
		record_from_row(writer->store,
						&(PackedRow){held->committed.key, *writer_version_seen(held, before)},
						&record);
		builder_add(builder, &record);
	}
	builder_end(builder);
}

/*
 * Writes the changes in "range" to "local" or, if that is NULL, to the tail, and then adds them to
 * the writer's effects.  Returns how many keys there were.
 */
uint32
changes_write(Writer *writer, Changelog *log, const ChangeRange *range, LocalRun *local)
{
	uint32 room = writer->nheld - range->first;
	Change *changes = palloc_extended((Size) room * 2 * sizeof(Change), MCXT_ALLOC_HUGE);
	RunSummary summary = EMPTY_SUMMARY;
	uint32 count = list_changes(writer, range, local != NULL, changes, &summary);
	RunId id = {0};

	if (count < MIN_RADIX_SORT)
		insertion_sort(changes, count);
	else
		radix_sort(changes, changes + room, count);
	if (count > 0 && local == NULL)
	{
		id.number = (int64) U64FromFullTransactionId(GetTopFullTransactionId());
		id.sequence = changes_next_sequence(writer->table);
		writer->effects.keys_added += summary.keys_added;
		writer->effects.tail_commits++;
		writer->effects.tail_weight += block_flush_gain(&summary);
	}
	if (writer->store->event_clock)
		summary.latest_event = writer->effects.latest_event;
	if (count > 0)
		build_run(writer, range->before, changes, count, builder_begin(log, local, id, &summary));
	pfree(changes);
	return count;
}
