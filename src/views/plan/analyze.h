/*
 * analyze.h
 *		Whether a view can be kept up to date, and by what key.
 */
#ifndef STREAM_STATE_VIEWS_ANALYZE_H
#define STREAM_STATE_VIEWS_ANALYZE_H

#include "access/tupdesc.h"
#include "nodes/parsenodes.h"

#include "views/plan/uses.h"

#define NAME_RECORD "Name the record's columns, or cast it to a composite type."

/* A table that the view reads. */
typedef struct Source
{
	Oid relid; /* InvalidOid for a hidden target that does not exist yet */
	TupleDesc desc;
	List *columns; /* the numbers of those that the view reads */
} Source;

/* One way down from the view's output to a source.  UNION ALL makes several. */
typedef struct Branch
{
	Source *source;
	List *levels;  /* of Query, outermost first */
	List *entries; /* for each level, the range table index that leads on */
	List *key;	   /* the key's expressions, in which the source is relation 1 */
	List *order;   /* likewise, those of the analysis's order */
} Branch;

/* Of a whole view, or of one step of its chain. */
typedef struct Analysis
{
	Oid view;
	const struct Analysis *whole; /* that of the whole view, which may be this one */
	int step;			 /* from 0; a later step reads the hidden target of the one before it */
	bool is_hidden;		 /* does another step follow? */
	Query *query;		 /* selects all of it, with other views and WITH queries expanded */
	List *sources;		 /* of Source */
	List *branches;		 /* of Branch */
	List *window_levels; /* of Query, innermost first: those with windows or GROUP BY */
	Uses *uses;

	/* Set by keys_trace. */
	List *key;			 /* the key's expressions in the innermost window level */
	List *output_key;	 /* the numbers of the output columns that hold the key, as far as any do */
	List *order;		 /* the ORDER BY of that level's first window, as SortGroupClauses */
	List *order_columns; /* its expressions in that level */
	int nshared;		 /* how many of them every window's ORDER BY starts with */
	List *output_position; /* the numbers of the output columns that hold the first of those */
} Analysis;

extern Analysis *analyze_view(Oid view);
extern Analysis *analyze_step(const Analysis *whole, Query *query);
extern void analyze_check_leaf(Oid view, Oid leaf);
extern void analyze_refuse(Oid view, const char *reason, const char *remedy);
extern List *analyze_output_columns(const Analysis *analysis);
extern List *analyze_window_functions(const Query *level);
extern WindowClause *analyze_window_of(const Query *level, const WindowFunc *function);
extern WindowClause *analyze_first_window(const Query *level);
extern int analyze_depth_of(const Branch *branch, const Query *level);

/* Does each of its rows come from one source row alone? */
static inline bool
analyze_is_rowwise(const Analysis *analysis)
{
	return analysis->window_levels == NIL;
}

/* Is it a step whose key is a GROUP BY? */
static inline bool
analyze_is_grouped(const Analysis *analysis)
{
	return !analyze_is_rowwise(analysis) &&
		   linitial_node(Query, analysis->window_levels)->groupClause != NIL;
}

#endif /* STREAM_STATE_VIEWS_ANALYZE_H */
