/*
 * launcher.h
 *		The process that keeps the queue of jobs, and directs the workers.
 */
#ifndef STREAM_STATE_LAUNCHER_H
#define STREAM_STATE_LAUNCHER_H

extern void launcher_init(void);
extern PGDLLEXPORT void stream_state_launcher_main(Datum arg);

#endif /* STREAM_STATE_LAUNCHER_H */
