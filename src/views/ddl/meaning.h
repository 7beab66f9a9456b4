/*
 * meaning.h
 *		Following changes to what a view's expressions mean.
 */
#ifndef STREAM_STATE_VIEWS_DDL_MEANING_H
#define STREAM_STATE_VIEWS_DDL_MEANING_H

#include "catalog/objectaccess.h"
#include "nodes/pg_list.h"

#include "views/upkeep/target.h"

/* A utility statement that is running.  The fields are private. */
typedef struct MeaningStatement
{
	const Node *command;
	List *affected; /* relations that may be targets, in TopMemoryContext */
	struct MeaningStatement *outer;
} MeaningStatement;

extern void meaning_init(void);
extern void meaning_begin_statement(MeaningStatement *inner, const Node *command);
extern void meaning_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void meaning_report_changes(void);
extern void meaning_end_statement(void);
extern Analysis *meaning_analyze_view(Oid view);
extern void meaning_warn_if_impure(Oid target);
extern void meaning_note_move(const Target *target);

#endif /* STREAM_STATE_VIEWS_DDL_MEANING_H */
