/*
 * job.c
 *		Kinds of job, and asking for a job to be run.
 *
 * A request only says when to look.  The work itself is recorded in the job's relation, so a
 * needless request does no harm, and the launcher makes up for a lost one by looking everywhere.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "worker/job.h"
#include "worker/shared.h"

#define MAX_KINDS 16
#define MAX_DOUBLINGS 20
#define LOG_INTERVAL (60 * JOB_SECOND)

static const JobKind *kinds[MAX_KINDS];
static int nkinds;

/* This transaction's JobRequests, in TopTransactionContext. */
static HTAB *pending;

void
job_register_kind(const JobKind *kind)
{
	if (nkinds == MAX_KINDS)
		elog(ERROR, "too many kinds of job");
	kinds[nkinds++] = kind;
}

const JobKind *
job_kind(int number)
{
	Assert(number >= 0 && number < nkinds);
	return kinds[number];
}

int
job_kind_count(void)
{
	return nkinds;
}

int
job_kind_number(const JobKind *kind)
{
	int number = 0;

	while (job_kind(number) != kind)
		number++;
	return number;
}

static JobKey
make_key(const JobKind *kind, Oid relid)
{
	return (JobKey){MyDatabaseId, relid, job_kind_number(kind)};
}

/* Returns false if there is no room.  Half of it is kept for processes that cannot try again. */
static bool
send_request(const JobRequest *request, bool can_retry)
{
	WorkerShared *shared = worker_shared;
	bool fits;

	LWLockAcquire(shared->lock, LW_EXCLUSIVE);
	fits = shared->nrequests < (can_retry ? MAX_REQUESTS / 2 : MAX_REQUESTS);
	if (fits)
		shared->requests[shared->nrequests++] = *request;
	else if (!can_retry)
		shared->news |= NEWS_REQUESTS_LOST;
	if (request->due < shared->launcher_wakes_at - LAUNCHER_TICK ||
		shared->nrequests >= MAX_REQUESTS / 4)
		shared_wake_launcher();
	LWLockRelease(shared->lock);
	return fits;
}

/* Asks for a job in this database to run within "wait".  Cannot fail. */
void
job_request(const JobKind *kind, Oid relid, int64 wait)
{
	send_request(&(JobRequest){.key = make_key(kind, relid), .due = job_time_after(wait)}, false);
}

/*
 * Asks for a job to run at once or, if "after" is valid, when that prepared transaction has ended.
 * This is for making many requests: it waits until the launcher has room.
 */
void
job_request_patiently(const JobKind *kind, Oid relid, TransactionId after)
{
	while (!send_request(&(JobRequest){make_key(kind, relid), after, clock_monotonic()}, true))
	{
		pg_usleep(JOB_MSEC);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Likewise, once this transaction has committed.  Until then the job would find nothing to do. */
void
job_request_at_commit(const JobKind *kind, Oid relid, int64 wait)
{
	JobKey key = make_key(kind, relid);
	int64 due = job_time_after(wait);
	JobRequest *request;
	bool found;

	if (pending == NULL)
		pending = hash_create("stream_state job requests", 8,
							  &(HASHCTL){.keysize = sizeof(JobKey),
										 .entrysize = sizeof(JobRequest),
										 .hcxt = TopTransactionContext},
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	request = hash_search(pending, &key, HASH_ENTER, &found);
	if (!found || due < request->due)
		request->due = due;
}

static pg_noinline void
send_pending(TransactionId after)
{
	HASH_SEQ_STATUS scan;
	JobRequest *request;

	hash_seq_init(&scan, pending);
	while ((request = hash_seq_search(&scan)) != NULL)
	{
		request->after = after;
		send_request(request, false);
	}
}

/* Call once the transaction has ended. */
void
job_end_transaction(XactEvent event)
{
	if (likely(pending == NULL))
		return;
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE)
		send_pending(event == XACT_EVENT_PREPARE ? GetTopTransactionIdIfAny() : 0);
	pending = NULL;
}

/* How long users' code may run in one step of a job, after so many timeouts. */
int64
job_limit_after(const Job *job, int timeouts)
{
	if (timeouts == 0)
		return job->share;
	return Max(job_kind(job->key.kind)->second_limit, 2 * JOB_FIRST_LIMIT)
		   << Min(timeouts - 1, MAX_DOUBLINGS);
}

/* How long to wait after so many attempts in vain: a second, doubling to half a minute. */
int64
job_backoff(int attempts)
{
	return JOB_SECOND << Min(Max(attempts - 1, 0), 5);
}

/* Lets one message a minute through, from all processes, for each relation and kind of error. */
bool
job_may_log(Oid relid, int sqlerrcode)
{
	uint32 subject[] = {MyDatabaseId, relid, (uint32) sqlerrcode};
	uint32 hash = hash_bytes((const unsigned char *) subject, sizeof(subject));
	RecentMessage *recent = &worker_shared->messages[hash % RECENT_MESSAGES];
	int64 now = clock_monotonic();
	bool allowed;

	LWLockAcquire(worker_shared->lock, LW_EXCLUSIVE);
	allowed = recent->hash != hash || now >= recent->quiet_until;
	if (allowed)
		*recent = (RecentMessage){hash, now + LOG_INTERVAL};
	LWLockRelease(worker_shared->lock);
	return allowed;
}
