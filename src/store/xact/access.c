/*
 * access.c
 *		Reading and writing one key under its lock.
 *
 * An expired state stays in place until something overwrites or removes it, and whoever does that
 * hands it to expired_to.  The key's lock makes that happen once.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "store/xact/spill.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/clock.h"
#include "common/undo.h"
#include "store/xact/access.h"
#include "store/xact/expiry.h"
#include "store/xact/keylock.h"
#include "store/xact/revert.h"
#include "store/xact/xact.h"

/* A store whose latest event time is older than this is taken to be loading old events. */
#define BACKFILL_SPAN USECS_PER_DAY

static void
require_privilege(const Store *store, AclMode mode, int first_column)
{
	if (pg_class_aclcheck(store->relid, GetUserId(), mode) == ACLCHECK_OK)
		return;
	for (int column = first_column; column <= store->priv->desc->natts; column++)
	{
		if (pg_attribute_aclcheck(store->relid, column, GetUserId(), mode) != ACLCHECK_OK)
			ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
							errmsg("permission denied for store %s", store->name),
							errhint("A live call needs SELECT and UPDATE on the store.")));
	}
}

Store *
store_open(Oid relid)
{
	Store *store = definition_cached(relid);

	if (likely(store != NULL && store->priv->epoch == xact_epoch &&
			   store->priv->checked_user == GetUserId() && !XactReadOnly))
		return store;

	store_require_preload();
	store = store_describe(relid);
	require_privilege(store, ACL_SELECT, 1);
	require_privilege(store, ACL_UPDATE, store->key_desc->natts + 1);
	xact_begin_writing(store);
	store->priv->checked_user = GetUserId();
	return store;
}

/* Counts something that a call has done. */
static inline void
count_call(Writer *writer, Counter counter)
{
	if (undo_is_recording())
		revert_record_count(writer, counter);
	writer->counts[counter]++;
}

static inline void
advance_latest_event(const StoreSlot *slot, TimestampTz time)
{
	if (time <= slot->writer->effects.latest_event)
		return;
	if (undo_is_recording() && slot->is_call)
		revert_record_latest_event(slot->writer, time);
	slot->writer->effects.latest_event = time;
}

/* Locks the key and fills the slot's private fields. */
static inline bool
lock_slot(Writer *writer, Store *store, const PackedKey *key, LockWaitPolicy policy,
		  StoreSlot *slot)
{
	spill_if_due(writer);
	if (!keylock_acquire(writer, key, policy, &slot->held))
		return false;
	slot->seen.key = *key;
	slot->rewritten_at = writer->rewritten_at;
	slot->store = store;
	slot->writer = writer;
	slot->command = InvalidCommandId;
	slot->is_call = slot->is_event = false;
	slot->last_write = writer->held[slot->held].last_write;
	return true;
}

static inline void
pack_key(const Writer *writer, const Store *store, const Datum *values, const bool *isnull,
		 PackedKey *key)
{
	packed_check_key(&store->priv->packing, values, isnull);
	packed_make_key(&store->priv->packing, values, isnull, key);
	keytable_prefetch(writer->table, key->hash);
}

/* Fills in the slot's times, and whether its state is alive at "now". */
static inline void
date_slot(StoreSlot *slot, const PackedState *state, TimestampTz now, int64 ttl)
{
	slot->seen.state = *state;
	if (!slot->writer->table->state_by_value)
		slot->seen.state.datum = 0; /* until copy_state */
	slot->updated_at = state->updated_at == STORE_TIMER_UNSET ? now : state->updated_at;
	slot->expired = state->exists && clock_expired(slot->updated_at, ttl, now);
	slot->exists = state->exists && !slot->expired;
	slot->now = slot->exists ? clock_effective_time(slot->updated_at, now) : now;
}

/*
 * For a key whose updated_at is later than the server's clock said.  Either its last writer got in
 * after the clock was read, or the clock has been set back.  In the second case the key goes back
 * with it, or it would outlive its ttl.
 */
