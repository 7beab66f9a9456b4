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
#include "views/plan/scan.h"
#include "views/plan/settings.h"

/* The names of a target's links. */
#define LINK_VIEW "stream_state_view"
#define LINK_STORE "stream_state_state"
#define LINK_CHECKPOINTS "stream_state_checkpoints"
#define LINK_LOG "stream_state_changes"
#define LINK_INPUT "stream_state_input"
#define LINK_HIDDEN                                                                                \
	"stream_state_hidden" /* leads to the view too, and only marks a hidden target */

#define VIEW_STORE_KIND "view"

typedef struct TargetLinks
{
	Oid view;
	Oid store;
	Oid checkpoints; /* InvalidOid if the target is outdated */
	Oid log;		 /* InvalidOid unless it is the first step of a deferred target */
	Oid input;		 /* the hidden target of the step before, or InvalidOid */
	Oid hidden;		 /* InvalidOid in the last step */
} TargetLinks;

/* The ways to read part of one key. */
typedef struct Lookups
{
	Lookup *source_rows;		 /* as the first stage's input */
	Lookup *target_rows;		 /* each followed by its ctid */
	Lookup *later_checkpoints;	 /* likewise */
	Lookup *earlier_checkpoints; /* the same, backwards */
	bool source_has_order;		 /* has each source an index on the order? */
	bool target_has_order;
} Lookups;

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
	CachedQuery *all_input;		 /* the first stage's, from all rows of the sources */
	CachedQuery *captured_input; /* as in the pipeline */
	List *readers;				 /* of CachedQuery: for each stage, its pipeline_reader */
	CachedQuery *all_keys;		 /* of the store */
	CachedQuery *all_rows;		 /* of the target, each followed by its ctid */
	CachedQuery *insert_rows;	 /* into the target */
	CachedQuery *delete_rows;	 /* from the target, by an array of ctids */
	CachedQuery *update_rows;	 /* of the target; returns their new ctids */
	TupleDesc update_desc;		 /* its input: new values, and the ctid of the row */
	TupleDesc log_desc;
	CachedQuery *insert_log;
	CachedQuery *drain_log; /* deletes and returns the log's rows */
	TupleDesc checkpoint_desc;
	CachedQuery *insert_checkpoints;
	CachedQuery *delete_checkpoints; /* by an array of ctids */
	CachedQuery *clear_checkpoints;
	Lookups *lookups;	   /* NULL until target_lookups is called */
	uint64 rights_checked; /* the count of changes to roles and functions then, or 0 */
} Target;

extern bool target_read_links(Relation rel, TargetLinks *links);
extern bool target_find_links(Oid relid, TargetLinks *links);
extern List *target_with_steps(List *relations);
extern Target *target_open(Oid relid);
extern void target_invalidate(Oid relid);
extern uint64 target_position(void);
extern void target_release(uint64 since);
extern void target_require_rights(Target *target);
extern void target_require_indexes(const Target *target, Oid table, Oid ignored);
extern void target_become_owner(const Target *target, RunAs *saved);
extern List *target_log_columns(const Pipeline *pipeline);
extern const Lookups *target_lookups(Target *target);
extern List *target_lock_leaves(const Analysis *analysis, LOCKMODE mode);
extern bool target_is_fed(const Target *target);

/*
 * Was it made by an earlier release, with parts of another layout?  Until ddl/layout.c replaces
 * those, its store serves only to lock keys.
 */
static inline bool
target_is_outdated(const Target *target)
{
	return !OidIsValid(target->links.checkpoints);
}

static inline bool
target_keeps_state(const Target *target)
{
	return target->pipeline->hindrance == HINDRANCE_NONE && !target_is_outdated(target);
}

#endif /* STREAM_STATE_VIEWS_TARGET_H */
