/*
 * pipeline.h
 *		A view, cut into stages at its windows.
 */
#ifndef STREAM_STATE_VIEWS_PIPELINE_H
#define STREAM_STATE_VIEWS_PIPELINE_H

#include "nodes/execnodes.h"

#include "views/plan/analyze.h"
#include "views/plan/limit.h"

/* What a stage's input row says.  These values are stored in the logs of deferred targets. */
typedef enum Change
{
	CHANGE_ROW = 0,	   /* here is a row */
	CHANGE_GONE = 1,   /* a row here in the order was changed or removed; other columns are NULL */
	CHANGE_ALL = 2,	   /* only in a log: anything may have changed */
	CHANGE_REFRESH = 3 /* only in a log: the last refresh */
} Change;

/*
 * The windows of one query level that share an ORDER BY.
 *
 * An input row is the key, a Change, the values of ORDER BY, and the columns that the rest of the
 * level reads.  An output row adds each function's result.
 */
typedef struct Stage
{
	Query *input; /* reads the sources, or else the output of the stage before */
	TupleDesc input_desc;
	TupleDesc output_desc;
	int nkeys;
	List *key_order;  /* of SortGroupClause: the order in which keys are locked */
	List *order;	  /* likewise: the ORDER BY */
	List *calls;	  /* of Call, over the input row */
	bool is_group;	  /* does it give one row for a key: its last, with the aggregates of all? */
	bool is_rowwise;  /* has it no key, order or call?  Its markers then keep all columns. */
	bool looks_ahead; /* can a result depend on later rows? */
	Bitmapset *earlier_columns; /* those of a row that matter after its results, from 0 */

	/* Only in the first stage. */
	RankLimit limit;
	bool retains; /* does its state hold all the rows up to the limit? */
} Stage;

#define STAGE_CHANGE(stage) ((stage)->nkeys)
#define STAGE_ORDER(stage) ((stage)->nkeys + 1)

/* Why a view does not resume, so that every change recomputes its key. */
typedef enum Hindrance
{
	HINDRANCE_NONE,
	HINDRANCE_FUNCTION, /* see pipeline_obstacles */
	HINDRANCE_RECORD,	/* its state would have to hold an anonymous record */
	HINDRANCE_POSITION	/* it looks ahead, and the rows that this changes could not be found */
} Hindrance;

typedef struct Pipeline
{
	List *stages;
	Hindrance hindrance;
	List *position;		   /* of SortGroupClause: what every stage's order starts with, or less */
	Query *captured_input; /* the first stage's input, read from captured rows of the sources */
	Query *output;		   /* the view's rows, from the output of the last stage */
	List *key_columns;	   /* of ColumnSpec, for the store */
	List *state_columns;   /* likewise */
	List *checkpoint_columns; /* likewise: the key, the position and a state */
} Pipeline;

extern Pipeline *pipeline_build(const Analysis *analysis);
extern bool pipeline_can_store(List *columns);
extern char *pipeline_source_name(int source);
extern Query *pipeline_reader(const Pipeline *pipeline, int n);
extern List *pipeline_obstacles(const Analysis *analysis);

#endif /* STREAM_STATE_VIEWS_PIPELINE_H */
