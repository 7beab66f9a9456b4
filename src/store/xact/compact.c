/*
 * compact.c
 *		Keeping a changelog in proportion to the live keys.
 *
 * A compaction deletes the rows that its snapshot sees and writes shared memory's committed states
 * in their place, under the lowest of their sequence numbers.  Writers do not wait for it.
 *
 * Memory may by then be newer than the snapshot.  That is harmless: the newer writers' own rows
 * stay and end in the same states, and whoever sees the compaction sees them too.  Memory must not
 * be older, so it waits for any commit that the snapshot sees and that has yet to publish its keys.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "common/hold.h"
#include "store/disk/changelog.h"
#include "store/xact/compact.h"
#include "store/xact/reader.h"
#include "store/xact/xact.h"

#define GROWTH_FACTOR 2
#define SLACK_BYTES ((uint64) 256 * 1024)
#define COPY_BYTES ((Size) 1024 * 1024)

/* The size at which a changelog is compacted. */
uint64
compact_threshold(const KeyTable *table)
{
	uint64 keys;
	uint64 bytes;

	keytable_measure(table, &keys, &bytes);
	return GROWTH_FACTOR * bytes + SLACK_BYTES;
}

bool
compact_is_due(KeyTable *table)
{
	return pg_atomic_read_u64(&table->changelog_bytes) > compact_threshold(table);
}

/*
 * Writes the states in memory to the changelog, and returns the bytes written.  There is always at
 * least one CHANGE_BASE row, from which a later load learns that removals were compacted away.
 */
static uint64
write_base(const Store *store, KeyTable *table, Snapshot snapshot, int64 sequence)
{
	ChangeBuilder *builder = changelog_begin(store, CHANGE_BASE, sequence);
	ChangeBuilder *ahead = changelog_begin(store, CHANGE_AHEAD, sequence);
	MemoryContext copies = AllocSetContextCreate(CurrentMemoryContext, "stream_state compaction",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(copies);

	for (int number = 0; number < TABLE_PARTITIONS; number++)
	{
		uint32 count;
		EntryCopy *entries = reader_copy_partition(store, table, number, snapshot, &count);
		TimestampTz latest = keytable_latest_event(table);

		for (uint32 i = 0; i < count; i++)
		{
			const PackedRow *row = &entries[i].row;

			if (row->state.exists)
				changelog_add(changelog_is_ahead(store, &row->state, latest) ? ahead : builder,
							  row);
		}
		pfree(entries);
		if (number == TABLE_PARTITIONS - 1 || MemoryContextMemAllocated(copies, false) > COPY_BYTES)
		{
			changelog_flush(builder);
			changelog_end(ahead);
			MemoryContextReset(copies);
		}
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(copies);
	return changelog_end(builder) + changelog_end(ahead);
}

/* Returns the bytes deleted, and sets "lowest" if there are any. */
static uint64
delete_rows(const Store *store, Relation changelog, Snapshot snapshot, int64 *lowest)
{
	Size count;
	ChangeHeader *headers = changelog_list(store, changelog, snapshot, &count);
	uint64 bytes = 0;

	for (Size i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (headers[i].kind == CHANGE_REJECTED)
			continue;
		if (bytes == 0)
			*lowest = headers[i].sequence;
		simple_heap_delete(changelog, &headers[i].tid);
		bytes += headers[i].bytes;
	}
	pfree(headers);
	return bytes;
}

/* Compacts in the current transaction, which is READ COMMITTED. */
void
compact_store(Store *store)
{
	Writer *writer = xact_writer(store);
	Relation changelog = changelog_open(store, RowExclusiveLock);
	Snapshot snapshot;
	int64 sequence = 0;
	uint64 deleted;

	Assert(!IsolationUsesXactSnapshot());
	hold_object(store->relid, STORE_LOCK_COMPACT);
	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetLatestSnapshot());

	deleted = delete_rows(store, changelog, snapshot, &sequence);
	if (deleted > 0)
	{
		/* Fill the file from its start, so that VACUUM can cut off its end. */
		RelationSetTargetBlock(changelog, InvalidBlockNumber);
		writer_reserve(writer, 0);
		writer->effects.changelog_bytes +=
			write_base(store, writer->table, snapshot, sequence) - deleted;
		writer->counts[COUNTER_COMPACTIONS]++;
	}
	UnregisterSnapshot(snapshot);
	table_close(changelog, NoLock);
}
