/*
 * local.h
 *		A run that only this process has.
 */
#ifndef STREAM_STATE_LOCAL_H
#define STREAM_STATE_LOCAL_H

#include "store/disk/changelog.h"

typedef struct LocalRun LocalRun;

extern LocalRun *local_create(int kilobytes);
extern void local_add(LocalRun *run, const RowAddress *address, HeapTuple tuple);
extern HeapTuple local_find(LocalRun *run, uint32 hash);
extern void local_close(LocalRun *run);

#endif /* STREAM_STATE_LOCAL_H */
