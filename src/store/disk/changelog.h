/*
 * changelog.h
 *		The rows of the table that makes a store durable, and its index.
 */
#ifndef STREAM_STATE_CHANGELOG_H
#define STREAM_STATE_CHANGELOG_H

#include "access/genam.h"
#include "storage/buf.h"

#include "store/definition.h"
#include "store/disk/numbers.h"

#define CHANGELOG_FORMAT 2
#define CHANGELOG_TRIGGER "direct_write"

#define MAX_CHANGELOG_COLUMNS (NUM_LEADING_COLUMNS + STORE_MAX_COLUMNS + NUM_TRAILING_COLUMNS)

/* One past the highest hash. */
#define HASH_LIMIT (UINT64CONST(1) << 32)

/* What a changelog row is.  README describes each. */
typedef enum ChangeKind
{
	CHANGE_BLOCK = 'k',
	CHANGE_REJECTED = 'x',
	CHANGE_MANIFEST = 'm',
	CHANGE_DIRECT = 'd',
	CHANGE_TIME_MARK = 't',
	CHANGE_ENDED = 'e',

	/* Format 1 has this, CHANGE_REJECTED, and 'p' and 'b' for keys that have states. */
	CHANGE_REMOVE = 'r'
} ChangeKind;

/*
 * The number of a run that a transaction has committed is that transaction's full ID.  A run that a
 * merge has written has a number far below zero.  Rows that are in no run have one of these.
 */
#define NUMBER_DIRECT (-1)
#define NUMBER_MANIFEST (-2)
#define NUMBER_REJECTED (-3)
#define NUMBER_TIME_MARK (-4)
#define NUMBER_ENDED (-5)

typedef struct RunId
{
	int64 number;
	int64 sequence;
} RunId;

/* What the index says of a row. */
typedef struct RowAddress
{
	RunId run;
	uint32 first_hash;
	uint32 last_hash;
	ItemPointerData tid;
} RowAddress;

/* A row, taken apart. */
typedef struct ChangeRow
{
	const Store *store;
	RowAddress address;
	int format;
	char kind;
	TransactionId xmin;
	int64 length;  /* of the tuple */
	int64 bytes;   /* with its toasted values */
	Datum numbers; /* not in format 1 */
	Buffer buffer;
	Datum values[MAX_CHANGELOG_COLUMNS];
	bool isnull[MAX_CHANGELOG_COLUMNS];
} ChangeRow;

/* A changelog that is open for one short operation. */
typedef struct Changelog
{
	const Store *store;
	Snapshot snapshot; /* for reading */
	CommandId command; /* for inserting, if not the current one */
	Relation heap;

	/* Private. */
	MemoryContext context;
	LOCKMODE mode;
	Relation index;
	IndexScanDesc scans[3]; /* by their number of keys */
	IndexScanDesc scan;
	ScanDirection direction;
} Changelog;

extern void changelog_open(Changelog *log, const Store *store, Snapshot snapshot, LOCKMODE mode);
extern void changelog_close(Changelog *log);
extern void changelog_open_latest(Changelog *log, const Store *store, LOCKMODE mode);
extern void changelog_close_latest(Changelog *log);
extern int64 changelog_size(const Store *store);
extern bool changelog_has_columns(const Changelog *log);
extern bool changelog_has_index(Changelog *log);

extern void changelog_seek_from(Changelog *log, int64 number);
extern void changelog_seek_sequence(Changelog *log, RunId from, ScanDirection direction);
extern void changelog_seek_hash(Changelog *log, RunId run, uint32 hash);
extern void changelog_seek_unplaced(Changelog *log);
extern bool changelog_next(Changelog *log, RowAddress *address);
extern bool changelog_next_visible(Changelog *log, ChangeRow *row);

extern void changelog_read_tuple(const Store *store, HeapTuple tuple, ChangeRow *row);
extern bool changelog_fetch(Changelog *log, const RowAddress *address, bool copy, ChangeRow *row);
extern void changelog_release(ChangeRow *row);
extern compat_noreturn void changelog_report_damage(const ChangeRow *row, const char *reason);

extern HeapTuple changelog_form_tuple(const Store *store, ChangeKind kind,
									  const RowAddress *address, const Datum *arrays,
									  Datum numbers);
extern void changelog_insert(Changelog *log, const RowAddress *address, HeapTuple tuple);
extern void changelog_move(Changelog *log, const ChangeRow *row, RunId run);
extern void changelog_insert_note(Changelog *log, ChangeKind kind, RunId id, StringInfo numbers);
extern void changelog_delete(Changelog *log, const RowAddress *address);

static inline bool
changelog_same_run(RunId a, RunId b)
{
	return a.number == b.number && a.sequence == b.sequence;
}

#endif /* STREAM_STATE_CHANGELOG_H */
