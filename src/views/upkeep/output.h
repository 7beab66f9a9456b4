/*
 * output.h
 *		Writing a target, and only the rows that differ.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_OUTPUT_H
#define STREAM_STATE_VIEWS_UPKEEP_OUTPUT_H

#include "views/upkeep/progress.h"
#include "views/upkeep/target.h"

typedef struct Output Output;

extern Output *output_begin(Target *target, int kilobytes, Progress *progress);
extern void output_set_replacing(Output *output, bool replacing);
extern void output_add_new(TupleTableSlot *row, void *arg);
extern void output_add_old(TupleTableSlot *row, void *arg);
extern void output_add_gone(Output *output, TupleTableSlot *row);
extern bool output_write(Output *output);

#endif /* STREAM_STATE_VIEWS_UPKEEP_OUTPUT_H */
