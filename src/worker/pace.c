/*
 * pace.c
 *		How soon a job that has caught up with its work may run again.
 *
 * A step costs much the same for one row as for ten, and a new process costs as much as twenty
 * steps.  So where many jobs each get a trickle of work, they are made to let it gather.  Neither
 * rule here keeps a job waiting for more than a second after its last step.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "worker/pace.h"

#define STEPS_A_SECOND 400 /* of all the paced jobs together, unless that needs a longer rest */
#define MAX_REST (500 * JOB_MSEC)
#define TURN_PERIOD JOB_SECOND

/* Housekeeping falls due only when enough work has gathered already. */
static bool
is_paced(const Job *job)
{
	const JobKind *kind = job_kind(job->key.kind);

	return !kind->punctual && !kind->housekeeping;
}

/*
 * How long a job is to rest after a step.  Call it once for each step: it books the job's next
 * behind those that are booked already, so rests grow with the number of jobs that keep running.
 */
int64
pace_rest(const Job *job)
{
	static int64 booked_until;
	int64 now = clock_monotonic();

	if (!is_paced(job))
		return JOB_SOON;
	booked_until = Min(Max(booked_until, now) + JOB_SECOND / STEPS_A_SECOND, now + MAX_REST);
	return Max(booked_until - now, JOB_SOON);
}

/*
 * The first time at which a worker of another database may have to leave for the job's next step.
 * The turns depend on nothing but the database, so that all its jobs share one process, and those
 * of different databases are spread over the period.
 */
int64
pace_next_turn(const Job *job)
{
	int64 now = clock_monotonic();

	if (!is_paced(job))
		return now;
	return now + TURN_PERIOD - (now + murmurhash32(job->key.dbid)) % TURN_PERIOD;
}
