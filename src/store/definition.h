/*
 * definition.h
 *		Reading a store's definition from the catalogs.
 */
#ifndef STREAM_STATE_DEFINITION_H
#define STREAM_STATE_DEFINITION_H

#include "utils/relcache.h"

#include "common/catalog.h"
#include "store/memory/registry.h"
#include "store/store.h"

#define STORE_WRAPPER "stream_state" /* the name of the foreign-data wrapper and of its server */
#define LINK_CHANGELOG "changelog"
#define LINK_EXPIRED_TO "expired_to"

#define STORE_MAX_COLUMNS (STORE_MAX_KEY_COLUMNS + STORE_MAX_STATE_COLUMNS + 1)

/* The columns of a changelog that come before its arrays. */
enum
{
	COLUMN_FORMAT,
	COLUMN_SEQUENCE,
	COLUMN_KIND,
	NUM_LEADING_COLUMNS
};

/* Those that follow them, except in format 1. */
enum
{
	COLUMN_RUN,
	COLUMN_FIRST_HASH,
	COLUMN_LAST_HASH,
	COLUMN_NUMBERS,
	NUM_TRAILING_COLUMNS
};

#define CHANGELOG_INDEX_COLUMNS 4

extern const ColumnSpec changelog_leading_columns[NUM_LEADING_COLUMNS];
extern const ColumnSpec changelog_trailing_columns[NUM_TRAILING_COLUMNS];

/* Object locks on a store, by sub-ID.  Each lets one process at a time do that work. */
typedef enum StoreLock
{
	STORE_LOCK_LOAD = 1,
	STORE_LOCK_COMPACT,
	STORE_LOCK_RETRY,
	STORE_LOCK_CONVERT
} StoreLock;

typedef struct StorePrivate
{
	MemoryContext context;
	Oid changelog;
	bool durable;
	TupleDesc desc;		/* all the store's columns */
	Oid *element_types; /* of the changelog's array for each of them */
	TupleDesc layout;	/* the changelog's columns, in the present format */
	Packing packing;
	uint32 fingerprint; /* of all that the keys' hashes depend on; 0 if they never change */

	/* Caches, for the modules named. */
	Registered *registered;		/* load.c */
	struct Writer *writer;		/* xact.c; good while "epoch" is current */
	uint64 epoch;				/* xact.c */
	Oid checked_user;			/* access.c; good while "epoch" is current */
	uint64 read_in;				/* reader.c */
	int64 first_later_xid;		/* reader.c; good while "read_in" is current */
	uint64 listed_in;			/* reader.c */
	struct RunSet *listed;		/* reader.c; good while "listed_in" is current */
	struct _SPI_plan *delivery; /* deliver.c */
} StorePrivate;

extern bool definition_is_store(Oid relid);
extern List *definition_list_stores(void);
extern Oid definition_changelog(Oid relid);
extern List *definition_changelog_users(Oid changelog);
extern void definition_require_store(Oid relid);
extern bool definition_is_its_index(const Store *store, Relation index);
extern bool definition_try_lock(const Store *store, StoreLock which);
extern Store *definition_read(Oid relid);
extern Store *definition_cached(Oid relid);

#endif /* STREAM_STATE_DEFINITION_H */