static pg_noinline void
follow_server_clock(StoreSlot *slot)
{
	TimestampTz now = GetCurrentTimestamp();

	slot->now = slot->updated_at = Min(slot->updated_at, now);
}

/*
 * Like date_slot, for an access with no event, where only the server's clock can expire a state.
 * Reading that clock is a tenth of the cost of a deletion, so it is read only if it is needed.
 */
static void
date_slot_without_event(StoreSlot *slot, bool needs_now)
{
	PackedRow row = writer_row(slot->writer, slot->held);
	int64 ttl = slot->store->event_clock ? SPAN_FOREVER : slot->store->ttl;
	TimestampTz now = needs_now || ttl != SPAN_FOREVER ? GetCurrentTimestamp() : 0;

	date_slot(slot, &row.state, now, ttl);
	if (unlikely(slot->now > now) && needs_now && !slot->store->event_clock)
		follow_server_clock(slot);
}

static inline void
copy_state(StoreSlot *slot, PackedState state)
{
	const Packing *packing = &slot->store->priv->packing;

	if (!slot->exists)
		return;
	if (!packing->state_by_value)
		slot->seen.state.datum = state.datum = packed_copy_image(state.datum);
	packed_read_state(packing, &state, slot->values, slot->isnull);
}

/* As store_lock_key, but leaves the slot's values alone.  Returns false if it skipped the key. */
bool
access_lock(Store *store, const PackedKey *key, LockWaitPolicy policy, bool needs_now,
			StoreSlot *slot)
{
	Writer *writer = xact_writer(store);

	keytable_prefetch(writer->table, key->hash);
	if (!lock_slot(writer, store, key, policy, slot))
		return false;
	date_slot_without_event(slot, needs_now);
	return true;
}

/*
 * Locks a slot's key again, since a spill may have let it go.  If its state is no longer the one
 * that the slot has seen, that counts as a nested write.
 */
static pg_noinline void
lock_slot_again(StoreSlot *slot)
{
	Writer *writer = slot->writer;
	PackedState seen = slot->seen.state;
	PackedState state;

	keylock_acquire(writer, &slot->seen.key, LockWaitBlock, &slot->held);
	state = writer_row(writer, slot->held).state;
	if (!writer->table->state_by_value && seen.datum == 0)
		seen.datum = state.datum;
	slot->rewritten_at = writer->rewritten_at;
	slot->last_write = writer->held[slot->held].last_write -
					   !packed_states_identical(&slot->store->priv->packing, &seen, &state);
}

/* A copy of the slot's key and latest state. */
PackedRow
access_row(StoreSlot *slot)
{
	PackedRow row;

	if (unlikely(slot->rewritten_at != slot->writer->rewritten_at))
		lock_slot_again(slot);
	row = writer_row(slot->writer, slot->held);
	packed_detach_row(&slot->store->priv->packing, &row);
	return row;
}

void
store_lock_key(Store *store, const Datum *key, const bool *key_isnull, StoreSlot *slot)
{
	Writer *writer = xact_writer(store);
	PackedKey packed;

	pack_key(writer, store, key, key_isnull, &packed);
	lock_slot(writer, store, &packed, LockWaitBlock, slot);
	date_slot_without_event(slot, true);
	copy_state(slot, writer_row(slot->writer, slot->held).state);
}

bool
access_is_too_far_ahead(const Store *store, TimestampTz time)
{
	/* Most times are in the past, which spares reading the clock. */
	return clock_elapsed(GetCurrentStatementStartTimestamp(), time) > store->max_ahead &&
		   clock_elapsed(GetCurrentTimestamp(), time) > store->max_ahead;
}

/* An event that late => 'error' refuses. */
typedef struct Refusal
{
	const Store *store;
	TimestampTz event_time;
	TimestampTz updated_at; /* of its key; DT_NOBEGIN if the event is beyond max_ahead */
	char key[FLEXIBLE_ARRAY_MEMBER];
} Refusal;

