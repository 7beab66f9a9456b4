/*
 * deliver.c
 *		Inserting expired states into a store's expired_to table.
 *
 * The insert is in the transaction that ends the state, so it happens exactly once.  A state that
 * the table rejects is set aside in the changelog instead, where it is safe and in nobody's way
 * until a retry moves it on.  So is one whose insert times out on a lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "store/disk/builder.h"
#include "store/xact/changes.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "common/hold.h"
#include "store/xact/deliver.h"
#include "store/xact/xact.h"
#include "worker/batch.h"
#include "worker/delivery.h"

StaticAssertDecl(STORE_MAX_COLUMNS < DELIVERY_MAX_PARAMETERS, "a store has too many columns");

typedef struct Expired
{
	Store *store;
	const PackedRow *rows;
} Expired;

/* Changelog rows of rejected states, with their states. */
typedef struct Rejected
{
	int count;
	RowAddress *addresses;
	int *first; /* each one's first state, and then the number of states */
	PackedRow *rows;
} Rejected;

/*
 * The store's columns and then expired_at are the parameters.  The plan lasts as long as the
 * store's definition, which any change to the table replaces.
 */
static SPIPlanPtr
insert_plan(void *source)
{
	Store *store = ((Expired *) source)->store;
	StorePrivate *priv = store->priv;
	int natts = priv->desc->natts;
	Oid types[STORE_MAX_COLUMNS + 1];
	List *columns = NIL;

	if (priv->delivery != NULL)
		return priv->delivery;
	for (int i = 0; i <= natts; i++)
	{
		Form_pg_attribute column = i < natts ? TupleDescAttr(priv->desc, i) : NULL;

		types[i] = column != NULL ? column->atttypid : TIMESTAMPTZOID;
		columns = delivery_offer(columns, column != NULL ? NameStr(column->attname) : "expired_at",
								 psprintf("$%d", i + 1), true);
	}
	priv->delivery = delivery_prepare(store->expired_to, columns, natts + 1, types, priv->context);
	if (priv->delivery == NULL)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("\"%s\" has none of the columns of store \"%s\"",
							   get_rel_name(store->expired_to), store->name),
						errhint("Columns are matched by name: the key's, value, updated_at and "
								"expired_at.")));
	return priv->delivery;
}

/* A state's deadline, or now if the store's ttl has since been cleared. */
static TimestampTz
expired_at(const Store *store, TimestampTz updated_at)
{
	TimestampTz deadline;

	if (pg_add_s64_overflow(updated_at, store->ttl, &deadline) || !IS_VALID_TIMESTAMP(deadline))
		return GetCurrentTimestamp();
	return deadline;
}

static void
read_row(void *source, int number, Datum *values, char *nulls)
{
	const Store *store = ((Expired *) source)->store;
	const PackedRow *row = &((Expired *) source)->rows[number];
	int natts = store->priv->desc->natts;
	bool isnull[STORE_MAX_COLUMNS];

	packed_read_row(&store->priv->packing, row, values, isnull);
	for (int i = 0; i < natts; i++)
		nulls[i] = isnull[i] ? 'n' : ' ';
	values[natts] = TimestampTzGetDatum(expired_at(store, row->state.updated_at));
	nulls[natts] = ' ';
}

static Delivery
make_delivery(Expired *expired, int nrows)
{
	const Store *store = expired->store;

	return (Delivery){store->relid, store->expired_to, nrows,		expired,
					  insert_plan,	read_row,		   store->owner};
}

/* Refuses an expired_to whose columns could never take the store's. */
void
deliver_check(Store *store)
{
	Expired expired = {store, NULL};
	Delivery delivery = make_delivery(&expired, 0);

	delivery_insert(&delivery);
}

/* Leaves a state that this transaction has ended to be delivered by a retry. */
void
deliver_set_aside(Store *store, const PackedRow *row)
{
	Writer *writer = xact_writer(store);
	RunId id = {NUMBER_REJECTED, changes_next_sequence(writer->table)};
	RunBuilder *builder;
	Changelog log;
	Record record;

	changelog_open(&log, store, InvalidSnapshot, RowExclusiveLock);
	builder = builder_begin(&log, NULL, id, NULL);
	record_from_row(store, row, &record);
	record.written = 0;
	builder_add(builder, &record);
	builder_end(builder);
	changelog_close(&log);
	writer_reserve(writer, 0);
	writer->effects.rejects = true;
}

/*
 * Delivers or sets aside states that this transaction has just ended.  The rows are in local
 * memory.  Returns how many were delivered.
 */
