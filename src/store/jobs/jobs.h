/*
 * jobs.h
 *		The list of a store's background jobs.
 */
#ifndef STREAM_STATE_STORE_JOBS_H
#define STREAM_STATE_STORE_JOBS_H

extern void jobs_init(void);
extern void jobs_note_definition(Oid relid);

#endif /* STREAM_STATE_STORE_JOBS_H */
