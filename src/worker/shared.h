/*
 * shared.h
 *		The shared memory through which backends, the launcher and the workers talk.
 */
#ifndef STREAM_STATE_WORKER_SHARED_H
#define STREAM_STATE_WORKER_SHARED_H

#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "worker/job_data.h"

#define MAX_REQUESTS 2048
#define RECENT_MESSAGES 256

/* The launcher looks at the requests and the workers this often, while there are any. */
#define LAUNCHER_TICK (50 * JOB_MSEC)

/* News for the launcher. */
#define NEWS_DATABASES 0x1 /* one was created, altered or dropped */
#define NEWS_SETTINGS 0x2  /* of a database or a role, which a process reads only once */
#define NEWS_REQUESTS_LOST 0x4

typedef struct JobRequest
{
	JobKey key;
	TransactionId after; /* a prepared transaction that must end first, if any */
	int64 due;
} JobRequest;

typedef enum SlotState
{
	SLOT_IDLE,
	SLOT_RUNNING, /* the worker has a job, and changes "job" without the lock */
	SLOT_SUCCEEDED,
	SLOT_TIMED_OUT,
	SLOT_FAILED
} SlotState;

/* One worker.  The launcher sets SLOT_IDLE and SLOT_RUNNING, and the worker the other states. */
typedef struct WorkerSlot
{
	Oid dbid;  /* changes only while the slot has no process, so it can be read without the lock */
	pid_t pid; /* 0 unless a process has the slot */
	Latch *latch; /* that process's */
	bool leaving; /* it takes no further job */
	SlotState state;
	Job job;
	int64 wait;	   /* what a job that succeeded has returned */
	int64 kill_at; /* when a job has ignored its time limit for too long; 0 outside a limit */
} WorkerSlot;

typedef struct RecentMessage
{
	uint32 hash;
	int64 quiet_until;
} RecentMessage;

typedef struct WorkerShared
{
	LWLock *lock;	 /* protects all the rest; no other lock is taken under it */
	Latch *launcher; /* NULL while there is none */
	int64 launcher_wakes_at;
	int news;
	int nrequests;
	JobRequest requests[MAX_REQUESTS];
	RecentMessage messages[RECENT_MESSAGES];
	WorkerSlot slots[FLEXIBLE_ARRAY_MEMBER];
} WorkerShared;

extern WorkerShared *worker_shared;
extern int max_workers;

extern void shared_init(void);
extern void shared_request(void);
extern void shared_startup(void);
extern void shared_wake_launcher(void);
extern void shared_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void shared_end_transaction(XactEvent event);

#endif /* STREAM_STATE_WORKER_SHARED_H */
