/*
 * notify.c
 *		Telling a store's jobs that it has changed.
 *
 * A job that has been told is not told again until the launcher has looked at the store for it.  So
 * a busy store makes a few requests a second, however many transactions write it, and an idle one
 * costs nothing.
 */
#include "postgres.h"

#include "store/memory/notify.h"

/* A bit for each kind of job that listens, by its number. */
static uint32 listeners;

/* Registers a kind of job that is to be told.  It must have a check that calls notify_rearm. */
void
notify_register_kind(const JobKind *kind)
{
	job_register_kind(kind);
	listeners |= 1U << job_kind_number(kind);
}

static void
request_jobs(Oid relid, uint32 kinds)
{
	for (int number = 0; number < job_kind_count(); number++)
	{
		if (kinds & (1U << number))
			job_request(job_kind(number), relid, JOB_SOON);
	}
}

/* Tells all the jobs of a store in this database, loaded or not.  Cannot fail. */
void
notify_store(Oid relid)
{
	request_jobs(relid, listeners);
}

/*
 * Call after changing a table, and after a memory barrier such as a lock's release.  Cannot fail.
 */
void
notify_table(KeyTable *table)
{
	if (pg_atomic_read_u32(&table->notified) != listeners)
		request_jobs(table->relid,
					 listeners & ~pg_atomic_exchange_u32(&table->notified, listeners));
}

/* Call before examining a table for a job, so that any later change notifies the job again. */
void
notify_rearm(KeyTable *table, const Job *job)
{
	pg_atomic_fetch_and_u32(&table->notified, ~(1U << job->key.kind));
}
