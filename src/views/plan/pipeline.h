/*
 * pipeline.h
 *		A view, cut into stages at its windows.
 */
#ifndef STREAM_STATE_VIEWS_PIPELINE_H
#define STREAM_STATE_VIEWS_PIPELINE_H

#include "nodes/execnodes.h"

#include "views/plan/analyze.h"

/* What a stage's input row says.  These values are stored in the logs of deferred targets. */
typedef enum Change
{
	CHANGE_ROW = 0,	   /* here is a row */
	CHANGE_KEY = 1,	   /* rows of this key were changed or removed; other columns are NULL */
	CHANGE_ALL = 2,	   /* only in a log: anything may have changed */
	CHANGE_REFRESH = 3 /* only in a log: the last refresh */
} Change;

/*
 * The windows of one query level that share an ORDER BY.
 *
 * An input row is the key, a Change, the position (the values of ORDER BY), and the columns that
 * the rest of the level reads.  An output row adds each function's result.  A key's state is how
 * many rows it has had, the last one's position, and each function's own columns.
 */
typedef struct Stage
{
	Query *input; /* reads the sources, or else the output of the stage before */
	TupleDesc input_desc;
	TupleDesc output_desc;
	int nkeys;
	List *order;	 /* of SortGroupClause, one for each column of the position */
	List *functions; /* of WindowFunc, over the input row */
	int first_state; /* where its state starts, among the pipeline's state columns */
} Stage;

#define STAGE_CHANGE(stage) ((stage)->nkeys)
#define STAGE_POSITION(stage) ((stage)->nkeys + 1)

typedef struct Pipeline
{
	List *stages;
	Query *captured_input; /* the first stage's input, read from captured rows of the sources */
	Query *output;		   /* the view's rows, from the output of the last stage */
	List *key_columns;	   /* of ColumnSpec, for the store */
	List *state_columns;   /* likewise */
} Pipeline;

extern Pipeline *pipeline_build(const Analysis *analysis);
extern bool pipeline_can_store(List *columns);
extern char *pipeline_source_name(int source);

#endif /* STREAM_STATE_VIEWS_PIPELINE_H */
