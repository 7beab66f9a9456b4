/*
 * sweep.c
 *		Ending the states that are due.
 *
 * A sweep is an ordinary writer that removes keys.  It passes over any that another transaction
 * holds; that one will renew the state, or end it, or leave it to the next sweep.
 *
 * It finds the keys that are in memory by their partitions' hints, and cold ones by a scan.  The
 * worker needs that only where more are due at once than a survey has read ahead.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "store/disk/runscan.h"
#include "store/memory/cold.h"
#include "store/xact/due.h"
#include "store/xact/fetch.h"
#include "store/xact/spill.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/xact/deliver.h"
#include "store/xact/keylock.h"
#include "store/xact/sweep.h"
#include "store/xact/xact.h"

#define BATCH_KEYS 4096
#define BATCH_WEIGHT (INT64CONST(8) * 1024 * 1024)

/* How long until the worker's sweep could find a state, if nothing is written meanwhile. */
int64
sweep_wait(KeyTable *table, int64 ttl)
{
	SweepRule rule = due_rule(table, ttl);
	int64 wait = SPAN_FOREVER;

	for (int number = 0; wait > 0 && number < TABLE_PARTITIONS; number++)
	{
		int64 here = cold_describe(table, number).overdue ?
						 0 :
						 due_wait(table, &rule, keytable_hint(table, number));

		wait = Min(wait, here);
	}
	return wait;
}

/* Only a rule that asks for idle keys is the worker's, which has ended a state unasked. */
static void
note_ended(Writer *writer, const SweepRule *rule, TimestampTz updated_at)
{
	if (rule->touched_before != ANY_TICK)
		writer->effects.ended_through = Max(writer->effects.ended_through, updated_at + rule->ttl);
}

/* Ends the states of "count" held keys from "first" on. */
static void
expire_held(Store *store, Sweep *sweep, uint32 first, uint32 count)
{
	Writer *writer = xact_writer(store);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	PackedRow *rows = OidIsValid(store->expired_to) ? palloc(count * sizeof(PackedRow)) : NULL;

	for (uint32 i = 0; i < count; i++)
	{
		if (rows != NULL)
		{
			rows[i] = writer_row(writer, first + i);
			packed_detach_row(&store->priv->packing, &rows[i]);
		}
		note_ended(writer, &sweep->rule, writer_row(writer, first + i).state.updated_at);
		writer_write(writer, first + i, (PackedState){0}, InvalidCommandId);
	}
	writer->counts[COUNTER_EXPIRED] += count;
	if (rows == NULL)
		sweep->expired += count;
	else if (!sweep->sets_aside)
		sweep->expired += deliver_expired(store, rows, (int) count);
	for (uint32 i = 0; rows != NULL && sweep->sets_aside && i < count; i++)
		deliver_set_aside(store, &rows[i]);

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
}

/*
 * Ends up to "room" states, taking the partitions in rotation, and returns how many.  Fewer than
 * "room" means that no more are due.
 */
int
sweep_batch(Store *store, Sweep *sweep, int room)
{
	Writer *writer = xact_writer(store);
	uint32 first = writer->nheld;
	EntryCopy *claimed = palloc(room * sizeof(EntryCopy));
	uint32 total = 0;

	writer_reserve(writer, room);
	for (int n = 0; n < TABLE_PARTITIONS && total < room; n++)
	{
		uint32 count = 0;

		if (due_wait(writer->table, &sweep->rule, keytable_hint(writer->table, sweep->partition)) ==
			0)
			count =
				keytable_claim_due(writer->table, sweep->partition, &sweep->rule,
								   GetCurrentTransactionId(), writer->nheld, claimed, room - total);
		for (uint32 i = 0; i < count; i++)
			writer_hold(writer, &claimed[i]);
		total += count;
		sweep->partition = (sweep->partition + 1) % TABLE_PARTITIONS;
	}
	pfree(claimed);
	expire_held(store, sweep, first, total);
	return (int) total;
}

/*
 * Holds a key whose record on disk is due, if it still is.  The record is its latest state unless
 * the key is in memory, or has been written and evicted since the scan's epoch began.
 */
static void
claim_cold_key(Writer *writer, const SweepRule *rule, Found *found, Epoch epoch, int64 tick_offset)
{
	uint32 index = writer->nheld;
	const PackedState *state;
	EntryCopy before;
	Stamp stamp;

	if (!keylock_claim(writer, &found->row.key, &before))
		return;
	if (!before.known && before.gone_epoch < epoch)
		writer_set_fetched(writer, index, &found->row.state, found->writer, found->exact);
	else if (!before.known)
		fetch_state(writer, index, &before, found);

	state = &writer->held[index].committed.state;
	stamp = keytable_stamp(writer->table, InvalidTransactionId);
	stamp.now = before.known ? before.index_or_tick :
							   due_touched(writer->table, tick_offset, found->written);
	if (!state->exists || !keytable_is_due(rule, state->updated_at, stamp.now))
		writer_release_last(writer, NULL, &stamp);
}