int
deliver_expired(Store *store, const PackedRow *rows, int nrows)
{
	Expired expired = {store, rows};
	Delivery delivery = make_delivery(&expired, nrows);

	delivery_try(&delivery);
	for (int i = 0; i < nrows; i++)
	{
		/* A store that has been dropped takes its rejected states with it. */
		if (delivery.errors[i] != NULL && definition_is_store(store->relid))
			deliver_set_aside(store, &rows[i]);
	}
	pfree(delivery.errors);
	return delivery.ndelivered;
}

static void
add_rejected(Rejected *found, RunBlock *block)
{
	int first = found->first[found->count];
	Record record;

	block_open(block);
	if (block->nstates != block->nrecords)
		changelog_report_damage(&block->row, "It rejects a key that has no state.");
	found->rows = repalloc(found->rows, (first + block->nrecords) * sizeof(PackedRow));
	for (int i = 0; i < block->nrecords; i++)
	{
		block_read(block, i, &record);
		record_to_row(block->row.store, &record, &found->rows[first + i]);
	}
	found->addresses[found->count++] = block->row.address;
	found->first[found->count] = first + block->nrecords;
}

/* Reads up to "room" changelog rows from the sequence "from" on, and keeps others from retrying
 * any. */
static Rejected
read_rejected(Store *store, int64 from, int room)
{
	Rejected found = {0, palloc(room * sizeof(RowAddress)), palloc0((room + 1) * sizeof(int)),
					  palloc(0)};
	RunBlock *block = block_create(store);
	Changelog log;

	hold_object(store->relid, STORE_LOCK_RETRY);
	changelog_open_latest(&log, store, RowExclusiveLock);
	changelog_seek_sequence(&log, (RunId){NUMBER_REJECTED, from}, ForwardScanDirection);
	while (found.count < room && changelog_next_visible(&log, &block->row))
		add_rejected(&found, block);
	changelog_close_latest(&log);
	return found;
}

/*
 * Deletes a changelog row after a retry, unless all its states were rejected again.  If only some
 * were, they are set aside anew.
 */
static void
delete_delivered_row(Store *store, const Rejected *found, int number, const char **errors)
{
	Changelog log;
	int rejected = 0;

	for (int i = found->first[number]; i < found->first[number + 1]; i++)
		rejected += errors[i] != NULL;
	if (rejected > 0 && rejected == found->first[number + 1] - found->first[number])
		return;
	for (int i = found->first[number]; i < found->first[number + 1]; i++)
	{
		if (errors[i] != NULL)
			deliver_set_aside(store, &found->rows[i]);
	}
	changelog_open(&log, store, InvalidSnapshot, RowExclusiveLock);
	changelog_delete(&log, &found->addresses[number]);
	changelog_close(&log);
}

/* Tries to deliver the states again, and moves "next" past the rows that were tried. */
static Delivery
retry(Store *store, const Rejected *found, int64 *next)
{
	Expired expired = {store, found->rows};
	Delivery delivery = make_delivery(&expired, found->first[found->count]);

	delivery_try(&delivery);
	for (int i = 0; i < found->count && (found->first[i] < delivery.ntried || i == 0); i++)
	{
		delete_delivered_row(store, found, i, delivery.errors);
		*next = found->addresses[i].run.sequence + 1;
	}
	return delivery;
}

/* Retries rejected states in the caller's transaction.  Returns how many were delivered. */
uint64
deliver_retry_all(Store *store)
{
	int64 next = 0;
	uint64 delivered = 0;
	Delivery delivery = {0};

	/* Rather than wait for a lock for each of them, leave the rest to the worker. */
	while (delivery.ntried == delivery.nrows)
	{
		Rejected found = read_rejected(store, next, BATCH_MAX_ROWS);

		delivery = retry(store, &found, &next);
		delivered += delivery.ndelivered;
		if (found.count < BATCH_MAX_ROWS)
			break;
	}
	return delivered;
}

/* Retries a job's next batch, from the sequence "next" on.  Returns false if there is none. */
bool
deliver_retry_batch(Store *store, Job *job, int64 *next)
{
	Rejected found = read_rejected(store, *next, batch_size(job));
	Delivery delivery;

	if (found.count == 0)
		return false;
	if (found.count == 1) /* so that the pass goes on after a timeout */
		*next = found.addresses[0].run.sequence + 1;
	batch_begin(job);
	delivery = retry(store, &found, next);
	batch_end(job, delivery.ntried, delivery.ndelivered < delivery.nrows);
	return true;
}

bool
deliver_any_rejected(Store *store)
{
	return read_rejected(store, 0, 1).count > 0;
}
