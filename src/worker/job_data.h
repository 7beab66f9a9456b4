/*
 * job_data.h
 *		A job as it is kept in the queue and in shared memory.
 */
#ifndef STREAM_STATE_JOB_DATA_H
#define STREAM_STATE_JOB_DATA_H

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

#endif /* STREAM_STATE_JOB_DATA_H */
