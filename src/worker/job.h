/*
 * job.h
 *		Kinds of job, and asking for a job to be run.
 *
 * A job is one kind of background work on one relation.  Its times are in microseconds of
 * clock_monotonic.  README in this directory describes the design.
 */
#ifndef STREAM_STATE_JOB_H
#define STREAM_STATE_JOB_H

#include "access/xact.h"
#include "nodes/pg_list.h"

#include "worker/job_data.h"

/* A job's state, as a struct of its kind's own. */
#define job_state(job, type)                                                                       \
	(StaticAssertExpr(sizeof(type) <= sizeof((job)->state), "state is too large"),                 \
	 (type *) (job)->state)

typedef struct JobKind
{
	const char *name; /* for pg_stat_activity and the log */

	/* Lists the relations that may have such work.  Runs in a transaction.  Optional. */
	List *(*find)(void);

	/*
	 * Says how long the job can wait.  It runs in the launcher whenever the job falls due, so it
	 * may read only shared memory.  It spares a job with nothing to do a process.  Optional.
	 */
	int64 (*check)(Job *job);

	/*
	 * Does one short step of the work, and says how long the next can wait.  It is called in the
	 * job's database, as a superuser, outside any transaction.  The relation may be gone.
	 */
	int64 (*run)(Job *job);

	/* Does it run no user's code?  It then has no time limit, and one step may take long. */
	bool housekeeping;

	/* Must it run when it is due, however many other jobs there are?  If not, see pace.c. */
	bool punctual;

	/* For work that cannot be divided, the limit after one timeout.  Optional. */
	int64 second_limit;
} JobKind;

/* Call from _PG_init. */
extern void job_register_kind(const JobKind *kind);
extern const JobKind *job_kind(int number);
extern int job_kind_number(const JobKind *kind);
extern int job_kind_count(void);

extern void job_request(const JobKind *kind, Oid relid, int64 wait);
extern void job_request_patiently(const JobKind *kind, Oid relid, TransactionId after);
extern void job_request_at_commit(const JobKind *kind, Oid relid, int64 wait);
extern void job_end_transaction(XactEvent event);

#define job_limit(job) job_limit_after(job, (job)->timeouts)
extern int64 job_limit_after(const Job *job, int timeouts);
extern int64 job_backoff(int attempts);
extern bool job_may_log(Oid relid, int sqlerrcode);

/* The time after a wait, which may be JOB_NEVER or negative. */
static inline int64
job_time_after(int64 wait)
{
	return wait > PG_INT64_MAX / 2 ? JOB_NEVER : clock_monotonic() + Max(wait, 0);
}

#endif /* STREAM_STATE_JOB_H */
