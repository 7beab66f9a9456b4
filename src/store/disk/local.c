/*
 * local.c
 *		A run that only this process has.
 *
 * A read makes one of its own transaction's writes, or of a changelog that is not yet converted,
 *and then treats it like any other.  Its blocks beyond its memory are in a temporary file.
 */
#include "postgres.h"

#include "storage/buffile.h"

#include "store/disk/local.h"

typedef struct LocalBlock
{
	uint32 last_hash;
	uint32 length;
	HeapTuple tuple; /* NULL if it is in the file */
	int segment;
	off_t offset;
} LocalBlock;

struct LocalRun
{
	MemoryContext context;
	Size memory; /* that is left for blocks */
	BufFile *file;
	int nblocks;
	int room;
	LocalBlock *blocks;
};

/* It lasts as long as the current memory context.  All blocks are added before any is read. */
LocalRun *
local_create(int kilobytes)
{
	LocalRun *run = palloc(sizeof(LocalRun));

	*run =
		(LocalRun){.context = CurrentMemoryContext, .memory = (Size) kilobytes * 1024, .room = 8};
	run->blocks = palloc(run->room * sizeof(LocalBlock));
	return run;
}

void
local_add(LocalRun *run, const RowAddress *address, HeapTuple tuple)
{
	MemoryContext previous = MemoryContextSwitchTo(run->context);
	LocalBlock block = {address->last_hash, tuple->t_len};

	if (tuple->t_len <= run->memory)
	{
		block.tuple = heap_copytuple(tuple);
		run->memory -= tuple->t_len;
	}
	else
	{
		if (run->file == NULL)
			run->file = BufFileCreateTemp(false);
		BufFileTell(run->file, &block.segment, &block.offset);
		BufFileWrite(run->file, tuple->t_data, tuple->t_len);
	}
	if (run->nblocks == run->room)
		run->blocks = repalloc_huge(run->blocks, (run->room *= 2) * sizeof(LocalBlock));
	run->blocks[run->nblocks++] = block;
	MemoryContextSwitchTo(previous);
}

static HeapTuple
read_block(LocalRun *run, const LocalBlock *block)
{
	HeapTuple tuple = palloc0(HEAPTUPLESIZE + block->length);

	tuple->t_len = block->length;
	tuple->t_data = (HeapTupleHeader) ((char *) tuple + HEAPTUPLESIZE);
	if (BufFileSeek(run->file, block->segment, block->offset, SEEK_SET) != 0 ||
		BufFileRead(run->file, tuple->t_data, block->length) != block->length)
		ereport(ERROR, (errcode_for_file_access(),
						errmsg("could not read a store's keys from a temporary file")));
	return tuple;
}

/* The first block whose last hash is at least "hash", or NULL. */
HeapTuple
local_find(LocalRun *run, uint32 hash)
{
	int low = 0;
	int high = run->nblocks;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (run->blocks[middle].last_hash < hash)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == run->nblocks)
		return NULL;
	return run->blocks[low].tuple != NULL ? run->blocks[low].tuple :
											read_block(run, &run->blocks[low]);
}

/* Closes its file.  After an error, the resource owner does that. */
void
local_close(LocalRun *run)
{
	if (run->file != NULL)
		BufFileClose(run->file);
	run->file = NULL;
}
