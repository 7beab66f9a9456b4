/*
 * spill.h
 *		Keeping pages of rows in a temporary file, and the few that were last read in memory.
 */
#ifndef STREAM_STATE_VIEWS_WINDOW_SPILL_H
#define STREAM_STATE_VIEWS_WINDOW_SPILL_H

#include "views/window/row.h"

#define PAGE_ROWS 32

/* Where a page is in the file. */
typedef struct FilePlace
{
	int segment;
	off_t offset;
} FilePlace;

typedef struct Spill Spill;

extern Spill *spill_begin(MemoryContext parent);
extern void spill_end(Spill *spill);
extern FilePlace spill_write(Spill *spill, Row **rows);
extern Row **spill_read(Spill *spill, const Order *order, FilePlace place);

#endif /* STREAM_STATE_VIEWS_WINDOW_SPILL_H */
