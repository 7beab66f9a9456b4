/*
 * stats.h
 *		What upkeep has done for each target.
 */
#ifndef STREAM_STATE_VIEWS_UPKEEP_STATS_H
#define STREAM_STATE_VIEWS_UPKEEP_STATS_H

typedef struct Work
{
	int64 rows_appended;   /* new rows that were applied without reading a source */
	int64 keys_recomputed; /* keys for which a source was read */
	int64 rows_replayed;   /* the rows read for those */
} Work;

extern void view_stats_add(Work *sum, Work work);
extern void view_stats_request(void);
extern void view_stats_startup(void);
extern void view_stats_count(Oid target, Work work);
extern void view_stats_forget(Oid target);

#endif /* STREAM_STATE_VIEWS_UPKEEP_STATS_H */
