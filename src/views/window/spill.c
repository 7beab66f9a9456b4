/*
 * spill.c
 *		Keeping pages of rows in a temporary file, and the few that were last read in memory.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "utils/memutils.h"

#include "views/window/spill.h"

/* Each function reads at no more than three places: its frame's two ends, and the current row. */
#define CACHED_PAGES 32

typedef struct CachedPage
{
	FilePlace place;
	uint64 last_used;	   /* 0 if it holds no page */
	MemoryContext context; /* of its rows */
	Row *rows[PAGE_ROWS];
} CachedPage;

struct Spill
{
	MemoryContext context;
	BufFile *file;
	FilePlace end;
	uint64 clock;
	CachedPage cache[CACHED_PAGES];
};

Spill *
spill_begin(MemoryContext parent)
{
	MemoryContext previous = MemoryContextSwitchTo(
		AllocSetContextCreate(parent, "stream_state spill", ALLOCSET_DEFAULT_SIZES));
	Spill *spill = palloc0(sizeof(Spill));

	spill->context = CurrentMemoryContext;
	spill->file = BufFileCreateTemp(false);
	MemoryContextSwitchTo(previous);
	return spill;
}

void
spill_end(Spill *spill)
{
	BufFileClose(spill->file);
	MemoryContextDelete(spill->context);
}

static void
seek(Spill *spill, FilePlace place)
{
	if (BufFileSeek(spill->file, place.segment, place.offset, SEEK_SET) != 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not seek in temporary file")));
}

/* Writes a full page, and returns where it is. */
FilePlace
spill_write(Spill *spill, Row **rows)
{
	FilePlace place = spill->end;

	seek(spill, place);
	for (int i = 0; i < PAGE_ROWS; i++)
	{
		BufFileWrite(spill->file, &rows[i]->group, sizeof(int64));
		BufFileWrite(spill->file, &rows[i]->length, sizeof(Size));
		BufFileWrite(spill->file, row_body(rows[i]), rows[i]->length);
	}
	BufFileTell(spill->file, &spill->end.segment, &spill->end.offset);
	return place;
}

static void
read_exactly(Spill *spill, void *to, Size length)
{
	if (BufFileRead(spill->file, to, length) != length)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not read from temporary file")));
}

static void
read_page(Spill *spill, const Order *order, CachedPage *page)
{
	if (page->context == NULL)
		page->context =
			AllocSetContextCreate(spill->context, "stream_state page", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(page->context);
	seek(spill, page->place);
	for (int i = 0; i < PAGE_ROWS; i++)
	{
		int64 group;
		Size length;

		read_exactly(spill, &group, sizeof(int64));
		read_exactly(spill, &length, sizeof(Size));
		page->rows[i] = row_allocate(order, length, page->context);
		read_exactly(spill, row_body(page->rows[i]), length);
		row_relocate(page->rows[i], order->desc);
		page->rows[i]->group = group;
	}
}

/* A page's rows.  They last at least until two other pages have been asked for. */
Row **
spill_read(Spill *spill, const Order *order, FilePlace place)
{
	CachedPage *oldest = spill->cache;

	for (CachedPage *page = spill->cache; page < spill->cache + CACHED_PAGES; page++)
	{
		if (page->last_used > 0 && page->place.offset == place.offset &&
			page->place.segment == place.segment)
		{
			page->last_used = ++spill->clock;
			return page->rows;
		}
		if (page->last_used < oldest->last_used)
			oldest = page;
	}
	oldest->place = place;
	oldest->last_used = ++spill->clock;
	read_page(spill, order, oldest);
	return oldest->rows;
}
