/*
 * ddl.h
 *		Telling modules which relations a DDL statement changed.
 */
#ifndef STREAM_STATE_DDL_H
#define STREAM_STATE_DDL_H

#include "catalog/objectaccess.h"
#include "nodes/nodes.h"
#include "tcop/utility.h"
#include "utils/reltrigger.h"

/* A relation as it was before the statement. */
typedef struct DdlBefore
{
	const char *name;
	Oid owner;
	Oid schema;
	int field_changes;			 /* for ddl_fields_changed */
	const TriggerDesc *triggers; /* NULL if it had none */
} DdlBefore;

/*
 * A statement changes a relation when it creates, alters or drops it, or one of its columns,
 * constraints, indexes, triggers, rules, policies, statistics or partitions, also by cascade.
 */
typedef struct DdlWatcher
{
	/*
	 * Called at a statement's first change to an existing relation, while the catalog caches
	 * still show it as it was.  Must change nothing.  The result, allocated in the current memory
	 * context, is passed to "after".  Optional.
	 */
	void *(*before)(Oid relid);

	/*
	 * Called when the statement has ended, also if the relation is gone.  May refuse the statement
	 * with an error, or run more DDL.  "was" and "memo" are NULL if the relation is new.
	 */
	void (*after)(Oid relid, const DdlBefore *was, void *memo);

	/* Called before any utility statement runs, which it may refuse.  Optional. */
	void (*check)(const Node *statement);
} DdlWatcher;

/* A utility statement that is running.  The fields are private. */
typedef struct DdlStatement
{
	const Node *command;
	RangeVar *altered;	   /* the table, if it is ALTER TABLE */
	MemoryContext context; /* made at the first change; survives a commit inside the statement */
	List *changes;
	List *relids; /* the same relations, for searching */
	struct DdlStatement *outer;
} DdlStatement;

extern void ddl_begin_statement(DdlStatement *inner, const Node *command,
								ProcessUtilityContext context);
extern void ddl_note_access(ObjectAccessType access, Oid classid, Oid objectid, void *arg);
extern void ddl_report_changes(DdlStatement *inner);
extern void ddl_end_statement(DdlStatement *inner);

/* Call from _PG_init, when preloaded.  Watchers are silent during a binary upgrade. */
extern void ddl_watch(const DdlWatcher *watcher);

/* The statement that a watcher is being told about. */
extern const Node *ddl_current_command(void);

extern bool ddl_fields_changed(Oid relid, const DdlBefore *was);

/*
 * Does a table still have a trigger that it had before the statement, under whatever name?  True if
 * "was" is NULL.  If ENABLE TRIGGER has taken away the trigger's ALWAYS, or a dump has disabled it,
 * this puts that right and returns true.
 */
extern bool ddl_keep_trigger(Oid relid, const Trigger *was);

#endif /* STREAM_STATE_DDL_H */
