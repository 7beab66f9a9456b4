/*
 * target.h
 *		The definition of a target: the table that holds a view's rows.
 */
#ifndef STREAM_STATE_VIEWS_TARGET_H
#define STREAM_STATE_VIEWS_TARGET_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"
#include "utils/reltrigger.h"

#include "common/run_as.h"
#include "views/plan/pipeline.h"
#include "views/plan/query.h"
#include "views/plan/settings.h"

/* The names of a target's links. */
#define LINK_VIEW "stream_state_view"
#define LINK_STORE "stream_state_state"
#define LINK_LOG "stream_state_changes"

#define VIEW_STORE_KIND "view"

typedef struct TargetLinks
{
	Oid view;
	Oid store;
	Oid log; /* InvalidOid unless the target is deferred */
} TargetLinks;

/* Read-only, and valid until the statement that called target_open ends. */
typedef struct Target
{
	Oid relid;
	char *name;
	Oid schema;
	Oid owner;
	TupleDesc desc;
	TargetLinks links;
	Settings settings;
	Analysis *analysis;
	Pipeline *pipeline;

	PlanCache plans;
	List *stage_inputs;			 /* of CachedQuery; the first reads all rows of the sources */
	CachedQuery *captured_input; /* as in the pipeline */
	CachedQuery *output;		 /* likewise */
	CachedQuery *all_keys;		 /* of the store */
	CachedQuery *all_rows;		 /* of the target, each followed by its ctid */
	CachedQuery *insert_rows;	 /* into the target */
	CachedQuery *delete_rows;	 /* from the target, by an array of ctids */
	CachedQuery *update_rows;	 /* of the target; returns their new ctids */
	TupleDesc update_desc;		 /* its input: new values, and the ctid of the row */
	TupleDesc log_desc;
	CachedQuery *insert_log;
	CachedQuery *drain_log; /* deletes and returns the log's rows */
	List *lookups;
	uint64 rights_checked; /* the count of changes to roles and functions then, or 0 */
} Target;

/* The rows of one key, whose columns are the parameters. */
typedef struct KeyLookup
{
	uint32 null_columns;
	CachedQuery *source_rows; /* as the first stage's input */
	CachedQuery *target_rows; /* as all_rows */
} KeyLookup;

extern bool target_read_links(Relation rel, TargetLinks *links);
extern bool target_find_links(Oid relid, TargetLinks *links);
extern Target *target_open(Oid relid);
extern void target_invalidate(Oid relid);
extern uint64 target_position(void);
extern void target_release(uint64 since);
extern void target_require_rights(Target *target);
extern void target_require_indexes(const Target *target, Oid table, Oid ignored);
extern void target_become_owner(const Target *target, RunAs *saved);
extern List *target_log_columns(const Pipeline *pipeline);
extern const KeyLookup *target_lookup(Target *target, const bool *key_isnull);
extern List *target_lock_leaves(const Analysis *analysis, LOCKMODE mode);
extern bool target_is_fed(const Target *target);

#endif /* STREAM_STATE_VIEWS_TARGET_H */