static void
raise_refusal(void *data)
{
	const Refusal *refusal = data;
	char *time = pstrdup(timestamptz_to_str(refusal->event_time));

	if (TIMESTAMP_IS_NOBEGIN(refusal->updated_at))
		ereport(
			ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("event for store \"%s\" is dated more than max_ahead in the future",
					refusal->store->name),
			 errdetail("The event of key %s is at %s.", refusal->key, time),
			 errhint("Correct the sender's clock, or raise max_ahead or set late to 'apply' with "
					 "stream_state.alter_store.")));
	ereport(ERROR,
			(errcode(ERRCODE_DATA_EXCEPTION),
			 errmsg("late event for store \"%s\"", refusal->store->name),
			 errdetail("Key %s was last updated at %s, and the event is at %s.", refusal->key,
					   timestamptz_to_str(refusal->updated_at), time),
			 errhint("Send each key's events in order, or set late to 'apply' or 'skip' with "
					 "stream_state.alter_store.")));
}

/* Raises the error, now or once it is known that ON CONFLICT does not discard the event's row. */
static StoreVerdict
refuse_event(const Store *store, const Datum *key, const bool *key_isnull, TimestampTz event_time,
			 TimestampTz updated_at)
{
	const char *text = store_key_text(store, key, key_isnull);
	Size size = sizeof(Refusal) + strlen(text) + 1;
	Refusal *refusal = palloc(size);

	*refusal = (Refusal){store, event_time, updated_at};
	strlcpy(refusal->key, text, strlen(text) + 1);
	if (!undo_postpone_error(raise_refusal, refusal, size))
		raise_refusal(refusal);
	return STORE_EVENT_REFUSED;
}

/*
 * The time to use for an event that is beyond max_ahead.  That is the server's clock, unless the
 * store is being fed old events: there the clock would make the key's next events late.
 */
static TimestampTz
substitute_time(Writer *writer, const PackedState *state)
{
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz latest = keytable_latest_event(writer->table);

	latest = Max(latest, writer->effects.latest_event);
	if (TIMESTAMP_IS_NOBEGIN(latest) || clock_elapsed(latest, now) <= BACKFILL_SPAN)
		return now;
	return state->exists && state->updated_at != STORE_TIMER_UNSET ? state->updated_at : latest;
}

/* Starts an event that is dated beyond max_ahead.  It never moves the store's latest event time. */
static pg_noinline StoreVerdict
begin_event_ahead(Store *store, const Datum *key, const bool *key_isnull, TimestampTz event_time,
				  StoreSlot *slot)
{
	Writer *writer = xact_writer(store);
	PackedKey packed;
	PackedState state;

	count_call(writer, COUNTER_AHEAD);
	if (store->late == STORE_LATE_SKIP)
		return STORE_EVENT_AHEAD;
	if (store->late == STORE_LATE_ERROR)
		return refuse_event(store, key, key_isnull, event_time, DT_NOBEGIN);

	pack_key(writer, store, key, key_isnull, &packed);
	lock_slot(writer, store, &packed, LockWaitBlock, slot);
	slot->is_call = slot->is_event = true;
	state = writer_row(writer, slot->held).state;
	date_slot(slot, &state, substitute_time(writer, &state), store->ttl);
	copy_state(slot, state);
	return STORE_EVENT_REDATED;
}

/* Could a state that the worker has ended still have been alive at this time? */
static inline bool
may_have_missed_state(const Writer *writer, TimestampTz event_time)
{
	return event_time <= writer->effects.ended_through ||
		   event_time <= (TimestampTz) pg_atomic_read_u64(&writer->table->ended_through);
}

