/*
 * fences.h
 *		Remembering where a run's blocks lie, to spare lookups the index.
 */
#ifndef STREAM_STATE_FENCES_H
#define STREAM_STATE_FENCES_H

#include "store/disk/manifest.h"

extern const RowAddress *fences_find(const Changelog *log, const Run *run, uint32 hash);
extern void fences_learn(const Changelog *log, const Run *run, uint32 hash, const ChangeRow *row);

#endif /* STREAM_STATE_FENCES_H */
