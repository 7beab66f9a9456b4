/*
 * undo.h
 *		Undoing the calls that were made for one row of an INSERT.
 */
#ifndef STREAM_STATE_UNDO_H
#define STREAM_STATE_UNDO_H

/* What becomes of the calls that are made in a scope, if the row is discarded. */
typedef enum UndoMode
{
	UNDO_KEEP,	 /* they were made for something else, and stay */
	UNDO_RECORD, /* they are undone */
	UNDO_UNTIED, /* they were made for rows of the INSERT, but nobody can tell for which */
	UNDO_COVERED /* they are steps of an action, or of a call that records one for them all */
} UndoMode;

/* Why the calls in a log cannot be undone. */
typedef enum UndoObstacle
{
	UNDO_POSSIBLE,
	UNDO_TABLE_WRITTEN,
	UNDO_VALUE_RELEASED,
	UNDO_NOT_TIED,
	UNDO_FATE_UNKNOWN
} UndoObstacle;

typedef void (*UndoAction)(void *data);

/* What the calls for an INSERT's present row have done.  The INSERT sets the first four fields. */
typedef struct UndoLog
{
	struct UndoLog *outer; /* of the INSERT in whose trigger or function this one runs */
	MemoryContext parent;
	int level;								/* of transaction nesting, at which the INSERT runs */
	void (*on_change)(struct UndoLog *log); /* optional */
	MemoryContext context;
	struct UndoEntry *newest;
	UndoAction raise; /* the first error that has been postponed, if any */
	void *error_data;
	uint64 row; /* never the same for two rows in one backend; 0 until it is asked for */
} UndoLog;

/* A part of an INSERT's execution. */
typedef struct UndoScope
{
	UndoMode mode;
	UndoLog *log; /* of the innermost INSERT that is running, if any */
	bool changed; /* has a call changed anything here?  Only for UNDO_UNTIED */
} UndoScope;

/* The scope that is running.  NULL outside INSERT ... ON CONFLICT. */
extern UndoScope *undo_scope;

extern uint64 undo_row(void);
extern void *undo_record(UndoAction action, Size size);
extern bool undo_postpone_error(UndoAction raise, const void *data, Size size);
extern void undo_note_change(bool recorded);
extern void undo_note_table_write(void);
extern void undo_note_value_released(void);
extern bool undo_may_happen(void);

extern bool undo_has_changes(const UndoLog *log);
extern UndoObstacle undo_obstacle(const UndoLog *log);
extern void undo_roll_back(UndoLog *log);
extern void undo_keep(UndoLog *log);
extern void undo_abort_subtransaction(SubTransactionId aborted);

static inline UndoLog *
undo_current_log(void)
{
	return undo_scope != NULL ? undo_scope->log : NULL;
}

/* Enters an UNDO_COVERED scope, for which "room" serves.  Returns undo_scope, to be put back. */
static inline UndoScope *
undo_cover(UndoScope *room)
{
	UndoScope *outer = undo_scope;

	*room = (UndoScope){UNDO_COVERED, undo_current_log()};
	undo_scope = room;
	return outer;
}

/* Must a call that is made now say how to undo it? */
static inline bool
undo_is_recording(void)
{
	return unlikely(undo_scope != NULL) && undo_scope->mode == UNDO_RECORD;
}

#endif /* STREAM_STATE_UNDO_H */
