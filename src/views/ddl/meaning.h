/*
 * meaning.h
 *		Following changes to what a view's expressions mean.
 */
#ifndef STREAM_STATE_VIEWS_DDL_MEANING_H
#define STREAM_STATE_VIEWS_DDL_MEANING_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"

extern void meaning_init(void);
extern void meaning_begin_statement(const Node *command);
extern void meaning_note_access(ObjectAccessType access, Oid classid, Oid objectid);
extern void meaning_report_changes(const Node *command);
extern void meaning_end_statement(void);

#endif /* STREAM_STATE_VIEWS_DDL_MEANING_H */
