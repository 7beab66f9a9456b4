/*
 * triggers.h
 *		Creating and recognizing the triggers that incremental views use.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_TRIGGERS_H
#define STREAM_STATE_VIEWS_UPKEEP_TRIGGERS_H

#include "storage/lockdefs.h"
#include "utils/reltrigger.h"

#include "views/plan/analyze.h"

/* A TriggerDesc must come from catalog_copy_triggers. */
typedef enum TriggerRole
{
	TRIGGER_CAPTURES_ROWS,
	TRIGGER_CAPTURES_TRUNCATE,
	TRIGGER_GUARDS,
	TRIGGER_GUARDS_ROWS /* stops logical replication, which fires no statement triggers */
} TriggerRole;

extern Oid triggers_function(TriggerRole role);
extern Trigger *triggers_find(const TriggerDesc *triggers, TriggerRole role, Oid target);
extern List *triggers_targets(const TriggerDesc *triggers);
extern List *triggers_leaves(Oid relid, LOCKMODE mode);
extern const Trigger *triggers_find_guard(Oid relid);
extern bool triggers_leaf_is_watched(Oid leaf, Oid target);
extern void triggers_watch_leaf(Oid leaf, Oid target);
extern void triggers_guard(Oid relid, List *arguments);
extern void triggers_refuse_duplicates(Oid relid);
extern List *triggers_fed_sources(const Analysis *analysis, Oid leaf);

#endif /* STREAM_STATE_VIEWS_UPKEEP_TRIGGERS_H */
