/*
 * unsorted.h
 *		Making one run of a changelog whose order cannot be relied on.
 */
#ifndef STREAM_STATE_UNSORTED_H
#define STREAM_STATE_UNSORTED_H

#include "store/disk/builder.h"

typedef struct Unsorted
{
	RunSummary summary;
	int64 first_sequence;
	int64 last_sequence;

	/* Private. */
	const Store *store;
	void (*visit)(Changelog *log, RunBlock *block);
	struct Tuplesortstate *sort;
	TupleDesc desc;
} Unsorted;

extern Unsorted *unsorted_sort(Changelog *log, int memory,
							   void (*visit)(Changelog *log, RunBlock *block));
extern void unsorted_write(Unsorted *unsorted, RunBuilder *builder);

#endif /* STREAM_STATE_UNSORTED_H */
