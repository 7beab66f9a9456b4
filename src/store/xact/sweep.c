/*
 * sweep.c
 *		Ending the states that are due.
 *
 * A sweep is an ordinary writer that removes keys.  It passes over any that another transaction
 * holds; that one will renew the state, or end it, or leave it to the next sweep.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "store/xact/deliver.h"
#include "store/xact/sweep.h"
#include "store/xact/xact.h"

#define BATCH_KEYS 4096
#define ANY_TICK PG_UINT32_MAX

/* What the worker would take now.  On event time, a key must also have been idle for its ttl. */
SweepRule
sweep_rule(KeyTable *table, int64 ttl)
{
	SweepRule rule = {ttl, GetCurrentTimestamp(), ANY_TICK};

	if (table->event_clock)
	{
		rule.touched_before = keytable_tick(rule.now - ttl);
		LWLockAcquire(&table->lock, LW_SHARED);
		rule.now = table->latest_event;
		LWLockRelease(&table->lock);
	}
	return rule;
}

/* Is a sweep worth starting? */
bool
sweep_is_due(KeyTable *table, int64 ttl)
{
	SweepRule rule;

	if (ttl == SPAN_FOREVER)
		return false;
	rule = sweep_rule(table, ttl);
	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		if (keytable_may_have_due(table, number, &rule))
			return true;
	}
	return false;
}

/* Ends the states of "count" held keys from "first" on.  Returns how many, less any parked. */
static uint64
expire_held(Store *store, Writer *writer, uint32 first, uint32 count)
{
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
		writer_write(writer, first + i, (PackedState){0}, InvalidCommandId);
	}
	writer->counts[COUNTER_EXPIRED] += count;
	if (rows != NULL && count > 0)
		count = deliver_expired(store, rows, (int) count);

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return count;
}

/* Takes a sweep up to BATCH_KEYS further. */
void
sweep_batch(Store *store, Sweep *sweep)
{
	Writer *writer = xact_writer(store);
	uint32 first = writer->nheld;
	uint32 room = BATCH_KEYS;
	Glimpse *claimed = palloc(BATCH_KEYS * sizeof(Glimpse));

	writer_reserve(writer, BATCH_KEYS);
	while (sweep->partition < TABLE_PARTITIONS && room > 0)
	{
		uint32 count = 0;

		if (keytable_may_have_due(writer->table, sweep->partition, &sweep->rule))
			count = keytable_claim_due(writer->table, sweep->partition, &sweep->rule,
									   GetCurrentTransactionId(), writer->nheld, claimed, room);
		for (uint32 i = 0; i < count; i++)
			writer_hold(writer, &claimed[i]);
		room -= count;
		if (room > 0)
			sweep->partition++;
	}
	pfree(claimed);
	sweep->expired += expire_held(store, writer, first, writer->nheld - first);
}

/* The keys that this transaction held already.  On event time, they have not been idle. */
static void
sweep_own_keys(Store *store, Sweep *sweep)
{
	Writer *writer = xact_writer(store);
	uint32 nheld = writer->nheld;

	for (uint32 i = 0; sweep->rule.touched_before == ANY_TICK && i < nheld; i++)
	{
		PackedState state = writer_row(writer, i).state;

		if (state.exists && clock_expired(state.updated_at, store->ttl, sweep->rule.now))
			sweep->expired += expire_held(store, writer, i, 1);
	}
}

/*
 * In the current transaction, retries the parked states and ends those that are due by "as_of" or,
 * if that is NULL, those that the worker would.  Returns how many are thereby done with.
 */
uint64
sweep_store(Store *store, const TimestampTz *as_of)
{
	KeyTable *table = xact_writer(store)->table;
	Sweep sweep = {0};
	uint64 found;

	prepared_settle(table);
	sweep.rule =
		as_of != NULL ? (SweepRule){store->ttl, *as_of, ANY_TICK} : sweep_rule(table, store->ttl);
	if (OidIsValid(store->expired_to))
		sweep.expired = deliver_parked(store, &found);
	sweep_own_keys(store, &sweep);
	while (sweep.partition < TABLE_PARTITIONS)
	{
		CHECK_FOR_INTERRUPTS();
		sweep_batch(store, &sweep);
	}
	return sweep.expired;
}