StoreVerdict
store_begin_event(Store *store, const Datum *key, const bool *key_isnull, TimestampTz event_time,
				  StoreSlot *slot)
{
	Writer *writer = xact_writer(store);
	uint64 waits = writer->counts[COUNTER_WAITS];
	TimestampTz now;
	PackedKey packed;
	PackedState state;

	count_call(writer, COUNTER_EVENTS);
	if (store->event_clock && access_is_too_far_ahead(store, event_time))
		return begin_event_ahead(store, key, key_isnull, event_time, slot);

	/* The clock is read while the entry is being fetched, and again after any wait. */
	pack_key(writer, store, key, key_isnull, &packed);
	now = store->event_clock ? event_time : GetCurrentTimestamp();
	lock_slot(writer, store, &packed, LockWaitBlock, slot);
	slot->is_call = slot->is_event = true;
	if (!store->event_clock && unlikely(writer->counts[COUNTER_WAITS] != waits))
		now = GetCurrentTimestamp();
	state = writer_row(writer, slot->held).state;
	date_slot(slot, &state, now, store->ttl);

	if (unlikely(slot->now > now) && !store->event_clock)
		follow_server_clock(slot);
	else if (slot->now > now)
	{
		count_call(writer, COUNTER_LATE);
		if (store->late == STORE_LATE_SKIP)
			return STORE_EVENT_LATE;
		if (store->late == STORE_LATE_ERROR)
			return refuse_event(store, key, key_isnull, event_time, slot->updated_at);
	}
	else if (!state.exists && store->event_clock && may_have_missed_state(writer, now))
		count_call(writer, COUNTER_LATE);
	advance_latest_event(slot, now);
	copy_state(slot, state);
	return STORE_EVENT_APPLIES;
}

static pg_attribute_always_inline void
write_slot(StoreSlot *slot, PackedState state)
{
	Writer *writer = slot->writer;
	bool delivers = slot->expired && OidIsValid(slot->store->expired_to);

	if (unlikely(slot->rewritten_at != writer->rewritten_at) && writer_is_current(writer))
		lock_slot_again(slot);
	if (unlikely(!writer_is_current(writer) ||
				 writer->held[slot->held].last_write != slot->last_write))
		ereport(ERROR,
				(errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				 errmsg("a key of store \"%s\" was changed while its new state was being "
						"computed",
						slot->store->name),
				 errdetail("One of the two changes would be lost."),
				 errhint("Make the inner call first, and pass its result to the outer one.")));

	if (unlikely(undo_scope != NULL))
		revert_record_key(writer, slot->held, slot->is_call);
	if (delivers)
	{
		PackedRow old = writer_row(writer, slot->held);

		expiry_add(slot->store, &old);
	}
	writer_write(writer, slot->held, state, slot->command);
	slot->last_write = writer->last_write;
	slot->seen.state = state;
	if (slot->expired)
		count_call(writer, COUNTER_EXPIRED);
	slot->expired = false;
	if (delivers)
		store_deliver_if_due();
}

void
store_put(StoreSlot *slot, const Datum *values, const bool *isnull, TimestampTz updated_at)
{
	const Packing *packing = &slot->store->priv->packing;
	PackedState state;

	packed_check_state(packing, values, isnull);
	packed_make_state(packing, values, isnull, updated_at, &state);
	write_slot(slot, state);

	/*
	 * A time that the key already had does not count, since it may stand for an event that was
	 * beyond max_ahead.
	 */
	if (!slot->is_event && updated_at != STORE_TIMER_UNSET &&
		(!slot->exists || updated_at != slot->updated_at))
		advance_latest_event(slot, updated_at);
}

void
store_remove(StoreSlot *slot)
{
	write_slot(slot, (PackedState){0});
}

void
store_count_skipped(Store *store)
{
	count_call(xact_writer(store), COUNTER_SKIPPED);
}

char *
store_key_text(const Store *store, const Datum *key, const bool *key_isnull)
{
	StringInfoData names;
	StringInfoData values;

	initStringInfo(&names);
	initStringInfo(&values);
	for (int i = 0; i < store->key_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(store->key_desc, i);
		const char *separator = i == 0 ? "" : ", ";
		Oid output;
		bool varlena;

		getTypeOutputInfo(column->atttypid, &output, &varlena);
		appendStringInfo(&names, "%s%s", separator, quote_identifier(NameStr(column->attname)));
		appendStringInfo(&values, "%s%s", separator,
						 key_isnull[i] ? "null" : OidOutputFunctionCall(output, key[i]));
	}
	return names.len == 0 ? pstrdup("()") : psprintf("(%s)=(%s)", names.data, values.data);
}
