/*
 * delivery.c
 *		Inserting rows into a user's table for a relation's owner.
 *
 * The inserts are made in the caller's transaction, which also takes the rows from their sender, so
 * each row arrives exactly once.  They run as a security-restricted operation, with their
 * deferrable constraints checked at once; see immediate.c.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "common/catalog.h"
#include "common/run_as.h"
#include "worker/delivery.h"
#include "worker/immediate.h"
#include "worker/job.h"

/* After so many inserts have timed out on a lock, the other rows are left for later. */
#define MAX_LOCK_TIMEOUTS 2

/* A run of inserts that succeeds or fails as a whole. */
typedef struct Run
{
	Delivery *delivery;
	int row; /* the next to be inserted, or the one that failed */
} Run;

int64 delivery_time_blocked;

/* Appends a DeliveryColumn, unless the list has one of that name. */
List *
delivery_offer(List *columns, const char *name, const char *expression, bool suffices)
{
	DeliveryColumn *column;
	ListCell *cell;

	foreach(cell, columns)
	{
		if (strcmp(((DeliveryColumn *) lfirst(cell))->name, name) == 0)
			return columns;
	}
	column = palloc(sizeof(DeliveryColumn));
	*column = (DeliveryColumn){name, expression, suffices};
	return lappend(columns, column);
}

/* Returns NULL if the table has no column that suffices. */
static char *
insert_sql(Oid table, List *columns)
{
	StringInfo names = makeStringInfo();
	StringInfo values = makeStringInfo();
	bool enough = false;
	ListCell *cell;

	foreach(cell, columns)
	{
		const DeliveryColumn *column = lfirst(cell);
		AttrNumber target = get_attnum(table, column->name);
		const char *separator = names->len == 0 ? "" : ", ";

		if (target <= 0 || get_attgenerated(table, target) != '\0')
			continue;
		enough |= column->suffices;
		appendStringInfo(names, "%s%s", separator, quote_identifier(column->name));
		appendStringInfo(values, "%s%s", separator, column->expression);
	}
	if (!enough)
		return NULL;
	return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)",
					catalog_relation_sql(table), names->data, values->data);
}

static void
free_plan(void *plan)
{
	SPI_freeplan(plan);
}

/* Plans the INSERT of one row, to last as long as "lifetime".  Returns NULL as insert_sql does. */
SPIPlanPtr
delivery_prepare(Oid table, List *columns, int nparameters, Oid *types, MemoryContext lifetime)
{
	const char *sql = insert_sql(table, columns);
	MemoryContextCallback *callback;
	SPIPlanPtr plan;

	Assert(nparameters <= DELIVERY_MAX_PARAMETERS);
	if (sql == NULL)
		return NULL;
	plan = SPI_prepare_cursor(sql, nparameters, types, CURSOR_OPT_GENERIC_PLAN);
	callback = MemoryContextAlloc(lifetime, sizeof(MemoryContextCallback));
	SPI_keepplan(plan);
	*callback = (MemoryContextCallback){.func = free_plan, .arg = plan};
	MemoryContextRegisterResetCallback(lifetime, callback);
	return plan;
}

/* Inserts rows up to the end, or up to one that is known to be rejected. */
static void
insert_as_owner(Run *run)
{
	const Delivery *delivery = run->delivery;
	Oid owner = delivery->owner;
	SPIPlanPtr plan;
	RunAs saved;

	if (get_rel_relkind(delivery->sender) != '\0')
		owner = catalog_relation_owner(delivery->sender);
	run_as_begin_delivery(&saved, owner, delivery->table);
	SPI_connect();
	plan = delivery->plan(delivery->source);
	for (; run->row < delivery->nrows; run->row++)
	{
		Datum values[DELIVERY_MAX_PARAMETERS];
		char nulls[DELIVERY_MAX_PARAMETERS];

		if (delivery->errors != NULL && delivery->errors[run->row] != NULL)
			break;
		delivery->read_row(delivery->source, run->row, values, nulls);
		if (SPI_execute_plan(plan, values, nulls, false, 0) < 0)
			elog(ERROR, "could not insert into \"%s\"", get_rel_name(delivery->table));
	}
	SPI_finish();
	run_as_end(&saved);
}

static void
insert_run(void *run)
{
	bool was_wanted = immediate_is_wanted;

	immediate_is_wanted = true;
	PG_TRY();
	{
		insert_as_owner(run);
	}
	PG_FINALLY();
	{
		immediate_is_wanted = was_wanted;
	}
	PG_END_TRY();
}

/* Inserts all the rows, or raises the table's error.  With none, it checks that some could be. */
void
delivery_insert(Delivery *delivery)
{
	insert_run(&(Run){delivery, 0});
}

static void
log_rejection(const Delivery *delivery, const ErrorData *error)
{
	if (job_may_log(delivery->sender, error->sqlerrcode))
		ereport(LOG_SERVER_ONLY,
				(errcode(error->sqlerrcode),
				 errmsg("\"%s\" rejected a row from \"%s\": %s", get_rel_name(delivery->table),
						get_rel_name(delivery->sender), error->message),
				 error->detail != NULL ? errdetail_internal("%s", error->detail) : 0,
				 errhint("Rejected rows are kept, and will be retried.  Others with this error are "
						 "not logged for a minute.")));
}

/* Gives up on the rows after "last". */
static void
leave_rest(Delivery *delivery, int last)
{
	for (; delivery->ntried > last + 1; delivery->ntried--)
	{
		if (delivery->errors[delivery->ntried - 1] == NULL)
			delivery->errors[delivery->ntried - 1] = "an earlier row had to wait for a lock";
	}
}

/*
 * Inserts the rows that the table accepts, in order, and notes the errors of the others.
 *
 * All the rows are tried in one subtransaction.  If one fails, those before it are inserted again,
 * and the next subtransaction starts after it.  So a good row is inserted at most twice, and only
 * rejected rows cost subtransactions.  A cancel is not caught.
 */
void
delivery_try(Delivery *delivery)
{
	int lock_timeouts = 0;

	delivery->errors = palloc0(delivery->nrows * sizeof(char *));
	delivery->ntried = delivery->nrows;
	delivery->ndelivered = 0;
	for (int start = 0; start < delivery->ntried; start++)
	{
		while (start < delivery->ntried && delivery->errors[start] == NULL)
		{
			int64 began = clock_monotonic();
			Run run = {delivery, start};
			ErrorData *error = run_in_subtransaction(insert_run, &run);

			if (error == NULL)
			{
				delivery->ndelivered += run.row - start;
				start = run.row;
				continue;
			}

			/* An error after the run's last insert is laid on that row. */
			if (run.row == delivery->nrows || delivery->errors[run.row] != NULL)
				run.row--;
			delivery->errors[run.row] = pstrdup(error->message != NULL ? error->message : "");
			log_rejection(delivery, error);
			if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE)
			{
				delivery_time_blocked += clock_monotonic() - began;
				if (++lock_timeouts >= MAX_LOCK_TIMEOUTS)
					leave_rest(delivery, run.row);
			}
			FreeErrorData(error);
		}
	}
}
