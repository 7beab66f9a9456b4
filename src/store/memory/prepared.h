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
	uint64 xid;
	uint64 changelog_bytes; /* the growth, modulo 2^64 */
	TimestampTz latest_event;
	uint64 removal_ticket;
	bool removes;
	bool rejects;
} CommitEffects;

typedef struct PreparedKey
{
	PackedKey key;
	PackedState state;
	bool written;
	bool held; /* false for the keys that a load had no memory for */
} PreparedKey;

/* A prepared transaction's keys in one table. */
typedef struct Prepared
{
	dlist_node node;
	CommitEffects effects;
	uint32 nkeys;
	PreparedKey keys[FLEXIBLE_ARRAY_MEMBER];
} Prepared;

extern Tick prepared_release_tick(const KeyTable *table);
extern void prepared_publish_effects(KeyTable *table, const CommitEffects *effects);

extern Prepared *prepared_alloc(uint32 nkeys);
extern void prepared_free(Prepared *prepared);
extern void prepared_hand_over(KeyTable *table, Prepared *prepared);
extern bool prepared_any(KeyTable *table);
extern bool prepared_any_finished(KeyTable *table);
extern bool prepared_resolve(KeyTable *table);
extern void prepared_discard(KeyTable *table);

#endif /* STREAM_STATE_PREPARED_H */
