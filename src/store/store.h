/*
 * store.h
 *		A store, as the layers above see it.
 *
 * A store maps a key to a state and the time of its last update.  Both are rows of Datums: the
 * key is the columns before "value"; the state is "value" and then every column after
 * "updated_at".  The store gives a state no meaning, and users can write any values of the right
 * types through SQL.  README in this directory describes the design.
 *
 * This is the one header that declares the functions of several files, so that the layers above
 * need not know how the store is divided.
 */
#ifndef STREAM_STATE_STORE_H
#define STREAM_STATE_STORE_H

#include "access/tupdesc.h"
#include "datatype/timestamp.h"
#include "nodes/primnodes.h"

#define STORE_MAX_KEY_COLUMNS 32
#define STORE_MAX_STATE_COLUMNS 64

/* updated_at of a state that was seeded without a time: its timer starts at its next update. */
#define STORE_TIMER_UNSET DT_NOEND

typedef enum StoreLatePolicy
{
	STORE_LATE_APPLY,
	STORE_LATE_SKIP,
	STORE_LATE_ERROR
} StoreLatePolicy;

/* A store's definition.  Read-only, and valid until the end of the transaction. */
typedef struct Store
{
	Oid relid;
	uint64 generation; /* never the same for two definitions in one backend */
	char *name;
	char *kind;
	Oid owner;
	TupleDesc key_desc;
	TupleDesc state_desc;

	bool event_clock; /* runs on event time, not on the server's clock? */
	int64 ttl;		  /* a span, or SPAN_FOREVER */
	int64 max_ahead;  /* likewise */
	int64 grace;	  /* likewise */
	StoreLatePolicy late;
	Oid expired_to;

	struct StorePrivate *priv;
} Store;

/* A key and its state as the store keeps them.  Private; memory/packed.h describes them. */
typedef struct PackedKey
{
	Datum datum;
	uint32 hash;
	bool isnull;
} PackedKey;

typedef struct PackedState
{
	Datum datum;
	TimestampTz updated_at;
	bool exists; /* if not, the other fields are zero */
	bool isnull;
} PackedState;

typedef struct PackedRow
{
	PackedKey key;
	PackedState state;
} PackedRow;

/* One key that this transaction has locked, and a copy of its state. */
typedef struct StoreSlot
{
	/* Set by the caller: room for the state's columns. */
	Datum *values;
	bool *isnull;

	/* Set by store_lock_key or store_begin_event. */
	bool exists;			/* false where there is no state, or it has expired */
	TimestampTz updated_at; /* if it exists */
	TimestampTz now;		/* when the event counts as happening; never before updated_at */

	/*
	 * Is a write part of a live call, and so undone if ON CONFLICT discards the call's row?
	 * store_begin_event sets this.  After store_lock_key, the caller may set it.
	 */
	bool is_call;

	/* Private. */
	Store *store;
	struct Writer *writer;
	uint32 held;
	uint32 last_write;
	CommandId rewritten_at;
	PackedRow seen;	   /* in local memory, for finding the key again after a spill */
	CommandId command; /* that writes it, if not the current one */
	bool expired;
	bool is_event;
} StoreSlot;

typedef enum StoreVerdict
{
	STORE_EVENT_APPLIES,
	STORE_EVENT_REDATED, /* applies, but not at its own time, which is beyond max_ahead */
	STORE_EVENT_LATE,	 /* to be skipped, by late => 'skip' */
	STORE_EVENT_AHEAD,	 /* likewise, because it is beyond max_ahead */
	STORE_EVENT_REFUSED	 /* by late => 'error'; an error follows unless the row is discarded */
} StoreVerdict;

/* What store_create makes. */
typedef struct StoreSpec
{
	RangeVar *name;		 /* with its schema */
	const char *kind;	 /* for the layers above to check */
	List *key_columns;	 /* of ColumnSpec */
	List *state_columns; /* of ColumnSpec; the first is called "value" */
	bool event_clock;
	bool durable;
} StoreSpec;

extern void store_init(void);

/* The definition, under AccessShareLock.  Checks no privilege.  For planning. */
extern Store *store_describe(Oid relid);

/*
 * The definition, locked and loaded for writing until the transaction ends.  Checks that the
 * current user may read and update the store.  Cheap enough to call for every event.
 */
extern Store *store_open(Oid relid);

/*
 * Starts an event: locks the key, waiting as UPDATE would, applies the store's clock, ttl, late
 * and max_ahead, counts the event, and fills "slot".  The key has exactly key_desc's types and
 * typmods.  "event_time" is finite, and is ignored on the server's clock.  The state is copied into
 * the current memory context.  Nothing changes until store_put, so an event may just be abandoned.
 */
extern StoreVerdict store_begin_event(Store *store, const Datum *key, const bool *key_isnull,
									  TimestampTz event_time, StoreSlot *slot);

/* Locks a key and fills "slot", as above but with no event: "now" is the server's clock. */
extern void store_lock_key(Store *store, const Datum *key, const bool *key_isnull, StoreSlot *slot);

/*
 * Replaces or removes the slot's state, and hands an expired one to expired_to.  The state has
 * exactly state_desc's types and typmods, and may be toasted or expanded.  It is an error if a
 * nested call wrote the key since the slot was filled, because one of the two would be lost.
 */
extern void store_put(StoreSlot *slot, const Datum *values, const bool *isnull,
					  TimestampTz updated_at);
extern void store_remove(StoreSlot *slot);

/*
 * Expired states wait in memory while a query runs.  The callers count in store_query_depth how
 * many queries are running, one inside the other.  They call store_deliver_if_due after each write,
 * inserted row and query; it delivers the states if no query is running or if many are waiting.
 * In a trigger it may leave them to our deferred trigger, which calls store_deliver_deferred.
 */
extern int store_query_depth;
extern void store_deliver_if_due(void);
extern void store_deliver_deferred(void);

/* Counts a skipped event, whatever the reason. */
extern void store_count_skipped(Store *store);

/* A key as messages show it: "(user_id, region)=(42, eu)". */
extern char *store_key_text(const Store *store, const Datum *key, const bool *key_isnull);

/* Creates a store with no ttl, as the current user.  Dropping the relation drops all of it. */
extern Oid store_create(const StoreSpec *spec);

/* Told before TRUNCATE, COPY or INSERT on a changelog, unless a restore is still creating it. */
typedef void (*StoreDirectWriteHook)(Oid store, Oid changelog, bool truncating);
extern StoreDirectWriteHook store_direct_write_hook;

/* Refuses, saying what to add, unless the library is in shared_preload_libraries. */
extern void store_require_preload(void);

#endif /* STREAM_STATE_STORE_H */
