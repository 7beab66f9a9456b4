/*
 * queue.h
 *		The launcher's queue of jobs.
 */
#ifndef STREAM_STATE_WORKER_QUEUE_H
#define STREAM_STATE_WORKER_QUEUE_H

#include "lib/ilist.h"
#include "lib/pairingheap.h"

#include "worker/job.h"

typedef enum QueueState
{
	QUEUE_IDLE,	   /* has no work, and is forgotten at "time" */
	QUEUE_WAITING, /* falls due at "time" */
	QUEUE_QUICK,   /* needs a worker, since "time" */
	QUEUE_SLOW,	   /* likewise, after a timeout; "time" only gives its place */
	QUEUE_RUNNING
} QueueState;

typedef struct QueuedJob
{
	Job job; /* starts with the hash key */
	QueueState state;
	int64 time;
	int64 requested; /* the earliest request since it last fell due */
	int64 turn;		 /* until then, no worker of another database has to leave for it */
	int failures;	 /* since it last succeeded */
	pairingheap_node heap_node;
	dlist_node list_node;
} QueuedJob;

/* The jobs in state QUEUE_QUICK, oldest first. */
extern dlist_head queue_quick;
extern int queue_quick_length;

extern void queue_create(void);
extern void queue_request(const JobKey *key, int64 due);
extern int64 queue_advance(void);
extern QueuedJob *queue_first_slow(void);
extern void queue_take(QueuedJob *queued);
extern void queue_put_back(QueuedJob *queued, int64 wait);
extern void queue_postpone(QueuedJob *queued, int64 time);
extern void queue_keep_databases(bool (*exists)(Oid dbid));

#endif /* STREAM_STATE_WORKER_QUEUE_H */
