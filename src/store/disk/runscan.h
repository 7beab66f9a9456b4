/*
 * runscan.h
 *		Reading several runs as one, in order of hash.
 */
#ifndef STREAM_STATE_RUNSCAN_H
#define STREAM_STATE_RUNSCAN_H

#include "store/disk/runs.h"

typedef struct RunScan RunScan;

extern RunScan *runscan_begin(Changelog *log, const Run *runs, int nruns, uint64 from, uint64 to,
							  bool deletes);
extern bool runscan_next(RunScan *scan, Record *record);
extern void runscan_read_state(const RunScan *scan, Record *record);
extern RunBlock *runscan_block(const RunScan *scan);
extern bool runscan_is_alone(const RunScan *scan);
extern bool runscan_can_pause(const RunScan *scan);
extern uint64 runscan_pause(RunScan *scan, int64 *bytes);

#endif /* STREAM_STATE_RUNSCAN_H */
