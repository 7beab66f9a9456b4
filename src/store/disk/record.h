/*
 * record.h
 *		One key's entry in a run, as plain columns.
 */
#ifndef STREAM_STATE_RECORD_H
#define STREAM_STATE_RECORD_H

#include "utils/timestamp.h"

#include "store/definition.h"

typedef struct Record
{
	uint32 hash;
	bool removed;  /* is it a tombstone, which says that the key has no state? */
	int64 written; /* on event time: when, in whole seconds of the server's clock */

	/* In the order of the store's columns.  A tombstone has only the key's. */
	Datum values[STORE_MAX_COLUMNS];
	bool isnull[STORE_MAX_COLUMNS];
} Record;

extern void record_from_row(const Store *store, const PackedRow *row, Record *record);
extern void record_to_row(const Store *store, Record *record, PackedRow *row);
extern int64 record_weight(const Store *store, const Record *record);

static inline int
record_columns(const Store *store, const Record *record)
{
	return record->removed ? store->key_desc->natts : store->priv->desc->natts;
}

/* The record must have a state. */
static inline TimestampTz
record_updated_at(const Store *store, const Record *record)
{
	int column = store->key_desc->natts + 1;

	return record->isnull[column] ? STORE_TIMER_UNSET : DatumGetTimestampTz(record->values[column]);
}

/* What "written" is for a state that is written now.  It errs on the late side. */
static inline int64
record_written_now(const Store *store)
{
	return store->event_clock ? GetCurrentTimestamp() / USECS_PER_SEC + 1 : 0;
}

#endif /* STREAM_STATE_RECORD_H */
