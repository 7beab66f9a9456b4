/*
 * stats.h
 *		What upkeep has done for each target.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_STATS_H
#define STREAM_STATE_VIEWS_UPKEEP_STATS_H

extern void view_stats_request(void);
extern void view_stats_startup(void);
extern void view_stats_count(Oid target, int64 rows_appended, int64 keys_recomputed);
extern void view_stats_forget(Oid target);

#endif /* STREAM_STATE_VIEWS_UPKEEP_STATS_H */
