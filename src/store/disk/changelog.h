/*
 * changelog.h
 *		The table that makes a store durable.
 */
#ifndef STREAM_STATE_CHANGELOG_H
#define STREAM_STATE_CHANGELOG_H

#include "storage/itemptr.h"
#include "storage/lockdefs.h"
#include "utils/snapshot.h"

#include "store/definition.h"

#define CHANGELOG_TRIGGER "direct_write"

/* What a changelog row says about its keys. */
typedef enum ChangeKind
{
	CHANGE_PUT = 'p',	  /* they have these states */
	CHANGE_AHEAD = 'a',	  /* likewise, but their times do not move the store's latest event time */
	CHANGE_REMOVE = 'r',  /* they have none */
	CHANGE_BASE = 'b',	  /* they have these states, which a compaction wrote */
	CHANGE_REJECTED = 'x' /* these states expired, and have yet to reach expired_to */
} ChangeKind;

/* A changelog row, without its contents. */
typedef struct ChangeHeader
{
	int64 sequence;
	ItemPointerData tid;
	char kind;
	TransactionId xmin;
	uint32 bytes;
} ChangeHeader;

/* Returns whether to go on. */
typedef bool (*ChangeVisitor)(void *arg, const ChangeHeader *header, const PackedRow *rows,
							  int nrows);

typedef struct ChangeBuilder ChangeBuilder;

/* Must a state be written as CHANGE_AHEAD, given an event time that the store has reached? */
static inline bool
changelog_is_ahead(const Store *store, const PackedState *state, TimestampTz latest_event)
{
	return store->event_clock && state->updated_at > latest_event &&
		   state->updated_at != STORE_TIMER_UNSET;
}

extern ChangeBuilder *changelog_begin(const Store *store, ChangeKind kind, int64 sequence);
extern void changelog_add(ChangeBuilder *builder, const PackedRow *row);
extern void changelog_flush(ChangeBuilder *builder);
extern uint64 changelog_end(ChangeBuilder *builder);

extern Relation changelog_open(const Store *store, LOCKMODE mode);
extern ChangeHeader *changelog_list(const Store *store, Relation changelog, Snapshot snapshot,
									Size *count);
extern int changelog_list_rejected(const Store *store, Relation changelog, Snapshot snapshot,
								   ItemPointerData tid, ChangeHeader *headers, int room);
extern int changelog_read(const Store *store, Relation changelog, const ChangeHeader *header,
						  PackedRow **rows);
extern bool changelog_replay(const Store *store, Snapshot snapshot, ChangeVisitor visit, void *arg);
extern TransactionId changelog_find_unfinished(const Store *store);
extern void changelog_note_read(const Store *store, Snapshot snapshot);

#endif /* STREAM_STATE_CHANGELOG_H */
