/*
 * prepared.h
 *		Publishing a transaction's writes, at once or after PREPARE TRANSACTION.
 */
#ifndef STREAM_STATE_PREPARED_H
#define STREAM_STATE_PREPARED_H

#include "store/memory/keytable.h"

/* What a commit changes in a table besides the keys. */
typedef struct CommitEffects
{
	TransactionId xid;
	bool rejects;
	int64 keys_added;
	TimestampTz latest_event;
	TimestampTz ended_through;
	Epoch flushed_epoch;
	int64 tail_commits; /* what it adds, less what it has flushed */
	int64 tail_weight;
} CommitEffects;

#define NO_EFFECTS ((CommitEffects){.latest_event = DT_NOBEGIN, .ended_through = DT_NOBEGIN})

typedef struct PreparedKey
{
	PackedKey key;
	PackedState state;
	bool written;
	bool shared; /* is the state's image in the arena?  If not, it is only on disk */
} PreparedKey;

/* A prepared transaction's keys in one table. */
typedef struct Prepared
{
	dlist_node node;
	CommitEffects effects;
	uint32 nkeys;
	uint32 room;
	PreparedKey keys[FLEXIBLE_ARRAY_MEMBER];
} Prepared;

extern void prepared_publish_effects(KeyTable *table, const CommitEffects *effects);

extern Prepared *prepared_alloc(uint32 room);
extern void prepared_free(Prepared *prepared);
extern void prepared_hand_over(KeyTable *table, Prepared *prepared);
extern bool prepared_any(KeyTable *table);
extern bool prepared_any_finished(KeyTable *table);
extern bool prepared_resolve(KeyTable *table);
extern void prepared_discard(KeyTable *table);

#endif /* STREAM_STATE_PREPARED_H */
