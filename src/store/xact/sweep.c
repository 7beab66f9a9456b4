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

/* The rule for what is due now.  On event time, a key must also have been idle for its ttl. */
SweepRule
sweep_rule(KeyTable *table, int64 ttl)
{
	SweepRule rule = {ttl, GetCurrentTimestamp(), ANY_TICK};

	if (table->event_clock)
	{
		rule.touched_before = keytable_tick(ttl);
		rule.now = keytable_latest_event(table);
	}
	return rule;
}

/* How long until a sweep could find a state that a hint covers, if nothing is written meanwhile. */
static int64
hint_wait(const KeyTable *table, const SweepRule *rule, SweepHint hint)
{
	if (!clock_expired(hint.updated_at, rule->ttl, rule->now))
		return table->event_clock || hint.updated_at == DT_NOEND ?
				   SPAN_FOREVER :
				   Min(clock_elapsed(clock_elapsed(hint.updated_at, rule->now), rule->ttl),
					   SPAN_FOREVER - 1) +
					   1;
	if (hint.touched < rule->touched_before)
		return 0;
	return ((int64) hint.touched - rule->touched_before + 1) * TICK_USECS;
}

/* Likewise for a whole store. */
int64
sweep_wait(KeyTable *table, int64 ttl)
{
	SweepRule rule = sweep_rule(table, ttl);
	int64 wait = SPAN_FOREVER;

	for (int number = 0; ttl != SPAN_FOREVER && wait > 0 && number < TABLE_PARTITIONS; number++)
	{
		int64 here = hint_wait(table, &rule, keytable_hint(table, number));

		wait = Min(wait, here);
	}
	return wait;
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

		if (hint_wait(writer->table, &sweep->rule,
					  keytable_hint(writer->table, sweep->partition)) == 0)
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

/* Sweeps the keys that this transaction held already, unless the rule asks for idle ones. */
static void
sweep_own_keys(Store *store, Sweep *sweep)
{
	Writer *writer = xact_writer(store);
	uint32 nheld = writer->nheld;

	for (uint32 i = 0; sweep->rule.touched_before == ANY_TICK && i < nheld; i++)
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
		as_of != NULL ? (SweepRule){store->ttl, *as_of, ANY_TICK} : sweep_rule(table, store->ttl);
	if (OidIsValid(store->expired_to))
		sweep.expired = deliver_retry_all(store);
	sweep_own_keys(store, &sweep);
	while (sweep_batch(store, &sweep, BATCH_KEYS) == BATCH_KEYS)
		CHECK_FOR_INTERRUPTS();
	return sweep.expired;
}
