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

#include "common/clock.h"

#define JOB_MSEC INT64CONST(1000)
#define JOB_SECOND (1000 * JOB_MSEC)

/* Waits that a job can ask for. */
#define JOB_AT_ONCE 0
#define JOB_SOON (100 * JOB_MSEC)
#define JOB_WHEN_BLOCKED (500 * JOB_MSEC) /* a lock or a restore is in its way */
#define JOB_NEVER SPAN_FOREVER

/* The time limit of a job that has not timed out.  Three doublings make it five seconds. */
#define JOB_FIRST_LIMIT (625 * JOB_MSEC)

typedef struct JobKey
{
	Oid dbid;
	Oid relid;
	int kind; /* its place among the registered kinds */
} JobKey;

/*
 * What is kept of a job from one run to the next, also where the run fails or its process is ended.
 * It is lost with the launcher, and a while after the job has run out of work.  So nothing here may
 * be needed for a right result.
 */
typedef struct Job
{
	JobKey key;
	int timeouts;	  /* how many times its limit has been doubled */
	int64 share;	  /* its limit without timeouts, which is shorter while many jobs wait */
	int64 not_before; /* no request brings the next run forward past this */

	/* For batch.c. */
	int last_rows;	  /* in the last batch; 0 if that did not finish */
	int64 row_time;	  /* that each of them took */
	int passes;		  /* that have left rejected rows */
	int max_timeouts; /* in this pass; 0 between passes */
	int64 wasted;	  /* in this pass, on batches with rejected rows */

	/* For the job's kind.  It starts as zeros. */
	int64 state[8];
} Job;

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

	bool slow;	 /* can one step take long? */
	int64 limit; /* for a slow kind, a first limit in place of JOB_FIRST_LIMIT */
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

extern int64 job_limit(const Job *job);
extern int64 job_backoff(int attempts);
extern bool job_may_log(Oid relid, int sqlerrcode);

/* The time after a wait, which may be JOB_NEVER or negative. */
static inline int64
job_time_after(int64 wait)
{
	return wait > PG_INT64_MAX / 2 ? JOB_NEVER : clock_monotonic() + Max(wait, 0);
}

#endif /* STREAM_STATE_JOB_H */