/*
 * Ends about "room" states of the partition that "hash" lies in, from there on, cold or not.
 * Returns how many, and moves "hash" on, at the end to the next partition's first.
 */
int
sweep_cold_batch(Store *store, Sweep *sweep, uint64 *hash, int room)
{
	Writer *writer = xact_writer(store);
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "stream_state sweep", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(context);
	uint64 end = keytable_first_hash(keytable_partition_number((uint32) *hash) + 1);
	Epoch epoch = keytable_advance_epoch(writer->table);
	int64 tick_offset = due_tick_offset();
	int64 budget = Min(BATCH_WEIGHT, (int64) arena_size() / 16);
	uint32 first = writer->nheld;
	Changelog log;
	RunSet *set;
	RunScan *scan;
	Record record;

	changelog_open_latest(&log, store, NoLock);
	set = runs_list_loaded(&log, writer->table, true);
	scan = runscan_begin(&log, set->runs, set->nruns, *hash, end, false);
	while (((room > 0 && budget > 0) || !runscan_can_pause(scan)) && runscan_next(scan, &record))
	{
		const ChangeRow *from = &runscan_block(scan)->row;
		Found found = {.written = record.written, from->xmin, from->address.run.number > 0};

		if (record.removed ||
			!keytable_is_due(&sweep->rule, record_updated_at(store, &record),
							 due_touched(writer->table, tick_offset, record.written)))
			continue;
		runscan_read_state(scan, &record);
		room--;
		budget -= record_weight(store, &record) + (int64) sizeof(Entry);
		record_to_row(store, &record, &found.row);
		claim_cold_key(writer, &sweep->rule, &found, epoch, tick_offset);
	}
	*hash = runscan_pause(scan, NULL);
	changelog_close_latest(&log);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);

	room = (int) (writer->nheld - first);
	expire_held(store, sweep, first, room);
	return room;
}

/* A bit for each partition that may have cold keys that are due. */
static uint64
find_cold_partitions(KeyTable *table, const SweepRule *rule)
{
	uint64 partitions = 0;

	StaticAssertStmt(TABLE_PARTITIONS <= 64, "too many partitions");
	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		if (due_wait(table, rule, cold_describe(table, number).hint) == 0)
			partitions |= UINT64CONST(1) << number;
	}
	return partitions;
}

/* Keys can move into memory and out of it meanwhile, so the hints are read before and after. */
static void
sweep_all(Store *store, Sweep *sweep)
{
	KeyTable *table = xact_writer(store)->table;
	uint64 cold = find_cold_partitions(table, &sweep->rule);

	do
	{
		CHECK_FOR_INTERRUPTS();
		spill_if_due(xact_writer(store));
	} while (sweep_batch(store, sweep, BATCH_KEYS) == BATCH_KEYS);

	cold |= find_cold_partitions(table, &sweep->rule);
	for (uint64 hash = 0; hash < HASH_LIMIT;)
	{
		int number = keytable_partition_number((uint32) hash);

		spill_if_due(xact_writer(store));
		if (cold & (UINT64CONST(1) << number))
			sweep_cold_batch(store, sweep, &hash, BATCH_KEYS);
		else
			hash = keytable_first_hash(number + 1);
	}
}

/* Sweeps the keys that this transaction held already, unless the rule asks for idle ones. */
static void
sweep_own_keys(Store *store, Sweep *sweep)
{
	Writer *writer = xact_writer(store);
	uint32 nheld = writer->nheld;

	for (uint32 i = 0; sweep->rule.touched_before == ANY_TICK && i < Min(nheld, writer->nheld); i++)
	{
		PackedState state = writer_row(writer, i).state;

		if (state.exists && clock_expired(state.updated_at, store->ttl, sweep->rule.now))
			expire_held(store, sweep, i, 1);
	}
}

/*
 * In the current transaction, retries the rejected states and ends those that are due by "as_of"
 * or, if that is NULL, those that the worker would.  Returns how many were ended or delivered,
 * less any that expired_to rejected.
 */
uint64
sweep_store(Store *store, const TimestampTz *as_of)
{
	KeyTable *table = xact_writer(store)->table;
	Sweep sweep = {0};

	prepared_resolve(table);
	sweep.rule =
		as_of != NULL ? (SweepRule){store->ttl, *as_of, ANY_TICK} : due_rule(table, store->ttl);
	if (as_of == NULL && store->event_clock)
		sweep.rule.now = due_read_graced_event(store, table);
	if (OidIsValid(store->expired_to))
		sweep.expired = deliver_retry_all(store);
	sweep_own_keys(store, &sweep);
	sweep_all(store, &sweep);
	return sweep.expired;
}
