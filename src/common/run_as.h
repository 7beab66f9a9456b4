/*
 * run_as.h
 *		Running users' code with its owner's rights, and surviving its errors.
 */
#ifndef STREAM_STATE_RUN_AS_H
#define STREAM_STATE_RUN_AS_H

typedef struct RunAs
{
	Oid saved_user;
	int saved_context;
	int guc_level;
} RunAs;

extern void run_as_begin(RunAs *saved, Oid role, Oid schema);
extern void run_as_begin_delivery(RunAs *saved, Oid sender, Oid table);
extern void run_as_origin(void);
extern void run_as_end(const RunAs *saved);
extern ErrorData *run_in_subtransaction(void (*work)(void *arg), void *arg);

#endif /* STREAM_STATE_RUN_AS_H */
